"""The source code that decides a run: the package's, and the user's files that its plug-ins import or execute."""

import importlib
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import cache_from_source
from pathlib import Path
from types import FrameType
from typing import Any

from mmcl_bench.config.choices import GROUPS
from mmcl_bench.config.imports import PACKAGE, find_import_closure, find_top_level, is_user_path
from mmcl_bench.config.settings import Settings
from mmcl_bench.config.source_digest import digest_source, digest_sources
from mmcl_bench.errors import UserError
from mmcl_bench.hashing import digest, digest_files
from mmcl_bench.results.identity import identity
from mmcl_bench.results.record import Provenance

__all__ = ["PACKAGE"]

# Path prefixes of the code that cannot change a result. Composition is here because its output, the settings, is in
# the identity. A new file outside these prefixes is covered.
_INCIDENTAL_CODE = (
    "api.py", "errors.py", "files.py", "audit/", "cli/", "conf/", "config/", "sweeps/", "tracking/",
    "results/report/", "results/migrations/", "results/figures.py", "results/identity.py", "results/summary.py",
    "results/caveats.py", "results/protocol.py", "training/method_notes.py",
    "training/callbacks/logging.py", "training/callbacks/progress.py", "training/child.py", "training/preview.py",
    "training/run_folder.py", "training/run_matching.py", "training/sample_picture.py", "training/signals.py",
    "training/startup.py", "training/trained.py", "training/watchdog.py", "training/hangup.py",
)  # fmt: skip
_DECISIVE_CODE = ("config/challenges.py", "config/components.py", "config/settings.py")
_FORMAT_1_PACKAGE_DIGEST = "33bf3ca558d27c48f758a5cdfd3e82f3aa95cc09c44928350c1d70906c377d3d"
_CODE_GENERATORS = ("torch", "triton")  # they execute files that they write to their cache directories

# By the target modules of a run: the digest that each of the user's files had when this process first used it.
_used_files: dict[frozenset[str], dict[Path, str]] = {}
_imported_files: dict[frozenset[str], set[Path]] = {}  # those of them that static analysis found
_installed_digests: dict[str, str] = {}  # by top-level name, for targets in site-packages
_added_directories: set[str] = set()
_exec_listeners: list[Callable[[Path], None]] = []


@cache
def package_digest(part: str = "") -> str:
    """Return the digest of the package's code that can change a result, or of that in the sub-package `part`."""
    names = {path: path.relative_to(PACKAGE).as_posix() for path in (PACKAGE / part).rglob("*.py")}
    files = [path for path, name in names.items() if name in _DECISIVE_CODE or not name.startswith(_INCIDENTAL_CODE)]
    return digest_sources(PACKAGE, files)


def digest_code(user_files: Mapping[str, str]) -> str:
    """Return the digest of the package together with `user_files`, as in `Provenance.code`."""
    return digest(package_digest(), sorted(user_files.values()))


def plugin_digest(target: str) -> str | None:
    """Return the digest of the module that defines `target` and of its helpers; None for a built-in or a library."""
    module = target.rpartition(".")[0]
    closure = find_import_closure([module])
    files = closure.files
    if closure.has_dynamic_imports:  # a cache key is needed before the code runs, so include what it could import
        files = files.union(*_used_files.values(), *(path.parent.glob("*.py") for path in files))
    if not files:
        return _installed_digests.get(module.partition(".")[0])
    return digest(sorted(digest_source(path) for path in files if path.exists()))


def activate_plugins(settings: Settings) -> str:
    """Import the run's plug-ins as they are on disk now, and return the digest of all its code that is known so far."""
    extend_import_path(settings)
    modules = _get_target_modules(settings)
    used = _used_files.setdefault(modules, {})
    if any(not path.exists() or digest_source(path) != expected for path, expected in used.items()):
        # A notebook outlives edits: without this, the old code would run under the new code's digest.
        _unload_modules(used.keys())
        used.clear()
    top_levels = {module.partition(".")[0] for module in modules}
    installed = {name: path for name in top_levels if (path := _find_installed_package(name))}
    options = [value for value in identity(settings.as_json()).values() if isinstance(value, str)]
    closure = find_import_closure(modules, options)
    if closure.has_dynamic_imports:  # an import by name of a module that another run loaded would not be observed
        _unload_modules(set[Path]().union(*_used_files.values()) - used.keys() - closure.files)
    with track_user_code(settings), suppress(ImportError):  # `factory` reports it, with the config key
        for module in sorted(modules):
            importlib.import_module(module)
    _imported_files[modules] = {*installed.values(), *closure.files}
    used |= {path: digest_source(path) for path in _imported_files[modules] - used.keys()}
    _installed_digests.update({name: used[path] for name, path in installed.items()})
    return digest_code(get_user_files(settings))


def get_user_files(settings: Settings) -> dict[str, str]:
    """Return the digest of each of the user's files that the run is known to use, by path.

    A path is relative if the file is in a plug-in directory, so that the directory can be moved.
    """
    used = _used_files.get(_get_target_modules(settings), {})
    return {_name_file(settings, path): used[path] for path in sorted(used)}


def _name_file(settings: Settings, path: Path) -> str:
    root = next((directory for directory in settings.plugin_dirs if path.is_relative_to(directory)), None)
    return (path.relative_to(root) if root else path).as_posix()


def digest_current_files(settings: Settings, names: Iterable[str]) -> dict[str, str]:
    """Return the digest on disk of each file that exists among `names`, which are keys of `get_user_files`."""
    roots = (Path("/"), *settings.plugin_dirs)
    return {name: digest_source(root / name) for name in names for root in roots if (root / name).exists()}


def find_changed_files(settings: Settings, provenance: Provenance) -> list[str]:
    """Return the user's files that differ from those that a stored run used. The plug-ins must be active."""
    current, recorded = get_user_files(settings), provenance.user_files
    if provenance.initial_format == 1 and not recorded:
        return [] if provenance.code[-1] == _digest_format_1_code(settings) else list(current)
    on_disk = digest_current_files(settings, recorded.keys() - current.keys()) | current
    # Comparing by content lets a file move.
    imported = (_name_file(settings, path) for path in _imported_files.get(_get_target_modules(settings), ()))
    added = {name for name in imported if current[name] not in recorded.values()}
    return sorted(added | {name for name, expected in recorded.items() if expected not in on_disk.values()})


def _digest_format_1_code(settings: Settings) -> str:
    """Return the single digest that format 1 stored for its package and the raw bytes of the run's plug-ins."""
    digests = []
    for name in sorted({module.partition(".")[0] for module in _get_target_modules(settings)}):
        file, directories = find_top_level(name)
        files = {path for directory in directories for path in directory.rglob("*.py")}
        digests.append(digest_files(files or find_import_closure([name]).files or filter(None, [file])))
    return digest(_FORMAT_1_PACKAGE_DIGEST, digests)


@contextmanager
def track_user_code(settings: Settings, on_new_file: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Add each of the user's files that is executed inside the block to `get_user_files(settings)`."""
    if not (modules := _get_target_modules(settings)):
        yield
        return

    def add_file(path: Path) -> None:
        if path not in (used := _used_files.setdefault(modules, {})):
            used[path] = digest_source(path)
            on_new_file()

    _install_audit_hook()
    _exec_listeners.append(add_file)
    try:
        yield
    finally:
        _exec_listeners.remove(add_file)


@cache
def _install_audit_hook() -> None:
    """`import`, `importlib` and `runpy` all end in `exec`, which raises an audit event with the code object."""

    def handle_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and _exec_listeners:
            name = getattr(arguments[0], "co_filename", "")
            if name.endswith(".py") and is_user_path(path := Path(name).absolute()) and path.is_file():
                for listener in () if _is_code_generator(sys._getframe(1)) else _exec_listeners:
                    listener(path)

    sys.addaudithook(handle_event)


def _is_code_generator(frame: FrameType | None) -> bool:
    """Return whether the innermost caller outside the standard library belongs to `_CODE_GENERATORS`."""
    while frame:
        if (package := frame.f_globals.get("__name__", "").partition(".")[0]) not in sys.stdlib_module_names:
            return package in _CODE_GENERATORS
        frame = frame.f_back
    return False


def _get_target_modules(settings: Settings) -> frozenset[str]:
    targets = [str(value) for key, value in identity(settings.as_json()).items() if key.endswith("._target_")]
    return frozenset(
        target.rpartition(".")[0] or target
        for target in targets
        if target.partition(".")[0] not in ("mmcl_bench", "torch")
    )


def _find_installed_package(top_level: str) -> Path | None:
    """Return the directory or file of the module `top_level` if it is in site-packages."""
    if top_level == "__main__":
        raise UserError("Put the plug-in in a file of its own, so that its source can be part of the run's identity.")
    file, directories = find_top_level(top_level)
    if (path := next(iter(directories), file)) is None:
        raise UserError(
            f"Cannot find the module {top_level!r}. Put {top_level}.py in the --config-dir folder, or install it."
        )
    return None if is_user_path(path) else path


def extend_import_path(settings: Settings) -> None:
    """Put the run's plug-in directories on `sys.path`, ahead of those of this process's earlier runs."""
    candidates = (directory / group for directory in settings.plugin_dirs for group in ("", *GROUPS))
    directories = [str(directory) for directory in candidates if directory.is_dir()]
    _added_directories.update(added := [directory for directory in directories if directory not in sys.path])
    sys.path.extend(added)
    importlib.invalidate_caches()
    if directories and (earlier := _added_directories.intersection(sys.path).difference(directories)):
        sys.path.sort(key=earlier.__contains__)
        for name, module in list(sys.modules.items()):
            location = str(vars(module).get("__file__") or "")
            is_earlier = location.startswith(tuple(f"{directory}/" for directory in earlier))
            if is_earlier and PathFinder.find_spec(name.partition(".")[0], directories):
                for files in _used_files.values():
                    if Path(location) in files:
                        files.clear()
                del sys.modules[name]


def _unload_modules(paths: Collection[Path]) -> None:
    files = {str(file) for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path])}
    for name, module in list(sys.modules.items()):
        if name != "__main__" and (file := vars(module).get("__file__")) in files:
            # Bytecode is validated by size and whole seconds, so it can hide an edit.
            Path(cache_from_source(file)).unlink(missing_ok=True)
            del sys.modules[name]
            parent, _, child = name.rpartition(".")
            if parent in sys.modules:
                vars(sys.modules[parent]).pop(child, None)
