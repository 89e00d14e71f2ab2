"""Training from Python. It runs the bundle's `train.yaml`, as `python -m monai.bundle run training` does."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigParser

from monai_cylindrical.bundle_support.configs import build_part, import_from, read_config, refuse_unused, set_value
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.layouts import Source
from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.randomness import seeded
from monai_cylindrical.model import Model
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.model_file.shipped import check_configs_are_current, shipped_bundle
from monai_cylindrical.settings import build, check_range, unknown
from monai_cylindrical.training.trainer import PoleTrainer

TRAINER = "train#trainer"


def train(dataset_dir: Source, output_dir: str | Path, **options: Any) -> Model:
    """Train with the options of `make_trainer`, and return the model that it leaves in `output_dir/model.pt`."""
    trainer = make_trainer(dataset_dir, output_dir, **options)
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
        bundle: whose `configs/train.yaml` to run. By default the shipped one's, but without its class names.
        config: in place of that file, such as one with an overlay.
        labelling: the options for sparse labels, together.
        train_handlers: beside the config's.
        options: the ids at the top of the config, which docs/training.md describes. Values are never evaluated.
    """
    if config is None:
        config = read_config([Path(bundle or shipped_bundle()) / "configs" / "train.yaml"])
    else:
        config = ConfigParser(deepcopy(config.get()))
    if bundle:
        check_configs_are_current(Path(bundle))
        import_from(Path(bundle))
    options |= {"dataset_dir": dataset_dir, "output_dir": output_dir, "bundle_root": bundle}
    if labelling is not None:
        options |= vars(build(Labelling, labelling, "labelling"))
    for name, value in options.items():
        if name not in config.get():
            raise InputError(unknown("option", name, list(config.get())))
        if value is not None or name == "bundle_root":
            set_value(config, name, value)
    config.parse()
    refuse_unused(config, [TRAINER])
    trainer = build_trainer(config)
    for handler in train_handlers:
        handler.attach(trainer)
    return trainer


def build_trainer(config: ConfigParser) -> PoleTrainer:
    """With the seed also behind the first weights of a network that the config builds."""
    with seeded(check_range("seed", build_part(config, "seed"), 0, 2**32, whole=True), torch.device("cpu")):
        return build_part(config, TRAINER)
