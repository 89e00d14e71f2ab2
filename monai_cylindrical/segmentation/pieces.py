"""The connected pieces of one class in a prediction."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from monai_cylindrical.scan import Box

_CORE = 0.85  # the probability of the voxels that a piece is built around
_THICK_CORE, _THICKNESS_MM = 0.9, 7.5  # the same for a compact organ, as the mean over a cube with this edge
_NECK = 0.5  # the most that a neck's area can be, beside the face of a cube as large as what hangs on it
_LEAK = 0.02  # anything smaller than this share of a piece is not worth cutting off


@dataclass(frozen=True, eq=False)
class Piece:
    """A box, which of its voxels are the piece, and their probabilities.

    Attributes:
        weight: its voxels, each counted by how sure it is, so that a hesitant blob neither passes for an organ nor
            pushes one out.
        fit: up to 1, how well it lies where its organ is expected.
    """

    box: Box
    inside: np.ndarray
    probability: np.ndarray
    weight: float
    fit: float = 1.0

    @property
    def centre_ijk(self) -> np.ndarray:
        counts = (self.inside.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1)))
        return np.array([np.average(np.r_[edge], weights=each) for edge, each in zip(self.box, counts, strict=True)])


def find_pieces(inside: np.ndarray, probability: np.ndarray, least_weight: float) -> list[Piece]:
    """The pieces of a mask, connected by faces, that weigh at least this."""
    if np.count_nonzero(inside) < max(least_weight, 1):
        return []
    numbered, _ = ndimage.label(inside)
    weights = np.bincount(numbered[inside], _sureness(probability[inside]))
    return [
        Piece(box, numbered[box] == number, probability[box], weights[number])
        for number, box in enumerate(ndimage.find_objects(numbered), start=1)
        if weights[number] >= least_weight
    ]


def best_threshold(piece: Piece) -> float:
    """The probability above which its voxels give the best Dice, if each is the organ with its probability.

    That is half of this Dice, so it is lower for an organ of which the network is unsure.
    """
    falling = np.sort(piece.probability[piece.inside])[::-1]
    overlaps = falling.cumsum(dtype=float)
    return float((overlaps / (np.arange(1, len(falling) + 1) + overlaps[-1])).max())


def without_leaks(piece: Piece, voxel_mm: np.ndarray) -> Piece:
    """Cut off a look-alike that touches a compact organ, such as a loop of bowel on a kidney.

    It shows as a second core of sure voxels. Cores must then also be thick, so a thin neck parts them however sure it
    is. Both would cut a vessel or a pancreas in two.
    """
    piece = _main_part(piece, piece.inside & (piece.probability > _CORE))
    odd_sizes = 2 * (_THICKNESS_MM / voxel_mm // 2).astype(int) + 1
    around = ndimage.uniform_filter(piece.probability * piece.inside, odd_sizes, mode="constant")
    return _main_part(piece, piece.inside & (around > _THICK_CORE))


def _main_part(piece: Piece, core: np.ndarray) -> Piece:
    """Each voxel goes to its nearest core, and a lesser core's share is dropped only if it hangs on by a neck.

    So an organ with a doubtful stretch in its middle stays whole.
    """
    cores, count = ndimage.label(core)
    sizes = np.bincount(cores[core], minlength=1)
    if count < 2 or np.sort(sizes)[-2] < sizes.max() * _LEAK / 10:
        return piece
    nearest = ndimage.distance_transform_edt(~core, return_distances=False, return_indices=True)
    main = piece.inside & (cores[tuple(nearest)] == sizes.argmax())
    others, _ = ndimage.label(piece.inside & ~main)
    volumes = np.bincount(others.ravel())
    contacts = np.bincount(others[ndimage.binary_dilation(main)], minlength=len(volumes))
    leaks = (contacts < _NECK * volumes ** (2 / 3)) & (volumes > _LEAK * np.count_nonzero(main))
    leaks[0] = False
    rest, _ = ndimage.label(piece.inside & ~leaks[others])
    inside = rest == rest[cores == sizes.argmax()][0]
    return replace(piece, inside=inside, weight=float(_sureness(piece.probability[inside]).sum()))


def _sureness(probability: np.ndarray) -> np.ndarray:
    return (2 * probability - 1).clip(1e-6)
