"""Putting a training run together."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from monai_cylindrical import __version__
from monai_cylindrical.batch.ranks import Ranks
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.sources import Names, Source, Sources
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.model import Model, choose_device
from monai_cylindrical.model_file.description import Description
from monai_cylindrical.networks import probe
from monai_cylindrical.settings import build, check_flag, check_range
from monai_cylindrical.training.batches import PoleBatches
from monai_cylindrical.training.budget import Budget
from monai_cylindrical.training.data import LoadedScan, load_scans, mirror_pairs, sources_window
from monai_cylindrical.training.folder import RunFolder
from monai_cylindrical.training.recipe import Recipe
from monai_cylindrical.training.selection import Selection
from monai_cylindrical.training.starting import DEFAULT_NETWORK, same_classes, starting_model
from monai_cylindrical.training.survey import derive_cleanup, derive_search, look_mirrored
from monai_cylindrical.training.trainer import PoleTrainer

logger = logging.getLogger(__name__)

_TRAINING_SCANS_SCORED = 4


def train(dataset_dir: Source, output_dir: str | Path, **settings: Any) -> Model:
    """Train with the settings of `make_trainer`, and return the model that it leaves in `output_dir/model.pt`."""
    trainer = make_trainer(dataset_dir, output_dir, **settings)
    trainer.run()
    return Model.load(trainer.folder.model_path, trainer.model.device)


def make_trainer(
    dataset_dir: Source | None,
    output_dir: str | Path | None,
    *,
    val_dir: Source | None = None,
    val_fraction: float = 0.2,
    classes: Names | None = None,
    default_classes: Names | None = None,
    labelling: Labelling | Mapping[str, Any] | None = None,
    minutes: float | None = None,
    epochs: int | None = None,
    recipe: Recipe | Mapping[str, Any] | None = None,
    start_from: str | Path | Model | None = None,
    resume: bool = False,
    overwrite: bool = False,
    seed: int = 0,
    device: str | torch.device | None = None,
    **engine_options: Any,
) -> PoleTrainer:
    """Check the settings, read the scans and build the engine. Nothing is written until it runs.

    docs/training.md describes the settings. `start_from` may be "shipped". `engine_options` go to MONAI's
    `SupervisedTrainer`.
    """
    budget, ranks = Budget(minutes, epochs), Ranks()
    recipe, device = build(Recipe, recipe, "recipe"), choose_device(ranks.device(str(device) if device else None))
    check_range("seed", seed, 0, 2**32, whole=True)
    if isinstance(start_from, str | Path):
        start_from = Model.load(None if start_from == "shipped" else start_from, "cpu")
    sources = Sources.find(
        dataset_dir,
        val_dir,
        classes=classes,
        default_classes=start_from.classes if start_from else default_classes,
        labelling=build(Labelling, labelling, "labelling"),
        val_fraction=val_fraction,
        seed=seed,
    )
    if not output_dir:
        raise InputError("nowhere to put the model: pass --output_dir")
    folder = RunFolder(output_dir, overwrite=check_flag("overwrite", overwrite), resume=check_flag("resume", resume))
    fine_tuning = start_from is not None and same_classes(start_from.classes, sources.classes)
    record = {"version": __version__, "seed": seed, "fine_tuned": bool(start_from)}

    model = _first_model(sources, recipe, start_from, folder, seed).to(device).eval()
    _check_resumed(folder, "seed", seed, "the seed {}: resume it with the same")
    _check_resumed(
        folder, "fine_tuned", bool(start_from), f"{'no' if start_from else 'a'} start_from: resume it with the same"
    )
    _, block = probe(model, model.description.nest.patch_shape, device)
    also_scored = sources.train[-_TRAINING_SCANS_SCORED:] if fine_tuning or not sources.val else []
    training, validation = ranks.on_each(
        lambda: load_scans(
            sources, [*sources.val, *also_scored], model.description, recipe, block, device, all_classes=not fine_tuning
        )
    )
    if not any(scan.labelled.voxel_counts[0] for scan in training):
        raise InputError("no training label marks any background, so the model could only learn to label everything")
    model.record = record | {"training_scans": len(training), "data": _data_digest(training)}
    _check_resumed(folder, "data", model.record["data"], "other training labels: pass --overwrite True instead")
    logger.info(
        "training on %d scans for %s", len(training), ", ".join(f"{i}: {n}" for i, n in sources.classes.items())
    )
    _follow_labels(model, training, recipe, block, derive=not (fine_tuning or folder.resumed))

    # Each process, and each resumed part of a run, draws other examples.
    stream = hash((seed, ranks.rank, folder.resumed["steps"] if folder.resumed else 0)) % 2**32
    batches = PoleBatches([scan.labelled for scan in training], recipe, Random(stream, device))
    trained_on = [scan for scan in training if scan.truth is not None]
    sparse = any(scan.labelled.sparse for scan in training)
    anchor = None
    if start_from and fine_tuning:
        # Weights that fit a few new scans wholly have forgotten the old ones, so each side counts by its scans.
        earlier = start_from.record.get("scans_behind", start_from.record.get("training_scans", 0))
        model.record["scans_behind"] = max(earlier, len(training))
        anchor = None if recipe.learning_rate else (start_from, len(training) / (len(training) + earlier))
    selection = Selection(
        model, validation, trained_on, recipe, has_to_beat_start=fine_tuning, sparse=sparse, anchor=anchor
    )
    return PoleTrainer(model, batches, selection, budget, folder, ranks, fine_tuning=fine_tuning, **engine_options)


def _first_model(sources: Sources, recipe: Recipe, start: Model | None, folder: RunFolder, seed: int) -> Model:
    """A resumed run keeps its weights and description, and the network that was the default when it began."""
    current = folder.resumed and folder.resumed["current"]
    network = current["description"]["network"] if current else DEFAULT_NETWORK
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = starting_model(sources.classes, recipe, start, lambda: sources_window(sources), network)
    if current:
        with naming(folder.checkpoint_path):
            model.load_state_dict(current["model"])
            model.description = build(Description, current["description"], "description")
    return model


def _data_digest(training: Sequence[LoadedScan]) -> str:
    """It tells one training set from another even after the files have moved."""
    counts = torch.stack([scan.labelled.voxel_counts for scan in training]).cpu()
    return hashlib.sha256(counts.numpy().tobytes()).hexdigest()[:16]


def _check_resumed(folder: RunFolder, key: str, value: object, otherwise: str) -> None:
    """The seed decides who is held out, and `start_from` the learning rate. `otherwise` may show the earlier value."""
    if folder.resumed and (before := folder.resumed["current"]["record"].get(key, value)) != value:
        raise InputError(f"{folder.checkpoint_path}: that run had {otherwise.format(before)}")


def _follow_labels(
    model: Model, training: Sequence[LoadedScan], recipe: Recipe, block: tuple[int, ...], *, derive: bool
) -> None:
    """Settle what the recipe leaves open: whether the scans are mirrored, and if `derive` search and cleanup."""
    pieces, described = [scan.pieces for scan in training], model.description
    if recipe.mirror is None and not look_mirrored(pieces, mirror_pairs(model.classes, None) or []):
        for scan in training:
            scan.labelled.mirrored = None
    if derive:
        described = replace(
            described, search=derive_search(pieces, block), cleanup=derive_cleanup(pieces, model.classes)
        )
    cleanup = dict.fromkeys(model.classes, recipe.cleanup) if recipe.cleanup else described.cleanup
    model.description = replace(described, search=recipe.search or described.search, cleanup=cleanup)
