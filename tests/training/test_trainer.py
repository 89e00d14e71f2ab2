import math
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from ignite.engine import Events

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.errors import InputError
from monai_cylindrical.model import Model
from monai_cylindrical.training import budget, selection
from monai_cylindrical.training.loss import PoleLoss
from monai_cylindrical.training.trainer import NotTrainedError
from tests.tiny import phantom, save_phantoms, worst_dice

ROOT = Path(__file__).parents[2]
SCAN, TRUTH = phantom(100)


def at_step(trainer, step, action):
    trainer.add_event_handler(Events.ITERATION_COMPLETED(once=step), lambda: action())


def spoil(trainer, value=math.nan):
    for weights in trainer.model.parameters():
        weights.data.fill_(value)


def interrupt():
    raise KeyboardInterrupt


def learning_rates(trainer):
    rates = []
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: rates.append(trainer.optimizer.param_groups[0]["lr"]))
    return rates


@pytest.fixture
def in_use(tiny_model_path, tmp_path):
    """A model that is already in the run's folder."""
    (tmp_path / "run").mkdir()
    return Path(shutil.copy(tiny_model_path, tmp_path / "run"))


def test_unlabelled_voxels_add_nothing_to_the_loss():
    logits = torch.tensor([[[0.0, 9], [1, -9]]], requires_grad=True)
    loss = PoleLoss()(logits, torch.tensor([[1, UNLABELLED]]))
    loss.backward()
    assert loss.item() == pytest.approx(math.log(1 + math.exp(-1)))
    assert not logits.grad[..., 1].any()
    assert PoleLoss()(logits, torch.full((1, 2), UNLABELLED)) == 0


def test_minutes_include_reading_and_the_schedule_runs_its_course(trainer_for, monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    for module in (budget, selection):
        monkeypatch.setattr(module, "time", clock)
    trainer = trainer_for(minutes=1, epochs=None, recipe={"schedule": lambda progress: 1 - progress})
    clock.now += 20
    trainer.add_event_handler(Events.ITERATION_STARTED, lambda: setattr(clock, "now", clock.now + 0.25))
    rates = learning_rates(trainer)
    trainer.run()
    assert 55 <= clock.now <= 60 and trainer.state.iteration == 4 * (clock.now - 20)
    assert rates[0] == 0.01 and rates[-1] < 0.0005


def test_a_run_whose_minutes_are_over_at_once_still_takes_its_least_steps_and_is_scored(trainer_for, caplog):
    trainer = trainer_for(minutes=0.001, epochs=None)
    rates = learning_rates(trainer)
    trainer.run()
    record = Model.load(trainer.folder.model_path).record
    assert (record["steps"], record["validation"]["scans"]) == (100, 1) and "the minutes were too few" in caplog.text
    assert max(rates) > 0.009 and rates[-1] < 0.0005


def test_too_few_epochs_are_taken_with_a_warning(trained, caplog):
    assert trained().record["steps"] == 10 and "too few" in caplog.text


def test_a_stopped_run_is_scored_and_saved(trainer_for):
    trainer = trainer_for(epochs=99)
    at_step(trainer, 120, trainer.stop)
    trainer.run()
    record = Model.load(trainer.folder.model_path).record
    assert record["steps"] == 121 and record["validation"]["dice"] > 0.5 and trainer.selection.improved


@pytest.mark.parametrize("error", [NotTrainedError, KeyboardInterrupt])
def test_a_run_that_is_stopped_too_early_leaves_the_model_in_use_and_can_be_resumed(trainer_for, in_use, error):
    before, trainer = in_use.read_bytes(), trainer_for(epochs=99, overwrite=True)
    at_step(trainer, 20, interrupt if error is KeyboardInterrupt else trainer.stop)
    with pytest.raises(error):
        trainer.run()
    assert in_use.read_bytes() == before and trainer_for(resume=True).folder.resumed["steps"] >= 20


@pytest.mark.parametrize("val_fraction", [0, 0.3])
def test_a_model_that_has_not_learnt_its_own_labels_is_not_written(trainer_for, in_use, val_fraction):
    before = in_use.read_bytes()
    trainer = trainer_for(epochs=10, overwrite=True, val_fraction=val_fraction, recipe={"learning_rate": 0})
    with pytest.raises(NotTrainedError, match="after 100 steps the model finds no class"):
        trainer.run()
    assert in_use.read_bytes() == before and trainer_for(resume=True).folder.resumed["steps"] == 100


def test_a_model_that_fails_only_on_other_scans_is_written_with_a_warning(trained, tmp_path, caplog):
    thin = save_phantoms(tmp_path / "thin", [9], lambda scan, labels: labels * (np.indices(labels.shape)[2] == 12))
    model = trained(val_dir=thin, labelled_slices_only=False, epochs=20)
    assert model.record["validation"]["dice"] < 0.5
    assert "do not rely on it for left kidney, right kidney" in caplog.text


def test_ctrl_c_leaves_a_usable_model(trainer_for):
    trainer = trainer_for(epochs=30)
    at_step(trainer, 255, interrupt)
    with pytest.raises(KeyboardInterrupt):
        trainer.run()
    model = Model.load(trainer.folder.model_path)
    assert worst_dice(model.predict(SCAN).labels, TRUTH) > 0.8 and model.record["validation"]["dice"] > 0.8


def test_the_best_model_is_kept_and_patience_ends_a_run_that_got_worse(trainer_for, tiny_model):
    trainer = trainer_for(epochs=9, recipe={"validate_every": 1, "patience": 2, "learning_rate": 0})
    trainer.model.load_state_dict(tiny_model.state_dict())
    at_step(trainer, 11, lambda: spoil(trainer, 0))
    trainer.run()
    kept = Model.load(trainer.folder.model_path)
    assert (kept.record["steps"], trainer.state.iteration) == (10, 30)
    assert worst_dice(kept.predict(SCAN).labels, TRUTH) > 0.8


def test_an_earlier_model_is_not_overwritten_unasked(trainer_for, in_use):
    for settings in ({}, {"resume": True}, {"overwrite": "false"}):
        with pytest.raises(InputError, match="earlier run"):
            trainer_for(**settings)


def test_overwriting_replaces_the_model_only_at_the_end_and_keeps_a_copy(trainer_for, in_use):
    before, midway = in_use.read_bytes(), []
    trainer = trainer_for(overwrite=True, epochs=2, recipe={"validate_every": 1})
    at_step(trainer, 15, lambda: midway.append(in_use.read_bytes()))
    trainer.run()
    assert midway == [before] and in_use.read_bytes() != before
    assert (in_use.parent / "earlier" / "model_1.pt").read_bytes() == before


@pytest.mark.parametrize("step", [3, 10], ids=["midway", "in the last step"])
def test_divergence_is_an_error_and_leaves_the_model_in_use(trainer_for, in_use, step):
    before, trainer = in_use.read_bytes(), trainer_for(overwrite=True)
    at_step(trainer, step, lambda: spoil(trainer))
    with pytest.raises(InputError, match="diverged"):
        trainer.run()
    assert in_use.read_bytes() == before


def test_ctrl_c_after_unnoticed_divergence_leaves_the_model_in_use(trainer_for, in_use):
    before, trainer = in_use.read_bytes(), trainer_for(overwrite=True)
    at_step(trainer, 3, lambda: spoil(trainer))
    at_step(trainer, 4, interrupt)
    with pytest.raises(KeyboardInterrupt):
        trainer.run()
    assert in_use.read_bytes() == before


def test_fine_tuning_that_gets_worse_keeps_the_weights_in_use(trainer_for, in_use, tiny_model):
    trainer = trainer_for(start_from=in_use, overwrite=True)
    at_step(trainer, 5, lambda: spoil(trainer, 0))
    trainer.run()
    assert Model.load(in_use).digest == tiny_model.digest and not trainer.selection.improved


def test_a_killed_run_resumes_with_its_optimiser_and_schedule(trainer_for, phantom_data, tmp_path):
    command = [sys.executable, "-m", "tests.training.in_a_process", phantom_data, tmp_path / "run", "15"]
    assert subprocess.run(command, cwd=ROOT).returncode == -signal.SIGKILL
    assert Model.load(tmp_path / "run" / "model.pt").record["steps"] == 10
    trainer = trainer_for(epochs=2, resume=True, recipe={"schedule": lambda progress: 1 - progress})
    rates = learning_rates(trainer)
    trainer.run()
    assert rates == pytest.approx([0.01 * (1 - step / 20) for step in range(10, 20)])
    assert {int(state["step"]) for state in trainer.optimizer.state.values() if "step" in state} == {20}


def test_resuming_with_other_settings_is_refused(trainer_for, trained, tiny_model):
    trained()
    for words, settings in {
        "earlier run.*--resume": {"resume": False},
        "seed 0": {"seed": 1},
        "no start_from": {"start_from": tiny_model},
        "window differs": {"recipe": {"window": {"low_hu": 0}}},
    }.items():
        with pytest.raises(InputError, match=words):
            trainer_for(**{"resume": True} | settings)


def test_of_two_trainings_into_one_folder_only_one_succeeds(trainer_for):
    first, during, after = (trainer_for(seed=seed) for seed in range(3))

    def others_are_refused():
        for attempt in (during.run, lambda: trainer_for(overwrite=True)):
            with pytest.raises(InputError, match="another run is writing"):
                attempt()

    at_step(first, 2, others_are_refused)
    first.run()
    with pytest.raises(InputError, match="another run has just written"):
        after.run()
    assert Model.load(first.folder.model_path).record["seed"] == 0


def test_resuming_a_stopped_overwrite_trains_anew_and_does_not_pass_off_the_old_model(trainer_for, trained):
    old = trained()
    trainer_for(overwrite=True, recipe={"batch": 64})  # as if killed before its first checkpoint
    new = trained(resume=True, recipe={"batch": 64})
    assert new.digest != old.digest


def test_a_refused_overwrite_leaves_the_earlier_run_to_be_resumed(trainer_for, trained):
    trained()
    with pytest.raises(InputError, match="holds class 3"):
        trainer_for(overwrite=True, classes="left kidney, right kidney, liver")
    assert trainer_for(resume=True).folder.resumed["steps"] == 10


def test_two_processes_draw_different_poles_and_end_with_equal_weights(phantom_data, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}".split()
    command = [sys.executable, *torchrun, "-m", "tests.training.in_a_process", phantom_data, tmp_path]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    subprocess.run(command, cwd=ROOT, env=os.environ | loopback, check=True, timeout=300)
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    assert not torch.equal(first["origin"], second["origin"])
    assert all(map(torch.equal, first["weights"], second["weights"]))
    assert Model.load(tmp_path / "model.pt").record["steps"] in (10, 20)
    assert len(list((tmp_path / "tensorboard").iterdir())) == 1
