import pytest

from monai_cylindrical import InputError
from tests.stand_in import blocks

SURENESS = {"a": 0.9, "b": 0.6, "c": 0.8}


@pytest.fixture(autouse=True)
def _a_scan_that_is_refused(start, tmp_path):
    (tmp_path / "scans/bad.nii").write_text("not an image")


def test_scans_come_by_falling_doubt_and_each_is_segmented_once(project):
    model = project.predictions.model()
    model.on_predict = lambda scan: setattr(model, "probability", SURENESS[scan.path.stem])
    assert [project.next_scan()["id"] for _ in range(4)] == ["b", "c", "a", "b"]
    assert len(model.seen) == 3


def test_a_request_segments_a_bounded_number_of_scans(project):
    assert [project.next_scan("doubt", {"new_scans": 2})["scans_compared"] for _ in range(2)] == [2, 3]


@pytest.mark.parametrize("strategy", ["doubt", "random", "first"])
def test_when_only_refused_scans_are_left_it_says_why(project, strategy, tmp_path):
    for seed, name in enumerate("abc"):
        project.submit(name, blocks(seed)[1])
    with pytest.raises(InputError, match=r"refused, such as .*bad\.nii: "):
        project.next_scan(strategy)
    (tmp_path / "scans/bad.nii").unlink()
    assert project.next_scan(strategy) == {}
