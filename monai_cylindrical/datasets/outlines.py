"""The outlines on a few painted slices, and what they say of the slices between and beyond them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from monai_cylindrical.classes import UNLABELLED

# From one slice to another, an outline may move by this margin and by this many times their distance.
MARGIN_MM, SLOPE = 4.0, 1.5
_THICKEST_RUN = 5  # slices side by side; more are a part of a whole label
_MOST_PIECES, _SPECK = 4, 0.03  # on one slice, and the share of its outline under which a piece does not count
_LINKED = 0.7  # the share of an outline that must go on in the next one
_FURTHEST_DRIFT_MM, _RIM_MM = 30, 3


@dataclass(frozen=True, eq=False)
class Outlines:
    """One class on the slices along one axis of a scan.

    Attributes:
        places, masks: the slices' indices in rising order, and the class on each.
        spacing_mm: along the axis, and then along the two of a mask.
    """

    axis: int
    places: np.ndarray
    masks: np.ndarray
    spacing_mm: np.ndarray

    @cached_property
    def distances_mm(self) -> np.ndarray:
        """Shaped like `masks`: the distance from the outline, which is negative inside it."""
        outside, inside = (
            np.array([ndimage.distance_transform_edt(mask, self.spacing_mm[1:]) for mask in masks], np.float32)
            for masks in (~self.masks, self.masks)
        )
        return outside - inside

    @property
    def span_mm(self) -> float:
        return float(np.ptp(self.places) * self.spacing_mm[0])

    @cached_property
    def width_mm(self) -> float:
        """Of the largest piece on any slice."""
        return self._width_mm(max(sizes.max() for _, sizes in self._pieces))

    @property
    def are_linked(self) -> bool:
        """Whether a few pieces go on from each slice to the next, as an organ's do and scattered lesions' do not."""
        if any(np.count_nonzero(sizes > _SPECK * sizes.sum()) > _MOST_PIECES for _, sizes in self._pieces):
            return False
        pairs = [(index, index + 1) for index in range(len(self.places) - 1)]
        return all(self._goes_on(one, other) and self._goes_on(other, one) for one, other in pairs)

    def _goes_on(self, one: int, other: int) -> bool:
        numbered, sizes = self._pieces[one]
        gaps_mm = ndimage.minimum(self.distances_mm[other], numbered, np.arange(1, len(sizes) + 1))
        return sum(size for size, gap in zip(sizes, gaps_mm, strict=True) if gap < self._width_mm(size) / 2) >= (
            _LINKED * sizes.sum()
        )

    @cached_property
    def _pieces(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each slice, its pieces numbered from 1, and their pixels."""
        numbered = (ndimage.label(mask)[0] for mask in self.masks)
        return [(each, np.bincount(each.ravel())[1:]) for each in numbered]

    def _width_mm(self, pixels: int) -> float:
        return 2 * math.sqrt(pixels * self.spacing_mm[1:].prod() / math.pi)


def find_outlines(channels: np.ndarray, spacing_mm: np.ndarray) -> dict[int, list[Outlines]]:
    """For each channel that is painted, its outlines along each axis. A stroke has none, since its rim is unlabelled.

    Labels that cover most of their scan are not a few slices, and give nothing.
    """
    found: dict[int, list[Outlines]] = {}
    if channels.max() < UNLABELLED or 2 * np.count_nonzero(channels == UNLABELLED) < channels.size:
        return found
    for channel, box in enumerate(ndimage.find_objects(channels.T, UNLABELLED - 1), start=1):
        for axis in range(3) if box else ():
            planes, first = np.moveaxis(channels, axis, 0), box[2 - axis].start
            runs = runs_of_slices(np.moveaxis(channels[box[::-1]] == channel, axis, 0))
            places = [first + index for run in runs if len(run) <= _THICKEST_RUN for index in run]
            found.setdefault(channel, [])
            if places := [place for place in places if _is_closed(planes[place], channel)]:
                order = [axis, *np.delete(range(3), axis)]
                found[channel].append(Outlines(axis, np.array(places), planes[places] == channel, spacing_mm[order]))
    return found


def runs_of_slices(planes: np.ndarray) -> list[range]:
    """The planes of a mask that hold an area, side by side. One that merely crosses a painted slice holds a line."""
    pairs = planes[:, 1:] & planes[:, :-1]
    hold_an_area = (pairs[:, :, 1:] & pairs[:, :, :-1]).any(axis=(1, 2))
    return [range(run.start, run.stop) for (run,) in ndimage.find_objects(ndimage.label(hold_an_area)[0])]


def _is_closed(plane: np.ndarray, channel: int) -> bool:
    rim = plane[ndimage.binary_dilation(plane == channel) & (plane != channel)]
    return 2 * np.count_nonzero(rim != UNLABELLED) > rim.size


def unlabel_overlooked(channels: np.ndarray, spacing_mm: np.ndarray) -> None:
    """In place, where classes were painted on different slices: one class's slice is not background for another.

    A class that shares most of its slices with others was painted along with them, so a slice without it has none.
    """
    everyone = [each for own in find_outlines(channels, spacing_mm).values() for each in own]
    for own in everyone:
        others = {place for each in everyone if each is not own and each.axis == own.axis for place in each.places}
        if 2 * len(others & set(own.places)) >= len(own.places):
            continue
        for place in others - set(own.places):
            away_mm = np.abs(own.places - place) * own.spacing_mm[0]
            near = away_mm <= max(own.span_mm, own.width_mm)
            drift_mm = np.minimum(MARGIN_MM + SLOPE * away_mm[near], _FURTHEST_DRIFT_MM)
            plane = np.moveaxis(channels, own.axis, 0)[place]
            from_painted_mm = ndimage.distance_transform_edt((plane == 0) | (plane == UNLABELLED), own.spacing_mm[1:])
            possible = (own.distances_mm[near] < drift_mm[:, None, None]).any(axis=0)
            plane[possible & (from_painted_mm > max(_RIM_MM, *own.spacing_mm[1:]))] = UNLABELLED
