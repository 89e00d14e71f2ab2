"""A run's own copy of the user's transforms and network: their entries in the config, and the code behind them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from monai_cylindrical.bundle_support.code import Code, checksums, code_behind, code_in
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.model_file.description import Description
from monai_cylindrical.runtime.atomic import atomic_path
from monai_cylindrical.training.requirements import short_digest

_ENTRIES_FILE = "steps.yaml"


@dataclass(frozen=True)
class RunCopy:
    """
    Attributes:
        entries: `scan_transforms`, `patch_transforms`, `network` and `imports`. They refer to no other id.
    """

    entries: dict[str, Any]
    code: Code

    @classmethod
    def of(cls, entries: dict[str, Any]) -> "RunCopy":
        return cls(entries, code_behind(_named_modules(entries)))

    @classmethod
    def read(cls, model: Path, description: Description) -> "RunCopy":
        """The one that a model was trained with. The model file itself holds nothing that could be run."""
        folder = copy_folder(model, description)
        if not (folder / _ENTRIES_FILE).is_file():
            raise InputError(
                f"{model}: it needs {description.needs[0]}, and {folder} is missing: pack its run's own folder"
            )
        with naming(folder):
            copy = cls(yaml.safe_load((folder / _ENTRIES_FILE).read_bytes()), code_in(folder))
            # Version 0.1.0 recorded a digest for each entry, and none of the code.
            each = [*copy.entries["scan_transforms"], *copy.entries["patch_transforms"], copy.entries["network"]]
            if not {need.digest for need in description.needs} <= {copy.digest, *map(short_digest, each)}:
                raise InputError("it has been changed since the model was trained")
        return copy

    def entries_for_bundle(self) -> dict[str, Any]:
        """Where each expression imports the user's modules for itself.

        MONAI runs each `$import` before all else, when it would find the working folder's module or none.
        """
        modules = {file.partition("/")[0].removesuffix(".py") for file in self.code}
        own = [line for line in self.entries["imports"] if modules & set(_named_modules(line))]

        def importing(raw: Any) -> Any:
            if isinstance(raw, dict):
                return {key: importing(each) for key, each in raw.items()}
            if isinstance(raw, list):
                return [importing(each) for each in raw]
            if own and isinstance(raw, str) and raw.startswith("$"):
                return f"$eval({raw[1:].strip()!r}, workflows.with_imports(globals(), {[line[1:] for line in own]}))"
            return raw

        return importing(self.entries) | {"imports": [line for line in self.entries["imports"] if line not in own]}

    @property
    def digest(self) -> str:
        return short_digest([self.entries, checksums(self.code)])

    def save(self, model: Path, description: Description) -> None:
        entries = {_ENTRIES_FILE: yaml.safe_dump(self.entries, sort_keys=False).encode()}
        write_files(copy_folder(model, description), self.code | entries)


def copy_folder(model: Path, description: Description) -> Path:
    """Named after its content, so that a later run in the same folder leaves an earlier model's alone."""
    run = model.parent.parent if model.parent.name == "earlier" else model.parent
    return run / "needs" / short_digest([need.digest for need in description.needs])


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        with atomic_path(folder / name) as partial:
            partial.write_bytes(content)


def _named_modules(raw: Any) -> Iterator[str]:
    """The top of each that a `_target_` or an import names."""
    if isinstance(raw, dict):
        yield str(raw.get("_target_", "")).partition(".")[0]
    if isinstance(raw, str) and raw.startswith("$"):
        yield from re.findall(r"[$'](?:import|from) (\w+)", raw)
    for each in raw.values() if isinstance(raw, dict) else raw if isinstance(raw, list) else ():
        yield from _named_modules(each)
