import numpy as np
import pydicom
import pytest
import SimpleITK
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from monai_cylindrical.io.read import read_scan, read_volume
from tests.io.scan_files import (
    assert_refused,
    assert_same_anatomy,
    dicom_slices,
    like,
    multi_frame,
    phantom,
    stored_as,
    tilted,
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
    for k, file in enumerate(scan.header.files):
        np.testing.assert_array_equal(scan.voxels[:, :, k], pydicom.dcmread(file).pixel_array.T)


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
        assert scan.header.files == (tmp_path / "IM000",)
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


DOUBTFUL = {
    "a gap of 24 mm after the slice at -42.0 mm": lambda slices: slices[:4] + slices[5:],
    "uneven spacing": lambda slices: slices[:9] + slices[9::2][1:],
    "off an even stack": lambda slices: changed(slices, ImagePositionPatient=[150, 124, -30]),
    "2 series": lambda slices: slices + dicom_slices(SCAN, 2),
    "14 slice positions are repeated": lambda slices: slices + dicom_slices(SCAN),
    "single DICOM slice": lambda slices: slices[:1],
    "differ in orientation": lambda slices: changed(slices, ImageOrientationPatient=[1, 0, 0, 0, -1, 0]),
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
    assert_same_anatomy(read_volume(tmp_path), SCAN)
