import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from monai_cylindrical.io.dicom.volume import dicom_tags
from monai_cylindrical.io.discover import find_scans
from monai_cylindrical.io.read import read_scan
from tests.io.scan_files import (
    assert_refused,
    assert_same_anatomy,
    dicom_slices,
    like,
    multi_frame,
    phantom,
    stored_as,
    tilted,
    without_preamble,
    write_dicom,
)

SCAN = phantom()[0]


@settings(max_examples=10)
@given(st.permutations(range(3)), st.tuples(*[st.booleans()] * 3), st.integers(0, 99))
def test_slices_in_any_plane_and_file_order_give_the_same_anatomy(tmp_path_factory, order, flips, seed):
    slices = dicom_slices(stored_as(tilted(SCAN), order, flips) if order[2] == 2 else stored_as(SCAN, order, flips))
    shuffled = [slices[k] for k in np.random.default_rng(seed).permutation(len(slices))]
    scan = read_scan(write_dicom(tmp_path_factory.mktemp("series"), shuffled))
    assert_same_anatomy(scan, tilted(SCAN) if order[2] == 2 else SCAN)
    for k, frame in enumerate(scan.header.frames):
        np.testing.assert_array_equal(scan.voxels[:, :, k], pydicom.dcmread(scan.path / frame.file).pixel_array.T)


def test_a_gantry_tilt_is_kept(tmp_path):
    assert_same_anatomy(read_scan(write_dicom(tmp_path, dicom_slices(tilted(SCAN)))), tilted(SCAN))


def with_own_intercepts(slices):
    for k, one in enumerate(slices):
        one.RescaleIntercept = -1024 - k
        one.PixelData = (np.frombuffer(one.PixelData, "<u2") + k).tobytes()
    return slices


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless])
@pytest.mark.parametrize("one_file", [False, True])
def test_each_slice_keeps_its_own_rescaling_in_any_encoding(tmp_path, syntax, one_file):
    slices = with_own_intercepts(dicom_slices(SCAN))
    slices = [multi_frame(slices[5:] + slices[:5])] if one_file else slices
    for one in slices:
        if syntax.is_compressed:
            one.compress(syntax, np.frombuffer(one.PixelData, "<u2").reshape(-1, 32, 44).squeeze())
        one.file_meta.TransferSyntaxUID = syntax
    scan = read_scan(write_dicom(tmp_path, slices))
    assert_same_anatomy(scan, SCAN)
    if one_file:
        assert_same_anatomy(read_scan(tmp_path / "IM000"), SCAN)


@pytest.mark.filterwarnings("ignore:End of file")
@pytest.mark.parametrize("codec", ["JPEG", "JPEG2000"])
def test_signed_slices_under_lossless_jpeg_give_the_same_anatomy(tmp_path, codec):
    slices = dicom_slices(SCAN, PixelRepresentation=1, RescaleIntercept=0)
    for k, one in enumerate(slices):
        SimpleITK.WriteImage(
            SimpleITK.GetImageFromArray(SCAN.voxels[:, :, k].T), str(tmp_path / "x.dcm"), True, compressor=codec
        )
        encoded = pydicom.dcmread(tmp_path / "x.dcm")
        one["PixelData"], one.file_meta.TransferSyntaxUID = encoded["PixelData"], encoded.file_meta.TransferSyntaxUID
        assert one.file_meta.TransferSyntaxUID.is_compressed
    folder = write_dicom(tmp_path / "series", slices)
    assert_same_anatomy(read_scan(folder), SCAN)
    (folder / "IM003").write_bytes((folder / "IM003").read_bytes()[:-300])
    assert_refused(read_scan, folder, "incomplete DICOM file IM003")


def test_bits_above_the_stored_ones_are_not_part_of_the_value(tmp_path):
    slices = dicom_slices(SCAN, BitsStored=12, HighBit=11, PixelRepresentation=1, RescaleIntercept=0)
    for k, one in enumerate(slices):
        one.PixelData = (SCAN.voxels[:, :, k].T & 0xFFF | 0x2000).tobytes()
    assert_same_anatomy(read_scan(write_dicom(tmp_path, slices)), SCAN)


@pytest.mark.parametrize("series", [1, 2])
def test_localisers_and_reports_are_left_out_with_a_note(tmp_path, series):
    localiser = dicom_slices(stored_as(SCAN, (0, 2, 1)), series, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])[0]
    report = dicom_slices(SCAN, 3, SOPClassUID=uid.BasicTextSRStorage)[0]
    (tmp_path / "README.txt").write_text("Open with a viewer")
    scan = read_scan(write_dicom(tmp_path, [localiser, report, *dicom_slices(SCAN)]))
    assert_same_anatomy(scan, SCAN)
    assert scan.notes == ("left out 1 localiser, 1 other DICOM file",)


def test_positions_rounded_to_a_tenth_of_a_millimetre_are_even(tmp_path):
    slices = dicom_slices(like(SCAN, affine=np.diag([7.5, 8, 0.625, 1])))
    for one in slices:
        one.ImagePositionPatient = np.round(one.ImagePositionPatient, 1).tolist()
    assert read_scan(write_dicom(tmp_path, slices)).spacing_mm[2] == pytest.approx(0.625, abs=0.005)


def changed(slices, **tags):
    slices[4].update(tags)
    return slices


def moved_away(slices, mm):
    slices[-1].ImagePositionPatient[2] += mm
    return slices


DOUBTFUL = {
    "mm beside the other slices": lambda slices: changed(slices, ImagePositionPatient=[150, 124, -30]),
    "most slices are missing": lambda slices: moved_away(slices[:3], 900),
    "2 scans: series-1 (CT, 14 slices), series-2": lambda slices: slices + dicom_slices(SCAN, 2),
    "14 slice positions are repeated": lambda slices: slices + dicom_slices(like(SCAN, SCAN.voxels + 9)),
    "RescaleType is MGML": lambda slices: dicom_slices(SCAN, RescaleType="MGML"),
    "RescaleType is Z_EFF": lambda slices: [multi_frame(dicom_slices(SCAN, RescaleType="Z_EFF"))],
    "MAT_SPECIFIC": lambda slices: dicom_slices(SCAN, ImageType=["DERIVED", "PRIMARY", "AXIAL", "MAT_SPECIFIC"]),
    "bytes of pixels, but declares": lambda slices: dicom_slices(SCAN, Rows=16),
    "single DICOM slice": lambda slices: slices[:1],
    "orientation or pixel spacing": lambda slices: changed(slices, ImageOrientationPatient=[1, 0, 0, 0, -1, 0]),
    "IM004 has no usable ImagePositionPatient": lambda slices: changed(slices, ImagePositionPatient=None),
    "invalid PixelSpacing": lambda slices: changed(slices, PixelSpacing=[0, 1]),
    "differ in size": lambda slices: changed(slices, Rows=16),
    "too large": lambda slices: changed(slices, Rows=60000, Columns=60000),
    "not a position for each": lambda slices: changed(slices, NumberOfFrames=2),
}


@pytest.mark.parametrize("cause", DOUBTFUL)
def test_a_doubtful_series_is_refused(tmp_path, cause):
    assert_refused(read_scan, write_dicom(tmp_path, DOUBTFUL[cause](dicom_slices(SCAN))), cause)


@pytest.mark.parametrize("kept_bytes", [0, 100, 140, 300, 500, 2000])
def test_a_last_slice_that_is_cut_short_is_not_dropped_in_silence(tmp_path, kept_bytes):
    last = write_dicom(tmp_path, dicom_slices(SCAN)) / "IM013"
    last.with_suffix(".dcm").write_bytes(last.read_bytes()[:kept_bytes])
    last.unlink()
    assert_refused(read_scan, tmp_path, "incomplete DICOM file IM013.dcm")


def test_mr_is_refused_by_its_modality_whatever_its_values(tmp_path):
    assert_refused(read_scan, write_dicom(tmp_path, dicom_slices(SCAN, Modality="MR")), "modality is MR")
    assert_same_anatomy(read_scan(tmp_path, None), SCAN)


def test_mr_is_read_for_an_mr_model_and_chosen_from_beside_ct(tmp_path):
    other = like(SCAN, SCAN.voxels // 2)
    write_dicom(tmp_path, dicom_slices(SCAN) + dicom_slices(other, 2, Modality="MR"))
    assert_same_anatomy(read_scan(tmp_path, "MR"), other)
    assert_same_anatomy(read_scan(tmp_path, "CT"), SCAN)
    assert read_scan(tmp_path).notes == ("left out 1 series other than CT",)
    assert_refused(lambda path: read_scan(path, "MR"), tmp_path / "series-1", "modality is CT")


def picture(series=1, without=(), **tags):
    """One small image, by default at the place of the first slice."""
    (one,) = dicom_slices(like(SCAN, SCAN.voxels[:20, :20, :1]), series, SOPInstanceUID="1.9", **tags)
    for keyword in without:
        delattr(one, keyword)
    return [one]


GEOMETRY = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
SCREEN = ["DERIVED", "SECONDARY", "SCREEN SAVE"]
PET = {"SOPClassUID": uid.PositronEmissionTomographyImageStorage, "Modality": "PT"}
FLAT = like(SCAN, 0 * SCAN.voxels)
EXTRAS = {
    "1 copy of a slice": lambda: dicom_slices(SCAN)[3:4],
    "14 copies of slices": lambda: dicom_slices(SCAN, SOPInstanceUID="1.9"),
    "1 unplaced image": lambda: picture(without=GEOMETRY),
    "2 unplaced images": lambda: 2 * picture(without=GEOMETRY[2:], ImageType=SCREEN),
    "1 picture": picture,
    "2 pictures": lambda: dicom_slices(FLAT, ImageType=SCREEN)[:2],
    "3 pictures": lambda: dicom_slices(FLAT, SOPClassUID=uid.SecondaryCaptureImageStorage)[:3],
    "3 cross-plane images": lambda: dicom_slices(stored_as(SCAN, (0, 2, 1)))[:3],
    "1 lone image": lambda: picture(7),
    "5 lone images": lambda: 5 * dicom_slices(FLAT, 7)[:1],
    "14 PT images": lambda: dicom_slices(FLAT, 5, **PET),
}


@pytest.mark.parametrize("extra", EXTRAS)
def test_what_is_no_slice_of_the_scan_is_left_out_with_a_note(tmp_path, extra):
    scan = read_scan(write_dicom(tmp_path, EXTRAS[extra]() + dicom_slices(SCAN)))
    assert_same_anatomy(scan, SCAN)
    assert scan.notes == (f"left out {extra}",)


def test_spare_bytes_after_the_pixels_are_ignored(tmp_path):
    slices = dicom_slices(SCAN)
    for one in slices:
        one.PixelData += b"\xff" * 256
    assert_same_anatomy(read_scan(write_dicom(tmp_path, slices)), SCAN)


@pytest.mark.parametrize("keep_meta", [False, True])
def test_slices_without_preamble_or_extension_are_read(tmp_path, keep_meta):
    assert_same_anatomy(read_scan(write_dicom(tmp_path, without_preamble(dicom_slices(SCAN), keep_meta))), SCAN)


def test_a_nameless_slice_that_was_cut_to_nothing_is_noted(tmp_path):
    (write_dicom(tmp_path, dicom_slices(SCAN)) / "IM013").write_bytes(bytes(100))
    assert read_scan(tmp_path).notes == ("left out 1 unreadable file",)


@pytest.mark.parametrize(
    ("padding", "tags"),
    [
        (4095, {"PixelPaddingValue": ("US", 4095)}),
        (4050, {"PixelPaddingValue": ("US", 4095), "PixelPaddingRangeLimit": ("US", 4000)}),
        (63536, {"PixelPaddingValue": ("SS", -2000)}),
        (1069, {"PixelPaddingValue": ("US", 1069)}),  # 45 HU, which muscle has too
    ],
)
def test_declared_padding_is_air(tmp_path, padding, tags):
    wide = np.pad(SCAN.voxels, ((3, 3), (3, 3), (0, 0)), constant_values=-1024)
    slices = dicom_slices(like(SCAN, wide))
    for k, one in enumerate(slices):
        one.PixelData = (
            np.pad(SCAN.voxels[:, :, k].T.astype(int) + 1024, 3, constant_values=padding).astype("<u2").tobytes()
        )
        for keyword, (kind, value) in tags.items():
            one.add_new(keyword, kind, value)
    assert_same_anatomy(read_scan(write_dicom(tmp_path, slices)), like(SCAN, wide))


RAMP = like(
    SCAN, SCAN.voxels[:, :, 7:8] + 6 * np.arange(30, dtype=np.int16), SCAN.ras_from_ijk @ np.diag([1, 1, 0.25, 1])
)


@pytest.mark.parametrize(
    ("kept", "gaps"),
    [
        ([*range(9), *range(10, 30)], ((8, 10),)),
        ([0, *range(4, 20), *range(22, 30)], ((0, 4), (19, 22))),
        ([*range(14), *range(15, 30, 2)], ()),
        ([*range(0, 18, 3), *range(17, 30)], ()),
    ],
)
def test_uneven_slices_are_interpolated_and_only_missing_ones_are_gaps(tmp_path, kept, gaps):
    slices = dicom_slices(tilted(RAMP))
    scan = read_scan(write_dicom(tmp_path, [slices[k] for k in kept]), None)
    assert_same_anatomy(scan, tilted(RAMP))
    assert scan.gaps == gaps and "interpolated to an even" in scan.notes[0] and len(scan.notes) == 1 + bool(gaps)


@given(st.lists(st.sampled_from([2, 3, 3, 5, 7.5]), min_size=3, max_size=9))
@settings(max_examples=10)
def test_values_that_rise_with_height_do_so_after_any_uneven_spacing(tmp_path_factory, apart_mm):
    slices = dicom_slices(FLAT)[: len(apart_mm) + 1]
    for one, height_mm in zip(slices, np.cumsum([0, *apart_mm]), strict=True):
        one.ImagePositionPatient[2], one.RescaleIntercept = height_mm, 10 * height_mm - 1024
    scan = read_scan(write_dicom(tmp_path_factory.mktemp("uneven"), slices), None)
    heights_mm = scan.ras_from_ijk[2, 3] + scan.ras_from_ijk[2, 2] * np.arange(scan.voxels.shape[2])
    np.testing.assert_allclose(heights_mm[[0, -1]], [0, sum(apart_mm)], atol=1e-6)
    np.testing.assert_allclose(scan.hounsfield()[0, 0], 10 * heights_mm, atol=1.1)


@pytest.mark.parametrize(("modality", "keyword"), [("MR", "AcquisitionNumber"), ("CT", "AcquisitionTime")])
def test_alternating_acquisitions_that_are_not_split_are_noted(tmp_path, modality, keyword):
    slices = dicom_slices(SCAN, Modality=modality)
    for k, one in enumerate(slices):
        one.InstanceNumber = k
        setattr(one, keyword, f"12000{k % 2}")
    assert "alternate" in read_scan(write_dicom(tmp_path, slices), None).notes[0]


def test_alternating_passes_show_in_the_numbers_of_slices_or_the_order_of_frames(tmp_path):
    slices = dicom_slices(SCAN)
    for k, one in enumerate(slices):
        one.InstanceNumber = k // 2
    assert "alternate" in read_scan(write_dicom(tmp_path / "a", slices)).notes[0]
    assert "alternate" in read_scan(write_dicom(tmp_path / "b", [multi_frame(slices[::2] + slices[1::2])])).notes[0]


def test_acquisitions_that_follow_one_another_are_one_scan(tmp_path):
    slices = dicom_slices(SCAN)
    for k, one in enumerate(slices):
        one.AcquisitionNumber, one.InstanceNumber = k // 4, 20 - k
    scan = read_scan(write_dicom(tmp_path, slices))
    assert_same_anatomy(scan, SCAN)
    assert not scan.notes


def acquisitions(*spans):
    """The same body in several acquisitions of one series, each a little brighter than the last."""
    return [
        one
        for number, span in enumerate(spans)
        for one in dicom_slices(like(RAMP, RAMP.voxels + number), AcquisitionNumber=number + 1)[slice(*span)]
    ]


@pytest.mark.parametrize("shift_mm", [0, 0.4])
def test_acquisitions_that_overlap_a_little_are_one_scan(tmp_path, shift_mm):
    slices = acquisitions((0, 17), (14, 30))
    for one in slices[17:]:
        one.ImagePositionPatient[2] -= shift_mm
    scan = read_scan(write_dicom(tmp_path, slices), None)
    np.testing.assert_allclose(scan.hounsfield(), RAMP.voxels + (np.arange(30) >= 17), atol=5 * shift_mm)
    assert scan.notes[0] == "left out 3 of its slices, where one acquisition overlaps the next"


def test_phases_that_cover_different_parts_of_the_longest_are_each_a_scan(tmp_path):
    scans = find_scans([write_dicom(tmp_path, acquisitions((18, 30), (0, 30), (0, 10)))])
    assert [read_scan(scan, None).voxels.shape[2] for scan in scans] == [12, 30, 10]


def test_a_damaged_file_of_another_series_is_noted_and_does_not_refuse_this_one(tmp_path):
    scan = read_scan(write_dicom(tmp_path, picture(9, without=GEOMETRY[2:]) + dicom_slices(SCAN)))
    assert_same_anatomy(scan, SCAN)
    assert scan.notes == ("left out 1 damaged file",)


def test_stacks_that_differ_only_in_size_are_found_and_no_message_holds_their_description(tmp_path):
    stacks = (SCAN, like(SCAN, SCAN.voxels[:40]))
    write_dicom(tmp_path, [one for scan in stacks for one in dicom_slices(scan, SeriesDescription="Smith")])
    assert [scan.name for scan in find_scans([tmp_path])] == ["series-1-part-1", "series-1-part-2"]
    assert_refused(read_scan, tmp_path, "series-1-part-1 (CT, 14 slices)")


@pytest.mark.parametrize("series_uid", ["", "1.5"])
def test_two_patients_in_a_zip_are_not_stacked_though_their_series_have_one_uid(tmp_path, series_uid):
    for k in range(2):
        scan = like(SCAN, affine=nib.affines.from_matvec(np.eye(3), (0, 0, 170 * k)) @ SCAN.ras_from_ijk)
        slices = dicom_slices(scan, SeriesInstanceUID=series_uid, StudyInstanceUID=series_uid and f"1.3.{k}")
        write_dicom(tmp_path / f"both/{k}", slices)
    scans = find_scans([shutil.make_archive(tmp_path / "both", "zip", tmp_path / "both")])
    assert [read_scan(scan).voxels.shape for scan in scans] == [SCAN.voxels.shape] * 2


def test_a_disk_s_own_folders_are_not_searched(tmp_path):
    for name in ("$RECYCLE.BIN", "lost+found", "ct"):
        write_dicom(tmp_path / name, dicom_slices(SCAN)[:2])
    assert find_scans([tmp_path]) == [tmp_path / "ct"]


def test_tags_come_from_a_scan_or_its_path(tmp_path):
    write_dicom(tmp_path, picture(9, PatientID="x") + dicom_slices(SCAN, PatientID="7", StudyDate="20240229"))
    expected = dict(patient_id="7", study_date="2024-02-29", series_description="", study_uid="", series_uid="1.2.1")
    assert dicom_tags(tmp_path) == dicom_tags(read_scan(tmp_path)) == expected
    assert dicom_tags(SCAN) == {}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_values_that_break_the_standard_print_nothing_in_a_command(tmp_path):
    tags = dict(SpecificCharacterSet="ISO IR 100", SeriesInstanceUID="1.02.x", SeriesDescription="long " * 20)
    write_dicom(tmp_path / "ct", dicom_slices(SCAN, PatientName="Smith", StudyID="S" * 20, **tags))
    code = """
import logging, sys, warnings
from monai_cylindrical.runtime.terminal import quiet_libraries
logging.basicConfig()
from monai_cylindrical.io import read
from monai_cylindrical.io.dicom import rtstruct_writer as rtstruct, seg_writer as dicom_seg
from monai_cylindrical.segmentation.prediction import Prediction
with quiet_libraries():
    scan = read.read_scan(sys.argv[1] + '/ct')
    empty = Prediction(0 * scan.voxels.astype('u1'), {1: 'a'}, {})
    dicom_seg.write_dicom_seg(sys.argv[1] + '/seg', empty, scan)
    rtstruct.write_rtstruct(sys.argv[1] + '/rt', empty, scan)
print('after', file=sys.stderr)
import pydicom
pydicom.dcmread(sys.argv[1] + '/ct/IM000').StudyID
pydicom.config.logger.warning('a remark')
"""
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    during, after = (done.stdout + done.stderr).split("after\n", 1)
    assert (done.returncode, during) == (0, "")
    assert "UserWarning" in after and "WARNING:pydicom" in after  # a program's own settings are as they were


def numbered(slices):
    for number, one in enumerate(slices, start=1):
        one.InstanceNumber, one.SliceThickness = number, 12
    return slices


CONVERTED = {
    "axial": lambda: numbered(dicom_slices(SCAN)),
    "sagittal": lambda: numbered(dicom_slices(stored_as(SCAN, (1, 2, 0), (True, True, False)))),
    "own intercepts": lambda: numbered(with_own_intercepts(dicom_slices(SCAN))),
    "beside PET": lambda: numbered(dicom_slices(SCAN)) + numbered(dicom_slices(FLAT, 5, **PET)),
    "beside a picture": lambda: numbered(dicom_slices(SCAN) + picture(ImageType=SCREEN, without=GEOMETRY)),
    "a copy": lambda: numbered(dicom_slices(SCAN)) + numbered(dicom_slices(SCAN))[:1],
    "two series": lambda: numbered(dicom_slices(SCAN)) + numbered(dicom_slices(like(SCAN, SCAN.voxels + 9), 2)),
    "a gap": lambda: numbered([one for k, one in enumerate(dicom_slices(RAMP)) if k != 9]),
    "thin and thick": lambda: numbered([one for k, one in enumerate(dicom_slices(RAMP)) if k < 14 or k % 2]),
}


@pytest.mark.parametrize("kind", CONVERTED)
def test_dcm2niix_finds_the_same_values_at_the_same_places(tmp_path, kind):
    if not (program := shutil.which("dcm2niix", path=Path(sys.executable).parent)):
        pytest.skip("needs dcm2niix")
    folder = write_dicom(tmp_path / "dicom", CONVERTED[kind]())
    subprocess.run([program, "-b", "n", "-f", "%s", "-o", tmp_path, folder], capture_output=True)
    theirs, ours = (
        nib.load(max(tmp_path.glob("1*.nii"), key=lambda file: file.stat().st_size)),
        read_scan(folder / "series-1", None),
    )
    kept = ours.header.frames_k.astype(int)  # it stacks uneven slices as they are
    assert_same_anatomy(like(ours, ours.hounsfield()[:, :, kept]), like(SCAN, theirs.get_fdata(), theirs.affine))
