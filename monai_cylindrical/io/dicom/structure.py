"""What an RTSTRUCT's structure and a SEG's segment have in common: a name, a source and planes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from pydicom.dataset import Dataset

from monai_cylindrical.classes import split_side
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.dicom.headers import Frame, items, text
from monai_cylindrical.scan import Scan

SAME_PLANE = 0.05  # in slices; less is rounding
_MOST_SLANT = 0.5  # in slices, from one side of a contour or frame to the other
_SIDES = {"7771000": "left", "G-A101": "left", "24028007": "right", "G-A100": "right"}  # SNOMED CT's codes, new and old

Slices = frozenset[tuple[str, int | None]]
"""Each a SOP instance UID, with a frame's number from 1, or None for the whole file."""


@dataclass(frozen=True)
class References:
    """What a structure says that it was drawn on. Any of it may be missing.

    Attributes:
        slices: those that its own contours or frames name.
        listed: those that the file lists as the series'.
    """

    slices: Slices
    listed: Slices
    series_uids: frozenset[str]
    frame_of_reference_uid: str

    @classmethod
    def to(cls, frames: list[Frame]) -> "References":
        """All that can refer to a scan."""
        slices = frozenset((frame.image.instance_uid, number) for frame in frames for number in (None, frame.index + 1))
        return cls(slices, slices, frozenset({frames[0].image.series_uid}), frames[0].image.frame_of_reference_uid)

    @property
    def uids(self) -> set[str]:
        return {*(uid for uid, _ in self.slices | self.listed), *self.series_uids, self.frame_of_reference_uid} - {""}

    def fit(self, scan: "References") -> tuple[int, int, int, bool]:
        """The evidence that it was drawn on a scan, the weightiest first. All phases share a frame of reference."""
        series = len(self.series_uids & scan.series_uids - {""})
        own, listed = len(self.slices & scan.slices), len(self.listed & scan.slices)
        may_be = bool(own or listed or series) or not (self.slices or self.listed or self.series_uids - {""})
        return own, listed, series, may_be and self.frame_of_reference_uid == scan.frame_of_reference_uid != ""


def slices_in(references: Iterable[Dataset]) -> Slices:
    return frozenset(
        (uid, None if number is None else int(number))
        for item in references
        if (uid := text(item, "ReferencedSOPInstanceUID"))
        for number in np.ravel(item.get("ReferencedFrameNumber") or [None])
    )


@dataclass(frozen=True)
class Plane:
    """A structure's contours, or its frame, at one place along the axis of the scan that they lie across.

    Attributes:
        at: in slices of the scan.
        draw: gives its mask for a slice of this shape.
        spacing_mm, thickness_mm: as declared, or 0.
    """

    at: float
    draw: Callable[[tuple[int, int]], np.ndarray]
    spacing_mm: float
    thickness_mm: float
    is_empty: bool = False


@dataclass(frozen=True)
class Structure:
    """Its contours or frames are parsed only on a call, so that one which nobody wants costs nothing and does no harm.

    Attributes:
        label: its name in the file.
        side: "left" or "right" if a code gives one, or "".
        planes: gives the axis of a scan that it is drawn across, its planes, and notes on what is left out.
        is_stray: tells whether it is unfit to be a class: mere points or lines, such as an isocentre, or in another
            frame of reference than most, such as a target that was drawn on a fused MR.
    """

    label: str
    side: str
    source: Callable[[], References]
    planes: Callable[[Scan], tuple[int, list[Plane], list[str]]]
    is_stray: Callable[[], bool] = lambda: False

    @property
    def name(self) -> str:
        return self.label if split_side(self.label)[1] else f"{self.label} {self.side}".strip()


def coded_side(holders: Iterable[Dataset]) -> str:
    """The side in the modifiers of these codes, unless they give both."""
    keywords = ("SegmentedPropertyTypeModifierCodeSequence", "AnatomicRegionModifierSequence")
    modifiers = [code for holder in holders for keyword in keywords for code in items(holder, keyword)]
    sides = {_SIDES.get(text(code, "CodeValue"), text(code, "CodeMeaning").lower()) for code in modifiers}
    return sides.pop() if len(sides := sides & {"left", "right"}) == 1 else ""


def first_text(*places: tuple[Iterable[Dataset], str]) -> str:
    """The first value that is given, of these keywords in these items."""
    return next((value for holders, keyword in places for item in holders if (value := text(item, keyword))), "")


def declared_mm(value: object) -> float:
    """An optional length, or 0. Some scanners give the spacing a sign."""
    return abs(float(value)) if isinstance(value, float) and np.isfinite(value) else 0.0


def by_number(described: list[Dataset], keyword: str) -> dict[int, Dataset]:
    numbered = {int(item[keyword].value): item for item in described}
    if len(numbered) < len(described):
        raise ValueError(f"two structures share a {keyword}")
    return numbered


def axis_across(shapes_ijk: list[np.ndarray], scan: Scan) -> int:
    """The axis of the scan along which none of these flat shapes, each given by its points, extends."""
    extents = np.array([np.ptp(points, axis=0) for points in shapes_ijk]).max(axis=0)
    axis = int((extents * scan.spacing_mm).argmin())
    if not extents[axis] <= _MOST_SLANT:
        raise InputError("it is drawn in planes that are slanted against the scan's; give the scan it was drawn on")
    return axis
