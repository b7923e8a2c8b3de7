"""Decompressing and decoding text files."""

import bz2
import codecs
import gzip
import lzma
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mmcl_bench.data.readers.layout import report_parse_errors
from mmcl_bench.errors import UserError

_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
_DEFAULT_ENCODINGS = ("utf-8", "windows-1252")
_ENCODING_ADVICE = "Set dataset.encoding to the file's encoding, such as utf-16-le, shift_jis or cp1251."
_NUL_PADDING = re.compile(r'\0+(?=[",;|\t\n])')  # fixed-width exports pad the end of a field
_CODE_FENCE = re.compile(r"\A(\s*)```\w*(\n.*\n)```\s*\Z", re.DOTALL)


@dataclass(frozen=True)
class TextFile:
    """A decoded file. Every line ending in `text` is a line feed."""

    path: Path
    text: str
    encoding: str

    @property
    def encoding_note(self) -> str:
        advice = "" if self.encoding.startswith("utf") else " If that is wrong, set dataset.encoding."
        return f"Decoded {self.path.name} as {self.encoding}.{advice}"


def strip_compression_suffix(path: Path) -> Path:
    """Return `train.csv` for `train.csv.gz`, and any uncompressed path unchanged."""
    return path.with_suffix("") if path.suffix.lower() in _DECOMPRESSORS else path


def read_text_file(path: Path, encoding: str | None = None) -> TextFile:
    """Read a text file, keeping its line numbers.

    Args:
        path: The file. It is decompressed if its suffix is .gz, .bz2 or .xz.
        encoding: A codec name. None tries the byte-order mark, then UTF-8, then Windows-1252.

    Returns:
        The text, without a byte-order mark or an enclosing Markdown code fence, and its encoding.
    """
    with report_parse_errors(path):
        content = _DECOMPRESSORS.get(path.suffix.lower(), bytes)(path.read_bytes())
    if not content.removeprefix(codecs.BOM_UTF8):
        raise UserError(f"{path} is empty. Export or download it again.")
    text, encoding = _decode_as(content, encoding, path) if encoding else _decode_by_default(content, path)
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text and "\0" in (text := _NUL_PADDING.sub("", text)):
        line_number = text.count("\n", 0, text.index("\0")) + 1
        raise UserError(
            f"{path}, line {line_number} has a NUL byte, so it is damaged or not {encoding} text. {_ENCODING_ADVICE}"
        )
    return TextFile(path, _CODE_FENCE.sub(r"\1\2", text), encoding)


def _decode_by_default(content: bytes, path: Path) -> tuple[str, str]:
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(content, user_encodings=_DEFAULT_ENCODINGS)
    # Any other result comes from a statistical guess, which misreads short files.
    if decoded.original_encoding not in (decoded.detector.sniffed_encoding, *_DEFAULT_ENCODINGS) or (
        decoded.contains_replacement_characters
    ):
        raise UserError(f"{path} is neither UTF-8 nor Windows-1252 text. {_ENCODING_ADVICE}")
    return decoded.unicode_markup or "", str(decoded.original_encoding)


def _decode_as(content: bytes, encoding: str, path: Path) -> tuple[str, str]:
    try:
        return content.decode(encoding), encoding
    except LookupError as error:
        raise UserError(f"dataset.encoding={encoding} is not a text encoding. {_ENCODING_ADVICE}") from error
    except UnicodeError as error:
        raise UserError(f"Cannot decode {path} with dataset.encoding={encoding}: {error}.") from error
