"""Phantoms, cylinders and a network that are small enough to train in a second or two."""

import itertools

import nibabel as nib
import numpy as np
from nibabel.orientations import apply_orientation, inv_ornt_aff

from monai_cylindrical.phantom import abdomen
from monai_cylindrical.scan import Scan

NEST = {
    "cylinders": [
        {"radii": [0, 6, 12], "heights": [-6, 0, 6], "angles": 8, "shrink": 1},
        {"radii": [24, 48, 84], "heights": [-36, 0, 36], "angles": 8, "shrink": 2},
    ],
    "voxel_mm": [6, 6, 6],
    "by_ray": True,
}
NETWORK = {"ray_features": 16, "features": 8, "width": 48, "depth": 1, "block": 3}
WINDOW = {"low_hu": -125, "high_hu": 275}
RECIPE = {"nest": NEST, "network": NETWORK, "window": WINDOW, "batch": 128, "epoch_steps": 10, "learning_rate": 0.01}

ORIENTATIONS = [
    np.c_[order, signs] for order in itertools.permutations(range(3)) for signs in itertools.product((1, -1), repeat=3)
]


def phantom(seed=0):
    return abdomen(seed, shape=(56, 44, 28), spacing_mm=(6.0, 6.0, 8.0))


def save_case(folder, name, scan, labels):
    for kind, voxels in (("images", scan.voxels), ("labels", labels)):
        (folder / kind).mkdir(parents=True, exist_ok=True)
        nib.save(nib.Nifti1Image(voxels, scan.ras_from_ijk), folder / kind / f"{name}.nii.gz")


def save_phantoms(folder, seeds, relabel=lambda scan, labels: labels):
    """A data set of `images/` and `labels/`."""
    for seed in seeds:
        scan, labels = phantom(seed)
        save_case(folder, f"phantom{seed}", scan, relabel(scan, labels))
    return folder


def reordered(scan, orientation):
    """The same patient, stored in another of the `ORIENTATIONS`."""
    ras_from_ijk = scan.ras_from_ijk @ inv_ornt_aff(orientation, scan.voxels.shape)
    return Scan(apply_orientation(scan.voxels, orientation).copy(), ras_from_ijk, scan.slope, scan.intercept)


def dice(one, other):
    return 2 * np.count_nonzero(one & other) / (np.count_nonzero(one) + np.count_nonzero(other))


def worst_dice(found, truth, ids=(1, 2)):
    return min(dice(found == label, truth == label) for label in ids)
