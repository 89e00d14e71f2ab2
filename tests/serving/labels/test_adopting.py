"""The files are laid out as MONAI Label 0.8.5 wrote them for version 0.1.0."""

import json

import numpy as np
import pytest

from monai_cylindrical.io.write import write_label_map
from tests.stand_in import blocks

SCAN, BLOCKS = blocks()
NAMES = [{"name": "left kidney", "id": 1}, {"name": "right kidney", "id": 2}, {"name": "not an organ", "id": 254}]
INDEX = {
    "labels_dir": "labels",
    "objects": {
        "a": {"image": {"ext": ".nii"}, "labels": {"final": {"ext": ".nii.gz", "info": {"label_info": NAMES}}}},
        "b": {"image": {"ext": ".nii"}, "labels": {}},
    },
}


@pytest.fixture
def index(start, tmp_path):
    write_label_map(tmp_path / "scans/labels/final/a.nii.gz", BLOCKS, SCAN)
    (index := tmp_path / "scans/datastore_v2.json").write_text(json.dumps(INDEX))
    return index


def states(project):
    return {row.name: row.state for row in project.overview()}


def test_only_a_project_of_its_classes_takes_a_label_over_and_the_file_stays(start, index, tmp_path):
    before = {path: path.read_bytes() for path in (tmp_path / "scans").rglob("*.*")}
    liver = start("liver", classes="liver")
    assert states(liver) == {"a": "new", "b": "new", "c": "new"}
    liver.submit("a", BLOCKS == 2)
    kidneys = start(classes="right kidney, left kidney")
    assert states(kidneys) == {"a": "done", "b": "new", "c": "new"}
    assert np.array_equal(kidneys.label("a").shown(), np.choose(BLOCKS, [0, 2, 1]))
    kidneys.submit("a", BLOCKS == 2)
    assert np.array_equal(start().label("a").shown(), BLOCKS == 2)
    assert {path: path.read_bytes() for path in (tmp_path / "scans").rglob("*.*")} == before


def test_with_a_cut_index_the_numbers_are_not_guessed(start, index, caplog):
    index.write_text(index.read_text()[:50])
    assert states(start(classes="liver, spleen"))["a"] == "new"
    assert "If they hold 1 for liver, 2 for spleen, add --adopt-labels" in caplog.text
    assert np.array_equal(start(adopt=True).label("a").shown(), BLOCKS)


def test_a_cut_label_is_named_and_the_server_starts(start, index, caplog):
    file = index.parent / "labels/final/a.nii.gz"
    file.write_bytes(file.read_bytes()[:150])
    assert states(start(classes="left kidney, right kidney"))["a"] == "new"
    assert f"not taken over: {file}" in caplog.text
