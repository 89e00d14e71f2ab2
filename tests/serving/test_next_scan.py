import pytest

from monai_cylindrical import InputError
from monai_cylindrical.serving.next_scan import NextScan
from monai_cylindrical.serving.predictions import Predictions
from tests.stand_in import save_blocks

SURENESS = {"a": 0.9, "b": 0.6, "c": 0.8}


@pytest.fixture
def scans(tmp_path):
    for name in SURENESS:
        save_blocks(tmp_path / f"{name}.nii")
    (tmp_path / "bad.nii").write_text("not an image")
    return {path.stem: path for path in tmp_path.glob("*.nii")}


def test_scans_come_by_falling_doubt_and_each_is_segmented_once(project, scans):
    predictions = Predictions(project)
    model, chooser = predictions.model(), NextScan(predictions)
    model.on_predict = lambda scan: setattr(model, "probability", SURENESS[scan.path.stem])
    assert [chooser.doubt(scans, {})["id"] for _ in range(4)] == ["b", "c", "a", "b"]
    assert len(model.seen) == 3


def test_a_request_segments_a_bounded_number_of_scans(project, scans):
    chooser = NextScan(Predictions(project))
    assert [chooser.doubt(scans, {"new_scans": 2})["scans_compared"] for _ in range(2)] == [2, 3]


@pytest.mark.parametrize("strategy", ["doubt", "random", "first"])
def test_when_only_refused_scans_are_left_it_says_why(project, scans, strategy):
    choose = getattr(NextScan(Predictions(project)), strategy)
    assert choose({}, {}) == {}
    with pytest.raises(InputError, match=r"refused, such as .*bad\.nii: "):
        choose({"bad": scans["bad"]}, {})
