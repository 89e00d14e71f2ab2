"""A real MONAI Label server, driven over HTTP by its own client: `make test-label`."""

import time

import nibabel as nib
import numpy as np
import psutil
import pytest
import requests
import yaml

from benchmarks.label_server import server
from monai_cylindrical import Model, pack
from monai_cylindrical.cli import main
from monai_cylindrical.scan import Scan
from tests.bundles import voxels
from tests.tiny import ORIENTATIONS, RECIPE, dice, phantom, reordered

MODEL = "cylindrical"


def add_scan(studies, name, orientation, slices=None):
    """Its labels, in the same axis order."""
    scan, labels = phantom(7)
    scan, labels = Scan(scan.voxels[..., :slices], scan.ras_from_ijk), labels[..., :slices]
    stored = reordered(scan, orientation)
    studies.mkdir(exist_ok=True)
    nib.save(nib.Nifti1Image(stored.voxels, stored.ras_from_ijk), studies / f"{name}.nii.gz")
    return reordered(Scan(labels, scan.ras_from_ijk), orientation)


def submit(client, name, labels, folder):
    nib.save(nib.Nifti1Image(labels.voxels, labels.ras_from_ijk), folder / "submitted.nii.gz")
    client.save_label(name, str(folder / "submitted.nii.gz"), tag="final")


def train(client, folder, recipe, **request):
    config = folder / "app/model" / MODEL / "configs/train.yaml"
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | {"recipe": recipe}, sort_keys=False))
    client.train_start(MODEL, request)
    for _ in range(1200):
        if (status := client.train_status())["status"] not in ("SUBMITTED", "RUNNING"):
            break
        time.sleep(0.5)
    assert status["status"] == "DONE", (folder / "server.log").read_text()[-4000:]


def command_line(scan, model, folder):
    main(["segment", str(scan), "-o", str(folder), "--model", str(model), "--no-previews"])
    return voxels(next(folder.glob("*_seg.nii.gz")))


def test_segment_correct_train_and_segment_again(tiny_model_path, tmp_path):
    pack(tiny_model_path, tmp_path / "mine")
    original = (tmp_path / "mine/models/model.pt").read_bytes()
    scan, served = tmp_path / "scans/odd.nii.gz", tmp_path / "app/model" / MODEL / "models"
    truth = add_scan(scan.parent, "odd", ORIENTATIONS[28])
    (scan.parent / "text.nii.gz").write_text("not an image")
    with server(scan.parent, tmp_path, "--bundle", tmp_path / "mine") as client:
        assert client.info()["models"][MODEL]["labels"] == {"left kidney": 1, "right kidney": 2}
        sockets = [each for child in psutil.Process().children() for each in child.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        answer = requests.get(f"{client.get_server_url()}/info/", headers={"Origin": "http://page.invalid"})
        assert answer.ok
        assert "access-control-allow-origin" not in answer.headers
        assert requests.get(f"{client.get_server_url()}/info/", headers={"Host": "page.invalid"}).status_code == 400

        with pytest.raises(Exception, match="500"):
            client.infer(MODEL, "text", {})
        result, _ = client.infer(MODEL, "odd", {})
        before = voxels(result)
        assert np.array_equal(before, command_line(scan, tiny_model_path, tmp_path / "before"))
        assert np.allclose(nib.load(result).affine, truth.ras_from_ijk, atol=1e-3)
        assert dice(before == 1, truth.voxels == 1) > 0.7

        submit(client, "odd", truth, tmp_path)
        # The empty run id is what the options panel holds by default.
        train(client, tmp_path, {"batch": 128, "learning_rate": 0.003}, max_epochs=3, run_id="")
        after = voxels(client.infer(MODEL, "odd", {})[0])
    assert np.array_equal(after, command_line(scan, served / "model.pt", tmp_path / "after"))
    assert dice(after > 0, truth.voxels > 0) > dice(before > 0, truth.voxels > 0)
    assert (served / "earlier/model_1.pt").read_bytes() == original
    assert (tmp_path / "mine/models/model.pt").read_bytes() == original


def test_a_new_organ_is_learnt_from_three_slices(tmp_path):
    truth = add_scan(tmp_path / "scans", "one", ORIENTATIONS[0], slices=18)  # below the liver, which no slice shows
    organ = truth.voxels == 2
    slices = np.flatnonzero(organ.any(axis=(0, 1)))
    slices = slices[[1, len(slices) // 2, -2]]
    sparse = np.zeros_like(truth.voxels)
    sparse[..., slices] = organ[..., slices]
    with server(tmp_path / "scans", tmp_path, "--classes", "Bean", "--labelled-slices-only") as client:
        assert client.info()["models"] == {}
        submit(client, "one", Scan(sparse, truth.ras_from_ijk), tmp_path)
        train(client, tmp_path, RECIPE, max_epochs=30)
        requests.post(f"{client.get_server_url()}/reload").raise_for_status()
        assert client.info()["models"][MODEL]["labels"] == {"bean": 1}
        found = voxels(client.infer(MODEL, "one", {})[0]) == 1
    assert Model.load(tmp_path / "app/model" / MODEL / "models/model.pt").classes == {1: "Bean"}
    assert dice(np.delete(found, slices, axis=2), np.delete(organ, slices, axis=2)) > 0.7
