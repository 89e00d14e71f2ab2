import shutil

import pytest
import torch
from ignite.engine import Events

from monai_cylindrical import InputError, Model
from monai_cylindrical.training.validation import ScanEvaluator
from tests.tiny import dice, phantom, save_phantoms


@pytest.fixture
def unlabelled(tmp_path):
    return save_phantoms(tmp_path / "more", range(10, 13)) / "images"


def test_the_model_labels_the_scans_partway_and_then_trains_on_them(trainer_for, unlabelled, tmp_path, caplog):
    (unlabelled / "broken.nii.gz").write_text("not a scan")
    trainer = trainer_for(save_phantoms(tmp_path / "two", range(2)), unlabelled_dir=unlabelled, epochs=60)
    seen, rates = [], []
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: seen.append(trainer.state.batch["origin"][:, 0] >= 2))
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: rates.append(trainer.optimizer.param_groups[0]["lr"]))
    trainer.run()
    assert not torch.cat(seen[:210]).any() and 0.5 < torch.cat(seen[-256:]).float().mean() < 0.7
    assert rates[209] < 0.001 < 0.009 < max(rates[210:]) and "broken.nii.gz" in caplog.text
    for scan in trainer.batches.scans[2:]:
        prepared, truth = scan.labelled.prepared, phantom(int(scan.built["image"].meta["filename_or_obj"][-9:-7]))[1]
        assert dice(scan.labelled.labels.numpy() == 1, prepared.grid.labels(truth).numpy() == 1) > 0.7
    record = Model.load(trainer.folder.model_path).record
    assert (record["training_scans"], record["steps"]) == (2, 600)


def test_a_second_round_that_validates_worse_is_not_kept(trainer_for, unlabelled):
    trainer = trainer_for(unlabelled_dir=unlabelled, epochs=40, recipe={"validate_every": 99})
    trainer.add_event_handler(
        Events.ITERATION_COMPLETED(once=400), lambda: trainer.model.network.head[2].weight.data.zero_()
    )
    trainer.run()
    assert Model.load(trainer.folder.model_path).record["steps"] == 140


def test_without_validation_scans_a_second_round_that_is_just_behind_is_not_kept(
    trainer_for, unlabelled, tmp_path, monkeypatch
):
    scores = iter([0.9, 0.89])
    monkeypatch.setattr(ScanEvaluator, "score", lambda self: [{1: next(scores)}])
    trainer = trainer_for(save_phantoms(tmp_path / "one", [0]), unlabelled_dir=unlabelled, minutes=0.001, epochs=None)
    trainer.run()
    record = Model.load(trainer.folder.model_path).record
    assert record["validation"]["dice"] == 0.9 and 100 <= record["steps"] < trainer.steps / 2


def test_labelled_scans_and_those_of_a_validating_patient_are_not_among_them(trainer_for, phantom_data, tmp_path):
    held_out = save_phantoms(tmp_path / "val", [50])
    (tmp_path / "copies").mkdir()
    shutil.copy(held_out / "images" / "phantom50.nii.gz", tmp_path / "copies" / "other.nii.gz")
    with pytest.raises(InputError, match="holds no scan but"):
        trainer_for(val_dir=held_out, unlabelled_dir=[phantom_data / "images", tmp_path / "copies"])
