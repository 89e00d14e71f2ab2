"""From a user's label map, which may leave voxels unlabelled, to the network's channels."""

import math
from dataclasses import dataclass

import numpy as np

from monai_cylindrical.classes import Classes
from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.poles import UNLABELLED
from monai_cylindrical.settings import check_flag, check_range


@dataclass(frozen=True)
class Labelling:
    """Which voxels of a label map were looked at.

    Attributes:
        ignore: the id of voxels that were not.
        scribbled_background: the id with which the background was painted. 0 then means unlabelled.
        labelled_slices_only: slices without any label were not. They may lie along any of the scan's axes.
    """

    ignore: int | None = None
    scribbled_background: int | None = None
    labelled_slices_only: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "labelled_slices_only", check_flag("labelled_slices_only", self.labelled_slices_only))
        for name in ("ignore", "scribbled_background"):
            if getattr(self, name) is not None:
                check_range(name, getattr(self, name), 1, 255, whole=True)
        if self.ignore and self.scribbled_background:
            raise InputError("give ignore or scribbled_background, not both")

    @property
    def extra_id(self) -> int | None:
        """The id that may occur beside the classes'."""
        return self.ignore or self.scribbled_background

    def channels(self, labels: np.ndarray, classes: Classes) -> np.ndarray:
        """0 for the background, 1 onwards for the classes in their order, and `UNLABELLED`."""
        table = np.full(256, UNLABELLED, np.uint8)
        table[[self.scribbled_background or 0, *classes]] = np.arange(len(classes) + 1)
        same = self.extra_id is None and max(classes) == len(classes)
        channels = labels.copy(order="K") if same else table[labels]
        if self.labelled_slices_only:
            drawn = (labels != 0) & (labels != (self.ignore or 0))
            held = [drawn.any(axis=tuple({0, 1, 2} - {axis})) for axis in range(3)]
            # Across the annotated slices few planes hold a label, and along them every plane through the organ does.
            axis = min((2, 1, 0), key=lambda axis: held[axis].sum())
            np.moveaxis(channels, axis, 0)[~held[axis]] = UNLABELLED
        return channels


def thicken(channels: np.ndarray, voxels_per_step: np.ndarray) -> np.ndarray:
    """Spread labels into unlabelled neighbours, so that a thin slice is not lost between the working grid's."""
    channels = channels.copy(order="K")
    for axis, voxels in enumerate(voxels_per_step):
        planes = np.moveaxis(channels, axis, 0)
        for turn in range(math.ceil(voxels - 0.01) - 1):
            into, beside = (planes[1:], planes[:-1]) if turn % 2 else (planes[:-1], planes[1:])
            np.copyto(into, beside, where=into == UNLABELLED)
    return channels
