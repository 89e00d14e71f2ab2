"""The settings that follow from the training labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

import numpy as np
import torch
from nibabel.affines import apply_affine
from scipy import ndimage

from monai_cylindrical.classes import UNLABELLED, Classes
from monai_cylindrical.geometry.boxes import label_boxes
from monai_cylindrical.sampling.labelled_scan import LabelledScan
from monai_cylindrical.scan import bounding_box
from monai_cylindrical.segmentation.cleanup import Cleanup
from monai_cylindrical.segmentation.layout import Place, learn_places
from monai_cylindrical.segmentation.search import Search
from monai_cylindrical.window import Window

_MARGIN_HU = 50
_HIGHEST_FLOOR = 0.15  # -65 HU in the usual window
_NESTED = 0.25  # a class lies in another if this share of its surface touches that one
LESION = re.compile(r"tumou?r|cyst|lesion|mass\b|cancer|oma\b|metasta|nodule|abscess", re.IGNORECASE)
_SURE = 0.8  # a cell of which the network is this sure gains nothing from more poles
_WHOLE = 0.9  # a class is in one piece if its largest has this share: labels have specks too
COMPACT = 0.35  # in BTCV a kidney, liver or spleen has about 0.5, a stomach 0.3, a pancreas 0.1 and the aorta 0.03


def value_ranges(values: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """The lowest and highest of a scan's values, and of its organs' apart from outliers."""
    box = bounding_box(channels) or np.s_[:0]
    values_in_box, channels = values[box][::2, ::2], channels[box][::2, ::2]
    organs = values_in_box[(channels > 0) & (channels != UNLABELLED)]
    return np.r_[values.min(), values.max(), np.percentile(organs, (0.5, 99.5)) if organs.size else (0, 0)].astype(
        float
    )


def derive_window(ranges: Sequence[np.ndarray]) -> Window:
    """The organs and the soft tissue around them, but nothing beyond what the scans hold.

    A model that has only seen clipped scans must see other scans clipped in the same way.
    """
    if not ranges:
        return Window()
    lowest, highest, organ_low, organ_high = np.median(ranges, axis=0)
    if highest - lowest < _MARGIN_HU:  # the user's own transform has rescaled the scans
        spread = (organ_high - organ_low) or highest - lowest
        return Window(max(organ_low - spread, lowest), min(organ_high + spread, highest))
    low = max(min(organ_low - _MARGIN_HU, Window.low_hu), lowest, -1024)
    return Window(round(low), round(min(max(organ_high + _MARGIN_HU, Window.high_hu), highest)))


@dataclass(frozen=True)
class Pieces:
    """One class in one scan.

    Attributes:
        voxels: the sizes of its pieces, largest first and without specks.
        darkest: the `PreparedScan.surroundings` that all but a twentieth of its voxels exceed.
        compactness: its volume over that of a ball whose voxels are spread as widely. 0 with sparse labels,
            in which a slice of a tube looks like one of a ball.
        contacts: by channel, the share of its surface that lies against that other class.
        spread_mm: the standard deviation of its voxels.
    """

    voxels: list[int]
    voxel_ml: float
    sparse: bool
    darkest: float = 0.0
    centre_mm: tuple[float, ...] = (0, 0, 0)
    compactness: float = 0.0
    contacts: dict[int, float] = field(default_factory=dict)
    spread_mm: tuple[float, ...] = (1, 1, 1)

    @property
    def whole(self) -> bool:
        return self.voxels[0] >= _WHOLE * sum(self.voxels)


def find_pieces(scan: LabelledScan) -> dict[int, Pieces]:
    """By channel. With sparse labels they are estimated from the shadow that the labelled slices cast together."""
    labels, sparse = scan.labels.cpu().numpy(), scan.sparse
    found = {}
    for channel, tight in label_boxes(labels, UNLABELLED - 1).items():
        box = tuple(slice(max(edge.start - 1, 0), edge.stop + 1) for edge in tight)
        counts = labels[box] == channel
        contacts = _contacts(labels[box], counts)
        some = np.argwhere(counts)[::7] + [edge.start for edge in box]
        darkest = float(np.quantile(scan.prepared.surroundings(torch.from_numpy(some).to(scan.device)).cpu(), 0.05))
        some_mm = apply_affine(scan.prepared.grid.ras_from_ijk, some)
        centre_mm, spread_mm = tuple(some_mm.mean(axis=0)), tuple(some_mm.std(axis=0).clip(1))
        if sparse:
            counts = min(
                (counts.sum(axis=axis) for axis in range(3)), key=lambda shadow: shadow.sum() / np.count_nonzero(shadow)
            )
        numbered, _ = ndimage.label(counts)  # by faces, as the cleanup counts them
        sizes = np.sort(np.bincount(numbered.ravel())[1:])[::-1]
        if sparse:
            sizes = (0.75 * sizes**1.5).astype(int) + 1  # of a ball with that shadow
        voxels = sizes[sizes >= sizes[0] / 100].tolist()
        compactness = (
            0
            if sparse
            else voxels[0] * 1000 * scan.prepared.grid.voxel_ml / _ball_as_wide_as(some_mm, scan.prepared.grid.voxel_ml)
        )
        found[channel] = Pieces(
            voxels, scan.prepared.grid.voxel_ml, sparse, darkest, centre_mm, compactness, contacts, spread_mm
        )
    return found


def _contacts(labels: np.ndarray, inside: np.ndarray) -> dict[int, float]:
    around = np.bincount(labels[ndimage.binary_dilation(inside) & ~inside], minlength=1)[:UNLABELLED]
    return {int(channel): around[channel] / around.sum() for channel in np.flatnonzero(around) if channel}


def _ball_as_wide_as(points_mm: np.ndarray, voxel_ml: float) -> float:
    """Its volume in cubic millimetres.

    A ball's points vary by 3/5 of its squared radius, and those of one voxel by 1/4 of its squared edge.
    """
    variance = points_mm.var(axis=0).sum() + (1000 * voxel_ml) ** (2 / 3) / 4
    return float(4 / 3 * np.pi * (5 / 3 * variance) ** 1.5)


def derive_cleanup(scans: Sequence[dict[int, Pieces]], classes: Classes) -> dict[int, Cleanup]:
    """Keep one piece of a class that is nearly always whole, and no piece far smaller than those in the labels."""
    whole_ones = [{channel: each for channel, each in scan.items() if not each.sparse} for scan in scans]
    places = learn_places(
        [{c: Place(each.centre_mm, each.spread_mm) for c, each in scan.items()} for scan in whole_ones]
    )
    rules = {}
    for channel, label in enumerate(classes, start=1):
        if seen := [scan[channel] for scan in scans if channel in scan]:
            largest = _in_one_piece(seen)
            sizes_ml = [size * seen[0].voxel_ml for size in _sizes(seen)]
            compact = largest and bool(median(pieces.compactness for pieces in seen) > COMPACT)
            rules[label] = Cleanup(
                largest, round(min(0.05 * median(sizes_ml), 0.25 * min(sizes_ml)), 3), compact, places.get(channel)
            )
    return rules


def _in_one_piece(seen: Sequence[Pieces]) -> bool:
    return sum(pieces.whole for pieces in seen) >= 0.8 * len(seen)


def _sizes(seen: Sequence[Pieces]) -> list[int]:
    """In each scan, the voxels of a class's smallest piece that counts."""
    return [pieces.voxels[0 if _in_one_piece(seen) else -1] for pieces in seen]


def lesion_hosts(scans: Sequence[dict[int, Pieces]], classes: Classes, most_contact: float = _NESTED) -> list[int]:
    """The channels in which a painted cyst agrees with the labels: round organs that hold no other class.

    A class that lies in or against an organ, such as a tumour or the gallbladder, may be just what a cyst looks like.
    """
    if any(LESION.search(name) for name in classes.values()):
        return []
    seen = {channel: [scan[channel] for scan in scans if channel in scan] for channel in range(1, len(classes) + 1)}
    nested = {
        either
        for channel, found in seen.items()
        for other in seen
        if found and median(each.contacts.get(other, 0) for each in found) > most_contact
        for either in (channel, other)
    }
    round_ones = {
        channel for channel, found in seen.items() if found and median(each.compactness for each in found) > COMPACT
    }
    return sorted(round_ones - nested)


def derive_search(scans: Sequence[dict[int, Pieces]], block: tuple[int, ...]) -> Search:
    """A first lattice of which about four blocks touch the smallest piece that counts, and a last one whose blocks
    overlap by half.

    The first is checkered only if sixteen poles then remain in that piece.
    """
    seen = [[scan[channel] for scan in scans if channel in scan] for channel in set().union(*scans)]
    # One organ in eight may be smaller: a single shrunken gallbladder must not make every scan eight times slower.
    sizes = [max(sorted(_sizes(found))[len(found) // 8], 4 * 4**3 * found[0].sparse) for found in seen]
    smallest = min(sizes, default=10**6)
    coarsest = next(stride for stride in (8, 4, 2, 1) if 4 * max(stride - min(block) + 1, 1) ** 3 <= max(smallest, 4))
    i, j, k = (-(-size // 2) for size in block)
    # Never above fat, whatever the training scans show: another patient's organ may not be enhanced.
    floor = min(0.8 * min((pieces.darkest for scan in scans for pieces in scan.values()), default=0), _HIGHEST_FLOOR)
    # Without any lattice before the last, the whole scan would be classified at full cost.
    coarsest = max(coarsest, min(8, 2 ** max(i, j, k).bit_length()))
    return Search(
        coarsest, (i, j, k), sure=_SURE, floor=round(floor, 3), checkered=smallest >= 32 * coarsest**3, split=True
    )
