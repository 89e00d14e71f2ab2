from dataclasses import replace

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from monai_cylindrical import networks
from monai_cylindrical.datasets.labels import read_case
from monai_cylindrical.datasets.sources import Sources
from monai_cylindrical.errors import InputError
from monai_cylindrical.reports.measures import measure
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.search import Search
from tests.tiny import dice, phantom, save_case, save_phantoms, worst_dice

SCAN, TRUTH = phantom(100)


def same_weights(one, other):
    return all(map(torch.equal, one.state_dict().values(), other.state_dict().values()))


def test_training_learns_the_kidneys_of_an_unseen_phantom(tiny_model):
    assert worst_dice(tiny_model.predict(SCAN).labels, TRUTH) > 0.9


def test_the_recorded_dice_is_what_a_user_gets_on_the_held_out_scan(phantom_data, tiny_model):
    (case,) = Sources.find(phantom_data, classes=tiny_model.classes).val
    scan, truth = read_case(case, tiny_model.classes)
    found = tiny_model.predict(scan).labels
    expected = {name: dice(found == label, truth == label) for label, name in tiny_model.classes.items()}
    assert tiny_model.record["validation"]["dice_by_class"] == pytest.approx(expected)
    assert (tiny_model.record["training_scans"], tiny_model.record["validation"]["on"]) == (3, "validation scans")


def test_tensorboard_gets_the_loss_of_each_epoch_and_the_dice(tiny_model_path):
    events = EventAccumulator(str(tiny_model_path.parent / "tensorboard")).Reload()
    losses = events.Scalars("loss")
    assert [event.step for event in losses] == list(range(10, 301, 10))
    assert losses[-1].value < losses[0].value / 2
    assert events.Scalars("Dice")[-1].value > 0.9


def test_a_budget_in_epochs_repeats_exactly_and_follows_the_seed(trained):
    first, again, other = (trained(seed=seed, overwrite=True) for seed in (1, 1, 2))
    assert same_weights(first, again) and not same_weights(first, other)


def test_a_plain_classifier_with_dropout_repeats_too_and_leaves_torch_s_generator_alone(trained, monkeypatch):
    def dropping(patch_shape, classes):
        return nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(int(np.prod(patch_shape)), classes))

    monkeypatch.setitem(networks._NETWORKS, "dropping", dropping)
    models = []
    for seed in (1, 2):
        state = torch.manual_seed(seed).get_state()
        models.append(trained(recipe={"network": {"name": "dropping"}}, overwrite=True))
        assert torch.equal(torch.get_rng_state(), state)
    assert same_weights(*models)


def test_other_organs_under_any_ids_are_learnt_with_a_derived_window(trained, tmp_path):
    def spine_and_one_kidney(scan, labels):
        return np.where(scan.voxels > 330, 200, 7 * (labels == 2)).astype(np.uint8)

    data = save_phantoms(tmp_path / "data", range(4), spine_and_one_kidney)
    model = trained(data, classes={7: "organ", 200: "spine"}, recipe={"window": None}, epochs=40)
    assert worst_dice(model.predict(SCAN).labels, spine_and_one_kidney(SCAN, TRUTH), (7, 200)) > 0.85
    assert model.description.window.high_hu > 400


def test_right_before_left_and_scans_stored_mirrored_keep_their_sides(trained, tmp_path):
    for seed in range(4):
        scan, labels = phantom(seed)
        ras_from_ijk = scan.ras_from_ijk * [[-1], [1], [1], [1]]
        save_case(tmp_path, f"p{seed}", Scan(scan.voxels[::-1], ras_from_ijk), np.uint8([0, 9, 4])[labels[::-1]])
    model = trained(tmp_path, classes={4: "kidney_R", 9: "kidney_L"}, epochs=30)
    assert worst_dice(model.predict(SCAN).labels, np.uint8([0, 9, 4])[TRUTH], (4, 9)) > 0.85


def test_with_one_scan_the_record_says_that_the_dice_is_on_training_scans(trained, tmp_path):
    assert trained(save_phantoms(tmp_path, [0])).record["validation"]["on"] == "training scans"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"dataset_dir": None}, "dataset_dir"),
        ({"output_dir": None}, "--output_dir"),
        ({"classes": "left kidney"}, "unknown label id 2"),
        ({"classes": "right kidney, left kidney"}, "wrong sides"),
        ({"classes": "left kidney, right kidney, liver"}, "holds class 3"),
        ({"minutes": -1}, "minutes"),
        ({"epochs": 0}, "epochs"),
        ({"seed": 0.5}, "seed"),
        ({"recipe": {"bacth": 3}}, "did you mean 'batch'"),
        ({"recipe": {"augmentation": {"mirrror": 0}}}, "did you mean 'mirror'"),
        ({"recipe": {"fill_in": True}}, "fill_in cannot take effect"),
        ({"labelling": {"ignore": 2}}, "no class has"),
        ({"start_from": ""}, "start_from needs a value"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(trainer_for, tmp_path, settings, words):
    with pytest.raises(InputError, match=words):
        trainer_for(**settings)
    assert not list(tmp_path.iterdir())


def test_a_resumed_run_keeps_its_names_for_ids_that_nothing_names(trainer_for):
    trainer_for(classes="a, b").run()
    assert trainer_for(classes=None, resume=True).model.classes == {1: "a", 2: "b"}


def test_a_run_is_not_resumed_on_other_labels(trained, trainer_for, tmp_path):
    trained()
    with pytest.raises(InputError, match="other training labels"):
        trainer_for(save_phantoms(tmp_path / "other", range(20, 23)), resume=True)


def test_a_scan_with_one_kidney_can_be_fine_tuned_on(trained, tiny_model, tmp_path):
    data = save_phantoms(tmp_path / "one", [7], lambda scan, labels: labels * (labels == 1))
    assert trained(data, start_from=tiny_model, classes=None).classes == tiny_model.classes


def test_overriding_one_field_of_the_search_or_the_cleanup_keeps_the_derived_others(trainer_for):
    derived = trainer_for().model.description
    changed = trainer_for(recipe={"search": {"sure": 0.7}, "cleanup": {"min_ml": 1}}).model.description
    assert derived.search != Search() and derived.cleanup[1].largest
    assert changed.search == replace(derived.search, sure=0.7)
    assert changed.cleanup == {label: replace(rule, min_ml=1) for label, rule in derived.cleanup.items()}


def test_each_class_s_limit_of_doubt_is_just_above_its_doubt_on_the_held_out_scan(phantom_data, tiny_model, trained):
    (case,) = Sources.find(phantom_data, classes=tiny_model.classes).val
    scan, _ = read_case(case, tiny_model.classes)
    for each in measure(tiny_model.predict(scan), scan):
        assert tiny_model.description.cleanup[each.label].doubt_limit == pytest.approx(each.doubt + 0.03, abs=1e-3)
    assert trained(epochs=10, recipe={"cleanup": {"doubt_limit": 0.7}}).description.cleanup[1].doubt_limit == 0.7
