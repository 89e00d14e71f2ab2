"""Ways in which another hospital's scan may differ. Each takes a scan and its labels and returns both, changed alike.

The scan may be stored in any axis order, but should not be oblique. Labels 1 and up are taken to be kidneys.
"""

from collections.abc import Callable

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial.transform import Rotation

from monai_cylindrical.scan import Scan

Labelled = tuple[Scan, np.ndarray]
Damage = Callable[[Scan, np.ndarray], Labelled]

_FAT_HU, _UNENHANCED_HU, _BONE_HU = -100, 35, 265


def unchanged(scan: Scan, labels: np.ndarray) -> Labelled:
    return scan, labels


def flatten_contrast(scan: Scan, labels: np.ndarray, *, keep: float = 0.1) -> Labelled:
    """Keep a fraction of all enhancement, and put back the noise that goes with it.

    What is as bright as bone stays, unless it is at a kidney. In a clipped scan that spares the brightest vessels too.
    """
    hounsfield = scan.hounsfield()
    window = 2 * np.ceil(3 / scan.spacing_mm[::-1]).astype(int) + 1
    bone, kidney = (ndimage.maximum_filter(mask.T, window).T for mask in (hounsfield > _BONE_HU, labels > 0))
    enhancement = (hounsfield - _UNENHANCED_HU).clip(0) * (kidney | ~bone)
    return _with(scan, hounsfield - (1 - keep) * (enhancement + (enhancement > 0) * _noise(scan, 12))), labels


def add_noise(scan: Scan, labels: np.ndarray, *, sd_hu: float = 30) -> Labelled:
    return _with(scan, scan.hounsfield() + _noise(scan, sd_hu)), labels


def blur(scan: Scan, labels: np.ndarray, *, sd_mm: float = 3) -> Labelled:
    return _with(scan, ndimage.gaussian_filter(scan.hounsfield(), sd_mm / scan.spacing_mm)), labels


def reslice(scan: Scan, labels: np.ndarray, *, thickness_mm: float) -> Labelled:
    """Thicker slices are averages of the old ones. Thinner ones are interpolated, so they hold no new detail."""
    axis = _long_axis(scan)
    step, length = thickness_mm / scan.spacing_mm[axis], labels.shape[axis]
    centres = (np.arange(int(length / step)) + 0.5) * step - 0.5
    weights = ((max(step, 1) + 1) / 2 - abs(centres[:, None] - np.arange(length))).clip(0, 1)
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)

    def mix(volume: np.ndarray) -> np.ndarray:
        return np.moveaxis(np.tensordot(weights, volume.T, (1, 2 - axis)), 0, 2 - axis).T

    old_from_new = np.eye(4)
    old_from_new[axis, [axis, 3]] = step, centres[0]
    resliced = _with(scan, mix(scan.hounsfield()), old_from_new)
    new_labels = np.zeros_like(resliced.voxels, np.uint8)
    for label in range(1, int(labels.max()) + 1):
        new_labels[mix(labels == label) > 0.5] = label
    return resliced, new_labels


def turn(scan: Scan, labels: np.ndarray, *, degrees: float = 20, about: str = "z") -> Labelled:
    """Turn the patient about a RAS axis through the scan's centre. The grid stays, so the header tells nothing."""
    linear, centre = scan.ras_from_ijk[:3, :3], (np.array(labels.shape) - 1) / 2
    matrix = np.linalg.inv(linear) @ Rotation.from_euler(about, -degrees, degrees=True).as_matrix() @ linear
    offset, hounsfield = centre - matrix @ centre, scan.hounsfield()

    def turned(volume: np.ndarray, order: int) -> np.ndarray:
        reverse = {"matrix": matrix[::-1, ::-1], "offset": offset[::-1]}  # along memory, which is Fortran order
        return ndimage.affine_transform(volume.T, **reverse, order=order, cval=float(volume.min())).T

    return _with(scan, turned(hounsfield, 1)), turned(labels, 0)


def paint_cysts(scan: Scan, labels: np.ndarray, *, radius_mm: float = 15, count: int = 2) -> Labelled:
    """Balls of 0 to 30 HU, of half to all of this radius, centred anywhere in each kidney. They count as kidney."""
    random, hounsfield, painted = np.random.default_rng(0), scan.hounsfield(), labels.copy(order="K")
    for label in range(1, int(labels.max()) + 1):
        inside = np.argwhere(labels == label)
        for centre in random.permutation(inside)[:count]:
            radii = radius_mm * random.uniform(0.5, 1) / scan.spacing_mm
            spans = zip(centre, radii, labels.shape, strict=True)
            box = tuple(slice(max(0, int(c - r)), min(n, int(c + r) + 1)) for c, r, n in spans)
            ball = sum(((i - c) / r) ** 2 for i, c, r in zip(np.ogrid[box], centre, radii, strict=True)) <= 1
            hounsfield[box][ball] = random.normal(random.uniform(0, 30), 12, np.count_nonzero(ball))
            painted[box][ball] = label
    return _with(scan, hounsfield), painted


def remove_kidney(scan: Scan, labels: np.ndarray, *, label: int = 1) -> Labelled:
    """Paint fat over one kidney and 4 mm around it, which takes its blurred rim and most of its sinus too."""
    margins = np.ceil(4 / scan.spacing_mm).astype(int)
    tight = ndimage.find_objects(labels)[label - 1]
    box = tuple(slice(max(0, part.start - m), part.stop + m) for part, m in zip(tight, margins, strict=True))
    near = ndimage.distance_transform_edt(labels[box] != label, sampling=scan.spacing_mm) <= max(4, *scan.spacing_mm)
    near &= np.isin(labels[box], (0, label))
    hounsfield = scan.hounsfield()
    hounsfield[box][near] = np.random.default_rng(0).normal(_FAT_HU, 12, near.sum())
    return _with(scan, hounsfield), labels * (labels != label)


def crop_to_half(scan: Scan, labels: np.ndarray, *, keep: float = 0.5) -> Labelled:
    """End the scan where this fraction of the kidneys' volume lies above."""
    return _crop(scan, labels, lambda heights, kidneys: heights >= np.quantile(kidneys, 1 - keep))


def cut_to_chest(scan: Scan, labels: np.ndarray) -> Labelled:
    return _crop(scan, labels, lambda heights, kidneys: heights > kidneys.max() + 10)


def cut_to_pelvis(scan: Scan, labels: np.ndarray) -> Labelled:
    return _crop(scan, labels, lambda heights, kidneys: heights < kidneys.min() - 10)


def _crop(scan: Scan, labels: np.ndarray, wanted: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Labelled:
    """Keep the slices chosen from the heights, in mm, of all slices and of all labelled voxels."""
    axis = _long_axis(scan)
    heights_mm = apply_affine(scan.ras_from_ijk, np.outer(range(labels.shape[axis]), np.eye(3)[axis]))[:, 2]
    kept = np.flatnonzero(wanted(heights_mm, heights_mm[np.nonzero(labels)[axis]]))
    index = (slice(None),) * axis + (slice(kept[0], kept[-1] + 1),)
    old_from_new = np.eye(4)
    old_from_new[axis, 3] = kept[0]
    return _with(scan, scan.hounsfield(index), old_from_new), labels[index]


def _long_axis(scan: Scan) -> int:
    return int(abs(scan.ras_from_ijk[2, :3] / scan.spacing_mm).argmax())


def _noise(scan: Scan, sd_hu: float) -> np.ndarray:
    return sd_hu * np.random.default_rng(0).standard_normal(scan.voxels.shape[::-1], np.float32).T


def _with(scan: Scan, hounsfield: np.ndarray, old_from_new: np.ndarray | None = None) -> Scan:
    ras_from_ijk = scan.ras_from_ijk if old_from_new is None else scan.ras_from_ijk @ old_from_new
    return Scan(np.rint(hounsfield).astype(np.int16, order="F"), ras_from_ijk)
