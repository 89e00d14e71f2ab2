"""The weights that training starts from."""

from dataclasses import replace

import torch

from monai_cylindrical.classes import Classes, name_key
from monai_cylindrical.errors import InputError
from monai_cylindrical.model import Model
from monai_cylindrical.model_file.file import ModelFile


def same_classes(one: Classes, other: Classes) -> bool:
    """Apart from spelling."""
    return list(one) == list(other) and list(map(name_key, one.values())) == list(map(name_key, other.values()))


def inherit(model: Model, start: ModelFile) -> None:
    """Copy the weights. Those of the last layer, whose rows come class by class, go with the class's name."""
    channels = {name_key(name): channel for channel, name in enumerate(start.description.classes.values(), start=1)}
    sources = [0, *(channels.get(name_key(name)) for name in model.classes.values())]
    other = None
    if not same_classes(model.classes, start.description.classes):
        if model.description.has_own_network:
            raise InputError("a network of your own can only start from a model of the same classes")
        # A network with one more class shows which weights depend on the classes, even where their count stays.
        more = {label: str(label) for label in range(1, len(sources) + 1)}
        other = Model(replace(model.description, classes=more, cleanup={})).network.state_dict()
    if model.context is not None:  # only a model of the same classes keeps it
        model.context.load_state_dict({name: start.weights[f"context.{name}"] for name in model.context.state_dict()})
    with torch.no_grad():
        for name, new in model.network.state_dict().items():
            old = start.weights[f"network.{name}"]
            if other is None or other[name].shape == new.shape:
                new.copy_(old)
            elif other[name].shape[1:] == new.shape[1:] and len(new) % len(sources) == 0:
                rows = old.unflatten(0, (len(channels) + 1, -1))
                for own, source in zip(new.unflatten(0, (len(sources), -1)), sources, strict=True):
                    if source is not None:
                        own.copy_(rows[source])
