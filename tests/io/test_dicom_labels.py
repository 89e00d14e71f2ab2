import shutil
import subprocess
import sys
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom.sr.codedict import codes

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.dicom.rtstruct_writer import write_rtstruct
from monai_cylindrical.io.dicom.seg_writer import write_dicom_seg
from monai_cylindrical.io.dicom_labels import is_dicom_label, read_structures, structure_names
from monai_cylindrical.io.read import read_scan
from tests.io.exports import EXPORTS, SCAN, assert_valid, exported, sound
from tests.io.scan_files import assert_same_anatomy, dicom_slices, like, stored_as, tilted, write_dicom
from tests.stand_in import prediction_of

CLASSES = {1: "ring", 2: "côté", 7: "absent"}
SHAPES = np.zeros(SCAN.voxels.shape, np.uint8)
SHAPES[3:25, 4:26, 2:9] = 1
SHAPES[6:14, 8:20, 3:8] = SHAPES[17:22, 8:12, 3:6] = 0  # two holes
SHAPES[9:11, 12:15, 4:7] = SHAPES[30:36, 2:6, 2:5] = 1  # an island in a hole, and a separate piece
SHAPES[38:, 20:, 10:] = SHAPES[28, 28, 5] = 2  # in a corner, and one voxel
WRITERS = pytest.mark.parametrize("write", [write_rtstruct, write_dicom_seg])


def written(folder, write, slices=None):
    scan = read_scan(write_dicom(folder / "ct", slices or sound()))
    write(folder / "labels.dcm", prediction_of(SHAPES, CLASSES), scan)
    return folder / "labels.dcm", scan


def merged(path, scan):
    return sum(number * mask for number, (_, mask) in enumerate(read_structures(path, scan), start=1))


@WRITERS
@pytest.mark.parametrize("degrees", [0, 20])
def test_holes_islands_and_pieces_come_back_under_their_names(tmp_path, write, degrees):
    path, scan = written(tmp_path, write, dicom_slices(tilted(SCAN, degrees)))
    assert is_dicom_label(path) and not is_dicom_label(scan.path / "IM000")
    assert structure_names(path) == list(CLASSES.values())
    np.testing.assert_array_equal(merged(path, scan), SHAPES)
    ((name, mask),) = read_structures(path, scan, ["côté"])
    assert name == "côté" and np.array_equal(mask, SHAPES == 2)


@WRITERS
def test_labels_fit_a_conversion_in_another_axis_order_and_thinner_slices(tmp_path, write):
    path, _ = written(tmp_path, write)
    thinner = like(SCAN, SHAPES.repeat(2, axis=2), SCAN.ras_from_ijk @ np.diag([1, 1, 0.5, 1]))
    thinner.ras_from_ijk[2, 3] -= 3
    for expected in (stored_as(like(SCAN, SHAPES), (2, 0, 1), (True, False, True)), thinner):
        np.testing.assert_array_equal(merged(path, expected), expected.voxels)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", EXPORTS)
def test_any_series_that_can_be_read_gives_a_structure_set_on_its_own_slices(tmp_path, kind):
    scan, prediction, note = exported(tmp_path, kind)
    assert note in " ".join(write_rtstruct(tmp_path / "rt.dcm", prediction, scan))
    contours = [one for item in assert_valid(tmp_path / "rt.dcm").ROIContourSequence for one in item.ContourSequence]
    assert {one.ContourData[2] for one in contours} <= {frame.position_mm[2] for frame in scan.header.frames}
    found, measured = merged(tmp_path / "rt.dcm", scan), scan.header.frames_k.astype(int)
    np.testing.assert_array_equal(found[:, :, measured], prediction.labels[:, :, measured])
    assert found[:, :, 6].any()  # also where that slice is missing


@pytest.mark.parametrize("options", [[], ["--xor-contours"]])
def test_plastimatch_reads_the_same_masks_from_a_structure_set(tmp_path, options):
    if not (program := shutil.which("plastimatch", path=Path(sys.executable).parent)):
        pytest.skip("needs plastimatch")
    path, scan = written(tmp_path, write_rtstruct)
    command = [
        "convert",
        "--input",
        path,
        "--referenced-ct",
        scan.path,
        "--output-prefix",
        tmp_path / "masks",
        *options,
    ]
    subprocess.run([program, *command], check=True, capture_output=True)
    assert_same_anatomy(read_scan(tmp_path / "masks/ring.mha", None), like(SCAN, SHAPES == 1))


def test_a_fractional_seg_on_a_cropped_grid_is_cut_at_one_half(tmp_path):
    tags = dict.fromkeys(["PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID"])
    tags |= dict(StudyDate=None, StudyTime=None, SliceThickness=12, StudyInstanceUID="1.3", FrameOfReferenceUID="1.4")
    crop = like(SCAN, SCAN.voxels[2:38, 1:29], SCAN.ras_from_ijk.copy())
    crop.ras_from_ijk[:, 3] = SCAN.ras_from_ijk @ (2, 1, 0, 1)
    description = hd.seg.SegmentDescription(1, "ring", codes.SCT.Tissue, codes.SCT.Tissue, "MANUAL")
    chances = np.where(SHAPES[2:38, 1:29] == 1, 0.6, 0.4).T
    seg = hd.seg.Segmentation(
        dicom_slices(crop, **tags), chances, "FRACTIONAL", [description], "1.5", 9, "1.6", 1, *"abcd"
    )
    seg.save_as(tmp_path / "seg.dcm")
    np.testing.assert_array_equal(merged(tmp_path / "seg.dcm", SCAN), SHAPES == 1)


@WRITERS
def test_labels_of_another_scan_are_refused(tmp_path, write):
    path, _ = written(tmp_path, write)
    far = like(SCAN, affine=SCAN.ras_from_ijk + np.outer([0, 0, 900, 0], [0, 0, 0, 1]))
    other = read_scan(write_dicom(tmp_path / "other", sound(series=2, FrameOfReferenceUID="1.99")))
    for scan, cause in ((other, "another scan"), (far, "outside the scan"), (tilted(SCAN), "slanted")):
        with pytest.raises(InputError, match=cause):
            merged(path, scan)


@WRITERS
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_file_that_is_cut_short_is_refused(tmp_path, write, share):
    path, scan = written(tmp_path, write)
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match="incomplete"):
        merged(path, scan)


def test_a_contour_within_another_is_a_hole_and_a_point_is_nothing(tmp_path):
    path, scan = written(tmp_path, write_rtstruct)
    structures = pydicom.dcmread(path)
    contours = structures.ROIContourSequence[0].ContourSequence[:3]
    for contour, (a, b) in zip(contours, ((1.5, 9.5), (3.5, 6.5), (20.5, 25.5)), strict=True):
        corners = np.array([(a, a, 4, 1), (a, b, 4, 1), (b, b, 4, 1), (b, a, 4, 1)]) @ scan.ras_from_ijk[:3].T
        contour.ContourData = (corners * (-1, -1, 1)).ravel().tolist()
    contours[2].ContourGeometricType = "POINT"
    structures.ROIContourSequence[0].ContourSequence = contours
    structures.save_as(path)
    assert np.count_nonzero(merged(path, scan) == 1) == 8 * 8 - 3 * 3
