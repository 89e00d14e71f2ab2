import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.dicom_labels import is_dicom_label, labels_drawn_on, read_structures, structure_names
from monai_cylindrical.io.read import read_scan
from tests.io.dicom.label_files import BODY, LEFT, assert_squares, code, item, read, rtstruct, saved, series, square
from tests.io.scan_files import like, write_itk

pytestmark = pytest.mark.filterwarnings("ignore:The value length")
SLICES = series()


def squares(**options):
    return [square(one, **options) for one in SLICES[5:9]]


@pytest.mark.parametrize("kind", ["INTERPOLATED_PLANAR", "OPEN_PLANAR", "CLOSEDPLANAR_XOR", "", None])
def test_an_outline_is_filled_whatever_its_type(tmp_path, caplog, kind):
    contours = squares()[:1] + squares(kind=kind)[1:]
    assert_squares(read(tmp_path, rtstruct(SLICES, organ=contours), SLICES), range(5, 9))
    assert "monai_cylindrical" not in caplog.text


def test_an_open_curve_is_refused_and_stray_points_are_told(tmp_path, caplog):
    curve = item(ContourGeometricType="OPEN_PLANAR", ContourData=[0, 0, 15, 9, 9, 15, 20, 9, 15, 30, 0, 15])
    point = item(ContourGeometricType="POINT", ContourData=[30, 30, 15])
    label = rtstruct(SLICES, organ=[*squares(), point], curve=[*squares(), curve], isocentre=[point])
    assert_squares(read(tmp_path, label, SLICES), range(5, 9))
    assert "'organ': left out 1 of its contours" in caplog.text
    for name, cause in (("curve", "ends are 30 mm apart"), ("isocentre", "only points")):
        with pytest.raises(InputError, match=f"'{name}': .*{cause}"):
            read(tmp_path, label, SLICES, name)
    assert list(dict(read_structures(saved(tmp_path, label), BODY))) == ["organ"]
    assert "left out 'curve'" in caplog.text and "left out 'isocentre'" in caplog.text
    assert structure_names(saved(tmp_path, label)) == ["organ", "curve"]


COPIES = {
    "the same": lambda points: points,
    "from another point": lambda points: np.roll(points, 1, axis=0),
    "backwards": lambda points: points[::-1],
    "with its first point again": lambda points: np.vstack([points, points[:1]]),
    "rounded": lambda points: points + 0.004,
    "with more points": lambda points: np.insert(points, 1, points[:2].mean(axis=0), axis=0),
}


@pytest.mark.parametrize("kind", COPIES)
def test_a_contour_or_a_hole_that_is_stored_twice_counts_once(tmp_path, kind):
    once, again = ([*squares(), *squares(low=6, high=8)] for _ in range(2))
    for contour in again:
        contour.ContourData = COPIES[kind](np.reshape(contour.ContourData, (-1, 3))).ravel().tolist()
    mask = read(tmp_path, rtstruct(SLICES, organ=once + again), SLICES)
    assert mask.sum() == 4 * (36 - 4) and not mask[6:8, 6:8].any()


@pytest.mark.parametrize(("kind", "area"), [("CLOSED_PLANAR", 72 - 9), ("CLOSEDPLANAR_XOR", 72 - 18)])
def test_contours_that_overlap_are_united_unless_they_say_otherwise(tmp_path, kind, area):
    label = rtstruct(SLICES, organ=squares(kind=kind) + squares(low=7, high=13, kind=kind))
    assert read(tmp_path, label, SLICES).sum() == 4 * area


def test_structures_of_one_name_and_a_structure_in_two_items_are_whole(tmp_path):
    label = rtstruct(SLICES, organ=squares()[:2], second=squares()[2:3])
    label.StructureSetROISequence[1].ROIName = "organ"
    label.ROIContourSequence.append(item(ReferencedROINumber=1, ContourSequence=squares()[3:]))
    assert_squares(read(tmp_path, label, SLICES), range(5, 9))


def test_a_copy_of_a_structure_counts_once_but_a_second_version_is_refused(tmp_path):
    same, wider = (rtstruct(SLICES, organ=squares(), second=squares(high=high)) for high in (10, 11))
    for label in (same, wider):
        label.StructureSetROISequence[1].ROIName = "organ"
    assert_squares(read(tmp_path, same, SLICES), range(5, 9))
    with pytest.raises(InputError, match="'organ': two structures of this name"):
        read(tmp_path, wider, SLICES)


def test_each_structure_that_is_left_out_is_named(tmp_path, caplog):
    point = item(ContourGeometricType="POINT", ContourData=[30, 30, 15])
    label = rtstruct(SLICES, organ=squares(), body=squares(), isocentre=[point], target=squares())
    label.StructureSetROISequence[3].ReferencedFrameOfReferenceUID = "1.99"
    with caplog.at_level("INFO", "monai_cylindrical"):
        read(tmp_path, label, SLICES)
    told = [(record.levelname, record.message.rpartition(": ")[2]) for record in caplog.records]
    assert told == [("INFO", "['body']"), ("WARNING", "['isocentre', 'target']")]


FAULTS = {
    "slanted": lambda roi, contour: contour.update({"ContourData": [0, 0, 0, 20, 0, 20, 20, 20, 40]}),
    "damaged": lambda roi, contour: contour.update({"ContourData": [0, 0, 0, 1]}),
    "another scan": lambda roi, contour: roi.update({"ReferencedFrameOfReferenceUID": "1.99"}),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_structure_that_cannot_be_used_blocks_only_itself(tmp_path, cause):
    label = rtstruct(SLICES, other=[square(30)], organ=squares())
    FAULTS[cause](label.StructureSetROISequence[0], label.ROIContourSequence[0].ContourSequence[0])
    assert_squares(read(tmp_path, label, SLICES), range(5, 9))
    with pytest.raises(InputError, match=f"'other': .*{cause}"):
        read(tmp_path, label, SLICES, "other")


def test_a_structure_in_another_frame_of_reference_than_most_is_a_stray(tmp_path):
    label = rtstruct(SLICES, target=squares(), organ=squares(), absent=[])
    label.StructureSetROISequence[0].ReferencedFrameOfReferenceUID = "1.99"
    assert structure_names(saved(tmp_path, label)) == ["organ", "absent"]


def test_a_structure_in_coronal_planes_is_read_beside_axial_ones(tmp_path):
    coronal = [square(2 * j) for j in (3, 4)]
    for contour in coronal:
        contour.ContourData = (np.reshape(contour.ContourData, (-1, 3))[:, [0, 2, 1]] * (1, 1, 1.5)).ravel().tolist()
    label = rtstruct(SLICES, organ=squares(), coronal=coronal)
    assert_squares(read(tmp_path, label, SLICES, "coronal").swapaxes(1, 2), [3, 4])


def test_a_structure_without_a_name_goes_by_its_observation_its_code_or_its_number(tmp_path):
    label = rtstruct(SLICES, a=[], b=[], c=[], d=squares())
    for roi in label.StructureSetROISequence:
        roi.ROIName = None
    del label.StructureSetROISequence[3]
    label.RTROIObservationsSequence[0].ROIObservationLabel = "liver"
    kidney = code("64033007", "SCT", "Kidney", SegmentedPropertyTypeModifierCodeSequence=[code(*LEFT)])
    label.RTROIObservationsSequence[1].RTROIIdentificationCodeSequence = [kidney]
    assert structure_names(saved(tmp_path, label)) == ["liver", "Kidney left", "structure 3", "structure 4"]


def test_contours_a_little_off_their_slice_all_count(tmp_path):
    contours = [square(one, 12, 14) for one in (14.7, 18.3)]
    assert read(tmp_path, rtstruct(SLICES, organ=squares() + contours), SLICES).sum() == 4 * 36 + 2 * 4


@pytest.mark.filterwarnings("ignore:End of file")
@pytest.mark.parametrize("has_lengths", [False, True])
def test_a_file_without_observations_is_still_refused_wherever_it_is_cut(tmp_path, has_lengths):
    label = rtstruct(SLICES[:9], organ=squares())
    del label.RTROIObservationsSequence
    for element in label.iterall():
        element.is_undefined_length = element.VR == "SQ" and not has_lengths
    content = (path := saved(tmp_path, label)).read_bytes()
    for length in range(200, len(content), 7):
        path.write_bytes(content[:length])
        with pytest.raises(InputError):
            structure_names(path)


def test_what_plastimatch_writes_gives_its_mask(tmp_path):
    if not (program := shutil.which("plastimatch", path=Path(sys.executable).parent)):
        pytest.skip("needs plastimatch")
    radii_mm = np.linalg.norm((np.indices(BODY.voxels.shape).T - (10, 9, 15)) * (2, 2, 3), axis=-1).T
    shell = np.uint8((radii_mm > 7) & (radii_mm < 15))
    (tmp_path / "masks").mkdir()
    write_itk(tmp_path / "masks/shell.mha", like(BODY, shell))
    ct, out = write_itk(tmp_path / "ct.mha", BODY), tmp_path / "out"
    command = [program, "convert", "--input", ct, "--input-prefix", tmp_path / "masks", "--output-dicom", out]
    subprocess.run(command, check=True, capture_output=True)
    (label,) = filter(is_dicom_label, out.iterdir())
    assert labels_drawn_on([out], [label]) == {out: [label]}
    np.testing.assert_array_equal(dict(read_structures(label, read_scan(out, None)))["shell"], shell)
