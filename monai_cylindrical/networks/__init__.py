"""Classifiers of patches, and the names by which a model file asks for one.

A network is made as `factory(patch_shape=..., classes=..., **settings)`, where `classes` counts the background. It
takes N patches with values from 0 to 1, and gives logits: N x classes for the poles alone, or N x classes x I x J x K
for a block of voxels around each pole.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

import torch
from torch import nn

from monai_cylindrical.errors import InputError, first_line
from monai_cylindrical.settings import build, unknown

MAX_BYTES = 2**32
"""Of the weights in a model file."""

Factory = Callable[..., nn.Module]

DEFAULT_NETWORK = "rings"

# A model file holds only a name from here, so it cannot make us import or call anything else.
_NETWORKS: dict[str, str | Factory] = {
    "rings": "monai_cylindrical.networks.rings:RingNet",
    "rays": "monai_cylindrical.networks.rays:RayNet",
    "classifier": "monai_cylindrical.networks.image_networks:ImageClassifier",
    "fcn": "monai_cylindrical.networks.image_networks:FullyConvolutional",
    "ensemble": "monai_cylindrical.networks.ensemble:Ensemble",
}


def register_network(name: str, factory: Factory) -> None:
    """Let recipes and model files use a network in this process. A package does it for good by an entry point."""
    _NETWORKS[name] = factory


def make_network(settings: Mapping[str, Any], patch_shape: tuple[int, int, int], classes: int) -> nn.Module:
    """The network that `settings["name"]` names, with the other settings and random weights."""
    own = dict(settings)
    name = str(own.pop("name", DEFAULT_NETWORK))
    return build(_factory(name), own, f"network {name}", patch_shape=patch_shape, classes=classes)


def spelled_out(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With the name and the plain defaults, so that a model file does not change its meaning when they change."""
    name = str(settings.get("name", DEFAULT_NETWORK))
    parameters = inspect.signature(_factory(name)).parameters.values()
    defaults = {each.name: each.default for each in parameters if isinstance(each.default, int | float | str)}
    return {"name": name} | defaults | dict(settings)


def _factory(name: str) -> Factory:
    known = _NETWORKS
    if name not in known:
        known = {entry.name: entry.value for entry in entry_points(group="monai_cylindrical.networks")} | known
    if name not in known:
        raise InputError(unknown("network", name, list(known)))
    factory = known[name]
    return resolve_name(factory) if isinstance(factory, str) else factory


@contextmanager
def evaluating(network: object) -> Iterator[None]:
    """Put a network in evaluation mode, and afterwards each of its layers back in the mode that it had."""
    layers = [layer for layer in network.modules() if layer.training] if isinstance(network, nn.Module) else []
    try:
        for layer in layers:
            layer.training = False
        yield
    finally:
        for layer in layers:
            layer.training = True


def probe(
    network: Callable[[torch.Tensor], torch.Tensor], patch_shape: tuple[int, int, int], device: torch.device
) -> tuple[int, tuple[int, ...]]:
    """How many classes a network in evaluation mode gives, and for what block of voxels."""
    try:
        with torch.no_grad():
            shape = network(torch.zeros((2, *patch_shape), device=device)).shape
    except (AttributeError, RuntimeError, TypeError) as error:
        raise InputError(f"the network cannot take patches of {patch_shape}: {first_line(error)}") from error
    if len(shape) not in (2, 5) or shape[0] != 2 or shape[1] < 2:
        raise InputError(
            f"expected logits of N x classes or N x classes x I x J x K, but 2 patches gave {tuple(shape)}"
        )
    return shape[1], tuple(shape[2:]) or (1, 1, 1)
