"""The range of a scan's values that a model sees. They are clipped to it, and a network gets them as 0 to 1."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from monai_cylindrical.errors import InputError
from monai_cylindrical.scan import Scan
from monai_cylindrical.settings import Settings, build, real


@dataclass(frozen=True)
class Window(Settings):
    """The same range in every scan, as suits CT.

    Attributes:
        low_hu, high_hu: its ends, in Hounsfield units.
    """

    low_hu: Annotated[float, real(-4096, 32767)] = -125.0
    high_hu: Annotated[float, real(-4096, 32767)] = 275.0

    def __post_init__(self) -> None:
        super().__post_init__()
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
class ScanWindow(Settings):
    """A range of each scan's own, as suits MR, whose values have no unit.

    Attributes:
        percentile: the window ends at this percentile of the body's values. It starts at the scan's lowest value.
    """

    percentile: Annotated[float, real(50, 100)] = 97.0

    def ends(self, scan: Scan) -> tuple[float, float]:
        values = scan.hounsfield().ravel("K")
        low = float(values.min())
        # The body is what exceeds half the mean, so the amount of air around it has little say.
        body = values[values > (low + values.mean(dtype=float)) / 2]
        return low, float(np.percentile(body, self.percentile)) if body.size else low + 1


AnyWindow = Window | ScanWindow


def as_window(given: AnyWindow | Mapping[str, Any]) -> AnyWindow:
    """A window from its fields, as a config or a model file gives them."""
    return check_window("window", given)


def check_window(name: str, given: Any) -> AnyWindow:
    per_scan = isinstance(given, ScanWindow) or (isinstance(given, Mapping) and "percentile" in given)
    return build(ScanWindow, given, name) if per_scan else build(Window, given, name)
