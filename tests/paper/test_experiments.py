import pytest
import torch

from monai_cylindrical.bundle_support.configs import build_part
from monai_cylindrical.bundle_support.training import make_trainer, train
from monai_cylindrical.paper.experiments import experiments
from monai_cylindrical.phantom import CLASSES
from monai_cylindrical.training.recipe import Recipe


@pytest.mark.parametrize("name", [name for name in experiments() if name != "default" and "mined" not in name])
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


@pytest.mark.parametrize("reduced", [False, True])
def test_the_overlay_changes_the_poles_and_nothing_of_the_network_or_its_optimiser(reduced):
    paper, ours = (
        build_part(experiments()[name].config(reduced=reduced), "recipe")
        for name in ("clt-googlenet", "clt-googlenet-mined")
    )
    assert (ours["poles"], ours["mistakes"]) == (Recipe().poles, Recipe().mistakes)
    assert all(ours[part] == paper[part] for part in ("nest", "network", "optimizer", "batch", "learning_rate"))


def test_the_paper_s_config_derives_odds_and_a_cleanup_that_can_be_turned_off(phantom_data, tmp_path):
    def described(changes):
        config = experiments()["clt-googlenet"].config(reduced=True)
        config.update(changes)
        return make_trainer(phantom_data, tmp_path, classes=CLASSES, device="cpu", config=config).model.description

    usual = described({})
    plain = described({"recipe#search": {"coarsest": 1, "odds": 1}, "recipe#cleanup": {"largest": False, "min_ml": 0}})
    assert max(usual.search.odds) < 0.5 and usual.search.coarsest > 1 and usual.cleanup[1].largest
    assert (plain.search.odds, plain.search.coarsest, plain.cleanup[1].largest) == ((1,), 1, False)


def test_reducing_keeps_the_width_that_imagenet_weights_need():
    configs = [experiments()[name].config(reduced=True) for name in ("fcn-vgg19", "fcn-vgg19p")]
    assert [(config["slice_size"], build_part(config, "width")) for config in configs] == [(256, 0.125), (256, 1)]


def test_an_augmented_fcn_trains_and_records_pole_accuracy_and_no_dice(phantom_data, tmp_path):
    config = experiments()["fcn-googlenet-augmented"].config(reduced=True)
    config.update({"slice_size": 64, "width": 1 / 16, "recipe#epoch_steps": 2, "recipe#validation_poles": 30})
    model = train(phantom_data, tmp_path, classes=CLASSES, epochs=1, device="cpu", config=config)
    assert model.record["steps"] == 2
    assert "pole_accuracy" in model.record["validation"] and "dice" not in model.record["validation"]
