"""Label maps that are edited or accepted in their output folder."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor

import nibabel as nib
import numpy as np
import pytest

from monai_cylindrical import InputError, segment
from monai_cylindrical.batch.review import ResultFolder
from tests.io.scan_files import dicom_slices, write_dicom
from tests.stand_in import RAS_FROM_IJK, Threshold, blocks, save_blocks


@pytest.fixture
def out(tmp_path):
    for name in "ab":
        save_blocks(tmp_path / f"in/{name}.nii")
    segment(tmp_path / "in", tmp_path / "out", model=Threshold(probability=0.6), masks=True)
    return tmp_path / "out"


def shortened(slices=1):
    """The left block has 5 slices of 8.64 ml."""
    labels = blocks()[1]
    labels[:20, :, 4 : 4 + slices] = 0
    return labels


def table(out, *columns):
    rows = csv.DictReader((out / "volumes.csv").read_text("utf-8-sig").splitlines())
    return [tuple(row[column] for column in columns) for row in rows if row["scan"] == "a"]


def voxels(path):
    return np.asarray(nib.load(path).dataobj)


def test_a_correction_reaches_every_output_and_each_version_is_kept(out):
    folder, preview = ResultFolder(out), (out / "previews/a.jpg").read_bytes()
    original = (out / "a_seg.nii.gz").read_bytes()
    folder.correct("a", shortened(1))
    result = folder.correct("a", shortened(2))
    assert (result.review, result.measures[0].volume_ml) == ("edited", 25.92)
    assert table(out, "volume_ml", "edited", "uncertain") == [("25.92", "True", "False"), ("82.944", "True", "True")]
    assert json.loads((out / "volumes.json").read_text())["scans"][0]["classes"][0]["doubt"] is None
    assert "25.92" in (out / "report.html").read_text("utf-8")
    assert (out / "previews/a.jpg").read_bytes() != preview
    np.testing.assert_array_equal(voxels(out / "masks/a/left_kidney.nii.gz"), shortened(2) == 1)
    np.testing.assert_array_equal(folder.read("a")[1], shortened(2))
    assert (out / "originals/a_seg.nii.gz").read_bytes() == original
    np.testing.assert_array_equal([voxels(path) for path in (out / "originals/a").iterdir()], [shortened(1)])


def test_undoing_a_correction_brings_the_model_s_result_back(out):
    folder = ResultFolder(out)
    before = folder.result("a")
    folder.correct("a", shortened())
    after = folder.correct("a", blocks()[1])
    assert (after.edited, after.measures) == (False, before.measures)


@pytest.mark.parametrize("given", ["a.nii", "b.nii"])
@pytest.mark.parametrize("digest", ["one", "two"])
def test_what_another_program_saved_is_measured_and_never_replaced(tmp_path, out, given, digest):
    labels = shortened().astype(np.float32)
    labels[20, 20, 10] = 7
    nib.save(nib.Nifti1Image(labels, RAS_FROM_IJK).as_reoriented([[1, -1], [0, 1], [2, 1]]), out / "a_seg.nii.gz")
    saved = (out / "a_seg.nii.gz").read_bytes()
    for _ in range(2):
        (result,) = segment(tmp_path / "in" / given, out, model=Threshold(digest=digest)).scans
        assert table(out, "class", "volume_ml", "edited")[::2] == [
            ("left kidney", "34.56", "True"),
            ("label 7", "0.288", "True"),
        ]
        assert any("so it is kept" in note for note in result.notes) == ((given, digest) == ("a.nii", "two"))
    assert (out / "a_seg.nii.gz").read_bytes() == saved


def test_outputs_that_are_asked_for_later_are_of_the_edited_label_map(tmp_path, out):
    ResultFolder(out).correct("a", shortened())
    (out / "masks/a/left_kidney.nii.gz").unlink()
    segment(tmp_path / "in", out, model=Threshold(), masks=True)
    np.testing.assert_array_equal(voxels(out / "masks/a/left_kidney.nii.gz"), shortened() == 1)
    with pytest.raises(InputError, match="an edited label map has no probabilities"):
        segment(tmp_path / "in", out, model=Threshold(), probabilities=True)


def test_an_edit_is_not_measured_against_a_scan_that_has_changed(tmp_path, out):
    nib.save(nib.Nifti1Image(shortened(), RAS_FROM_IJK), out / "a_seg.nii.gz")
    save_blocks(tmp_path / "in/a.nii", 3)
    failed, _ = ResultFolder(out).results()
    assert failed.status == "failed" and "it has changed since" in failed.error


def test_an_edit_that_cannot_be_read_fails_only_until_it_is_saved_again(tmp_path, out):
    nib.save(nib.Nifti1Image(shortened(), np.eye(4)), out / "a_seg.nii.gz")
    with pytest.raises(InputError, match="one of the two headers is wrong"):
        segment(tmp_path / "in", out, model=Threshold())
    nib.save(nib.Nifti1Image(shortened(), RAS_FROM_IJK), out / "a_seg.nii.gz")
    ResultFolder(out).update()
    assert table(out, "volume_ml", "error")[0] == ("34.56", "")


def test_accepting_lasts_through_reruns_until_the_label_map_changes(tmp_path, out):
    folder = ResultFolder(out)
    folder.accept("a")
    segment(tmp_path / "in", out, model=Threshold(probability=0.6), seg_nrrd=True)
    assert [(result.name, result.review) for result in folder.results()] == [("b", None), ("a", "accepted")]
    assert table(out, "accepted") == [("True",)] * 2
    assert folder.correct("a", shortened()).review == "edited"
    assert (folder.accept("a").review, folder.accept("a", False).review) == ("accepted", "edited")


def test_threads_share_a_folder(out):
    with ThreadPoolExecutor(2) as pool:
        assert all(result.accepted for result in pool.map(ResultFolder(out).accept, "abab"))


def test_a_flag_names_its_organ_and_its_cause(out):
    assert ResultFolder(out).result("a").flags[0] == (
        "left kidney: uncertain (its doubt of 0.25 is above this class's limit of 0.10)"
    )


@pytest.mark.parametrize("with_tags", [False, True])
def test_a_review_neither_adds_nor_drops_identifiers(tmp_path, with_tags):
    series = write_dicom(tmp_path / "ct", dicom_slices(blocks()[0], PatientID="H-1042"))
    for tags in (True, with_tags):
        segment(series, tmp_path / "out", model=Threshold(), dicom_tags=tags)
    ResultFolder(tmp_path / "out").accept("ct")
    assert ("H-1042" in (tmp_path / "out/volumes.csv").read_text()) == with_tags


def test_mistakes_are_refused_and_change_nothing(tmp_path, out):
    folder, before = ResultFolder(out), (out / "a_seg.nii.gz").read_bytes()
    with pytest.raises(InputError, match="not a folder that segment"):
        ResultFolder(tmp_path / "in")
    with pytest.raises(InputError, match="no label map for a scan named 'c'"):
        folder.accept("c")
    with pytest.raises(InputError, match="the scan's shape"):
        folder.correct("a", shortened()[1:])
    (out / "volumes.csv").write_text("my own columns")
    with pytest.raises(InputError, match="will not be overwritten"):
        folder.correct("a", shortened())
    assert (out / "a_seg.nii.gz").read_bytes() == before
