import numpy as np
import pytest

from tests.tiny import dice, phantom, save_case, save_phantoms

OTHERS = [phantom(seed) for seed in range(100, 104)]
DEFAULT_RATE = {"learning_rate": None}


def loss_on_others(before, after):
    def mean_dice(model):
        found = [(model.predict(scan).labels, truth) for scan, truth in OTHERS]
        return np.mean([dice(labels == label, truth == label) for labels, truth in found for label in (1, 2)])

    return mean_dice(before) - mean_dice(after)


@pytest.mark.parametrize("others", [False, True], ids=["alone", "with other scans"])
def test_a_correction_sticks_in_its_scan_and_other_patients_keep_their_result(trained, tiny_model, tmp_path, others):
    scan, truth = phantom(7)
    scan.voxels[:, :, 13:][truth[:, :, 13:] == 1] = -20  # the upper half of one kidney does not enhance
    before = tiny_model.predict(scan).labels
    missed = (truth == 1) & (before == 0)
    save_case(tmp_path / "data", "corrected", scan, np.where(missed, truth, before))
    more = save_phantoms(tmp_path / "more", range(20, 23)) / "images" if others else None
    model = trained(tmp_path / "data", start_from=tiny_model, unlabelled_dir=more, epochs=30, recipe=DEFAULT_RATE)
    assert missed.sum() > (truth == 1).sum() / 5 and np.mean(model.predict(scan).labels[missed] == 1) > 0.75
    assert loss_on_others(tiny_model, model) < 0.01
    assert model.record["scans_behind"] == tiny_model.record["training_scans"]


def test_rehearsing_other_scans_keeps_an_odd_label_from_spreading_to_other_patients(trained, tiny_model, tmp_path):
    data = save_phantoms(tmp_path / "data", [7], lambda scan, labels: labels * (np.arange(28) < 14))
    more, settings = save_phantoms(tmp_path / "more", range(20, 23)), {"start_from": tiny_model, "epochs": 20}
    rehearsed = trained(data, unlabelled_dir=more / "images", recipe=DEFAULT_RATE | {"keep": 0.05}, **settings)
    plain = trained(data, recipe=DEFAULT_RATE | {"keep": 1}, overwrite=True, **settings)
    assert rehearsed.record["steps"] and loss_on_others(tiny_model, rehearsed) < loss_on_others(tiny_model, plain) / 2


def test_a_model_that_loses_on_the_validation_scans_does_not_replace_its_start(trainer_for, tiny_model, monkeypatch):
    scores = iter([[{1: 0.9}, {1: 0.5}], [{1: 0.85}, {1: 1.0}]])
    monkeypatch.setattr("monai_cylindrical.training.validation.ScanEvaluator.score", lambda self: next(scores))
    trainer = trainer_for(start_from=tiny_model)
    trainer.run()
    assert not trainer.selection.improved and "no better than at the start" in trainer.selection.summary()
