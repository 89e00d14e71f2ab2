"""No id of a config is dead: breaking any one of them stops the run, with one line."""

from pathlib import Path

import pytest
from monai.bundle import ConfigParser

from monai_cylindrical.model_file.shipped import shipped_bundle
from tests.bundles import CONFIGS, refusal, run
from tests.tiny import RECIPE

# These start the run, so a broken one fails before any code of ours can report it.
ENTRY_POINTS = ("workflows", "python", "command_line", "post_transforms", "imports", "initialize", "run", *CONFIGS)


def ids_in(config, outer=""):
    """Each setting and component, and each list of components, but not the arguments of a component in a list."""
    for key, value in config.items() if isinstance(config, dict) else enumerate(config):
        if key in ENTRY_POINTS or key == "_target_":
            continue
        yield f"{outer}{key}"
        if isinstance(value, list | dict) and isinstance(config, dict):
            yield from ids_in(value, f"{outer}{key}#")


def all_ids():
    configs = {
        run_id: ConfigParser.load_config_file(shipped_bundle() / "configs" / name) for run_id, name in CONFIGS.items()
    }
    return [(run_id, name) for run_id, config in configs.items() for name in ids_in(config)]


@pytest.mark.parametrize(("run_id", "name"), all_ids())
def test_an_id_that_cannot_be_built_stops_the_run(bundle, phantom_data, run_id, name):
    options = {"dataset_dir": str(phantom_data), "output_dir": "out"}
    options |= {"epochs": 1, "recipe": RECIPE} if run_id == "training" else {}
    line = refusal(bundle, run_id, overlay=options | {name: "$1 / 0"})
    assert "$1 / 0" in line or "would have no effect" in line or "is not defined" in line


def working_options(run_id, data):
    case = {kind: str(data / f"{kind}s" / "phantom0.nii.gz") for kind in ("image", "label")}
    options = {"output_dir": "out", f"{'train#' * (run_id == 'training')}dataset#data": [case]}
    return options | (
        {"epochs": 1, "recipe": {"nest": RECIPE["nest"], "epoch_steps": 2}} if run_id == "training" else {}
    )


@pytest.mark.parametrize("run_id", CONFIGS)
def test_with_no_part_broken_the_run_succeeds(bundle, phantom_data, run_id):
    run(bundle, run_id, overlay=working_options(run_id, phantom_data))
    assert {"model.pt", "phantom0_seg.nii.gz", "metrics.csv"} & {path.name for path in Path("out").iterdir()}


FAILS = {"_target_": "Lambdad", "keys": "image", "func": "$lambda _: 1 / 0"}
FAILING = "$lambda *_, **__: 1 / 0"
HANDLER = "$type('Handler', (), {'attach': lambda _, trainer: trainer.add_event_handler('x', print)})()"


@pytest.mark.parametrize(
    ("run_id", "name", "part"),
    [
        *(
            (run_id, name, part)
            for run_id in ("inference", "evaluation")
            for name, part in {
                "scan_transforms": [FAILS],
                "patch_transforms": [FAILS],
                "preprocessing#transforms#1": FAILS,
                "dataset#transform": FAILS,
                "postprocessing": FAILS,
                "inferer": FAILING,
                "network_def": {"_target_": "torch.nn.Identity"},
                "own_network": {"_target_": "torch.nn.Identity"},
                "dataset#_target_": "CacheDataset",
            }.items()
            if run_id == "inference" or not name.startswith("preprocessing#")
        ),
        ("training", "scan_transforms", [FAILS]),
        ("training", "patch_transforms", [FAILS]),
        ("training", "train#preprocessing#transforms#1", FAILS),
        ("training", "validate#preprocessing#transforms#1", FAILS),
        ("training", "train#dataset#transform", FAILS),
        ("training", "network_def", {"_target_": "torch.nn.Linear", "in_features": 1, "out_features": 1}),
        ("training", "loss", FAILING),
        ("training", "optimizer", "$torch.optim.SGD([torch.ones(1)], 0.1)"),
        ("training", "train#inferer", FAILING),
        ("training", "train#handlers", [HANDLER]),
        ("training", "validate#postprocessing", FAILS),
        ("inference", "handlers", [HANDLER]),
    ],
)
def test_a_part_that_fails_when_it_is_called_stops_the_run(bundle, phantom_data, run_id, name, part):
    refusal(bundle, run_id, overlay=working_options(run_id, phantom_data) | {name: part})
    assert not list(bundle.parent.glob("elsewhere/out/*_seg.nii.gz")) + list(
        bundle.parent.glob("elsewhere/out/model.pt")
    )


@pytest.mark.parametrize(
    ("overlay", "words"),
    [
        ({"optimizer": "$torch.optim.SGD(@network.parameters(), 0.1)"}, "recipe#learning_rate would have no effect"),
        ({"train#trainer#max_epochs": 2}, "epochs would have no effect"),
        ({"train#preprocessing#transforms#3": {"_target_": "Identityd", "keys": "image"}}, "expected one RandPolesd"),
        ({"train#preprocessing#transforms#1": {"_target_": "Identityd", "keys": "image"}}, "add it to both"),
    ],
)
def test_a_setting_that_another_has_cut_off_is_refused(bundle, phantom_data, overlay, words):
    options = {"dataset_dir": str(phantom_data), "output_dir": "out", "epochs": 1, "recipe": RECIPE}
    assert words in refusal(bundle, "training", overlay=options | overlay)
