"""Which slices a structure fills. The scan's slices are 3 mm apart."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.read import read_scan
from tests.io.dicom.label_files import BODY, assert_squares, item, read, rtstruct, seg, series, square
from tests.io.scan_files import like, write_dicom

KINDS = {
    "rtstruct": lambda slices, planes: rtstruct(slices, organ=[square(plane) for plane in planes]),
    "seg": lambda slices, planes: seg(slices, planes, SliceThickness=3, SpacingBetweenSlices=3),
    "seg without spacing": seg,
    "seg of overlapping slices": lambda slices, planes: seg(slices, planes, SliceThickness=6),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scan", [series(), BODY, series(2)], ids=["itself", "converted", "anonymised"])
@pytest.mark.parametrize("stride", [2, 3])
def test_slices_that_a_label_skips_stay_empty_with_a_warning(tmp_path, caplog, kind, scan, stride):
    slices = series()
    label = KINDS[kind](slices, slices[6:20:stride])
    assert_squares(read(tmp_path, label, scan), range(6, 20, stride))
    assert "slices that it spans" in caplog.text


@pytest.mark.parametrize("kind", KINDS)
@given(steps=st.lists(st.sampled_from([1, 1, 2, 3]), min_size=9, max_size=9), first=st.integers(0, 6))
@settings(max_examples=8)
def test_a_label_of_uneven_slices_has_no_stripes(tmp_path_factory, kind, steps, first):
    folder, kept = tmp_path_factory.mktemp("uneven"), np.cumsum([0, 1, 1, 1, *steps]).clip(max=29)
    slices = [one for k, one in enumerate(series()) if k in kept]
    scan = read_scan(write_dicom(folder / "ct", slices), None)
    filled = read(folder, KINDS[kind](slices, slices[first : first + 5]), scan).any(axis=(0, 1))
    heights_mm = np.arange(len(filled)) * scan.spacing_mm[2]
    distances_mm = np.abs(heights_mm[:, None] - 3 * np.unique(kept))
    inside = distances_mm[:, first : first + 5].min(axis=1)
    outside = np.delete(distances_mm, np.s_[first : first + 5], axis=1).min(axis=1)
    assert filled[inside < outside - 0.01].all() and not filled[inside > outside + 0.01].any()


def test_thin_and_then_thick_contours_have_no_stripes_on_an_even_conversion(tmp_path):
    slices = series()[:10] + series()[11::2]
    assert_squares(read(tmp_path, KINDS["rtstruct"](slices, slices[5:15]), BODY), range(5, 20))


def test_a_structure_on_finer_planes_leaves_the_others_alone_and_is_sampled_itself(tmp_path, caplog):
    slices = series()
    label = rtstruct(slices, organ=[square(one) for one in slices[5:15]], fine=[square(z) for z in range(20, 41)])
    assert_squares(read(tmp_path, label, slices), range(5, 15))
    assert_squares(read(tmp_path, label, slices, "fine"), range(7, 14))
    assert not caplog.text


@pytest.mark.parametrize("declared", [{"SpacingBetweenSlices": 9}, {"SpacingBetweenSlices": -9}, {"SliceThickness": 9}])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_a_seg_of_thicker_slices_fills_what_it_declares(tmp_path, declared, count):
    label = seg(series(2)[::3], [18 + 9 * k for k in range(count)], **declared)
    assert_squares(read(tmp_path, label, series()), range(5, 5 + 3 * count))


def test_a_coarser_grid_on_the_scan_itself_fills_what_it_declares(tmp_path):
    slices = series()
    assert_squares(read(tmp_path, seg(slices, slices[6:13:3], SpacingBetweenSlices=9), slices), range(5, 14))
    label = KINDS["rtstruct"](slices, slices[6:13:3])
    label.ROIContourSequence[0].SourcePixelPlanesCharacteristicsSequence = [item(SpacingBetweenSlices=9)]
    assert_squares(read(tmp_path, label, slices), range(5, 14))


@pytest.mark.parametrize("spacing_mm", [0, 1, 12])
def test_a_declared_spacing_that_consecutive_slices_contradict_is_not_believed(tmp_path, spacing_mm):
    slices = series()
    assert_squares(read(tmp_path, seg(slices, slices[6:13], SpacingBetweenSlices=spacing_mm), slices), range(6, 13))


def test_contours_of_a_thicker_reconstruction_are_slices_and_its_gaps_stay_gaps(tmp_path, caplog):
    thick = series(2)[::3]
    label = KINDS["rtstruct"](thick, thick[1:4] + thick[6:8])
    assert_squares(read(tmp_path, label, series()), [*range(2, 11), *range(17, 23)])
    assert "another phase" in caplog.text


@pytest.mark.parametrize("kind", ["rtstruct", "seg without spacing"])
def test_skipped_slices_are_not_filled_in_on_a_guess(tmp_path, kind):
    slices = series()
    label = KINDS[kind](slices, slices[6:20:3])
    with pytest.raises(InputError, match="9 mm apart, and it does not say"):
        read(tmp_path, label, like(BODY, BODY.voxels[:, :, :25]))
    label.pop("ReferencedFrameOfReferenceSequence" if kind == "rtstruct" else "ReferencedSeriesSequence")
    with pytest.raises(InputError, match="9 mm apart, and it does not say"):
        read(tmp_path, label, BODY)


def test_what_lies_beyond_a_shorter_scan_is_told(tmp_path, caplog):
    slices, short = series(), like(BODY, BODY.voxels[:, :, :10])
    label = rtstruct(slices, organ=[square(one) for one in slices[5:15]], far=[square(slices[25])])
    assert_squares(read(tmp_path, label, short), range(5, 10))
    assert "5 of its 10 planes lie beyond the scan" in caplog.text
    with pytest.raises(InputError, match="outside the scan"):
        read(tmp_path, label, short, "far")
