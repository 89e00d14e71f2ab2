"""The model that training starts from."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from monai_cylindrical.classes import Classes, split_side
from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.cylinder import default_nest
from monai_cylindrical.model import Model
from monai_cylindrical.model_file.description import Description
from monai_cylindrical.segmentation.search import Search
from monai_cylindrical.training.recipe import Recipe
from monai_cylindrical.window import Window

# A model file spells these out. `RayNet`'s own defaults stand for what older files leave unsaid, and never change.
DEFAULT_NETWORK = {"name": "rays", "features": 24, "width": 256, "depth": 2, "block": 5, "dropout": 0.4}


def starting_model(
    classes: Classes,
    recipe: Recipe,
    start: Model | None,
    derive_window: Callable[[], Window],
    default_network: dict[str, Any] = DEFAULT_NETWORK,
) -> Model:
    """A model for `classes` on the CPU, with whatever `start` has learnt that still applies."""
    if start is None:
        network = recipe.network or {}
        network = default_network | network if network.get("name", "rays") == default_network.get("name") else network
        model = Model(
            Description(classes, recipe.nest or default_nest(), recipe.window or derive_window(), network, Search())
        )
        if recipe.initialize:
            recipe.initialize(model.network)
        return model
    own = start.description
    same = same_classes(own.classes, classes)
    for name in ("nest", "window") if same else ("nest",):
        if getattr(recipe, name) not in (None, getattr(own, name)):
            raise InputError(f"recipe#{name} differs from that of the model to start from: leave it out")
    if own.network | (recipe.network or {}) != own.network:
        raise InputError("recipe#network differs from that of the model to start from: leave it out")
    # Other organs may lie outside the old window.
    changes: dict[str, Any] = {} if same else {"cleanup": {}, "window": recipe.window or derive_window()}
    model = Model(replace(own, classes=classes, **changes))
    _inherit(model, start)
    return model


def same_classes(one: Classes, other: Classes) -> bool:
    """Apart from spelling."""
    return list(one) == list(other) and list(map(split_side, one.values())) == list(map(split_side, other.values()))


def _inherit(model: Model, start: Model) -> None:
    """Copy the weights. Those of the last layer, whose rows come class by class, go with the class's name."""
    channels = {split_side(name): channel for channel, name in enumerate(start.classes.values(), start=1)}
    sources = [0, *(channels.get(split_side(name)) for name in model.classes.values())]
    # A network with one more class shows which weights depend on the classes, even where their count stays.
    more = replace(model.description, classes={label: str(label) for label in range(1, len(sources) + 1)}, cleanup={})
    other = None if same_classes(model.classes, start.classes) else Model(more).network.state_dict()
    old = start.network.state_dict()
    with torch.no_grad():
        for name, new in model.network.state_dict().items():
            if other is None or other[name].shape == new.shape:
                new.copy_(old[name])
            elif other[name].shape[1:] == new.shape[1:] and len(new) % len(sources) == 0:
                rows = old[name].unflatten(0, (len(channels) + 1, -1))
                for own, source in zip(new.unflatten(0, (len(sources), -1)), sources, strict=True):
                    if source is not None:
                        own.copy_(rows[source])
