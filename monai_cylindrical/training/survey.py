"""The settings that follow from the training labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np
import torch
from nibabel.affines import apply_affine
from scipy import ndimage

from monai_cylindrical.classes import Classes
from monai_cylindrical.geometry.poles import UNLABELLED
from monai_cylindrical.scan import Scan, bounding_box
from monai_cylindrical.segmentation.cleanup import Cleanup
from monai_cylindrical.segmentation.search import Search
from monai_cylindrical.training.labelled_scan import LabelledScan
from monai_cylindrical.window import Window

_MARGIN_HU = 50
_HIGHEST_FLOOR = 0.15  # -65 HU in the usual window
_WHOLE = 0.9  # a class is in one piece if its largest has this share: labels have specks too
_COMPACT = 0.35  # in BTCV a kidney, liver or spleen has about 0.5, a stomach 0.3, a pancreas 0.1 and the aorta 0.03


def value_ranges(scan: Scan, channels: np.ndarray) -> np.ndarray:
    """In Hounsfield units: the lowest and highest of the scan, and of its organs apart from outliers."""
    organs = scan.hounsfield((channels > 0) & (channels != UNLABELLED))[::7]
    lowest_and_highest = np.sort(np.array([scan.voxels.min(), scan.voxels.max()], float) * scan.slope + scan.intercept)
    return np.r_[lowest_and_highest, np.percentile(organs, (0.5, 99.5)) if organs.size else (0, 0)]


def derive_window(ranges: Sequence[np.ndarray]) -> Window:
    """The organs and the soft tissue around them, but nothing beyond what the scans hold.

    A model that has only seen clipped scans must see other scans clipped in the same way.
    """
    if not ranges:
        return Window()
    lowest, highest, organ_low, organ_high = np.array(ranges).T
    low = max(min(np.median(organ_low) - _MARGIN_HU, Window.low_hu), np.median(lowest), -1024)
    high = min(max(np.median(organ_high) + _MARGIN_HU, Window.high_hu), np.median(highest))
    return Window(round(low), round(high))


@dataclass(frozen=True)
class Pieces:
    """One class in one scan.

    Attributes:
        voxels: the sizes of its pieces, largest first and without specks.
        darkest: the `PreparedScan.surroundings` that all but a twentieth of its voxels exceed.
        compactness: its volume over that of a ball whose voxels are spread as widely. 0 with sparse labels,
            in which a slice of a tube looks like one of a ball.
    """

    voxels: list[int]
    voxel_ml: float
    sparse: bool
    darkest: float = 0.0
    centre_mm: tuple[float, ...] = (0, 0, 0)
    compactness: float = 0.0

    @property
    def whole(self) -> bool:
        return self.voxels[0] >= _WHOLE * sum(self.voxels)


def find_pieces(scan: LabelledScan) -> dict[int, Pieces]:
    """By channel. With sparse labels they are estimated from the shadow that the labelled slices cast together."""
    labels, sparse = scan.labels.cpu().numpy(), scan.sparse
    found = {}
    for channel in scan.voxel_counts[1:UNLABELLED].nonzero()[:, 0].add(1).tolist():
        inside = labels == channel
        box = bounding_box(inside)
        assert box
        counts = inside[box]
        some = np.argwhere(counts)[::7] + [edge.start for edge in box]
        darkest = float(np.quantile(scan.prepared.surroundings(torch.from_numpy(some).to(scan.device)).cpu(), 0.05))
        centre_mm = tuple(apply_affine(scan.prepared.grid.ras_from_ijk, some.mean(axis=0)))
        if sparse:
            counts = min(
                (counts.sum(axis=axis) for axis in range(3)), key=lambda shadow: shadow.sum() / np.count_nonzero(shadow)
            )
        numbered, _ = ndimage.label(counts)  # by faces, as the cleanup counts them
        sizes = np.sort(np.bincount(numbered.ravel())[1:])[::-1]
        if sparse:
            sizes = (0.75 * sizes**1.5).astype(int) + 1  # of a ball with that shadow
        voxels = sizes[sizes >= sizes[0] / 100].tolist()
        compactness = 0 if sparse else voxels[0] / _ball_as_wide_as(some)
        found[channel] = Pieces(voxels, scan.prepared.grid.voxel_ml, sparse, darkest, centre_mm, compactness)
    return found


def _ball_as_wide_as(voxels_ijk: np.ndarray) -> float:
    """Its volume. A ball's voxels vary by 3/5 of its squared radius, and one voxel is a cube that varies by 1/4."""
    return float(4 / 3 * np.pi * (5 / 3 * (voxels_ijk.var(axis=0).sum() + 1 / 4)) ** 1.5)


def derive_cleanup(scans: Sequence[dict[int, Pieces]], classes: Classes) -> dict[int, Cleanup]:
    """Keep one piece of a class that is nearly always whole, and no piece far smaller than those in the labels."""
    rules = {}
    for channel, label in enumerate(classes, start=1):
        if seen := [scan[channel] for scan in scans if channel in scan]:
            largest = sum(pieces.whole for pieces in seen) >= 0.8 * len(seen)
            sizes_ml = [pieces.voxels[0 if largest else -1] * pieces.voxel_ml for pieces in seen]
            compact = largest and bool(median(pieces.compactness for pieces in seen) > _COMPACT)
            rules[label] = Cleanup(largest, round(min(0.05 * median(sizes_ml), 0.25 * min(sizes_ml)), 3), compact)
    return rules


def look_mirrored(scans: Sequence[dict[int, Pieces]], pairs: Sequence[tuple[int, int]]) -> bool:
    """Whether twins by name are alike in size and lie side by side, as kidneys do and the heart's ventricles do not."""
    for left, right in pairs:
        both = [(scan[left], scan[right]) for scan in scans if left in scan and right in scan]
        if not both:
            return False
        across, front, up = np.median([np.subtract(other.centre_mm, one.centre_mm) for one, other in both], axis=0)
        ratio = median(sum(one.voxels) / sum(other.voxels) for one, other in both)
        if not 0.5 < ratio < 2 or np.hypot(front, up) > 0.4 * across:
            return False
    return True


def derive_search(scans: Sequence[dict[int, Pieces]], block: tuple[int, ...]) -> Search:
    """A first lattice with about four poles in the smallest piece that counts, and blocks that overlap by half.

    It is checkered only if sixteen poles then remain in that piece.
    """
    sizes = [
        max(pieces.voxels[0 if pieces.whole else -1], 4 * 4**3 * pieces.sparse)
        for scan in scans
        for pieces in scan.values()
    ]
    smallest = min(sizes, default=10**6)
    coarsest = next(stride for stride in (8, 4, 2, 1) if stride == 1 or 4 * stride**3 <= smallest)
    i, j, k = (max(1, size // 2) for size in block)
    # Never above fat, whatever the training scans show: another patient's organ may not be enhanced.
    floor = min(0.8 * min((pieces.darkest for scan in scans for pieces in scan.values()), default=0), _HIGHEST_FLOOR)
    # Without any lattice before the last, the whole scan would be classified at full cost.
    coarsest = max(coarsest, min(8, 2 ** max(i, j, k).bit_length()))
    return Search(coarsest, (i, j, k), floor=round(floor, 3), checkered=smallest >= 32 * coarsest**3, split=True)
