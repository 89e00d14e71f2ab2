"""Where organs usually lie from one another, which tells an organ from a look-alike elsewhere in the body."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from monai_cylindrical.settings import Settings, real, several

FEWEST_ORGANS = 4
"""With fewer, one that is wrong could decide where the others are expected."""

_LEAST_SPREAD_MM = 10  # a few training scans do not show how much patients differ
_USUAL = 2.0  # a piece within this many spreads of its place counts in full
_LEAST_FIT = 0.1  # so that a large, sure organ in an odd place is flagged, and not lost


@dataclass(frozen=True)
class Place(Settings):
    """In millimetres towards the patient's right, front and head.

    Attributes:
        centre_mm: of the organ, from an origin that all classes of a model share.
        spread_mm: the standard deviation of its voxels over the training scans.
    """

    centre_mm: Annotated[tuple[float, ...], several(real(-1e6, 1e6), 3)]
    spread_mm: Annotated[tuple[float, ...], several(real(1, 1e6), 3)]

    def fit(self, centre_mm: np.ndarray) -> float:
        """How much a piece at this place from the origin counts: 1 where it is expected, and less further off."""
        beyond = (np.abs(centre_mm - self.centre_mm) / self.spread_mm - _USUAL).clip(0)
        return max(float(np.exp(-(beyond**2).sum())), _LEAST_FIT)


def origin_of(centres_mm: Mapping[int, np.ndarray], places: Mapping[int, Place]) -> np.ndarray | None:
    """Where most of a scan's organs put the origin, or None if there are too few to say."""
    votes = [centre - places[label].centre_mm for label, centre in centres_mm.items() if label in places]
    return np.median(votes, axis=0) if len(votes) >= FEWEST_ORGANS else None


def learn_places(scans: Sequence[Mapping[int, Place]]) -> dict[int, Place]:
    """From each training scan's own, in its own coordinates. The fullest scan lends its origin."""
    fullest = max(scans, key=len, default={})
    seen: dict[int, list[tuple[np.ndarray, tuple[float, ...]]]] = {}
    for scan in scans:
        centres = {label: np.array(place.centre_mm) for label, place in scan.items()}
        if (origin := origin_of(centres, fullest)) is not None:
            for label, place in scan.items():
                seen.setdefault(label, []).append((centres[label] - origin, place.spread_mm))
    places = {}
    for label, found in seen.items():
        centres_mm, spreads_mm = np.array(found).swapaxes(0, 1)
        variance = centres_mm.var(axis=0) + (spreads_mm**2).mean(axis=0) + _LEAST_SPREAD_MM**2
        places[label] = Place(tuple(centres_mm.mean(axis=0).round(1)), tuple(np.sqrt(variance).round(1)))
    return places
