"""The range of Hounsfield units that a model sees."""

from dataclasses import dataclass

import torch

from monai_cylindrical.errors import InputError
from monai_cylindrical.scan import Scan
from monai_cylindrical.settings import check_range


@dataclass(frozen=True)
class Window:
    """Values are clipped to it and kept in 256 levels. A network gets them as 0 to 1."""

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

    def levels_(self, stored: torch.Tensor, scan: Scan) -> torch.Tensor:
        """A scan's stored values, as float32, to 0..255 in place.

        It goes by way of `Scan.hounsfield`'s own steps, so a scan gives the same bits whether it was scaled before.
        """
        if (scan.slope, scan.intercept) != (1, 0):
            stored.mul_(scan.slope).add_(scan.intercept)
        return stored.clamp_(self.low_hu, self.high_hu).sub_(self.low_hu).mul_(255 / self.width_hu)
