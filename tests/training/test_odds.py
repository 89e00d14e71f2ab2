from dataclasses import replace

import numpy as np
import pytest
import torch

from monai_cylindrical import InputError, Model
from monai_cylindrical.geometry.cylinder import algorithm_1
from monai_cylindrical.geometry.poles import BalancedPoles, BoundaryPoles, SlicePoles
from monai_cylindrical.inferer import CylinderInferer
from monai_cylindrical.segmentation.search import Search
from tests.tiny import NETWORK, phantom

BALANCED = {"poles": BalancedPoles(), "mistakes": 0, "network": NETWORK | {"block": 1}}


def voxels_in_slices_with_an_organ(trainer):
    slices = [plane for scan in trainer.batches.scans for plane in scan.labelled.labels.numpy().T if plane.any()]
    return np.array([np.bincount(plane.ravel(), minlength=3) for plane in slices])


def test_the_odds_follow_from_how_many_voxels_each_pole_stands_for(trainer_for):
    trainer = trainer_for(recipe=BALANCED | {"poles": SlicePoles(20)})
    voxels = voxels_in_slices_with_an_organ(trainer)
    voxels_a_pole = voxels.sum(axis=0) / voxels.clip(max=20).sum(axis=0)
    expected = np.sqrt(voxels_a_pole[1:] / voxels_a_pole[0])
    assert trainer.model.description.search.odds == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("change", [{"poles": BoundaryPoles()}, {"mistakes": 0.1}, {"network": NETWORK}])
def test_voxels_that_are_not_drawn_by_their_class_get_no_correction(trainer_for, change):
    assert trainer_for(recipe=BALANCED | change).model.description.search.odds == (1,)


def test_a_model_of_balanced_poles_finds_far_too_much_without_its_odds(trained):
    model = trained(recipe=BALANCED, epochs=10)
    (scan, truth), search = phantom(100), model.description.search
    corrected, plain = (
        np.count_nonzero(model.predict(scan, each).labels) for each in (search, replace(search, odds=1))
    )
    assert abs(corrected - np.count_nonzero(truth)) < 0.7 * (plain - np.count_nonzero(truth))


@pytest.mark.parametrize(("odds", "expected"), [(0.5, [0.5, 0.25, 0.25]), ([3, 4], [0.125, 0.375, 0.5])])
def test_odds_multiply_each_organ_s_probability_against_the_background_s(odds, expected):
    inferer = CylinderInferer(algorithm_1((4, 4)), search={"odds": odds}, every_voxel=True)
    found = inferer(torch.zeros(1, 1, 4, 4, 4), lambda patches: torch.zeros(len(patches), 3))
    assert found[0, :, 2, 2, 2].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("odds", [0, -1, float("nan"), "much", [[1, 2]], None])
def test_odds_that_are_no_positive_numbers_are_refused(odds):
    with pytest.raises(InputError, match="odds: expected a number"):
        Search(odds=odds)


def test_another_number_of_factors_than_of_organs_is_refused_before_training(trainer_for, tiny_model):
    with pytest.raises(InputError, match="each of 2 organs, but got 3"):
        trainer_for(recipe={"search": {"odds": [1, 2, 3]}})
    with pytest.raises(InputError, match="each of 2 organs, but got 4"):
        tiny_model.predict(phantom()[0], Search(odds=[1] * 4))


def test_the_odds_are_stored_and_change_the_digest(tiny_model, tmp_path):
    before, described = tiny_model.digest, tiny_model.description
    tiny_model.description = replace(described, search=replace(described.search, odds=(0.1, 0.2)))
    tiny_model.save(tmp_path / "model.pt")
    loaded = Model.load(tmp_path / "model.pt", "cpu")
    assert loaded.description.search.odds == (0.1, 0.2) and loaded.digest != before
