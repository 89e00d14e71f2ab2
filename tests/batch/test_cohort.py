"""The table covers every call into its folder, and agrees with the label maps there."""

import csv
import json

import pytest

from monai_cylindrical import InputError, ScansFailedError, segment
from tests.io.scan_files import dicom_slices, write_dicom
from tests.stand_in import Threshold, blocks, save_blocks


@pytest.fixture
def out(tmp_path):
    for seed, name in enumerate("abc"):
        save_blocks(tmp_path / f"{name}.nii", seed)
    return tmp_path / "out"


def rows(out):
    return list(csv.DictReader((out / "volumes.csv").read_text("utf-8-sig").splitlines()))


def left_ml(out):
    return [(row["scan"], row["volume_ml"]) for row in rows(out) if row["label"] != "2"]


def test_a_later_call_keeps_the_earlier_scans_with_their_own_model(tmp_path, out):
    segment([tmp_path / "a.nii", tmp_path / "b.nii"], out, model=Threshold())
    assert [scan.name for scan in segment(tmp_path / "c.nii", out, model=Threshold(digest="two")).scans] == ["c"]
    assert left_ml(out) == [("a", "43.2"), ("b", "51.84"), ("c", "60.48")]
    assert [row["model"] for row in rows(out)[::2]] == ["one", "one", "two"]
    assert len(json.loads((out / "volumes.json").read_text())["scans"]) == 3
    assert "previews/a.jpg" in (out / "report.html").read_text("utf-8")


def test_a_deleted_label_map_leaves_the_table_and_a_damaged_one_has_no_volumes(tmp_path, out):
    segment([tmp_path / "a.nii", tmp_path / "b.nii"], out, model=Threshold())
    (out / "a_seg.nii.gz").unlink()
    (out / "b_seg.nii.gz").write_text("damaged")
    segment(tmp_path / "c.nii", out, model=Threshold())
    assert left_ml(out) == [("b", ""), ("c", "60.48")]
    assert "b_seg.nii.gz was changed after it was written, and cannot be measured" in rows(out)[0]["error"]


def test_a_failure_stays_in_the_table_until_it_is_mended(tmp_path, out):
    (tmp_path / "a.nii").write_text("damaged")
    with pytest.raises(ScansFailedError):
        segment(tmp_path / "a.nii", out, model=Threshold())
    segment(tmp_path / "b.nii", out, model=Threshold())
    assert left_ml(out) == [("a", ""), ("b", "51.84")]
    save_blocks(tmp_path / "a.nii")
    for name in "ab":
        segment(tmp_path / f"{name}.nii", out, model=Threshold())
    assert left_ml(out) == [("a", "43.2"), ("b", "51.84")]


def test_a_scan_keeps_one_name_and_its_latest_row_while_a_clash_of_names_comes_and_goes(tmp_path, out):
    for folder in "pq":
        save_blocks(tmp_path / f"{folder}/ct.nii")
    for inputs in (["p"], ["p", "q"]):
        segment([tmp_path / name for name in inputs], out, model=Threshold())
    for seed, folder in enumerate("pq", start=1):
        save_blocks(tmp_path / f"{folder}/ct.nii", seed)
        segment(tmp_path / folder, out, model=Threshold())
    segment(tmp_path / "a.nii", out, model=Threshold())
    assert left_ml(out) == [("ct", "51.84"), ("q_ct", "60.48"), ("a", "43.2")]
    assert len(list(out.glob("*_seg.nii.gz"))) == 3


def test_a_series_counts_once_though_its_folder_gains_another(tmp_path, out):
    for series in (1, 2):
        write_dicom(tmp_path / "ct", dicom_slices(blocks(series)[0], series), prefix=f"S{series}")
        segment(tmp_path / "ct", out, model=Threshold())
    segment(tmp_path / "a.nii", out, model=Threshold())
    assert [name for name, _ in left_ml(out)] == ["ct_series-1", "ct_series-2", "a"]


def test_the_note_on_a_repaired_seg_stays_when_a_later_call_adds_masks(tmp_path, out):
    series = write_dicom(tmp_path / "ct", dicom_slices(blocks()[0]))
    for wanted in ("dicom_seg", "masks"):
        segment(series, out, model=Threshold(), **{wanted: True})
        assert "the DICOM SEG has a new StudyInstanceUID" in rows(out)[0]["notes"]


def test_a_picture_in_the_folder_above_the_scans_is_no_failure(tmp_path, out):
    slices = dicom_slices(blocks()[0])
    write_dicom(tmp_path / "export/ct", slices)
    segment(write_dicom(tmp_path / "export", slices[:1]), out, model=Threshold())
    assert left_ml(out) == [("ct", "43.2")]


def test_a_second_batch_is_refused_while_the_first_runs(tmp_path, out):
    def second_batch(scan):
        with pytest.raises(InputError, match="another run is writing"):
            segment(tmp_path / "b.nii", out, model=Threshold())

    segment(tmp_path / "a.nii", out, model=Threshold(on_predict=second_batch))
    assert left_ml(out) == [("a", "43.2")]


def test_identifiers_leave_the_dicom_only_on_request_and_need_no_new_prediction(tmp_path, out):
    def files_with_the_id():
        return {path.name for path in out.rglob("*") if path.is_file() and b"=H-1042" in path.read_bytes()}

    tags = {"PatientID": "=H-1042", "StudyDate": "20240517", "SeriesDescription": "venous", "StudyInstanceUID": "1.3"}
    series, model = write_dicom(tmp_path / "ct", dicom_slices(blocks()[0], **tags)), Threshold()
    segment(series, out, model=model)
    assert not files_with_the_id()
    segment(series, out, model=model, dicom_tags=True)
    assert len(model.seen) == 1
    segment(tmp_path / "a.nii", out, model=model, dicom_tags=True)
    assert [list(row.values())[-5:] for row in rows(out)[::2]] == [
        ["'=H-1042", "2024-05-17", "venous", "1.3", "1.2.1"],
        [""] * 5,
    ]
    reports = {"volumes.csv", "volumes.json", "report.html"}
    assert reports <= files_with_the_id()
    for scan in (series, tmp_path / "a.nii"):
        segment(scan, out, model=model)
        assert not reports & files_with_the_id()
