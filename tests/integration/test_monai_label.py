"""MONAI Label's own clients against our server, and our bundles in its stock app: `make test-label`."""

import json
import shutil
import socket
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
import requests
import SimpleITK as sitk
from monailabel.client.client import MONAILabelClient, MONAILabelClientException
from scipy.ndimage import center_of_mass

from benchmarks.label_server import running, server, wait_for_training
from monai_cylindrical import Model, pack
from monai_cylindrical.bundle_support.editing import set_entries
from monai_cylindrical.cli import main
from monai_cylindrical.scan import Scan
from tests.bundles import voxels
from tests.guides import follow_own_transform_guide
from tests.integration.slicer import Slicer
from tests.stand_in import blocks
from tests.tiny import ORIENTATIONS, RECIPE, dice, phantom, reordered

MODEL = "cylindrical"
RAS, LAS, LPS, ODD = (ORIENTATIONS[number] for number in (0, 4, 6, 28))
SERIES, TURNED_SERIES = "1.2.840.1.7", "1.2.840.1.8"


def save(path, scan):
    path.parent.mkdir(exist_ok=True)
    nib.save(nib.Nifti1Image(scan.voxels, scan.ras_from_ijk), path)
    return str(path)


def add_scan(path, orientation, seed=7, slices=None):
    """Its labels, in the same axis order."""
    scan, labels = phantom(seed)
    save(path, reordered(Scan(scan.voxels[..., :slices], scan.ras_from_ijk), orientation))
    return reordered(Scan(labels[..., :slices], scan.ras_from_ijk), orientation)


def middle(mask):
    return tuple(round(index) for index in center_of_mass(mask))


def set_recipe(folder, recipe):
    set_entries(folder / "app/model" / MODEL / "configs/train.yaml", {"recipe": recipe})


def trained(client):
    assert (task := wait_for_training(client))["status"] == "DONE", task


def command_line(scan, model, folder):
    main(["segment", str(scan), "-o", str(folder), "--model", str(model), "--no-previews"])
    return voxels(next(folder.glob("*_seg.nii.gz")))


@pytest.fixture(scope="module")
def served(tiny_model_path, tmp_path_factory):
    """The tiny kidney model, with a scan in an odd axis order, one that is left-handed, and two that are refused."""
    folder = tmp_path_factory.mktemp("served")
    pack(tiny_model_path, folder / "mine")
    orders = {"las": LAS, "odd": ODD, SERIES: LPS, TURNED_SERIES: LAS}
    truths = {name: add_scan(folder / f"scans/{name}.nii.gz", order) for name, order in orders.items()}
    save(folder / "scans/a_mask.nii.gz", truths["odd"])
    (folder / "scans/a_text.nii.gz").write_text("not an image")
    with server(folder / "scans", folder, "--model", folder / "mine") as client:
        yield SimpleNamespace(client=client, address=client.get_server_url() + "/", folder=folder, truths=truths)


def opened(served, name, **options):
    slicer = Slicer(served.address, served.folder, **options)
    assert name in (slicer.next_sample("first") for _ in served.truths)
    return slicer, slicer.on_its_grid(served.truths[name])


def test_a_scan_gets_the_command_lines_voxels(served, tmp_path):
    result, _ = served.client.infer(MODEL, "odd", {})
    model = served.folder / "app/model" / MODEL / "models/model.pt"
    assert np.array_equal(voxels(result), command_line(served.folder / "scans/odd.nii.gz", model, tmp_path))
    assert np.allclose(nib.load(result).affine, served.truths["odd"].ras_from_ijk, atol=1e-3)
    assert dice(voxels(result) == 1, served.truths["odd"].voxels == 1) > 0.7


@pytest.mark.parametrize(
    ("model", "image", "fields", "reason"),
    [
        (MODEL, "a_mask", {}, "not in Hounsfield units"),
        (MODEL, "a_text", {}, "a_text.nii.gz: "),
        (MODEL, "od", {}, "no scan named 'od'"),
        ("other", "odd", {}, "no model 'other'"),
        (MODEL, "odd", {"result_extension": ".png"}, "cannot be .png"),
        ("clicks", "odd", {"left kidney": [[0, 0, 999]]}, "outside the scan"),
        ("clicks", "odd", {"liver": [[1, 1, 1]]}, "unknown segment 'liver'"),
        ("scribbles", "odd", {}, "expected a file of scribbles"),
        (MODEL, TURNED_SERIES, {"result_compress": False}, "OHIF needs the series' own order"),
    ],
)
def test_a_refusal_gives_its_reason(served, model, image, fields, reason):
    with pytest.raises(MONAILabelClientException) as refusal:
        served.client.infer(model, image, fields)
    assert refusal.value.msg.startswith("Status: 400")
    assert reason in refusal.value.msg


def test_each_usable_scan_is_offered_in_turn_with_slices_to_paint(served):
    for strategy in ("doubt", "random", "first"):
        samples = [served.client.next_sample(strategy, {}) for _ in served.truths]
        assert {sample["id"] for sample in samples} == set(served.truths)
    sample = served.client.next_sample("doubt", {"slices": 2})
    assert len(sample["slices"]) == 2
    assert "(paint at S " in Slicer(served.address, served.folder).next_sample("doubt")


@pytest.mark.parametrize(("name", "reverses"), [("odd", True), ("las", True), ("las", False)])
def test_slicer_corrects_by_clicks_and_scribbles(served, name, reverses):
    slicer, truth = opened(served, name, reverses=reverses)
    slicer.segment()
    left, right = slicer.segments["left kidney"], slicer.segments["right kidney"]
    assert min(dice(left.mask, truth == 1), dice(right.mask, truth == 2)) > 0.7
    before = left.mask.copy()

    slicer.click("not an organ", middle(right.mask))
    assert not right.mask.any()
    slicer.click("left kidney", (3, 4, 5))
    assert left.mask[3, 4, 5]
    assert left.mask[before].all()

    on, off = np.zeros((2, *truth.shape), bool)
    on[middle(truth == 2)] = off[0, 0, 0] = True
    right.mask[-2:, -2:, -2:] = True  # an edit by hand
    slicer.scribble("right kidney", on, off)
    assert dice(right.mask, truth == 2) > 0.7
    assert right.mask[-2:, -2:, -2:].all()


def ohif(served, model, fields, dtype, label=None):
    """The request of `MonaiLabelClient.js`, and the voxels as `SegmentationReader.js` takes them."""
    fields |= {"result_extension": ".nrrd", "result_dtype": dtype, "result_compress": False}
    files = {"params": (None, json.dumps(fields))} | ({"label": ("label.bin", label)} if label else {})
    url, origin = f"{served.address}infer/{model}?image={SERIES}&output=image", {"Origin": "http://localhost:3000"}
    answer = requests.post(url, files=files, headers=origin)
    assert answer.ok, answer.text
    assert answer.headers["access-control-allow-origin"] == "*"
    body = answer.content.partition(b"\n\n")[2]
    return np.frombuffer(body, dtype).reshape(served.truths[SERIES].voxels.shape, order="F")


def test_ohif_corrects_by_clicks_and_scribbles(served):
    truth = served.truths[SERIES].voxels
    before = ohif(served, MODEL, {"restore_label_idx": False, "label_prompt": [1]}, "uint8")
    after = ohif(served, "clicks", {"background": [middle(before == 2)], "left kidney": []}, "uint8")
    assert np.array_equal(after, before == 1)

    # Version 2 names no organ, and takes two bytes a voxel.
    mask = ohif(
        served, "clicks", {"foreground": [np.add(middle(truth == 2), 0.2).tolist()], "background": []}, "uint16"
    )
    assert np.array_equal(mask, before == 2)
    strokes = np.zeros(truth.shape, np.uint16)
    strokes[middle(truth == 2)], strokes[2, 2, 2] = 3, 3
    names = ("main_scribbles", "background_scribbles", "foreground_scribbles")
    info = [{"id": number, "segmentIndex": number, "name": name} for number, name in enumerate(names, start=1)]
    mask = ohif(served, "scribbles", {"label_info": info}, "uint16", strokes.tobytes("F"))
    assert mask[2, 2, 2] == mask[before == 2].min() == 1
    assert not mask[before == 1].any()


def test_an_upload_never_replaces_a_scan(served, tmp_path):
    scan = served.folder / "scans/odd.nii.gz"
    original = scan.read_bytes()
    add_scan(tmp_path / "same.nii.gz", ODD)
    add_scan(tmp_path / "other.nii.gz", ODD, seed=8)
    served.client.upload_image(str(tmp_path / "same.nii.gz"), "odd")
    with pytest.raises(MONAILabelClientException, match="another scan named"):
        served.client.upload_image(str(tmp_path / "other.nii.gz"), "odd")
    assert scan.read_bytes() == original


def test_a_region_of_interest_for_one_organ_leaves_the_next_alone(served):
    slicer, truth = opened(served, "las")
    slicer.segment()
    left, right = slicer.segments["left kidney"], slicer.segments["right kidney"]
    before, half = right.mask.copy(), left.mask & (np.arange(truth.shape[2]) <= middle(left.mask)[2])
    slicer.draw_roi(half)
    slicer.click("left kidney", middle(half))
    slicer.click("right kidney", middle(before))
    slicer.click("not an organ", (0, 0, 0))
    assert np.array_equal(left.mask, half)
    assert np.array_equal(right.mask, before)


def paint_what_is_bright(slicer):
    """Where Slicer shows it, whatever the file said."""
    shown = sitk.GetArrayFromImage(slicer.image).T
    slicer.segments["left kidney"].mask, slicer.segments["right kidney"].mask = shown == 200, shown == 300


def test_each_patient_keeps_their_label_whatever_slicer_calls_them_and_wherever_it_shows_them(
    tiny_model_path, tmp_path
):
    def save_blocks(path, seed, sform=None, qform=None):
        scan, labels = blocks(seed)
        image = nib.Nifti1Image(scan.voxels, scan.ras_from_ijk if sform is None else sform @ scan.ras_from_ijk)
        image.set_qform(None if qform is None else qform @ scan.ras_from_ijk, int(qform is not None))
        path.parent.mkdir(exist_ok=True)
        nib.save(image, path)
        return labels

    shift, tilt = np.eye(4), np.eye(4)
    shift[:3, 3], tilt[1, 2] = (20, -15, 30), 0.3
    scans = tmp_path / "scans"
    expected = {"shifted": save_blocks(scans / "shifted.nii", 0, qform=shift)}
    expected["tilted"] = save_blocks(scans / "tilted.nii", 1, sform=tilt)
    with server(scans, tmp_path, "--model", tiny_model_path) as client:
        slicer = Slicer(client.get_server_url(), tmp_path)
        for _ in expected:
            name = slicer.next_sample("first")
            slicer.segment()
            result = voxels(client.infer(MODEL, name, {})[0])
            slicer.click("left kidney", (8, 10, 6))
            assert slicer.segments["left kidney"].mask[8, 10, 6]
            assert np.array_equal(slicer.segments["right kidney"].mask, result == 2)
            paint_what_is_bright(slicer)
            slicer.submit()

        slicer.open_from_disk(scans / "shifted.nii", "CT")  # by its qform
        paint_what_is_bright(slicer)
        slicer.submit()
        names = {"4_ Abdomen": "4: Abdomen", "4_ Abdomen (2)": "4: Abdomen", "3_ ABD_PEL": "3: ABD/PEL"}
        for seed, (name, shown) in enumerate(names.items(), start=2):
            expected[name] = save_blocks(tmp_path / "patient.nii", seed)
            slicer.open_from_disk(tmp_path / "patient.nii", shown)
            slicer.segment()
            paint_what_is_bright(slicer)
            slicer.submit()

        expected["renamed"] = save_blocks(tmp_path / "patient.nii", 5, sform=shift)
        slicer.open_from_disk(tmp_path / "patient.nii", "4: Abdomen")
        slicer.rename("renamed")
        paint_what_is_bright(slicer)
        slicer.submit()
        slicer.segment()

        save_blocks(tmp_path / "patient.nii", 6)  # on the very grid of its namesakes
        slicer.open_from_disk(tmp_path / "patient.nii", "4: Abdomen")
        slicer.rename("twin")
        paint_what_is_bright(slicer)
        with pytest.raises(RuntimeError, match="could be any of"):
            slicer.submit()

        assert client.datastore()["objects"].keys() == {*expected, "twin"}
        for name, labels in expected.items():
            assert np.array_equal(voxels(client.download_label(name, "final")), labels), name
    assert sorted(path.name for path in scans.iterdir()) == ["shifted.nii", "tilted.nii"]


def test_slicer_submits_by_name_and_the_next_result_is_the_trained_models(tiny_model_path, tmp_path):
    with_ids(Model.load(tiny_model_path, "cpu"), {2: "left kidney", 5: "right kidney"}).save(tmp_path / "start.pt")
    scan, models = tmp_path / "scans/odd.nii.gz", tmp_path / "app/model" / MODEL / "models"
    stored = add_scan(scan, ODD)
    with server(scan.parent, tmp_path, "--model", tmp_path / "start.pt") as client:
        slicer = Slicer(client.get_server_url(), tmp_path)
        with pytest.raises(RuntimeError, match="submit a label first"):
            slicer.train()
        slicer.next_sample("doubt")
        slicer.segment()
        truth, segments = slicer.on_its_grid(stored), slicer.segments
        assert dice(segments["left kidney"].mask, truth == 1) > 0.7
        before = voxels(client.infer(MODEL, "odd", {})[0])

        # With the sides swapped it is refused. Then one segment is put last, behind one that Slicer leaves out.
        segments["left kidney"].mask, segments["right kidney"].mask = truth == 2, truth == 1
        with pytest.raises(RuntimeError, match="the label of odd: left and right are on the wrong sides"):
            slicer.submit()
        segments["left kidney"].mask, segments["right kidney"].mask = truth == 1, truth == 2
        segments["background"] = type(segments["left kidney"])("background", truth == 0)
        segments["left kidney"] = segments.pop("left kidney")
        slicer.submit()
        assert np.array_equal(voxels(client.download_label("odd", "final")), np.choose(stored.voxels, [0, 2, 5]))

        with pytest.raises(RuntimeError, match="did you mean 'max_epochs'"):
            slicer.train(max_epoch=1)
        set_recipe(tmp_path, {"batch": 128, "learning_rate": 0.003, "keep": 1})
        client.train_start(MODEL, {"max_epochs": 3})
        trained(client)
        after = voxels(client.infer(MODEL, "odd", {})[0])
    assert np.array_equal(np.choose(after, [0, 2, 5]), command_line(scan, models / "model.pt", tmp_path / "after"))
    assert dice(after > 0, stored.voxels > 0) > dice(before > 0, stored.voxels > 0)
    assert Model.load(models / "earlier/model_1.pt").digest == Model.load(tmp_path / "start.pt").digest


def with_ids(model, classes):
    """The same weights under other ids."""
    cleanup = dict(zip(classes, model.description.cleanup.values(), strict=True))
    renumbered = Model(replace(model.description, classes=classes, cleanup=cleanup), model.record).eval()
    renumbered.network.load_state_dict(model.network.state_dict())
    return renumbered


def test_slicer_teaches_a_new_organ_from_three_slices(tmp_path):
    stored = add_scan(tmp_path / "scans/one.nii.gz", RAS, slices=18)  # below the liver, which no slice shows
    add_scan(tmp_path / "scans/two.nii.gz", RAS, seed=8, slices=18)
    (tmp_path / "scans/zero.nii.gz").write_text("not an image")
    with server(tmp_path / "scans", tmp_path, "--classes", "Bean") as client:
        slicer = Slicer(client.get_server_url(), tmp_path)
        assert slicer.info["models"] == {}
        slicer.next_sample("doubt")
        assert list(slicer.segments) == ["Bean", "not an organ"]
        organ = stored.voxels == 2
        slices = np.flatnonzero(organ.any(axis=(0, 1)))
        slices = slices[[1, len(slices) // 2, -2]]
        slicer.segments["Bean"].mask[..., slices] = organ[..., slices]
        slicer.segments["not an organ"].mask[..., 17] = True
        slicer.submit()

        set_recipe(tmp_path, RECIPE)
        slicer.train(max_epochs=40, pretrained=False)
        shown = [slicer.watch_training()]
        while client.train_status()["status"] in ("SUBMITTED", "RUNNING"):
            shown.append(slicer.watch_training())
            time.sleep(0.05)
        trained(client)
        assert slicer.watch_training() == 100
        assert shown == sorted(shown)
        assert any(1 < percent < 100 for percent in shown)
        slicer.segment()
    found = slicer.segments["Bean"].mask
    assert dice(np.delete(found, slices, axis=2), np.delete(organ, slices, axis=2)) > 0.7
    assert "training done: after" in (tmp_path / "server.log").read_text()


@contextmanager
def stock_server(folder, bundles):
    """MONAI Label's `monaibundle` app, for `folder/scans` and copies of these bundles by name."""
    for name, bundle in bundles.items():
        shutil.copytree(bundle, folder / "app/model" / name)
    shutil.copy(Path(sys.prefix, "monailabel/sample-apps/monaibundle/main.py"), folder / "app")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = ["env", f"MONAI_LABEL_SESSION_PATH={folder}/sessions", sys.executable, "-m", "monailabel.main"]
    command += ["start_server", "--host", "127.0.0.1", "--port", port, "--app", "app", "--studies", "scans"]
    # With any other source the app asks the model zoo for its list, even for a bundle that is on disk.
    for setting in {"models": ",".join(bundles), "zoo_source": "ngc", "sam2": "false"}.items():
        command += ["--conf", *setting]
    with running(command, folder / "server.log", "Uvicorn running"):
        yield MONAILabelClient(f"http://127.0.0.1:{port}", tmpdir=str(folder))


@pytest.fixture(scope="module")
def guide(tmp_path_factory):
    """The folder in which docs/own-transform.md was followed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("guide"))
        patch.syspath_prepend(folder)
        follow_own_transform_guide()
    return folder


def test_our_app_runs_and_trains_a_bundle_with_the_users_own_transform(guide, tmp_path):
    scans = shutil.copytree(guide / "data/images", tmp_path / "scans")
    expected = voxels(guide / "packed/phantom0_seg.nii.gz")
    with server(scans, tmp_path, "--model", guide / "smooth_bundle") as client:
        assert np.array_equal(voxels(client.infer(MODEL, "phantom0", {})[0]), expected)
        assert voxels(client.infer("clicks", "phantom0", {"left kidney": [[2, 3, 4]]})[0])[2, 3, 4] == 1
        client.save_label("phantom0", str(guide / "data/labels/phantom0.nii.gz"))
        client.train_start(MODEL, {"max_epochs": 1})
        trained(client)
        after = voxels(client.infer(MODEL, "phantom0", {})[0])
    assert np.array_equal(
        after, command_line(scans / "phantom0.nii.gz", tmp_path / "app/model" / MODEL, tmp_path / "a")
    )


def test_our_bundles_segment_and_train_in_the_stock_app(tiny_model_path, guide, tmp_path):
    scans = shutil.copytree(guide / "data/images", tmp_path / "scans")
    truth = add_scan(scans / "odd.nii.gz", ODD)
    for name in ("plain", "turned"):
        pack(tiny_model_path, tmp_path / name)
    turn = {"_target_": "Orientationd", "keys": "image", "axcodes": "LPS"}
    set_entries(tmp_path / "turned/configs/inference.yaml", {"scan_transforms": [turn]})
    expected = command_line(scans / "odd.nii.gz", tiny_model_path, tmp_path / "expected")
    bundles = {"plain": tmp_path / "plain", "turned": tmp_path / "turned", "smooth": guide / "smooth_bundle"}
    with stock_server(tmp_path, bundles) as client:
        assert np.array_equal(voxels(client.infer("plain", "odd", {})[0]), expected)
        assert np.array_equal(voxels(client.infer("turned", "odd", {})[0]), expected)
        smooth = voxels(client.infer("smooth", "phantom0", {})[0])
        assert np.array_equal(smooth, voxels(guide / "packed/phantom0_seg.nii.gz"))
        client.save_label("odd", save(tmp_path / "label.nii.gz", truth))
        client.train_start("plain", {"max_epochs": 1})
        trained(client)
    assert (tmp_path / "app/model/plain/models/earlier/model_1.pt").exists()
