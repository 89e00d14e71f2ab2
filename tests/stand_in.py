"""A model that needs no torch, and tiny scans that it segments perfectly, for testing all that surrounds a model."""

from copy import copy

import nibabel as nib
import numpy as np
from scipy.ndimage import find_objects

from monai_cylindrical.classes import pick_classes
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.prediction import Prediction, Region

KIDNEYS = {1: "left kidney", 2: "right kidney"}
SHAPE = (40, 32, 20)
RAS_FROM_IJK = nib.affines.from_matvec(np.diag([6.0, 6, 8]), (-117, -93, -76))


def blocks(seed=0):
    """A RAS scan and its labels: a left block of 200 HU, longer with each seed, and a right one of 300 HU."""
    voxels = np.full(SHAPE, -1000, np.int16, order="F")
    voxels[2:-2, 2:-2] = np.random.default_rng(seed).integers(-100, 80, (36, 28, 20))
    labels = np.zeros(SHAPE, np.uint8, order="F")
    labels[6:12, 8:13, 4 : 9 + seed % 10] = 1
    labels[26:34, 9:15, 6:12] = 2
    voxels[labels > 0] = 100 + 100 * labels[labels > 0].astype(int)
    return Scan(voxels, RAS_FROM_IJK), labels


def save_blocks(path, seed=0):
    """Write the scan as NIfTI and return its labels."""
    scan, labels = blocks(seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(scan.voxels, scan.ras_from_ijk), path)
    return labels


def prediction_of(labels, classes=KIDNEYS, probability=1.0):
    boxes = enumerate(find_objects(labels), start=1)
    regions = {i: Region(box, (labels[box] == i) * np.float32(probability)) for i, box in boxes if box}
    return Prediction(labels, classes, regions)


class Threshold:
    """Calls 200 HU its first class and 300 HU its second. `on_predict` is called with each scan."""

    hounsfield, modality = (200, 300), "CT"

    def __init__(self, classes=KIDNEYS, digest="one", probability=1.0, on_predict=lambda scan: None):
        self.classes, self.digest, self.probability, self.on_predict = classes, digest, probability, on_predict
        self.seen = []

    def only(self, names):
        narrowed = copy(self)
        narrowed.classes = pick_classes(self.classes, names)
        narrowed.digest = f"{self.digest} {list(narrowed.classes)}"
        narrowed.hounsfield = [
            hu for i, hu in zip(self.classes, self.hounsfield, strict=False) if i in narrowed.classes
        ]
        return narrowed

    def predict(self, scan):
        self.seen.append(scan.path)
        self.on_predict(scan)
        labels = np.zeros_like(scan.voxels, np.uint8)
        for label, hounsfield in zip(self.classes, self.hounsfield, strict=False):
            labels[abs(scan.hounsfield() - hounsfield) < 50] = label
        return prediction_of(labels, self.classes, self.probability)
