"""Classifiers of patches, and the names by which a model file asks for one.

A network is made as `factory(patch_shape=..., classes=..., **settings)`, where `classes` counts the background. It
takes N patches with values from 0 to 1, and gives logits: N x classes for the poles alone, or N x classes x I x J x K
for a block of voxels around each pole.
"""

from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

import torch
from torch import nn

from monai_cylindrical.errors import InputError
from monai_cylindrical.settings import build, unknown

Factory = Callable[..., nn.Module]

# A model file holds only a name from here, so it cannot make us import or call anything else.
_NETWORKS: dict[str, str | Factory] = {
    "rays": "monai_cylindrical.networks.rays:RayNet",
    "classifier": "monai_cylindrical.networks.images:ImageClassifier",
    "fcn": "monai_cylindrical.networks.images:FullyConvolutional",
    "ensemble": "monai_cylindrical.networks.ensemble:Ensemble",
}


def register_network(name: str, factory: Factory) -> None:
    """Let recipes and model files use a network in this process. A package does it for good by an entry point."""
    _NETWORKS[name] = factory


def make_network(settings: Mapping[str, Any], patch_shape: tuple[int, int, int], classes: int) -> nn.Module:
    """The network that `settings["name"]` names, with the other settings and random weights."""
    own = dict(settings)
    name = str(own.pop("name", "rays"))
    known = _NETWORKS
    if name not in known:
        known = {entry.name: entry.value for entry in entry_points(group="monai_cylindrical.networks")} | known
    if name not in known:
        raise InputError(unknown("network", name, list(known)))
    factory = known[name]
    factory = resolve_name(factory) if isinstance(factory, str) else factory
    return build(factory, own, f"network {name}", patch_shape=patch_shape, classes=classes)


def probe(
    network: Callable[[torch.Tensor], torch.Tensor], patch_shape: tuple[int, int, int], device: torch.device
) -> tuple[int, tuple[int, ...]]:
    """How many classes a network in evaluation mode gives, and for what block of voxels."""
    with torch.no_grad():
        shape = network(torch.zeros((2, *patch_shape), device=device)).shape
    if len(shape) not in (2, 5) or shape[0] != 2 or shape[1] < 2:
        raise InputError(
            f"expected logits of N x classes or N x classes x I x J x K, but 2 patches gave {tuple(shape)}"
        )
    return shape[1], tuple(shape[2:]) or (1, 1, 1)
