"""Training on whole labels and on labels of a few slices together."""

import numpy as np

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.labels import renumber
from monai_cylindrical.scan import bounding_box
from monai_cylindrical.serving.segments import Segments


def mark_unlabelled(labels: np.ndarray, segments: Segments, labelling: Labelling | None) -> np.ndarray:
    """A stored label with 0 for all background, and with the id `segments.not_an_organ` where nobody looked.

    Without a `labelling`, the label itself shows whether it is a few slices.
    """
    painted_out = labels == segments.not_an_organ
    organs = labels * ~painted_out
    if labelling is None:
        labelling = Labelling(labelled_slices_only=bool(labels.any()) and not _is_solid(organs))
    channels = labelling.channels(organs, segments.classes)
    channels[painted_out] = 0
    return renumber(channels, dict(enumerate(segments.classes, start=1)) | {UNLABELLED: segments.not_an_organ})


def _is_solid(labels: np.ndarray) -> bool:
    """Whether it fills some cube of three voxels a side, which single slices or pairs of them never do."""
    if (box := bounding_box(labels)) is None:
        return False
    filled = labels[box] != 0
    for _ in range(3):
        filled = np.moveaxis(filled[:-2] & filled[1:-1] & filled[2:], 0, -1)
    return bool(filled.any())
