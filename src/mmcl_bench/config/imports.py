"""Static discovery of the user's source files that a module imports. Nothing here executes them."""

import ast
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.machinery import all_suffixes
from importlib.util import find_spec
from pathlib import Path

from mmcl_bench.errors import UserError

PACKAGE = Path(__file__).parents[1]

_STANDARD_LIBRARY = Path(os.__file__).parent
_DYNAMIC_IMPORT_NAMES = {"importlib", "__import__", "runpy", "pkgutil", "pydoc", "hydra"}


def is_user_path(path: Path) -> bool:
    """Return whether `path` is outside this package, the standard library and the installed libraries."""
    is_installed = "site-packages" in path.parts or "dist-packages" in path.parts
    return not (is_installed or path.is_relative_to(PACKAGE) or path.is_relative_to(_STANDARD_LIBRARY))


def find_top_level(name: str) -> tuple[Path | None, list[Path]]:
    """Return the file of the top-level module `name`, if any, and the directories of its submodules."""
    try:
        spec = find_spec(name) if name.isidentifier() and name != "__main__" else None
    except ValueError:  # a loaded module without a spec
        spec = None
    if spec is None:
        return None, []
    file = Path(spec.origin) if spec.has_location and spec.origin else None
    return file, [Path(directory) for directory in spec.submodule_search_locations or ()]


def find_module_files(name: str) -> list[Path]:
    """Return the user's files that `import name` executes: the module's own and those of its parent packages."""
    top_level, *parts = name.split(".")
    if top_level in sys.stdlib_module_names:
        return []
    file, directories = find_top_level(top_level)
    files = [*filter(None, [file]), *_find_submodule_files(parts, list(filter(is_user_path, directories)))]
    return [path for path in files if is_user_path(path) and path.is_file()]


def _find_submodule_files(parts: Iterable[str], directories: Sequence[Path]) -> Iterator[Path]:
    for part in parts:
        names = [f"{part}/__init__.py", *(part + suffix for suffix in all_suffixes())]
        yield from [path for directory in directories for name in names if (path := directory / name).is_file()][:1]
        directories = [directory / part for directory in directories]


@dataclass
class ImportClosure:
    """The user's files that some modules import, directly or not, at any nesting level of their code."""

    files: set[Path] = field(default_factory=set)
    has_dynamic_imports: bool = False


def find_import_closure(modules: Iterable[str], options: Collection[str] = ()) -> ImportClosure:
    """Follow the import statements of `modules`.

    Where a file can import by name, its string constants and the config values in `options` count as module names.
    """
    closure = ImportClosure()
    pending = [path for module in modules for path in find_module_files(module)]
    while pending:
        if (path := pending.pop()) in closure.files:
            continue
        closure.files.add(path)
        nodes = list(ast.walk(_parse_file(path))) if path.suffix == ".py" else []
        names = {node.id for node in nodes if isinstance(node, ast.Name)} & {"__import__"}
        for node in nodes:
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported = [".".join(filter(None, [node.module, alias.name])) for alias in node.names]
                if not node.level:
                    names.update(imported)
                elif node.level <= len(path.parents):
                    package = [path.parents[node.level - 1]]
                    pending += [file for name in imported for file in _find_submodule_files(name.split("."), package)]
        if any(name.partition(".")[0] in _DYNAMIC_IMPORT_NAMES for name in names):
            closure.has_dynamic_imports = True
            constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
            strings = [value for value in (*constants, *options) if isinstance(value, str) and len(value) < 200]
            names |= {name for name in strings if all(map(str.isidentifier, name.split(".")))}
        pending += [file for name in names for file in find_module_files(name)]
    return closure


def _parse_file(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes(), path)
    except SyntaxError as error:
        raise UserError(f"{path}, line {error.lineno}: {error.msg}.") from error
