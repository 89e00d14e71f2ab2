import shutil
import zipfile

import numpy as np
import pytest

from monai_cylindrical.io.discover import find_scans, on_disk, scan_name, source_files, why_no_scan
from monai_cylindrical.io.read import read_scan
from tests.io.scan_files import (
    assert_refused,
    assert_same_anatomy,
    dicom_slices,
    like,
    phantom,
    stored_as,
    without_preamble,
    write_dicom,
    write_itk,
)

SCAN = phantom()[0]
LATER = like(SCAN, SCAN.voxels + 9)
BETWEEN = like(LATER, affine=SCAN.ras_from_ijk + np.outer([0, 0, 6, 0], [0, 0, 0, 1]))


def test_each_scan_in_a_tree_is_found_once_and_nothing_else(tmp_path):
    scans = ["A.NII.GZ", "b.hdr", "c.mhd", "deep/d.nrrd", "lost.img"]
    for name in [*scans, "b.img", "c.raw", "._A.NII.GZ", ".trash/e.nii", "notes.txt", "DICOMDIR"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    write_dicom(tmp_path / "study/1.2.840", dicom_slices(phantom()[0]))
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    found = find_scans([tmp_path, tmp_path / "b.img", tmp_path / "deep/../c.mhd"])
    assert found == [tmp_path / name for name in [*scans, "study/1.2.840"]]


def test_a_missing_path_and_a_folder_without_scans_are_refused(tmp_path):
    assert_refused(lambda path: find_scans([path]), tmp_path / "x.nii", "no such file")
    assert_refused(lambda path: find_scans([path]), tmp_path, "no scans")


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("X.NII.GZ", "X"),
        ("v0.5 腎.nii", "v0.5 腎"),
        ("a.seg.nrrd", "a"),
        ("1.2.840", "1.2.840"),
        ("a.nii.mha", "a.nii"),
    ],
)
def test_only_a_known_extension_is_stripped(file, name):
    assert scan_name(f"folder/{file}") == name


def test_the_current_folder_goes_by_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert scan_name(".") == tmp_path.name


@pytest.mark.parametrize("name", ["x.nii", "x.hdr", "x.mhd", "x.nhdr"])
def test_source_files_are_those_that_itk_wrote(tmp_path, name):
    path = write_itk(tmp_path / name, phantom()[0], compress=True)
    assert sorted(source_files(path)) == sorted(tmp_path.iterdir())


def test_source_files_of_a_series_leave_out_what_is_not_dicom(tmp_path):
    slices = sorted(write_dicom(tmp_path, dicom_slices(phantom()[0])).iterdir())
    (tmp_path / "LICENSE").write_text("Some terms")
    assert source_files(tmp_path) == slices


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    ("names", "second", "first_tags", "second_tags"),
    [
        (["series-1", "series-12"], LATER, {}, {"series": 12}),
        (
            ["series-1-acquisition-1", "series-1-acquisition-2"],
            LATER,
            {"AcquisitionNumber": 1},
            {"AcquisitionNumber": 2},
        ),
        (
            ["series-1-acquisition-1", "series-1-acquisition-2"],
            BETWEEN,
            {"AcquisitionNumber": 1},
            {"AcquisitionNumber": 2},
        ),
        (["series-1-echo-1", "series-1-echo-2"], LATER, {"EchoNumbers": 1}, {"EchoNumbers": 2}),
        (["series-1-part-2", "series-1-part-1"], stored_as(LATER, (0, 2, 1)), {}, {}),
    ],
)
def test_each_scan_of_a_folder_or_zip_has_a_path_of_its_own(tmp_path, zipped, names, second, first_tags, second_tags):
    place = write_dicom(tmp_path / "study", dicom_slices(SCAN, **first_tags), "A")
    write_dicom(place, dicom_slices(second, **second_tags), "B")
    if zipped:
        place = tmp_path / shutil.make_archive(tmp_path / "all/study", "zip", tmp_path, "study")
    paths = [place / name for name in names]
    assert find_scans([place]) == find_scans([place.parent]) == find_scans(sorted(paths)) == sorted(paths)
    for path, expected, prefix in zip(paths, (SCAN, second), "AB", strict=True):
        assert_same_anatomy(read_scan(path), expected)
        assert (scan_name(path), on_disk(path)) == (f"study_{path.name}", place)
        assert source_files(path) == ([place] if zipped else sorted(place.glob(f"{prefix}*")))
    assert_refused(read_scan, place / "series-4", f"no such file, folder or series; there are {min(names)}")


def test_series_of_one_number_get_different_names_that_hold_no_uid(tmp_path):
    write_dicom(tmp_path, dicom_slices(SCAN) + dicom_slices(LATER, SeriesInstanceUID="1.2.99"))
    first, second = find_scans([tmp_path])
    assert first != second and "1.2" not in first.name + second.name
    assert abs(read_scan(first).hounsfield() - read_scan(second).hounsfield()).min() == 9


def test_a_damaged_slice_spoils_only_its_own_series(tmp_path):
    slices = dicom_slices(SCAN) + dicom_slices(LATER, 2)
    del slices[-1].PixelData
    first, second = find_scans([write_dicom(tmp_path, slices)])
    assert_same_anatomy(read_scan(first), SCAN)
    assert_refused(read_scan, second, "incomplete DICOM file IM027")


def test_a_zip_of_one_series_is_one_scan_and_is_checked(tmp_path, monkeypatch):
    write_dicom(tmp_path / "in/deep", without_preamble(dicom_slices(SCAN)))
    path = tmp_path / shutil.make_archive(tmp_path / "out/ct", "zip", tmp_path / "in")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("__MACOSX/deep/._IM000.dcm", "resource fork")
    assert find_scans([tmp_path]) == [tmp_path / "in/deep", path] and scan_name(path) == "ct"
    assert_same_anatomy(read_scan(path), SCAN)
    content = path.read_bytes()
    for damaged in (content[:9000], content[:9000] + bytes([content[9000] ^ 1]) + content[9001:]):
        path.write_bytes(damaged)
        assert find_scans([path.parent]) == [path]
        assert_refused(read_scan, path, "damaged or incomplete")
    path.write_bytes(content)
    monkeypatch.setattr("monai_cylindrical.io.paths.MAX_ZIP_BYTES", 9000)
    assert_refused(read_scan, path, "too large")


def test_what_may_be_a_scan_is_never_left_out_in_silence(tmp_path, caplog):
    write_itk(tmp_path / "ct.mhd", SCAN)
    for name in ("README", "notes.txt", "._ct.nii", "picture.png"):
        (tmp_path / name).write_text("text")
    find_scans([tmp_path])
    assert not caplog.text
    shutil.make_archive(tmp_path / "more", "zip", tmp_path, "ct.mhd")
    for name in ("IM1", "a.tar", ".b.nii"):
        (tmp_path / name).write_bytes(bytes(9))
    assert find_scans([tmp_path]) == [tmp_path / "ct.mhd"]
    assert "left out IM1, a.tar, more.zip" in caplog.text and ".b.nii: hidden" in caplog.text


def test_only_a_folder_without_ct_or_mr_is_said_to_hold_no_scan(tmp_path):
    assert why_no_scan(write_dicom(tmp_path, dicom_slices(SCAN, 2, Modality="PT"))) == "it holds only 14 PT images"
    assert why_no_scan(write_dicom(tmp_path, dicom_slices(SCAN), "Z")) is None
