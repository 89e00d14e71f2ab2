"""What a model says of one scan."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from monai_cylindrical.classes import Classes
from monai_cylindrical.scan import Box, Scan

if TYPE_CHECKING:
    import torch

    from monai_cylindrical.geometry.grid import Grid

DOUBT_LIMIT = 0.1
"""For a class whose training has not found its own."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the search found on the working grid, before the cleanup.

    Attributes:
        boxes: disjoint, each with the probabilities of the background and then of each class. All else is background.
    """

    grid: "Grid"
    boxes: list[tuple[Box, "torch.Tensor"]]


@dataclass(frozen=True, eq=False)
class Region:
    """The part of the scan's grid that holds a class, and the class's probability (float32) at each voxel of it.

    Attributes:
        left_out: how much else looked like the class and was cleaned away, as a share of what was kept.
        doubt_limit: the doubt above which this class is flagged as uncertain.
        misplaced: it lies far from where the other organs would have it.
        error_per_doubt: one minus the Dice, over the doubt, as far as that is known of the model.
    """

    box: Box
    probability: np.ndarray
    left_out: float = 0.0
    doubt_limit: float = DOUBT_LIMIT
    misplaced: bool = False
    error_per_doubt: float | None = None


@dataclass(frozen=True, eq=False)
class Prediction:
    """A label map on the scan's own grid.

    Attributes:
        labels: uint8, shaped like the scan's voxels.
        classes: the names of the ids in `labels`.
        regions: by id, for the classes that were found. Outside its region a class has probability 0.
        evidence: what it was made from, where that is known.
        seen: the image that the model was given, if preprocessing made it from the scan. It may cover less of it.
    """

    labels: np.ndarray
    classes: Classes
    regions: dict[int, Region]
    evidence: Evidence | None = None
    seen: Scan | None = None

    def probability(self, label: int) -> np.ndarray:
        """One class's probability over the whole scan, as float32."""
        whole = np.zeros_like(self.labels, dtype=np.float32)
        if region := self.regions.get(label):
            whole[region.box] = region.probability
        return whole


def doubt(probability: np.ndarray, mask: np.ndarray) -> float:
    """One minus the Dice that the mask would get if each voxel belonged to the class with its probability.

    >>> doubt(np.array([1, 0.5, 0.5, 0]), np.array([True, True, False, False]))
    0.25
    """
    overlap = probability[mask].sum(dtype=float)
    return float(1 - 2 * overlap / (np.count_nonzero(mask) + probability.sum(dtype=float)))
