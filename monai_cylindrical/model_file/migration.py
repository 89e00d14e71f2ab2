"""Bringing the content of an older model file or checkpoint up to today's format, as it loads."""

from typing import Any

import torch

from monai_cylindrical.errors import InputError
from monai_cylindrical.model_file.description import fingerprint

FORMAT_VERSION = 4

Content = dict[str, Any]

# What each format left unsaid, whatever the defaults are today.
_RAYS_1 = {"name": "rays", "features": 24, "width": 256, "depth": 2, "block": 5, "dropout": 0.0}
_SEARCH_1 = {"checkered": False, "split": False, "float32": True}
_CLEANUP_1 = {"compact": False, "place": None, "doubt_limit": 0.1}
_SEARCH_2 = {"odds": [1.0]}


def migrated(content: Content) -> Content:
    """A model or a checkpoint of any released format, in today's."""
    version = content.get("format_version")
    if version == FORMAT_VERSION:
        return content
    if version not in (1, 2, 3):
        raise InputError(f"its format is {version!r}, and this release reads up to {FORMAT_VERSION}: upgrade it")
    try:
        return (_model_from if content["kind"] == "model" else _checkpoint_from)(version, content)
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"the file is damaged: it lacks a part of format {version} ({error})") from None


def _model_from(version: int, content: Content) -> Content:
    for step in (_model_from_1, _model_from_2, _model_from_3)[version - 1 :]:
        content = step(content)
    return content


def _checkpoint_from(version: int, content: Content) -> Content:
    best = content["selection"]["best"]
    selection = content["selection"] | {"best": best and _model_from(version, best)}
    current = _model_from(version, content["current"])
    return content | {"format_version": FORMAT_VERSION, "current": current, "selection": selection}


def _model_from_1(content: Content) -> Content:
    old, weights = content["description"], content["model"]
    new = old | {
        "network": _network_from_1(old["network"]),
        "search": _SEARCH_1 | old["search"],
        "cleanup": {label: _CLEANUP_1 | rule for label, rule in old["cleanup"].items()},
        "modality": "CT",
        "needs": [],
    }
    # Weights that did not belong to the old description must not pass for the new one's.
    if weights["fingerprint"].tolist() == list(fingerprint(old)):
        weights = weights | {"fingerprint": torch.tensor(list(fingerprint(new)), dtype=torch.uint8)}
    return content | {"format_version": 2, "description": new, "model": weights}


def _network_from_1(settings: Content) -> Content:
    if settings.get("name") == "ensemble":
        return settings | {"member": _network_from_1(settings["member"])}
    return _RAYS_1 | settings if settings.get("name", "rays") == "rays" else settings


def _model_from_2(content: Content) -> Content:
    old = content["description"]
    return content | {"format_version": 3, "description": old | {"search": _SEARCH_2 | old["search"]}}


def _model_from_3(content: Content) -> Content:
    return content | {"format_version": 4, "description": content["description"] | {"context": None}}
