"""What a mark does to a whole connected piece of an organ. Masks are of blocks, and marks are N x 3 blocks."""

import numpy as np
from scipy import ndimage

from monai_cylindrical.corrections.overview import Overview
from monai_cylindrical.scan import bounding_box

_MINOR, _RIVAL = 0.3, 0.1  # shares of another piece's size: see `pieces_to_drop`
_DEEP = 0.8  # of the depth of a piece's deepest block
_CENTRAL, _WELL_INSIDE = 0.5, 0.4  # of its radius: its blocks' root mean square distance from its centre
_ALIKE_HU = 20
_CRUMB = 0.3  # of the largest part that is left of a piece


def pieces_to_restore(inside: np.ndarray, likely: np.ndarray, on: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the pieces that look `likely` and lie apart from the organ: those with a mark on them, and the others."""
    pieces, count = _pieces(likely | inside)
    apart, marked = np.ones(count + 1, bool), np.zeros(count + 1, bool)
    apart[pieces[inside]] = apart[0] = False
    marked[pieces[tuple(on.T)]] = True
    return _mask(pieces, apart & marked), _mask(pieces, apart & ~marked)


def pieces_to_drop(inside: np.ndarray, on: np.ndarray, off: np.ndarray, overview: Overview) -> np.ndarray:
    """The pieces that are marked as wrong, and nowhere as right.

    A mark against a piece may mean all of it, or only a leak. It means all of it if the piece is a minor one, or if
    the mark is in its very middle. Where the organ has a rival piece, it is enough that the mark is well inside, on
    tissue like the rest of it. No mark is well inside a long, thin piece such as a pancreas.
    """
    pieces, count = _pieces(inside)
    sizes, marked = np.bincount(pieces[inside], minlength=count + 1), pieces[tuple(off.T)]
    wrong = np.zeros(count + 1, bool)
    for number in np.setdiff1d(marked, [0, *pieces[tuple(on.T)]]):
        other = np.delete(sizes, number).max()
        wrong[number] = sizes[number] < _MINOR * other or _marks_mean_all(
            pieces == number, off[marked == number], overview, has_rival=other > _RIVAL * sizes[number]
        )
    return _mask(pieces, wrong)


def without_crumbs(after: np.ndarray, before: np.ndarray, on: np.ndarray) -> np.ndarray:
    """`after`, without the unmarked pieces that are new, or that are small remains of a piece that was cut."""
    (new, count), (old, _) = _pieces(after), _pieces(before)
    both = after & before
    pairs, sizes = np.unique(old[both].astype(np.int64) * (count + 1) + new[both], return_counts=True)
    origins, parts = np.divmod(pairs, count + 1)
    largest = np.zeros(origins.max(initial=0) + 1)
    np.maximum.at(largest, origins, sizes)
    kept = np.zeros(count + 1, bool)
    kept[parts[sizes > _CRUMB * largest[origins]]] = kept[new[tuple(on.T)]] = True
    kept[0] = False
    return _mask(new, kept)


def _pieces(mask: np.ndarray) -> tuple[np.ndarray, int]:
    """A number from 1 for each, and how many there are."""
    pieces, count = np.zeros_like(mask, np.int32), 0
    if (box := bounding_box(mask)) is not None:
        pieces[box], count = ndimage.label(mask[box])
    return pieces, count


def _mask(pieces: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    mask = np.zeros_like(pieces, bool)
    if chosen.any() and (box := bounding_box(pieces)):
        mask[box] = chosen[pieces[box]]
    return mask


def _marks_mean_all(piece: np.ndarray, marks: np.ndarray, overview: Overview, *, has_rival: bool) -> bool:
    box, block_mm = bounding_box(piece), overview.block_mm
    assert box
    typical_hu = np.median(overview.values[box][piece[box]])
    alike = has_rival & (np.abs(overview.values[tuple(marks.T)] - typical_hu) < _ALIKE_HU)
    piece, marks = np.pad(piece[box], 1), marks - [edge.start - 1 for edge in box]
    blocks_mm = np.argwhere(piece) * block_mm
    off_centre_mm = np.linalg.norm(marks * block_mm - blocks_mm.mean(axis=0), axis=1)
    radius_mm = np.sqrt(blocks_mm.var(axis=0).sum())
    central = off_centre_mm <= _CENTRAL * radius_mm
    if not (alike | central).any():
        return False
    depth_mm = ndimage.distance_transform_edt(piece, block_mm)
    own_mm = depth_mm[tuple(marks.T)]
    return bool(((own_mm > _WELL_INSIDE * radius_mm) & (alike | central & (own_mm > _DEEP * depth_mm.max()))).any())
