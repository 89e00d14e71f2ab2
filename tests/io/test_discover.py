import pytest

from monai_cylindrical.io.discover import find_scans, scan_name, source_files
from tests.io.scan_files import assert_refused, dicom_slices, phantom, write_dicom, write_itk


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
