"""The user's own Python files: which they are, and making sure that Python runs those and no others of their names."""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from monai_cylindrical.errors import InputError, is_library_file

Code = dict[str, bytes]
"""The content of Python files, by their path within a bundle."""

# Python has one set of modules and one search path for the whole process, so these are the process's too.
_first_seen: dict[str, tuple[str, str | None]] = {}  # by module, its file and that file's checksum
_imports: dict[str, object] = {}  # by module, its `__spec__`, which is new with each import or reload
_put_on_path: list[str] = []


def code_in(folder: Path) -> Code:
    """The modules and packages at the top of a folder, such as a bundle's `scripts/`."""
    names = {path.stem for path in folder.glob("*.py")} | {path.parent.name for path in folder.glob("*/*.py")}
    return {file: content for name in sorted(names) for file, content in _files_of(folder, name).items()}


def code_behind(modules: Iterable[str]) -> Code:
    """Those of these modules that are not installed, with all of the user's own that they import."""
    code: Code = {}
    names = list(dict.fromkeys(module.partition(".")[0] for module in modules))
    for name in names:  # it grows
        spec = PathFinder.find_spec(name) if name.isidentifier() else None
        place = spec and (spec.submodule_search_locations or [str(spec.origin)])
        if place and not is_library_file(path := Path(next(iter(place)))):
            code |= (files := _files_of(path.parent, name))
            names += [other for other in _imported_by(files) if other not in names]
    check_running(checksums(code))
    return code


def put_on_path(folders: Iterable[Path]) -> Code:
    """Make Python find the modules of these folders, the earlier first, whatever the working folder holds."""
    for earlier in filter(sys.path.__contains__, _put_on_path):
        sys.path.remove(earlier)
    found = {str(folder.absolute()): own for folder in folders if (own := code_in(folder))}
    sys.path[:0] = _put_on_path[:] = list(found)
    invalidate_caches()
    return {file: content for own in reversed(found.values()) for file, content in own.items()}


def use_code(folders: Iterable[Path]) -> Code:
    """`put_on_path`, which is refused if Python has imported other code under one of their names."""
    code = put_on_path(folders)
    check_running(checksums(code))
    # Now, since an import inside a function would run when another bundle may have taken this one's place.
    for name in _imported_by(code) & {_module(file).partition(".")[0] for file in code}:
        with suppress(ImportError):
            import_module(name)
    return code


def with_imports(names: Mapping[str, object], statements: Iterable[str]) -> dict[str, object]:
    """A config's global names, with those that these import statements add."""
    exec("\n".join(statements), extended := dict(names))
    return extended


def checksums(code: Code) -> dict[str, str]:
    return {file: _checksum(content) for file, content in sorted(code.items())}


def check_running(expected: Mapping[str, str]) -> None:
    """Refuse unless Python has imported, or would import, just these files' content under their names."""
    for file, checksum in expected.items():
        origin, running = _running(_module(file))
        if running != checksum:
            raise InputError(
                f"this needs its own {file}, but Python has other code under that name ({origin}):"
                " use a new process, or give the module another name"
            )


def _running(module: str) -> tuple[str, str | None]:
    """A module's file, and its checksum from when it was imported. The file may have been edited since."""
    try:
        origin = getattr(find_spec(module), "origin", None) or "it is not found"
    except ImportError as error:
        origin = str(error)
    spec, earlier = getattr(sys.modules.get(module), "__spec__", None), _imports.get(module)
    _imports[module] = spec
    if spec is None or (earlier is not None and earlier is not spec) or _first_seen.get(module, ("",))[0] != origin:
        _first_seen[module] = origin, _checksum(Path(origin).read_bytes()) if Path(origin).is_file() else None
    return _first_seen[module]


def _files_of(folder: Path, name: str) -> Code:
    if name in ("__main__", "__init__", "monai", "monai_cylindrical"):
        return {}
    paths = [path for path in (folder / f"{name}.py", *sorted((folder / name).rglob("*.py"))) if path.is_file()]
    files = {path.relative_to(folder).as_posix(): path for path in paths}
    return {file: path.read_bytes() for file, path in files.items() if _module(file).replace(".", "").isidentifier()}


def _imported_by(code: Code) -> set[str]:
    def names(node: ast.AST) -> Iterator[str]:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module

    trees = (ast.parse(content, file) for file, content in code.items())
    return {name.partition(".")[0] for tree in trees for node in ast.walk(tree) for name in names(node)}


def _module(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
