from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from monai_cylindrical.errors import InputError
from monai_cylindrical.model import Model
from monai_cylindrical.training.starting import inherit, same_classes
from monai_cylindrical.window import Window
from tests.tiny import NEST, phantom, save_phantoms, worst_dice

SCAN, TRUTH = phantom(100)


def started_from(start, classes):
    model = Model(replace(start.description, classes=classes, cleanup={}))
    inherit(model, start.file)
    return model.eval()


def test_what_was_learnt_goes_with_the_class_s_name_and_not_its_id(tiny_model):
    model = started_from(tiny_model, {1: "kidney_R", 2: "liver", 5: "LeftKidney"})
    patches = torch.rand(4, *model.description.nest.patch_shape)
    torch.testing.assert_close(model(patches)[:, [0, 3, 1]], tiny_model(patches), atol=1e-4, rtol=1e-4)


def test_two_spellings_of_a_name_are_one_class():
    assert same_classes({1: "gall bladder"}, {1: "Gallbladder"}) and not same_classes(
        {1: "bladder"}, {1: "gallbladder"}
    )


def test_sides_listed_the_other_way_round_stay_on_their_sides(tiny_model):
    model = started_from(tiny_model, {1: "right kidney", 2: "left kidney"})
    assert worst_dice(model.predict(SCAN).labels, np.uint8([0, 2, 1])[TRUTH]) > 0.7


@pytest.mark.parametrize(
    "recipe", [{"window": {"low_hu": 0}}, {"network": {"width": 5}}, {"nest": NEST | {"voxel_mm": 5}}]
)
def test_a_recipe_that_contradicts_the_model_is_refused(trainer_for, tiny_model, recipe):
    with pytest.raises(InputError, match="differs"):
        trainer_for(start_from=tiny_model, recipe=recipe)


def test_fine_tuning_learns_a_correction_and_leaves_the_statistics_and_the_original(trained, tiny_model, tmp_path):
    def wider(scan, labels):
        return ndimage.grey_dilation(labels, (3, 3, 1))

    scan, labels = phantom(7)
    digest, before = tiny_model.digest, worst_dice(tiny_model.predict(scan).labels, wider(scan, labels))
    model = trained(
        save_phantoms(tmp_path, [7], wider), start_from=tiny_model, classes=None, epochs=10, recipe={"keep": 1}
    )
    assert worst_dice(model.predict(scan).labels, wider(scan, labels)) > before + 0.05
    assert all(map(torch.equal, model.buffers(), tiny_model.buffers()))
    assert tiny_model.digest == digest and model.record["fine_tuned"]


def test_fine_tuning_learns_a_new_class_beside_the_old(trained, tiny_model_path, tmp_path):
    def with_spine(scan, labels):
        return np.where(scan.voxels > 330, 3, labels).astype(np.uint8)

    data, classes = save_phantoms(tmp_path, range(3), with_spine), "left kidney, right kidney, spine"
    model = trained(data, start_from=tiny_model_path, classes=classes, epochs=20)
    assert worst_dice(model.predict(SCAN).labels, with_spine(SCAN, TRUTH), (1, 2, 3)) > 0.85


def test_new_classes_get_a_window_of_their_own(trainer_for, tiny_model, tmp_path):
    spines = save_phantoms(tmp_path / "spines", range(2), lambda scan, labels: (scan.voxels > 330).astype(np.uint8))
    other = trainer_for(spines, classes="spine", start_from=tiny_model, recipe={"window": None})
    assert other.model.description.window.high_hu > 400
    assert trainer_for(start_from=tiny_model, recipe={"window": None}).model.description.window == Window()
