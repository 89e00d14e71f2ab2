"""Checks of voxel values: whether they are Hounsfield units, and what becomes of those that are not numbers."""

from dataclasses import replace

import numpy as np

from monai_cylindrical.errors import InputError
from monai_cylindrical.scan import Scan

AIR_HU = -1024.0
_PADDING_BELOW_HU = -1500
_SAMPLES_PER_AXIS = 24
_FEWEST_MR_VALUES = 32
_MOST_SATURATED = 0.025  # bone fills the top of a window; MR is often clipped too, at its 99th percentile or above
_LEAST_CLIPPED_AIR = 0.3  # of a CT's voxels, those that a window puts at its lowest value


def check_hounsfield(scan: Scan, *, is_declared: bool = False) -> None:
    """Refuse values that cannot be CT of a patient, judging by a lattice of voxels.

    Air and bone are not required, so a scan clipped to a window or cropped to an organ passes. Fat or air below
    water, and soft tissue above it, are in any such scan, unless it is mostly bone.

    Args:
        is_declared: whether a scanner's own header gives the unit and the intercept.
    """
    sample = _sample(scan)
    if not sample.size:
        raise InputError("not in Hounsfield units: its voxels are NaN or infinite")

    def count(low: float, high: float) -> int:
        return int(np.count_nonzero((sample > low) & (sample <= high)))

    measured, tissue = count(_PADDING_BELOW_HU, np.inf), count(-200, np.inf)
    # A scan of the skull or a limb can be more bone than soft tissue. Air, and its blurred edge, vouch for the unit.
    has_air = count(-1100, -800) > 0.01 * measured and count(-800, -200) > 0.01 * measured
    is_vouched_for = is_declared or (has_air and count(10, 400) > 0.01 * measured)
    is_bony = count(400, 3100) > max(count(10, 400) / 4, 0.01 * measured)
    is_padding_alone = len(np.unique(sample[sample < _PADDING_BELOW_HU])) < 50  # which has few values
    if count(-1950, -1600) > 0.1 * len(sample) and not is_padding_alone:
        cause = "too many lie below air, as in CT whose rescale intercept was added twice"
    elif is_bony and is_vouched_for:
        return
    elif count(850, 1150) > 0.2 * tissue:
        cause = "too many lie near 1000, as in MR or in CT that lost its rescale intercept"
    elif count(_PADDING_BELOW_HU, -20) <= 0.01 * measured:
        cause = "fat and air (below -20) are missing, as in MR, a mask or a normalised image"
    elif (sample.min(), sample.max()) == (-128, 127):
        cause = "they fill a signed byte, as in a picture made for display"
    elif count(10, 400) <= max(0.003 * measured, 0.05 * tissue) or count(-200, 500) < 0.5 * tissue:
        cause = "too few are soft tissue (10 to 400)"
    else:
        return
    raise InputError(
        f"not in Hounsfield units: values run from about {sample.min():.5g} to {sample.max():.5g}; {cause}"
    )


def check_mr(scan: Scan) -> tuple[str, ...]:
    """Refuse a mask, and CT in any unit as far as its values show it. MR has no unit, so any other values pass.

    Returns a note if they may as well be clipped CT as MR whose background and brightest voxels were clipped.
    """
    sample = _sample(scan)
    if len(np.unique(sample)) < _FEWEST_MR_VALUES:
        raise InputError("not MR: it holds only a few different values, as a mask does")
    above_floor = sample[sample > sample.min()]
    if _has_one_tissue(sample) or _has_one_tissue(above_floor):  # the lowest value may be padding
        raise InputError("not MR: nearly all of the body has one value beside that of air, as in CT")
    saturated, at_floor = np.count_nonzero(sample == sample.max()), 1 - len(above_floor) / len(sample)
    if saturated > _MOST_SATURATED * len(above_floor) and at_floor > 0.2:
        raise InputError("not MR: its values pile up at both ends, as in CT that was clipped to a window")
    try:
        check_hounsfield(scan)
    except InputError:
        if saturated > 2 and at_floor > _LEAST_CLIPPED_AIR:
            return ("its values are clipped at both ends, as in CT that was windowed: check that it is MR",)
        return ()
    raise InputError("not MR: its values are Hounsfield units, so it is CT")


def _has_one_tissue(sample: np.ndarray) -> bool:
    """In CT, fat and organs have nearly one value, and little lies between it and air. In MR much does."""
    air = np.percentile(sample, 2)
    if not (bright := sample[sample > sample.mean()]).size:
        return False
    from_air = (sample - air) / (np.median(bright) - air)  # 0 for air, 1 for the usual tissue
    between, near = np.histogram(from_air, [0.4, 0.75, 1.25])[0]
    return bool(between < 0.15 * near)


def _sample(scan: Scan) -> np.ndarray:
    """The finite values on a lattice of voxels."""
    lattice = tuple(slice(None, None, max(1, n // _SAMPLES_PER_AXIS)) for n in scan.voxels.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        sample = scan.hounsfield(lattice).ravel("K")
    return sample[np.isfinite(sample)]


def fill_non_finite(scan: Scan, value: float, meaning: str) -> Scan:
    """Put `value`, in scaled units, in place of NaN and infinities. It writes into `scan.voxels`."""
    if scan.voxels.dtype.kind != "f":
        return scan
    planes = scan.voxels.T if scan.voxels.flags.f_contiguous else scan.voxels
    if all(np.isfinite(plane).all() for plane in planes):  # without a mask as large as the scan
        return scan
    unmeasured = ~np.isfinite(scan.voxels)
    if unmeasured.all():
        raise InputError("all of its voxels are NaN or infinite")
    scan.voxels[unmeasured] = (value - scan.intercept) / scan.slope
    note = f"{np.count_nonzero(unmeasured):,} voxels are NaN or infinite and were read as {meaning}"
    return replace(scan, notes=(*scan.notes, note), unmeasured=unmeasured)
