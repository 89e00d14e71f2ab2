"""Whether a label map's outlines follow edges in its scan, or would if it were flipped or moved.

Only the order of values counts, so this works for any modality and window.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from nibabel.orientations import aff2axcodes

from monai_cylindrical.errors import InputError
from monai_cylindrical.scan import Scan, bounding_box

# Fits run from -1 to 1. Kidneys, or several organs together, get 0.4 to 0.95 in real CT and MR scans, and outlines in
# the wrong place about 0. The best of thousands of wrong places can reach 0.45 by chance.
_DOUBTFUL_BELOW, _GOOD, _PLAINLY_BETTER_BY = 0.25, 0.5, 0.4

_DEPTH_MM = 3  # how far from an outline the scan is sampled, on each side
_PLANES = 24  # along each axis; the outlines are sampled on the lines where these planes cross
_FEWEST_CROSSINGS, _MOST_CROSSINGS = 200, 600
_SHIFT_REACH_MM, _SHIFT_STEP_MM = 48, 8
_DIRECTIONS = {"L": "left and right", "P": "front and back", "I": "head and feet"}
_DIRECTIONS |= {"R": _DIRECTIONS["L"], "A": _DIRECTIONS["P"], "S": _DIRECTIONS["I"]}


@dataclass(frozen=True)
class _Crossings:
    """Pairs of voxels on the two sides of an outline: `ijk` is 2 (inside, outside) x N x 3."""

    ijk: np.ndarray
    ids: np.ndarray

    def fit(self, scan: Scan, ijk: np.ndarray) -> np.ndarray:
        """The share of pairs whose inner voxel is the more typical of its class, less the share whose outer one is.

        `ijk` is the pairs in one place, or a stack of such places.
        """
        inner, outer = np.moveaxis(
            scan.hounsfield(tuple(ijk[..., axis].clip(0, n - 1) for axis, n in enumerate(scan.voxels.shape))), -2, 0
        )
        typical = np.empty_like(inner)
        for label in np.unique(self.ids):
            typical[..., self.ids == label] = np.median(inner[..., self.ids == label], axis=-1, keepdims=True)
        return np.sign(np.abs(outer - typical) - np.abs(inner - typical)).mean(axis=-1)


def check_fit(scan: Scan, labels: np.ndarray, ignore: int | None = None) -> str | None:
    """Refuse labels that plainly belong elsewhere in the scan. Return a note if they only seem not to fit."""
    crossings = _crossings(labels, scan.spacing_mm, ignore)
    if crossings is None:
        return None
    as_given = float(crossings.fit(scan, crossings.ijk))
    plainly_better = max(as_given, 0) + _PLAINLY_BETTER_BY
    fit, how = max((crossings.fit(scan, ijk), how) for how, ijk in _turned(crossings.ijk, scan))
    if fit >= plainly_better:
        raise InputError(f"its outlines do not follow its scan, but would if it were {how}")
    if as_given < _GOOD:
        shift_ijk = _best_shift(crossings, scan)
        if crossings.fit(scan, crossings.ijk + shift_ijk) >= max(plainly_better, _GOOD):
            distance_mm = np.linalg.norm(shift_ijk * scan.spacing_mm)
            raise InputError(f"its outlines do not follow its scan, but would if it were moved by {distance_mm:.0f} mm")
    if as_given < _DOUBTFUL_BELOW:
        return "the outlines of its label follow few edges in it: check that the two belong together"
    return None


def _crossings(labels: np.ndarray, spacing_mm: np.ndarray, ignore: int | None) -> _Crossings | None:
    """None if there are too few to judge by. The faces of a single labelled slice are no outline."""
    if (box := bounding_box(labels)) is None:
        return None
    planes = []
    for axis, others in enumerate(((1, 2), (0, 2), (0, 1))):
        held = box[axis].start + np.flatnonzero(labels[box].any(axis=others))
        planes.append(held[:: -(-len(held) // _PLANES)])
    pairs = []
    for axis, length in enumerate(labels.shape):
        lattice = [np.arange(length) if other == axis else planes[other] for other in range(3)]
        lines, depth = labels[np.ix_(*lattice)], max(1, round(_DEPTH_MM / spacing_mm[axis]))
        step = np.eye(3, dtype=int)[axis]
        at = np.argwhere(np.diff(lines, axis=axis))
        before = np.column_stack([index[at[:, other]] for other, index in enumerate(lattice)])
        for last, outwards in ((before, step), (before + step, -step)):
            pairs.append([last - (depth - 1) * outwards, last + depth * outwards, last - 2 * depth * outwards])
    ijk = np.concatenate(pairs, axis=1)
    ijk = ijk[:, ((ijk >= 0) & (ijk < labels.shape)).all(axis=(0, 2))]
    inner, outer, deep = labels[tuple(np.moveaxis(ijk, -1, 0))]
    real = (inner != 0) & (inner == deep) & (inner != outer) & (inner != ignore) & (outer != ignore)
    if len(kept := np.flatnonzero(real)) < _FEWEST_CROSSINGS:
        return None
    kept = np.random.default_rng(0).permutation(kept)[:_MOST_CROSSINGS]
    return _Crossings(ijk[:2, kept], inner[kept])


def _turned(ijk: np.ndarray, scan: Scan) -> Iterator[tuple[str, np.ndarray]]:
    """The same voxels after each way in which a program may mix up an array's axes."""
    shape, directions = np.array(scan.voxels.shape), [_DIRECTIONS[code] for code in aff2axcodes(scan.ras_from_ijk)]
    for order, flips in itertools.product(itertools.permutations(range(3)), itertools.product((False, True), repeat=3)):
        if (shape[list(order)] == shape).all():
            flipped = f"flipped ({', '.join(itertools.compress(directions, flips))})"
            how = flipped if order == (0, 1, 2) else "turned or transposed"
            yield how, np.where(flips, shape - 1 - ijk[..., order], ijk[..., order])


def _best_shift(crossings: _Crossings, scan: Scan) -> np.ndarray:
    """In voxels. A coarse search on some of the crossings, and then finer ones around its best few."""
    few = _Crossings(crossings.ijk[:, :100], crossings.ids[:100])

    def best(around_mm: np.ndarray, step_mm: float, steps: int, judge: _Crossings, count: int) -> np.ndarray:
        offsets_mm = step_mm * np.array(list(itertools.product(range(-steps, steps + 1), repeat=3)))
        shifts_mm = (around_mm[:, None] + offsets_mm).reshape(-1, 3)
        shifts_ijk = np.rint(shifts_mm / scan.spacing_mm).astype(int)
        return shifts_mm[np.argsort(-judge.fit(scan, judge.ijk + shifts_ijk[:, None, None]))[:count]]

    found_mm = best(np.zeros((1, 3)), _SHIFT_STEP_MM, _SHIFT_REACH_MM // _SHIFT_STEP_MM, few, 8)
    for step_mm in (_SHIFT_STEP_MM / 2, _SHIFT_STEP_MM / 4):
        found_mm = best(found_mm, step_mm, 1, crossings, 2)
    return np.rint(found_mm[0] / scan.spacing_mm).astype(int)
