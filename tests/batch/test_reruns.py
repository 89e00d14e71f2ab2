import json
import os
import shutil

import nibabel as nib
import numpy as np
import pytest

from monai_cylindrical import InputError, segment
from monai_cylindrical.batch import records
from tests.io.scan_files import dicom_slices, write_dicom
from tests.stand_in import Threshold, blocks, save_blocks


@pytest.fixture
def scan(tmp_path):
    save_blocks(tmp_path / "in/x.nii")
    return tmp_path / "in/x.nii"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_a_rerun_skips_what_is_finished_and_still_reports_it(scan, out):
    before = segment(scan.parent, out, model=Threshold())
    save_blocks(scan.with_name("y.nii"), 1)
    after = segment(scan.parent, out, model=(model := Threshold()))
    assert [path.name for path in model.seen] == ["y.nii"]
    assert [result.status for result in after.scans] == ["skipped", "segmented"]
    assert after.scans[0].measures == before.scans[0].measures
    assert (out / "report.html").read_text("utf-8").count("previews/") == 2


def test_a_changed_scan_is_redone_even_with_the_same_size_and_date(scan, out):
    segment(scan, out, model=Threshold())
    before = scan.stat()
    labels = save_blocks(scan, 3)
    os.utime(scan, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert scan.stat().st_size == before.st_size
    segment(scan, out, model=Threshold())
    np.testing.assert_array_equal(nib.load(out / "x_seg.nii.gz").dataobj, labels)


def test_another_model_redoes_the_scan_and_removes_the_old_models_files_unless_edited(scan, out):
    segment(scan, out, model=Threshold(), masks=True)
    segment(scan, out, model=Threshold(), seg_nrrd=True)
    assert (out / "masks/x/left_kidney.nii.gz").exists()
    (out / "x.seg.nrrd").write_text("corrected")
    assert segment(scan, out, model=Threshold(digest="two")).scans[0].status == "segmented"
    assert not list((out / "masks/x").iterdir())
    assert (out / "x.seg.nrrd").read_text() == "corrected"


def test_only_a_missing_output_makes_a_rerun_work_again(scan, out):
    def status(**options):
        return segment(scan, out, model=Threshold(), **options).scans[0].status

    assert [status(), status(masks=True), status(masks=True), status()] == ["segmented"] * 2 + ["skipped"] * 2
    (out / "x_seg.nii.gz").unlink()
    assert status() == "segmented"
    assert (out / "x_seg.nii.gz").exists()


def test_a_damaged_record_only_means_doing_the_work_again(scan, out):
    segment(scan, out, model=Threshold())
    (record,) = (out / ".monai-cylindrical/scans").iterdir()
    record.write_text("{")
    assert segment(scan, out, model=Threshold()).scans[0].status == "segmented"


def test_a_scan_that_now_fails_is_told_apart_from_its_old_result(scan, out):
    segment(scan, out, model=Threshold())
    scan.write_text("damaged")
    with pytest.raises(InputError, match=r"x_seg\.nii\.gz is from an earlier run"):
        segment(scan, out, model=Threshold())


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("second", [{"classes": "right kidney"}, {"model": Threshold({1: "liver"}, digest="two")}])
def test_a_call_that_would_lose_a_class_is_refused_and_changes_nothing(scan, out, second):
    segment(scan, out, model=Threshold(), classes="left kidney", masks=True)
    before = files_in(out)
    save_blocks(scan.with_name("a.nii"))
    with pytest.raises(InputError, match=r"x_seg\.nii\.gz holds left kidney.*another output folder"):
        segment(scan.parent, out, **{"model": Threshold()} | second)
    assert files_in(out) == before


def test_what_another_model_replaces_is_kept_whole_with_its_own_table(scan, out, caplog):
    segment(scan, out, model=Threshold(), masks=True)
    before = {name: content for name, content in files_in(out).items() if not str(name).startswith(".")}
    segment(scan, out, model=Threshold({5: "left kidney", 6: "right kidney"}, digest="two"))
    assert before.items() <= files_in(out / "earlier/one").items()
    assert str(out / "earlier/one") in caplog.text
    assert json.loads((out / "volumes.json").read_text())["scans"][0]["classes"][0]["label"] == 5


@pytest.mark.parametrize("was_finished", [False, True])
def test_a_file_that_is_too_large_is_refused_without_being_hashed(scan, out, monkeypatch, was_finished):
    if was_finished:
        segment(scan, out, model=Threshold())
    header = nib.Nifti1Header()
    header.set_data_shape((2048, 2048, 1024))
    scan.write_bytes(header.binaryblock + bytes(1000))
    monkeypatch.setattr(records, "checksum", lambda path: pytest.fail(f"{path} was hashed"))
    with pytest.raises(InputError, match="too large"):
        segment(scan, out, model=Threshold())


@pytest.mark.parametrize("name", ["x_seg.nii.gz", "previews/x.jpg", "volumes.csv", "report.html"])
@pytest.mark.parametrize("why", ["was there before", "was changed after"])
def test_a_file_that_is_not_as_we_wrote_it_is_never_overwritten(scan, out, name, why):
    if "changed" in why:
        segment(scan, out, model=Threshold())
    (out / name).parent.mkdir(parents=True, exist_ok=True)
    (out / name).write_text("hours of work")
    with pytest.raises(InputError, match=f"{name} {why}"):
        segment(scan, out, model=Threshold(digest="two"))
    assert (out / name).read_text() == "hours of work"


def test_an_input_with_the_name_of_a_result_is_never_overwritten(scan):
    other = scan.with_name("x_seg.nii.gz")
    save_blocks(other, 1)
    before = other.read_bytes()
    with pytest.raises(InputError, match="will not be overwritten"):
        segment(scan.parent, scan.parent, model=Threshold())
    assert other.read_bytes() == before


@pytest.mark.parametrize("unplugged", [False, True])
def test_a_later_run_does_not_replace_the_result_of_another_scan_of_the_same_name(tmp_path, scan, out, unplugged):
    segment(scan, out, model=Threshold())
    if unplugged:
        scan.unlink()
    before = (out / "x_seg.nii.gz").read_bytes()
    save_blocks(tmp_path / "other/x.nii", 1)
    with pytest.raises(InputError, match=r"is the result for .*in.x\.nii"):
        segment(tmp_path / "other", out, model=Threshold())
    assert (out / "x_seg.nii.gz").read_bytes() == before


def test_moved_scans_and_results_are_still_finished(tmp_path, scan, out):
    segment(scan, out, model=Threshold())
    moved = shutil.move(scan.parent, tmp_path / "scans"), shutil.move(out, tmp_path / "results")
    assert segment(*moved, model=Threshold()).scans[0].status == "skipped"


@pytest.mark.parametrize("folders", [(".", "."), ("seg", "seg"), ("first", "second")])
def test_results_inside_the_input_folder_are_not_taken_for_scans(scan, folders):
    for folder in folders:
        run = segment(scan.parent, scan.parent / folder, model=Threshold(), masks=True, seg_nrrd=True)
        assert [result.source for result in run.scans] == [scan]


def test_an_export_s_folder_of_localisers_is_left_out_unless_it_is_asked_for(tmp_path, out):
    slices = dicom_slices(blocks()[0])
    write_dicom(tmp_path / "study/series", slices)
    slices[0].ImageType = ["ORIGINAL", "PRIMARY", "LOCALIZER"]
    write_dicom(tmp_path / "study/scout", slices[:1])
    assert [scan.name for scan in segment(tmp_path / "study", out, model=Threshold()).scans] == ["series"]
    with pytest.raises(InputError, match="only 1 localiser"):
        segment([tmp_path / "study/scout", tmp_path / "study/series"], out, model=Threshold())
