from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.compare import __main__ as command
from benchmarks.compare import monai_peers, stages
from benchmarks.compare.conduct import make_job
from benchmarks.compare.methods import METHODS, OURS, MonaiSettings
from benchmarks.compare.patches import PatchSource
from benchmarks.compare.report import write_report
from benchmarks.compare.runs import Result, Run, load_results, save_result
from benchmarks.compare.volumes import load_volumes, segmenter
from benchmarks.tasks import CLASSES, dice_by_class, few_slices
from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.io.read import read_scan
from tests.tiny import RECIPE, phantom, save_phantoms

SMALL = {"voxel_mm": 6, "features": 4, "levels": 2, "patch": 16, "batch": 2}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for split, seeds in {"train": [0, 1], "val": [2], "test": [3]}.items():
        save_phantoms(folder / "btcv" / split, seeds)
    return folder


def result_with(dice):
    return Result({}, {"scan": {"left kidney": dice}}, 1, 1.0, 1.0, [1.0], 1.0, "a processor", "abc")


@pytest.mark.parametrize(
    ("method", "labels", "window"), [("unet-3mm", "full", 0), ("unet-2mm", "slices", 32), ("segresnet-3mm", "full", 0)]
)
def test_a_peer_trains_and_writes_on_the_scan_s_grid(data, tmp_path, method, labels, window):
    job = make_job(Run(method, 0.002, labels=labels, overrides=SMALL | {"window": window}), data, tmp_path / "run")
    steps, _ = stages.train(METHODS[method].module, job)
    stages.segment(METHODS[method].module, job, {job.val[0]["image"]: tmp_path / "found.nii.gz"})
    assert steps > 0
    assert read_scan(tmp_path / "found.nii.gz", None).voxels.shape == phantom()[1].shape


def test_we_train_on_the_same_job(data, tmp_path):
    job = make_job(Run(OURS, 0.002, scans=1, labels="slices", overrides=RECIPE), data, tmp_path / "run")
    assert stages.train(METHODS[OURS].module, job)[0] > 0
    assert stages.segment(METHODS[OURS].module, job, {job.train[0]["image"]: tmp_path / "found.nii.gz"})


def test_a_perfect_peer_loses_little_on_the_way_back_to_the_scan(data, tmp_path):
    job = make_job(Run("unet-3mm", scans=1), data, tmp_path)
    logits = 10.0 * (load_volumes(job)[0].labelled.labels == torch.arange(3)[:, None, None, None])
    scan, truth = phantom(0)
    found = segmenter(job, {"cleanup": {}}, lambda _: logits)(scan)
    assert min(dice_by_class(found, truth, job.classes).values()) > 0.95


def test_a_patch_s_labels_lie_on_their_organ_and_side_even_when_mirrored(data, tmp_path):
    job = make_job(Run("unet-3mm", scans=1, overrides=SMALL), data, tmp_path)
    source = PatchSource(load_volumes(job)[0], MonaiSettings(**job.settings), np.random.default_rng(0))
    for _ in range(20):
        (image, right), labels = source.cut(on_organ=True)
        assert (right[labels == 1] < 0).all() and (right[labels == 2] > 0).all()
        assert image[(labels == 1) | (labels == 2)].mean() > image[labels == 0].mean() + 0.1


def test_the_loss_ignores_unlabelled_voxels():
    labels = torch.tensor([0, 1, 2, UNLABELLED]).view(1, 1, 1, 4)
    logits = torch.zeros((1, 3, 1, 1, 4), requires_grad=True)
    monai_peers.dice_and_cross_entropy(logits, labels, MonaiSettings()).backward()
    assert logits.grad[..., :3].all() and not logits.grad[..., 3].any()


def test_balancing_the_loss_revives_an_organ_that_the_network_has_given_up():
    labels = (torch.arange(10_000) < 100).long().view(1, 1, 1, -1)

    def pull(balance):
        logits = torch.tensor([0.0, -30]).view(1, 2, 1, 1, 1).repeat(1, 1, 1, 1, 10_000).requires_grad_()
        monai_peers.dice_and_cross_entropy(logits, labels, MonaiSettings(balance=balance)).backward()
        return -float(logits.grad[0, 1].sum())

    assert (pull(0), pull(0.5)) == pytest.approx((0.01, 100**0.5 / (100**0.5 + 9900**0.5)), rel=1e-3)


def test_three_slices_are_kept_whole():
    scan, labels = phantom()
    kept = few_slices(scan, labels)
    held = np.flatnonzero(kept.any(axis=(0, 1)))
    assert len(held) == 3 and np.diff(held).min() > 1
    np.testing.assert_array_equal(kept[..., held], labels[..., held])


def test_dice_leaves_out_a_class_that_neither_map_holds():
    found, truth = (np.array(labels, np.uint8).reshape(1, 1, -1) for labels in ([1, 1, 1, 0], [1, 0, 0, 0]))
    assert dice_by_class(found, truth, CLASSES["kidneys"]) == {"left kidney": 0.5}


def test_a_result_is_forgotten_when_the_peer_s_settings_change(tmp_path, monkeypatch):
    save_result(tmp_path, Run("unet-3mm"), result_with(0.9))
    assert load_results(tmp_path) == {Run("unet-3mm"): result_with(0.9)}
    monkeypatch.setitem(METHODS, "unet-3mm", replace(METHODS["unet-3mm"], settings=MonaiSettings(**SMALL)))
    assert load_results(tmp_path) == {}


def test_each_chosen_combination_runs_and_is_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "conduct", lambda run, *_: result_with(run.minutes / 10))
    command.main(["--data", str(tmp_path), "--results", str(tmp_path), "--minutes", "1", "2"])
    assert load_results(tmp_path) == {Run(OURS, 1): result_with(0.1), Run(OURS, 2): result_with(0.2)}


def test_the_report_shows_the_spread_of_seeds_on_the_test_scans(tmp_path):
    results = {Run(OURS, seed=seed): result_with(dice) for seed, dice in enumerate((0.9, 0.92, 0.94))}
    page = write_report(results | {Run("nnunet", split="val"): result_with(0.123)}, tmp_path).read_text()
    assert "0.920 (0.900 to 0.940, 3 seeds)" in page and "0.123" not in page
    assert (tmp_path / "comparison_results.png").exists()
