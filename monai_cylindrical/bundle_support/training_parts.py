"""What `train.yaml` calls: the plan of a run, and its trainer."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigParser
from monai.data import Dataset

from monai_cylindrical.bundle_support.code import checksums
from monai_cylindrical.bundle_support.command_line import CommandLine
from monai_cylindrical.bundle_support.configs import build_part, entry_of, read_config, set_values
from monai_cylindrical.bundle_support.metadata import bundle_classes
from monai_cylindrical.bundle_support.run_copy import RunCopy
from monai_cylindrical.datasets.labels import Case
from monai_cylindrical.datasets.patients import keep_patients_together
from monai_cylindrical.errors import InputError
from monai_cylindrical.model_file.shipped import shipped_bundle
from monai_cylindrical.runtime.terminal import escaping_unprintable, quiet_libraries
from monai_cylindrical.settings import check_range
from monai_cylindrical.training.assembly import assemble, learnt_parts
from monai_cylindrical.training.plan import Plan
from monai_cylindrical.training.requirements import OwnParts, settings_of
from monai_cylindrical.training.trainer import PoleTrainer, RunEvents

logger = logging.getLogger(__name__)


def set_seed(seed: int) -> None:
    """For the first weights of the network."""
    torch.default_generator.manual_seed(check_range("seed", seed, 0, 2**32, whole=True))


def plan(
    cases: list[Case], val_cases: list[Case], bundle: str | Path | None, command_line: CommandLine, **options: Any
) -> Plan:
    """A `Plan`, where cases that are listed in the two data sets take the place of the folders.

    MONAI Label lists the cases and names no output folder: it expects the bundle's own model to be trained further.
    """
    for name in ("dataset_dir", "val_dir", "unlabelled_dir", "output_dir", "start_from"):
        options[name] = command_line.restore(name, options[name])
    options["classes"] = command_line.restore_names("classes", options["classes"])
    models = Path(bundle, "models") if bundle and cases and not options["output_dir"] else None
    if models:
        cases, val_cases = keep_patients_together(cases, val_cases)
    for name, listed in {"dataset_dir": cases, "val_dir": val_cases}.items():
        if listed and options[name]:
            raise InputError(f"{name} would have no effect beside listed cases: give one")
        options[name] = listed or options[name]
    if models:
        if models.resolve() == (shipped_bundle() / "models").resolve():
            raise InputError("this would replace the shipped model: train a copy (monai-cylindrical copy-bundle)")
        options |= {"output_dir": models, "overwrite": True}
        if (models / "model.pt").exists():
            options["start_from"] = options["start_from"] or models / "model.pt"
        if options["val_fraction"] is None:
            options["val_dir"] = options["val_dir"] or []
        options["classes"] = options["classes"] or bundle_classes(models.parent)  # its labels have these ids
    return Plan(default_model=Path(bundle or shipped_bundle(), "models", "model.pt"), **options)


def written_config(plan: Plan, bundle: str | Path | None, command_line: CommandLine) -> ConfigParser | None:
    """The command line's config or else the bundle's, read again for the text of the user's own entries."""
    if (config := command_line.config()) is None:
        if not bundle or not (path := Path(bundle, "configs", "train.yaml")).is_file():
            return None
        config = read_config([path])
    set_values(config, {"plan": plan, "bundle_root": bundle, "command_line": command_line})
    return config


def trainer(
    plan: Plan, dataset: Dataset, network: torch.nn.Module, config: ConfigParser | None = None, **parts: Any
) -> PoleTrainer:
    """What `assemble` makes of the parts. Its folder gets a copy of the user's own, as `config` writes them."""
    own = learnt_parts(plan, dataset.transform, network)
    copy = _run_copy(plan, own, config) if own else None
    with escaping_unprintable(), quiet_libraries():
        engine = assemble(plan, dataset=dataset, network=network, copy_digest=copy.digest if copy else "", **parts)
    if copy:
        engine.model.record["own_code"] = checksums(copy.code)
        engine.add_event_handler(RunEvents.BEGUN, lambda: copy.save(plan.folder.model_path, engine.model.description))
    return engine


def _run_copy(plan: Plan, own: OwnParts, config: ConfigParser | None) -> RunCopy | None:
    try:
        entries = _entries(plan, own, config)
    except InputError as error:
        logger.warning("this run cannot be packed, and its model will need these same parts from you: %s", error)
        return None
    return RunCopy.of(entries)


def _entries(plan: Plan, own: OwnParts, config: ConfigParser | None) -> dict[str, Any]:
    written: OwnParts = []
    if config is not None:
        network = build_part(config, "train#trainer#network") if own[-1][0] == "network" else None
        written = learnt_parts(plan, build_part(config, "train#trainer#dataset").transform, network)
    if config is None or settings_of(written) != settings_of(own):
        raise InputError("they are neither in the bundle's train.yaml nor in a config on the command line")

    def of_kind(kind: str) -> Sequence[Any]:
        return [entry_of(config, part) for each, part in written if each == kind]

    return {
        "scan_transforms": of_kind("scan transform"),
        "patch_transforms": of_kind("patch transform"),
        "network": next(iter(of_kind("network")), None),
        "imports": config.get("imports", []),
    }
