"""The transforms and the network that a user adds to a config, in a form that another bundle can use."""

import hashlib
import json
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from monai.bundle import ConfigComponent, ConfigExpression, ConfigParser, ReferenceResolver

from monai_cylindrical.bundle_support.configs import spelled
from monai_cylindrical.errors import InputError
from monai_cylindrical.model_file.description import Need
from monai_cylindrical.runtime.atomic import atomic_path

STEPS_FILE = "steps.yaml"


@dataclass(frozen=True)
class OwnParts:
    """Entries of a config, which refer to no other id.

    Attributes:
        imports: the config's, apart from the bundle's own.
    """

    scan_transforms: list[Any]
    patch_transforms: list[Any]
    network: Any
    imports: list[str]

    @classmethod
    def of(
        cls, config: ConfigParser, scan_transforms: Sequence[Any], patch_transforms: Sequence[Any], network: Any
    ) -> "OwnParts":
        """From objects that `config` has built. `network` is None unless it is the user's own."""
        return cls(
            [entry_of(config, each) for each in scan_transforms],
            [entry_of(config, each) for each in patch_transforms],
            None if network is None else entry_of(config, network),
            [line for line in config.get("imports", []) if not line.endswith(" as workflows")],
        )

    @property
    def needs(self) -> tuple[Need, ...]:
        kinds = {"scan transform": self.scan_transforms, "patch transform": self.patch_transforms}
        kinds["network"] = [] if self.network is None else [self.network]
        return tuple(Need(kind, _name(entry), _digest(entry)) for kind, entries in kinds.items() for entry in entries)

    def save(self, run: Path) -> None:
        """Into `needs_folder`, with the Python files that are not part of an installed package."""
        files = {STEPS_FILE: yaml.safe_dump(vars(self), sort_keys=False).encode()}
        files |= {name: path.read_bytes() for name, path in own_code(vars(self)).items()}
        for name, content in files.items():
            with atomic_path(needs_folder(run, self.needs) / name) as partial:
                partial.write_bytes(content)


def needs_folder(run: Path, needs: Sequence[Need]) -> Path:
    """Named after the entries, so that a later run with others leaves an earlier model's alone."""
    return run / "needs" / _digest([need.digest for need in needs])


def entry_of(config: ConfigParser, part: Any) -> Any:
    """The entry from which an object was built, with each reference replaced by what it stands for."""
    names = [name for name, built in config.ref_resolver.resolved_content.items() if built is part and name in config]
    entries = [name for name in names if ConfigComponent.is_instantiable(config[name])]
    entries += [name for name in names if _is_closed_expression(config[name])]
    if not entries:
        raise InputError(f"{type(part).__name__} cannot be carried into a bundle: give it an entry with a _target_")
    return _inlined(config, entries[0], config[entries[0]])


def own_code(entries: Any) -> dict[str, Path]:
    """By their path within a bundle: the modules that entries name, and those beside them that have been imported."""
    loaded = {name: file for name, module in list(sys.modules.items()) if (file := _own_file(name, module))}
    named = set(_named_packages(entries))
    roots = {_root(name, file) for name, file in loaded.items() if name.partition(".")[0] in named}
    beside = ((_root(name, file), file) for name, file in sorted(loaded.items()))
    return {file.relative_to(root).as_posix(): file for root, file in beside if root in roots}


def _inlined(config: ConfigParser, name: str, raw: Any) -> Any:
    if isinstance(raw, list | dict):
        inner = {key: _inlined(config, at, value) for key, at, value in ReferenceResolver.iter_subconfigs(name, raw)}
        return inner if isinstance(raw, dict) else list(inner.values())
    if not isinstance(raw, str) or not (references := ReferenceResolver.match_refs_pattern(raw)):
        return list(raw) if isinstance(raw, tuple) else raw
    if not ConfigExpression.is_expression(raw):
        [other] = references
        return _inlined(config, other, config[other])
    try:
        return json.loads(json.dumps(config.get_parsed_content(name)))
    except TypeError:
        raise InputError(f"{spelled(name)} cannot be carried into a bundle: write it without a reference") from None


def _is_closed_expression(raw: Any) -> bool:
    return ConfigExpression.is_expression(raw) and not ReferenceResolver.match_refs_pattern(raw)


def _name(entry: Any) -> str:
    return str(entry["_target_"]).rpartition(".")[2] if isinstance(entry, dict) else "given as an expression"


def _digest(entry: Any) -> str:
    return hashlib.sha256(json.dumps(entry, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _named_packages(raw: Any) -> Iterator[str]:
    if isinstance(raw, dict):
        yield str(raw.get("_target_", "")).partition(".")[0]
    if isinstance(raw, str) and raw.startswith(("$import ", "$from ")):
        yield raw.split()[1].partition(".")[0]
    for inner in raw.values() if isinstance(raw, dict) else raw if isinstance(raw, list) else ():
        yield from _named_packages(inner)


def _own_file(name: str, module: Any) -> Path | None:
    installed = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    file = getattr(module, "__dict__", {}).get("__file__")
    if not isinstance(file, str) or not file.endswith(".py") or file.startswith(installed):
        return None
    return None if name.partition(".")[0] in ("monai_cylindrical", "__main__") else Path(file).absolute()


def _root(name: str, file: Path) -> Path:
    """The folder that must be on Python's path for this module to be found."""
    return file.parents[min(name.count(".") + (file.name == "__init__.py"), len(file.parents) - 1)]
