import pytest
import torch

from monai_cylindrical.configs.building import build_part
from monai_cylindrical.paper.experiments import experiments
from monai_cylindrical.phantom import CLASSES
from monai_cylindrical.training.recipe import Recipe
from monai_cylindrical.training.run import train


@pytest.mark.parametrize("name", [name for name in experiments() if name != "default"])
def test_full_size_configs_hold_the_paper_s_settings(name):
    config = experiments()[name].config()
    settings = {each: build_part(config, each) for each in ("recipe", "epochs", "minutes")}
    recipe, cylindrical = Recipe(**settings["recipe"]), name.startswith("clt")
    assert (recipe.nest.patch_shape, recipe.batch) == (((1, 1280, 256), 4) if cylindrical else ((1, 256, 256), 64))
    assert (settings["epochs"], settings["minutes"], recipe.patience) == (120, None, 5)
    assert vars(recipe.poles) == ({"count": 1000} if cylindrical else {"repeats": 80 if "augmented" in name else 1})
    assert recipe.network["architecture"] in name and (recipe.initialize is not None) == ("19p" in name)
    optimizer = recipe.optimizer(torch.nn.Linear(1, 1), recipe.learning_rate, recipe.weight_decay)
    assert type(optimizer) is torch.optim.Adam and optimizer.defaults["weight_decay"] == 1e-4


def test_reducing_keeps_the_width_that_imagenet_weights_need():
    configs = [experiments()[name].config(reduced=True) for name in ("fcn-vgg19", "fcn-vgg19p")]
    assert [(config["slice_size"], config["width"]) for config in configs] == [(64, 0.25), (64, 1)]


@pytest.mark.parametrize("name, steps, least", [("clt-alexnet", 120, 0.7), ("fcn-googlenet-augmented", 2, 0)])
def test_a_shrunken_experiment_trains_and_records_pole_accuracy_and_no_dice(phantom_data, tmp_path, name, steps, least):
    config = experiments()[name].config(reduced=True)
    changes = {"epoch_steps": steps, "batch": 8, "learning_rate": 0.001, "validation_poles": 30}
    config.update({"width": 1 / 16, "epochs": 1} | {f"recipe#{key}": value for key, value in changes.items()})
    model = train(phantom_data, tmp_path, classes=CLASSES, device="cpu", config=config)
    assert model.record["steps"] == steps and "dice" not in model.record["validation"]
    assert model.record["validation"]["pole_accuracy"] > least
