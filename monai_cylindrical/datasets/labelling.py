"""From a user's label map, which may leave voxels unlabelled, to the network's channels."""

import math
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import numpy as np

from monai_cylindrical.classes import UNLABELLED, Classes
from monai_cylindrical.errors import InputError
from monai_cylindrical.scan import bounding_box
from monai_cylindrical.settings import Flag, Settings, one_of, whole


@dataclass(frozen=True)
class Labelling(Settings):
    """What the voxels of a label map mean, beside its classes.

    Attributes:
        ignore: the id of voxels that nobody looked at.
        scribbled_background: the id with which the background was painted. 0 then means unlabelled.
        labelled_slices_only: slices without any label are unlabelled. They may lie along any of the scan's axes.
            Those with an organ are complete, even beside `scribbled_background`.
        other_labels: "background" if ids that no class has are background. Otherwise they are refused.
        empty_labels: "background" if an empty label means a scan without any of the classes. Otherwise one is refused
            unless the labels are sparse.
    """

    ignore: Annotated[int | None, whole(1, 255)] = None
    scribbled_background: Annotated[int | None, whole(1, 255)] = None
    labelled_slices_only: Flag = False
    other_labels: Annotated[str | None, one_of("background")] = None
    empty_labels: Annotated[str | None, one_of("background")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ignore and self.scribbled_background:
            raise InputError("give ignore or scribbled_background, not both")

    @property
    def sparse(self) -> bool:
        """Whether some voxels may be unlabelled."""
        return self.labelled_slices_only or self.extra_id is not None

    @property
    def extra_id(self) -> int | None:
        """The id that may occur beside the classes'."""
        return self.ignore or self.scribbled_background

    @property
    def reading(self) -> dict[str, Any]:
        """As keywords for `read_case`, `read_labels` and `load_cases`."""
        return asdict(self)

    def channels(self, labels: np.ndarray, classes: Classes) -> np.ndarray:
        """0 for the background, 1 onwards for the classes in their order, and `UNLABELLED`."""
        table = np.full(256, UNLABELLED, np.uint8)
        table[[self.scribbled_background or 0, *classes]] = np.arange(len(classes) + 1)
        same = self.extra_id is None and max(classes) == len(classes)
        channels = labels.copy(order="K") if same else table[labels]
        if self.labelled_slices_only:
            annotated = _annotated_slices((labels != 0) & (labels != (self.extra_id or 0)))
            np.copyto(channels, np.where(annotated, 0, UNLABELLED).astype(np.uint8), where=labels == 0)
        return channels


def _annotated_slices(drawn: np.ndarray) -> np.ndarray:
    """A mask that broadcasts to `drawn`. The slices were drawn along the axes on which they lie in the shortest runs.

    A plane counts only if it holds an area, because one that merely crosses a drawn slice holds a line of it.
    """
    annotated = np.zeros((1, 1, 1), bool)
    if (box := bounding_box(drawn)) is None:
        return annotated
    held, run_lengths = [np.zeros(count, bool) for count in drawn.shape], []
    for axis, own in enumerate(held):
        planes = np.moveaxis(drawn[box], axis, 0)
        pairs = planes[:, 1:] & planes[:, :-1]
        own[box[axis]] = (pairs[:, :, 1:] & pairs[:, :, :-1]).any(axis=(1, 2))
        runs = np.count_nonzero(np.diff(own, prepend=False) & own)
        run_lengths.append(own.sum() / runs if runs else math.inf)
    for axis, own in enumerate(held):
        if run_lengths[axis] == min(run_lengths):
            annotated = annotated | np.moveaxis(own[:, None, None], 0, axis)
    return annotated
