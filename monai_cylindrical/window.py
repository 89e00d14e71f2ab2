"""The range of a scan's values that a model sees. They are clipped to it, and a network gets them as 0 to 1."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from monai_cylindrical.errors import InputError
from monai_cylindrical.scan import Scan
from monai_cylindrical.settings import build, check_range


@dataclass(frozen=True)
class Window:
    """The same range in every scan, as suits CT.

    Attributes:
        low_hu, high_hu: its ends, in Hounsfield units.
    """

    low_hu: float = -125.0
    high_hu: float = 275.0

    def __post_init__(self) -> None:
        for name in ("low_hu", "high_hu"):
            object.__setattr__(self, name, float(check_range(name, getattr(self, name), -4096, 32767)))
        if self.low_hu >= self.high_hu:
            raise InputError(f"low_hu must be below high_hu, but got {self.low_hu:g} and {self.high_hu:g}")

    @property
    def width_hu(self) -> float:
        return self.high_hu - self.low_hu

    def unit(self, hounsfield: float) -> float:
        """Where a value lies in the window, from 0 to 1."""
        return (hounsfield - self.low_hu) / self.width_hu

    def ends(self, scan: Scan) -> tuple[float, float]:
        return self.low_hu, self.high_hu


@dataclass(frozen=True)
class ScanWindow:
    """A range of each scan's own, as suits MR, whose values have no unit.

    Attributes:
        percentile: the window ends at this percentile of the body's values. It starts at the scan's lowest value.
    """

    percentile: float = 97.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "percentile", float(check_range("percentile", self.percentile, 50, 100)))

    def ends(self, scan: Scan) -> tuple[float, float]:
        values = scan.hounsfield().ravel("K")
        low = float(values.min())
        # The body is what exceeds half the mean, so the amount of air around it has little say.
        body = values[values > (low + values.mean(dtype=float)) / 2]
        return low, float(np.percentile(body, self.percentile)) if body.size else low + 1


AnyWindow = Window | ScanWindow


def as_window(given: AnyWindow | Mapping[str, Any]) -> AnyWindow:
    """A window from its fields, as a config or a model file gives them."""
    per_scan = isinstance(given, ScanWindow) or (isinstance(given, Mapping) and "percentile" in given)
    return build(ScanWindow, given, "window") if per_scan else build(Window, given, "window")
