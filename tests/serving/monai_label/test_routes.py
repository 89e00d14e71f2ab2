"""What needs no client of MONAI Label's own. tests/integration has those."""

import errno
import io
import json
import os

import nibabel as nib
import nrrd
import numpy as np
import pytest
from fastapi.testclient import TestClient

from monai_cylindrical.serving.web import web_application
from tests.stand_in import blocks

SCAN, BLOCKS = blocks()
AS_SLICER = {
    "client_id": "user-xyz",
    "label_info": [{"name": "left kidney", "idx": 1}, {"name": "right kidney", "idx": 2}],
}


def client(project):
    return TestClient(web_application(project), base_url="http://127.0.0.1")


def full(descriptor):
    raise OSError(errno.ENOSPC, "No space left on device")


def put(web, what, image, voxels, fields=AS_SLICER):
    file = "x.nii", nib.Nifti1Image(voxels, SCAN.ras_from_ijk).to_bytes()
    files = {"label" if what == "label" else "file": file}
    return web.put(f"/datastore/{what}", params={"image": image}, data={"params": json.dumps(fields)}, files=files)


def test_a_label_finds_its_patient_after_a_restart_although_a_scan_here_has_that_name(project, start):
    other, labels = blocks(7)
    assert put(client(project), "", "a", other.voxels).json() == {"image": "a (2)"}
    project = start()
    assert put(client(project), "label", "a", labels).json()["image"] == "a (2)"
    assert {row.name for row in project.overview() if row.state == "done"} == {"a (2)"}
    web = client(project)
    assert web.post("/activelearning/first", json=AS_SLICER).json()["id"] == "a"
    assert put(web, "label", "a", BLOCKS).json()["image"] == "a"
    assert np.array_equal(project.label("a (2)").shown(), labels)


def test_an_upload_cannot_name_a_place(project, tmp_path):
    put(client(project), "", "../../scans/b", blocks(7)[0].voxels)
    assert [path.name for path in tmp_path.glob("app/uploads/*")] == ["_.._scans_b.nii"]
    assert project.scan("b").voxels.tobytes() == blocks(1)[0].voxels.tobytes()


def test_slicer_on_another_computer_downloads_the_copy_and_what_was_begun_in_the_page(project):
    project.label("a").paint(np.s_[0:2, 0:1, 0:1], np.array([[[2]], [[1]]], np.uint8))
    web = client(project)
    assert web.post("/activelearning/first", json=AS_SLICER).json()["id"] == "b"
    for url, expected in (
        ("image?image=b", blocks(1)[0].voxels),
        ("label?label=a&tag=original", project.label("a").shown()),
    ):
        file = io.BytesIO(web.get(f"/datastore/{url}").content)
        assert np.array_equal(nrrd.read_data(nrrd.read_header(file), file), expected)
    assert web.get("/datastore/label?label=a&tag=final").status_code == 404


def test_a_full_disk_is_told_in_words_and_the_label_stays(project, monkeypatch):
    web = client(project)
    assert put(web, "label", "a", BLOCKS).is_success
    monkeypatch.setattr(os, "fsync", full)
    answer = put(web, "label", "a", BLOCKS * (BLOCKS == 1))
    assert (answer.status_code, "No space left" in answer.json()["detail"]) == (507, True)
    assert np.array_equal(project.label("a").shown(), BLOCKS)


def test_the_server_starts_on_a_full_disk(project, start, monkeypatch):
    project.submit("a", BLOCKS)
    monkeypatch.setattr(os, "fsync", full)
    project = start(classes="left kidney, right kidney")
    assert client(project).get("/info/").json()["datastore"]["completed"] == 1
    assert project.scan("b").voxels.shape == BLOCKS.shape


@pytest.mark.parametrize(
    ("voxels", "reason"),
    [(0 * BLOCKS, "the label of a: it is empty"), (BLOCKS[::-1], "wrong sides"), (3 * BLOCKS, "unknown label id")],
)
def test_a_wrong_label_is_refused_and_nothing_is_stored(project, voxels, reason):
    answer = put(client(project), "label", "a", voxels)
    assert answer.status_code == 400
    assert reason in answer.json()["detail"]
    assert not project.store.folders()
