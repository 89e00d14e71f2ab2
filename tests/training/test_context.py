from dataclasses import replace

import numpy as np
import pytest
import torch

from monai_cylindrical import InputError, Model
from monai_cylindrical.bundle_support.training import make_trainer
from monai_cylindrical.exported import from_torchscript
from monai_cylindrical.phantom import CLASSES
from monai_cylindrical.reports.measures import measure
from monai_cylindrical.training.context import context_loss
from tests.fixtures import format_3, format_4
from tests.tiny import ORIENTATIONS, phantom, reordered, save_phantoms, worst_dice

SCAN, TRUTH = phantom(100)
TINY = {"widths": [8, 8], "depths": [0, 1]}


@pytest.fixture(scope="module")
def model():
    return Model.load(format_4.FOLDER / "model.pt", "cpu")


def with_say(model, **settings):
    changed = Model.from_file(model.file)
    changed.description = replace(model.description, context=replace(model.description.context, **settings))
    return changed


def test_the_context_network_alone_has_learnt_the_kidneys_and_their_sides(model):
    assert worst_dice(with_say(model, weight=1).predict(SCAN).labels, TRUTH) > 0.7


def test_the_guided_search_needs_fewer_poles_for_the_labels_of_every_voxel(model):
    poles = []

    def counting(patches):
        poles[-1] += len(patches)
        return model(patches)

    found = []
    for search in (None, replace(model.description.search, coarsest=1)):
        poles.append(0)
        found.append(model.predict(SCAN, search, network=counting).labels)
    assert worst_dice(*found) > 0.98 and poles[0] < poles[1] / 4


@pytest.mark.parametrize("orientation", ORIENTATIONS[5::21])
def test_the_axis_order_has_no_effect(model, orientation):
    turned = reordered(SCAN, orientation)
    expected = reordered(replace(SCAN, voxels=model.predict(SCAN).labels), orientation).voxels
    assert np.array_equal(model.predict(turned).labels, expected)


def test_one_class_alone_comes_out_as_among_all(model):
    alone = model.only(["right kidney"]).predict(SCAN).labels
    assert set(np.unique(alone)) == {0, 2} and worst_dice(alone, model.predict(SCAN).labels, [2]) > 0.98


def test_it_travels_in_the_model_file_and_in_an_export(model, tmp_path):
    model.save(tmp_path / "again.pt")
    again, labels = Model.load(tmp_path / "again.pt", "cpu"), model.predict(SCAN).labels
    assert again.digest == model.digest != with_say(model, weight=1).digest
    assert np.array_equal(from_torchscript(torch.jit.script(again)).predict(SCAN).labels, labels)


def test_the_expected_dice_falls_and_flags_where_the_networks_disagree(model):
    good = measure(model.predict(SCAN), SCAN)
    assert all(each.expected_dice > 0.8 for each in good)

    def hesitant(patches):
        logits = torch.zeros_like(model(patches))
        logits[:, 0] = 3
        return logits

    torn = with_say(model, sure=1, weight=0.55).predict(SCAN, network=hesitant)
    found = [each for each in measure(torn, SCAN) if not each.absent]
    assert found and all(each.expected_dice < 0.6 and "expected Dice" in str(each.causes) for each in found)
    assert measure(Model.load(format_3.FOLDER / "model.pt").predict(SCAN), SCAN)[0].expected_dice is None


def test_a_setting_of_the_lattices_that_it_stands_in_for_is_refused(model):
    with pytest.raises(InputError, match="hint would have no effect"):
        model.predict(SCAN, replace(model.description.search, hint=0.1))


@pytest.mark.parametrize(
    ("settings", "joins"),
    [
        ({}, True),
        ({"epochs": 30}, True),
        ({"minutes": 1}, False),
        ({"val_fraction": 0}, False),
        ({"recipe": {"context": False}}, False),
        ({"recipe": {"augmentation": {"scale": 0}}}, False),
        ({"minutes": 1, "recipe": {"context": True}}, True),
    ],
)
def test_it_joins_a_long_run_of_the_default_recipe_that_validates(tmp_path, settings, joins):
    trainer = make_trainer(save_phantoms(tmp_path, range(5)), tmp_path / "run", classes=CLASSES, **settings)
    assert (trainer.context is not None) == (trainer.model.description.context is not None) == joins


def test_on_trial_it_goes_if_it_scores_no_better(trainer_for):
    trainer = trainer_for(recipe={"context": TINY | {"weight": 1}}, epochs=12)
    trainer.context, trainer.selection._context_on_trial = None, True  # so it keeps its random weights
    trainer.run()
    saved = Model.load(trainer.folder.model_path, "cpu")
    assert saved.context is None and worst_dice(saved.predict(SCAN).labels, TRUTH) > 0.5


def test_fine_tuning_trains_it_too_unless_it_is_turned_off(model, phantom_data, tmp_path):
    settings = {"start_from": model, "epochs": 1, "device": "cpu"}
    trainer = make_trainer(phantom_data, tmp_path / "a", recipe={"epoch_steps": 3, "batch": 64}, **settings)
    assert torch.equal(trainer.model.context.head.weight, model.context.head.weight)
    trainer.run()
    assert 0 < (trainer.model.context.head.weight - model.context.head.weight).abs().max() < 0.01
    assert make_trainer(phantom_data, tmp_path / "b", recipe={"context": False}, **settings).model.context is None
    with pytest.raises(InputError, match="recipe#context differs"):
        make_trainer(phantom_data, tmp_path / "c", recipe={"context": {"sure": 0.6}}, **settings)


def test_the_loss_is_least_at_the_true_shares_and_ignores_unlabelled_cells():
    shares = torch.rand((3, 200), generator=torch.Generator().manual_seed(0)).softmax(dim=0)
    shares[:, 100:], weights = 0, torch.ones(3)
    logits = shares.clamp(min=1e-3).log()
    elsewhere = logits + torch.tensor([[3.0], [0], [0]]) * (torch.arange(200) >= 100)
    assert context_loss(logits, shares, weights) == pytest.approx(context_loss(elsewhere, shares, weights))
    assert context_loss(logits, shares, weights) < context_loss(logits.roll(1, 0), shares, weights)


def test_bulky_organs_are_favoured_in_training_only(trainer_for):
    training = trainer_for(recipe={"context": TINY}).context
    assert training._anatomy.bulky_ones == [1, 2]  # the phantom's kidneys have about 140 ml
    training._examples = lambda: 2 * [(torch.zeros(1, 16, 8, 8, 8), torch.full((3, 1, 8, 8, 8), 1 / 3))]
    training._weights[:] = 1
    for _ in range(150):
        training.step(1.0)
    background, *kidneys = training.network(torch.zeros(2, 16, 8, 8, 8)).mean(dim=(1, 2, 3, 4)).tolist()
    assert kidneys == pytest.approx([background - 1] * 2, abs=0.15)


def test_more_levels_than_a_block_has_room_for_are_refused(trainer_for):
    with pytest.raises(InputError, match="one to four levels"):
        trainer_for(recipe={"context": {"widths": [8] * 5, "depths": [0] * 5}})
