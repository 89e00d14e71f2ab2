"""What the page needs to show a scan: its values in 16 bits, and how its axes lie in the patient."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.orientations import io_orientation

from monai_cylindrical.corrections.doubt import slice_axis
from monai_cylindrical.scan import Scan

CT_WINDOWS = {
    "Soft tissue": (40, 400),
    "Liver": (80, 160),
    "Lung": (-600, 1500),
    "Bone": (400, 1800),
    "Brain": (40, 80),
}
"""The level and the width, in Hounsfield units."""

MR_WINDOWS = {"Usual": 99.0, "Bright": 95.0, "Dark": 99.95}
"""The percentile of the scan's values that is white."""

_VIEWS = ("sagittal", "coronal", "axial")  # of the slices across R, A and S
_STEPS = 60_000  # of the 65,536 that 16 bits have


@dataclass(frozen=True)
class Levels:
    """A scan's stored values are `int16 * step + zero`."""

    step: float = 1.0
    zero: float = 0.0

    @classmethod
    def of(cls, scan: Scan) -> "Levels":
        if np.can_cast(scan.voxels.dtype, np.int16):
            return cls()
        low, high = float(scan.voxels.min()), float(scan.voxels.max())
        # A power of two, so that whole numbers in a usual range stay exact.
        step = 2.0 ** np.ceil(np.log2((high - low) / _STEPS or 1))
        return cls(float(step), float(step * np.rint((low + high) / 2 / step)))

    def slab(self, scan: Scan, first: int, count: int) -> bytes:
        """Some slices along the last axis, the first index changing fastest."""
        voxels = scan.voxels[:, :, first : first + count]
        if self != Levels():
            voxels = np.rint((voxels - self.zero) / self.step)
        return voxels.astype("<i2", copy=False).tobytes(order="F")


def header(scan: Scan, levels: Levels) -> dict[str, Any]:
    """The `Header` of `static/types.js`, as far as it follows from the scan alone."""
    towards, signs = io_orientation(scan.ras_from_ijk).astype(int).T
    axes = np.argsort(towards)  # those nearest to R, A and S, and the page's run the other way: to L, P and I
    steps_mm = scan.ras_from_ijk[:3, :3].T
    cosines = np.abs(steps_mm[range(3), towards]) / scan.spacing_mm
    return {
        "shape": scan.voxels.shape,
        "directions": [{"axis": int(axis), "reversed": bool(signs[axis] > 0)} for axis in axes],
        "steps_mm": steps_mm.tolist(),
        "tilt_degrees": float(np.degrees(np.arccos(min(cosines.min(), 1)))),
        "main": _VIEWS[towards[slice_axis(scan)]],
        "slope": float(levels.step * scan.slope),
        "intercept": float(levels.zero * scan.slope + scan.intercept),
        "unit": "HU" if scan.modality == "CT" else "",
        "windows": [{"name": name, "level": level, "width": width} for name, (level, width) in _windows(scan).items()],
        "notes": scan.notes,
    }


def _windows(scan: Scan) -> dict[str, tuple[float, float]]:
    if scan.modality == "CT":
        return dict(CT_WINDOWS)
    low, *highs = np.percentile(scan.hounsfield(np.s_[::4, ::4, ::2]), [0, *MR_WINDOWS.values()]).tolist()
    return {name: ((low + high) / 2, high - low or 1) for name, high in zip(MR_WINDOWS, highs, strict=True)}
