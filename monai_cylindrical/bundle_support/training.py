"""Training from Python. It runs the bundle's `train.yaml`, as `python -m monai.bundle run training` does."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, Literal

import torch
from monai.bundle import ConfigParser

from monai_cylindrical.bundle_support.code import put_on_path
from monai_cylindrical.bundle_support.command_line import CommandLine
from monai_cylindrical.bundle_support.configs import read_config, refuse_unused, set_values, start
from monai_cylindrical.classes import Names
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.layouts import Source
from monai_cylindrical.errors import InputError
from monai_cylindrical.model import Model
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.model_file.shipped import shipped_bundle
from monai_cylindrical.settings import build, unknown
from monai_cylindrical.training.recipe import Recipe
from monai_cylindrical.training.trainer import PoleTrainer


def train(
    dataset_dir: Source,
    output_dir: str | Path,
    *,
    val_dir: Source | None = None,
    val_fraction: float | None = None,
    unlabelled_dir: str | Path | Sequence[str | Path] | None = None,
    classes: Names | None = None,
    modality: str | None = None,
    other_labels: Literal["background"] | None = None,
    empty_labels: Literal["background"] | None = None,
    ignore: int | None = None,
    scribbled_background: int | None = None,
    labelled_slices_only: bool | None = None,
    minutes: float | None = None,
    epochs: int | None = None,
    start_from: str | Path | Model | None = None,
    resume: bool | None = None,
    overwrite: bool | None = None,
    seed: int | None = None,
    device: str | torch.device | None = None,
    recipe: Recipe | Mapping[str, Any] | None = None,
    bundle: str | Path | None = None,
    **more: Any,
) -> Model:
    """Train, and return the model that is left in `output_dir/model.pt`.

    docs/training.md describes the options. One that is None is as the bundle's `configs/train.yaml` has it.

    Args:
        bundle: by default the shipped one.
        more: for `make_trainer`, such as `config`, or another id of the config.
    """
    options = {name: value for name, value in locals().items() if name != "more"}
    trainer = make_trainer(**options, **more)
    trainer.run()
    file, trained = ModelFile.read(trainer.folder.model_path), trainer.model
    own_network = trained.network if file.description.has_own_network else None
    return Model.from_file(file, own_network, trained.patch_transform).to(trained.device)


def make_trainer(
    dataset_dir: Source | None,
    output_dir: str | Path | None,
    *,
    bundle: str | Path | None = None,
    config: ConfigParser | None = None,
    labelling: Labelling | Mapping[str, Any] | None = None,
    train_handlers: Sequence[Any] = (),
    **options: Any,
) -> PoleTrainer:
    """Check the options, read the scans and build the engine. No model is written until it runs.

    Args:
        bundle: whose `configs/train.yaml` and Python files to run.
        config: in place of that file, such as one with an overlay.
        labelling: the options for sparse labels, together.
        train_handlers: beside the config's.
        options: those of `train`, or any other id at the top of the config. Values are never evaluated.
    """
    bundle = bundle or options.pop("bundle_root", None)
    if config is None:
        config = read_config([Path(bundle := bundle or shipped_bundle(), "configs", "train.yaml")])
    config = ConfigParser({"_meta_": {}} | deepcopy(config.get()))
    options |= {"dataset_dir": dataset_dir, "output_dir": output_dir}
    if labelling is not None:
        options |= vars(build(Labelling, labelling, "labelling"))
    given = {name: value for name, value in options.items() if value is not None}
    if others := [name for name in given if name not in config.get()]:
        raise InputError(unknown("option", others[0], list(config.get())))
    set_values(config, given)
    refuse_unused(config, given)
    set_values(config, {"bundle_root": bundle, "command_line": CommandLine(), "written_config": config})
    put_on_path([Path(bundle)] if bundle else [])  # already, since MONAI runs each `$import` before all else
    with torch.random.fork_rng(devices=[]):  # the config sets the seed, and the caller's is put back
        trainer = start(config, "train#trainer")
    for handler in train_handlers:
        handler.attach(trainer)
    return trainer
