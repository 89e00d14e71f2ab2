"""A prediction for a label map that other steps have changed, or moved to another grid."""

from dataclasses import replace

import numpy as np
import torch

from monai_cylindrical.classes import Classes
from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.boxes import as_box, box_ends, label_boxes
from monai_cylindrical.geometry.grid import box_on_grid
from monai_cylindrical.segmentation.prediction import Prediction, Region


def with_labels(
    found: Prediction, labels: np.ndarray, found_from_labels: np.ndarray, classes: Classes, known: Classes
) -> Prediction:
    """`labels` with the probabilities of `found`. A class that has none counts as sure wherever it is labelled.

    Args:
        found_from_labels: 4 x 4, from an index of `labels` to one of the grid that `found` is on.
        classes: those that are wanted. The other `known` ones are erased, and any further id is refused.
    """
    regions = {}
    for label, box in label_boxes(labels).items():
        if label not in known:
            raise InputError(f"postprocessing gave the id {label}, but the model's classes are {known}")
        if label not in classes:
            labels[box][labels[box] == label] = 0
        elif region := found.regions.get(label):
            probability = torch.from_numpy(np.ascontiguousarray(region.probability, np.float32))[None]
            moved, where = box_on_grid(probability, region.box, found_from_labels, labels.shape)
            (low, high), (first, end) = box_ends(where), box_ends(box)
            start, stop = np.minimum(low, first), np.maximum(high, end)
            widened = np.pad(moved[0].numpy(), np.c_[low - start, stop - high])
            regions[label] = replace(region, box=as_box(start, stop), probability=widened)
        else:
            regions[label] = Region(box, (labels[box] == label).astype(np.float32))
    same_channels = list(found.classes) == list(classes)
    return Prediction(labels, classes, regions, found.evidence if same_channels else None)
