"""An output folder that release 0.1.0 wrote."""

import csv
import shutil

import pytest

from monai_cylindrical import ScansFailedError, measure, segment
from monai_cylindrical.batch.review import ResultFolder
from tests.fixtures.results_0_1 import ARCHIVE, MADE_IN, save_scans
from tests.stand_in import Threshold, blocks, save_blocks

LEFT_ML = {"a": "43.2", "b": "51.84", "bad": "", "ct": "77.76", "q_ct": "69.12"}


@pytest.fixture
def out(tmp_path):
    save_scans(tmp_path)
    shutil.unpack_archive(ARCHIVE, tmp_path / "out")
    for entry in (tmp_path / "out/.monai-cylindrical").glob("[sf]*/*"):
        entry.write_text(entry.read_text().replace(MADE_IN, tmp_path.as_posix()))
    return tmp_path / "out"


def left(out, column):
    rows = csv.DictReader((out / "volumes.csv").read_text("utf-8-sig").splitlines())
    return {row["scan"]: row[column] for row in rows if row["label"] != "2"}


def test_a_later_call_keeps_every_row_even_without_the_scans(tmp_path, out):
    before = {column: left(out, column)["a"] for column in ("mean_hu", "longest_diameter_mm", "doubt", "uncertain")}
    (tmp_path / "a.nii").unlink()
    save_blocks(tmp_path / "new.nii")
    segment(tmp_path / "new.nii", out, model=Threshold())
    assert left(out, "volume_ml") == LEFT_ML | {"new": "43.2"}  # without the outdated p_ct, which 0.1.0 listed
    assert {column: left(out, column)["a"] for column in before} == before
    assert "previews/a.jpg" in (out / "report.html").read_text("utf-8")


def test_its_scans_are_still_finished_and_get_the_new_measures(tmp_path, out):
    files = {path: path.read_bytes() for path in out.rglob("*.nii.gz")}
    run = segment([tmp_path / name for name in ("a.nii", "p", "q")], out, model=(model := Threshold()), previews=False)
    assert [(scan.name, scan.status) for scan in run.scans] == [(name, "skipped") for name in ("a", "ct", "q_ct")]
    assert not model.seen and files == {path: path.read_bytes() for path in out.rglob("*.nii.gz")}
    assert [left(out, column)["a"] for column in ("median_hu", "doubt", "edited")] == ["200.0", "0.25", "False"]


def test_measure_fills_in_the_new_columns_and_names_the_failure(out):
    with pytest.raises(ScansFailedError, match=r"^[^\n]*bad\.nii[^\n]*$"):
        measure(out)
    assert left(out, "median_hu") == dict.fromkeys(LEFT_ML, "200.0") | {"bad": ""}


def test_it_can_be_reviewed(out):
    folder = ResultFolder(out)
    assert [result.name for result in folder.results()] == list(dict.fromkeys(["bad", *LEFT_ML]))
    assert folder.result("a").flags == ["left kidney: uncertain", "right kidney: uncertain"]
    folder.correct("a", blocks(1)[1])
    folder.accept("b")
    assert left(out, "volume_ml") == LEFT_ML | {"a": "51.84"}
    assert [(result.name, result.review) for result in folder.results() if result.review] == [
        ("a", "edited"),
        ("b", "accepted"),
    ]
