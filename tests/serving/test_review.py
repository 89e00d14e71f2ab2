import csv

import numpy as np
import pytest

from monai_cylindrical import InputError, segment
from monai_cylindrical.serving import predictions
from monai_cylindrical.serving.project import open_project
from tests.bundles import voxels
from tests.stand_in import Threshold, blocks


@pytest.fixture
def results(start, tmp_path, monkeypatch):
    """Of the right kidney alone. The model is unsure of b."""
    model = Threshold().only(["right kidney"])
    model.on_predict = lambda scan: setattr(model, "probability", 0.6 if scan.path.stem == "b" else 1)
    segment(tmp_path / "scans", tmp_path / "results", model=model, previews=False)
    monkeypatch.setattr(predictions, "load_segmenter", lambda *_: Threshold())
    return tmp_path / "results"


def table(results):
    with (results / "volumes.csv").open(encoding="utf-8-sig") as file:
        return {row["scan"]: (float(row["volume_ml"]), row["edited"], row["accepted"]) for row in csv.DictReader(file)}


def test_flagged_results_come_first_and_the_table_follows_corrections(results):
    right = blocks()[1] * (blocks()[1] == 2)
    with open_project(results) as project:
        assert project.reviewing and not project.is_fresh
        assert project.next_scan()["id"] == "b"
        assert np.array_equal(project.label("b").shown(), right)
        assert [(row.state, bool(row.flags)) for row in project.overview()][:2] == [("new", True), ("new", False)]
        assert not (project.click("b", [(2, 30, 12, 9)]).shown() == 1).any()  # clicks start from the result
        project.label("b").paint(np.s_[26:34, 9:15, 6:7], np.full((8, 6, 1), project.not_an_organ, np.uint8))
        project.set_done("b", True)
        project.set_done("a", True)
        project.label("c").paint(np.s_[6:8, 8:10, 4:5], np.ones((2, 2, 1), np.uint8))
        with pytest.raises(InputError, match="has only right kidney"):
            project.set_done("c", True)
    assert table(results) == {
        "a": (82.944, "False", "True"),
        "b": (69.12, "True", "True"),
        "c": (82.944, "False", "False"),
    }
    assert np.array_equal(voxels(results / "b_seg.nii.gz"), right * (np.arange(20) != 6))
    with open_project(results) as project:
        assert {row.name: row.state for row in project.overview()} == {"a": "done", "b": "done", "c": "started"}
        project.set_done("a", False)
    assert table(results)["a"] == (82.944, "False", "False")


def test_clicks_correct_the_results_of_a_model_that_is_not_here(start, tmp_path):
    segment(tmp_path / "scans", tmp_path / "results", model=Threshold({1: "cyst", 2: "stone"}), previews=False)
    with open_project(tmp_path / "results") as project:
        assert not project.has_model
        shown = project.click("a", [(0, 30, 12, 9)]).shown()
        assert np.array_equal(shown, blocks()[1] == 1)
        assert np.array_equal(project.click("a", []).shown(), blocks()[1])
