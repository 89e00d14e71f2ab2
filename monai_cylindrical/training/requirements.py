"""The user's own transforms and network, which a model comes to require, and telling whether they are the same."""

import hashlib
import json
import logging
import sys
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from monai_cylindrical.model_file.description import Requirement
from monai_cylindrical.model_file.file import ModelFile

OwnParts = list[tuple[str, Any]]
"""Each with its kind, as `Requirement` names them, in the order in which they run."""

RECORD_KEY = "settings_of_needs"
_DEEPEST = 8
# Inference has no label, and a module may move: neither changes what a transform does to the image.
_NOT_COMPARED = {"keys", "allow_missing_keys", "__module__", "__repr__"}


def own_parts(on_scans: list[Any], on_patches: list[Any], network: Any = None) -> OwnParts:
    kinds = {"scan transform": on_scans, "patch transform": on_patches, "network": [network] * (network is not None)}
    return [(kind, part) for kind, parts in kinds.items() for part in parts]


def requirements(parts: OwnParts, digest: str) -> tuple[Requirement, ...]:
    return tuple(Requirement(kind, settings_of(part)["__class__"], digest) for kind, part in parts)


def first_unmet(model: ModelFile, parts: OwnParts, only: str | None = None) -> Requirement | None:
    """What a model was trained with and `parts` lack, or have with other settings or in another order.

    Args:
        only: the one kind to look at.
    """
    present = ((kind, settings_of(part)) for kind, part in parts)
    needs = model.description.needs
    for need, recorded in zip(needs, model.record.get(RECORD_KEY, [None] * len(needs)), strict=True):
        if only not in (None, need.kind):
            continue
        if not any(kind == need.kind and _agree(need.name, recorded, settings) for kind, settings in present):
            return need
    return None


def settings_of(part: Any) -> dict[str, str]:
    """An object's class and all of its attributes, as text by their paths.

    >>> settings_of({"sigma": (1, 2.5)})
    {'sigma.0': '1.0', 'sigma.1': '2.5'}
    """
    return {".".join(path): text for path, text in _leaves(part, ())}


def short_digest(plain: Any) -> str:
    return hashlib.sha256(json.dumps(plain, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _agree(name: str, recorded: Mapping[str, str] | None, settings: Mapping[str, str]) -> bool:
    if recorded is None:  # version 0.1.0 recorded only the end of the `_target_`, which may be an alias or a function
        return name.lower().startswith(settings["__class__"].lower()) or not name[0].isupper()
    # Only those that both have, since another version of a library may have more.
    shared = [path for path in recorded.keys() & settings.keys() if not _NOT_COMPARED & set(path.split("."))]
    return all(recorded[path] == settings[path] for path in shared)


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    inner: Mapping[Any, Any] = {}
    if isinstance(value, str | bytes | bool | Enum | PurePath | torch.dtype | np.dtype | slice | None):
        yield path, str(value)
    elif isinstance(value, Number):
        yield path, str(value + 0.0)  # type: ignore[operator]
    elif isinstance(value, np.ndarray | torch.Tensor):
        yield path, short_digest(value.tolist())
    elif isinstance(value, Mapping):
        inner = value
    elif isinstance(value, list | tuple | set | frozenset):
        inner = dict(enumerate(sorted(value, key=str) if isinstance(value, set | frozenset) else value))
    elif isinstance(value, CodeType):  # bytecode differs between versions of Python
        inner = {sys.implementation.cache_tag: (value.co_code.hex(), value.co_names, value.co_consts)}
    else:
        named = value if isinstance(value, type | FunctionType | BuiltinFunctionType | ModuleType) else type(value)
        inner = {"__class__": named.__name__, "__module__": getattr(named, "__module__", named.__name__)}
        inner |= _attributes(value) if named is not value or named.__name__ == "<lambda>" else {}
    for key, each in inner.items() if len(path) < _DEEPEST else ():
        yield from _leaves(each, (*path, str(key)))


def _attributes(value: Any) -> dict[str, Any]:
    if isinstance(value, torch.nn.Module):
        return {"__repr__": short_digest(repr(value))}
    if isinstance(value, FunctionType):
        return {"code": value.__code__, "defaults": value.__defaults__, "uses": _used_by(value)}
    if isinstance(value, partial):
        return {"function": value.func, "arguments": value.args, "keywords": value.keywords}
    if isinstance(value, MethodType):
        return {"function": value.__func__, "of": value.__self__}
    return {} if isinstance(value, logging.Logger) else getattr(value, "__dict__", {})


def _used_by(function: FunctionType) -> dict[str, Any]:
    """What a lambda takes from outside. MONAI turns a config's `@factor` into a lookup in a dictionary of all ids."""
    code, names = function.__code__, function.__globals__
    used = dict(zip(code.co_freevars, (cell.cell_contents for cell in function.__closure__ or ()), strict=True))
    used |= {name: names[name] for name in code.co_names if name in names}
    if (ids := used.pop("__local_refs", None)) is not None:
        used |= {name: ids[name] for name in code.co_consts if isinstance(name, str) and name in ids}
    return used
