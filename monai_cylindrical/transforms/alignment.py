"""Telling whether a transform has moved a scan's voxels in a way that its affine does not show."""

from itertools import permutations, product
from typing import Any

import numpy as np
from monai.data import MetaTensor
from nibabel.affines import apply_affine

from monai_cylindrical.transforms.images import one_channel, ras_affine

_SAMPLES, _BINS = 4096, 12
_SHIFTS = (1, 2, 4, 8, 16, 32)  # in voxels
# Another placing must explain the result this much better than the affine's, as a factor and as a share of all that
# there is to explain. A filter for edges is explained a little better by a shift, but never well.
_FACTOR, _LEAST_FOR_TURN, _LEAST_FOR_SHIFT = 1.15, 0.1, 0.4


def is_scan(image: Any) -> bool:
    return isinstance(image, MetaTensor) and image.ndim == 4 and len(image) == 1


class Landmarks:
    """A few of a scan's voxels with their places in the patient, taken before a transform may change it in place."""

    def __init__(self, image: MetaTensor) -> None:
        voxels, self._affine = one_channel(image), np.array(ras_affine(image))
        self._shape = np.array(voxels.shape)
        self._ijk = np.random.default_rng(0).integers(0, self._shape, (_SAMPLES, 3))
        self._values = voxels[tuple(self._ijk.T)].cpu().numpy()

    def misplaced_in(self, image: MetaTensor) -> str | None:
        """What has happened to the voxels but not to the affine, if anything.

        The values may have changed in any way, so it goes by how much the old ones say of the new: their mutual
        information. That must not be clearly greater with the new voxels flipped, turned or shifted.
        """
        voxels, affine = one_channel(image), np.array(ras_affine(image))
        shape = np.array(voxels.shape)
        ijk = np.rint(apply_affine(np.linalg.solve(affine, self._affine), self._ijk)).astype(int)
        inside = ((ijk >= 0) & (ijk < shape)).all(axis=1)
        ijk, old = ijk[inside], self._values[inside]

        def new_at(places: np.ndarray) -> np.ndarray:
            return voxels[tuple(np.clip(places, 0, shape - 1).T)].float().cpu().numpy()

        if np.array_equal(new_at(ijk), old):  # also after cutting or padding the far ends, which leaves the affine true
            return None
        if not np.array_equal(shape, self._shape) and np.allclose(affine, self._affine):
            return "changes the shape"
        if len(ijk) < _SAMPLES // 8:
            return None
        old_bins = _binned(old)
        to_beat = _FACTOR * _explained(old_bins, _binned(new_at(ijk)))
        if to_beat >= 1:
            return None
        orders = [list(order) for order in permutations(range(3)) if np.array_equal(shape[list(order)], shape)]
        flips = product((False, True), repeat=3)
        turns = [np.where(flip, shape - 1 - ijk, ijk)[:, order] for flip in flips for order in orders]
        shifts = [ijk + sign * step * axis for axis in np.eye(3, dtype=int) for step in _SHIFTS for sign in (1, -1)]
        for what, placings, least in (("turns", turns, _LEAST_FOR_TURN), ("shifts", shifts, _LEAST_FOR_SHIFT)):
            if any(_explained(old_bins, _binned(new_at(each))) > max(to_beat, least) for each in placings):
                return f"{what} the voxels"
        return None


def _binned(values: np.ndarray) -> np.ndarray:
    """By rank, with a bin of their own for the least and the greatest, to which a window clamps."""
    edges = np.quantile(values, np.linspace(0, 1, _BINS + 1))
    return np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")


def _explained(old_bins: np.ndarray, new_bins: np.ndarray) -> float:
    """The share of the new values' entropy that the old ones account for."""

    def entropy(bins: np.ndarray) -> float:
        shares = np.unique(bins, return_counts=True)[1] / len(bins)
        return float(-(shares * np.log(shares)).sum())

    new = entropy(new_bins)
    return (entropy(old_bins) + new - entropy(old_bins * 4 * _BINS + new_bins)) / new if new else 0.0
