"""Digests of Python source that ignore comments, docstrings and blank lines.

A regular expression does the lexing: `ast` and `tokenize` are several times slower, and their output changes between
Python versions.
"""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from mmcl_bench.hashing import digest, digest_files


def _build_string_pattern(quote: str) -> str:
    plain = rf"{quote}(?:[^{quote}\\\n]++|\\.)*+{quote}"
    triple = rf"{quote * 3}(?:[^{quote}\\]++|\\.|{quote}(?!{quote * 2}))*+{quote * 3}"
    # A replacement field of an f-string may reuse the enclosing quote character.
    field = r"""\{(?:[^{}"'\n]++|"[^"\n]*+"|'[^'\n]*+'|\{[^{}\n]*+\})*+\}"""
    prefix = rf"(?:(?<=\b[fFtT]{quote})|(?<=\b[fFtT][rR]{quote})|(?<=\b[rR][fFtT]{quote}))"
    formatted = rf"{quote}{prefix}(?:[^{quote}\\{{\n]++|\\.|\{{\{{|{field})*+{quote}"
    return f"{triple}|{formatted}|{plain}"


_COMMENT_OR_STRING = re.compile("(#[^\n]*+|{}|{})".format(*map(_build_string_pattern, "\"'")), re.DOTALL)


def strip_documentation(source: str) -> str:
    """Return `source` without comments, statements that are only a string, blank lines and trailing whitespace."""
    pieces = _COMMENT_OR_STRING.split(f"\n{source}\n")
    strings: list[str] = []
    code, depth, counted = [pieces[0]], 0, 0
    for index in range(1, len(pieces), 2):
        token, following = pieces[index], pieces[index + 1]
        if token[0] != "#":
            before = code[-1].removesuffix("r").rstrip(" \t")
            starts_line = before.endswith("\n") and not before.endswith("\\\n")
            is_statement = starts_line and (following.lstrip(" \t") or pieces[index + 2])[0] in "\n#"
            if is_statement:  # unless it is inside brackets
                uncounted, counted = "".join(code[counted:]), len(code)
                depth += sum(map(uncounted.count, "([{")) - sum(map(uncounted.count, ")]}"))
            if is_statement and depth == 0:
                code[-1] = before
            else:
                strings.append(token)
                code.append("\0")
        code.append(following)
    lines = "\n".join(filter(None, map(str.rstrip, "".join(code).split("\n")))).split("\0")
    return "".join(line + string for line, string in zip(lines, [*strings, "\n"], strict=True))


def digest_source(path: Path) -> str:
    """Return the digest of a source file, of an extension module, or of every source file in a directory."""
    if path.is_dir():
        return digest_sources(path, path.rglob("*.py"))
    if path.suffix != ".py":
        return digest_files([path])
    source = path.read_text("utf-8-sig", "surrogateescape").replace("\0", "")
    return hashlib.sha256(f"{path.name}\n{strip_documentation(source)}".encode(errors="surrogateescape")).hexdigest()


def digest_sources(root: Path, files: Iterable[Path]) -> str:
    """Return the digest of `files`, which is independent of the location of their ancestor `root`."""
    return digest({path.relative_to(root).as_posix(): digest_source(path) for path in files})
