"""From the parts that a config has built to a trainer that is ready to run."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from monai.data import Dataset
from monai.handlers import CheckpointLoader, LrScheduleHandler
from torch import nn
from torch.optim import Optimizer

from monai_cylindrical import __version__
from monai_cylindrical.datasets.labels import case_name
from monai_cylindrical.errors import InputError, TransformError, naming
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.model import Model
from monai_cylindrical.model_file.description import OWN_NETWORK, Description, Requirement
from monai_cylindrical.networks import evaluating, probe
from monai_cylindrical.sampling.augmentation import as_augmentation
from monai_cylindrical.segmentation.cleanup import Cleanup
from monai_cylindrical.segmentation.search import Search
from monai_cylindrical.settings import overridden
from monai_cylindrical.training.batches import PoleBatches
from monai_cylindrical.training.budget import Budget
from monai_cylindrical.training.data import Scans, TrainingScan, load_scans, window_for
from monai_cylindrical.training.few_slices import fill_in
from monai_cylindrical.training.joining import context_training, settle_context
from monai_cylindrical.training.loss import PoleLoss
from monai_cylindrical.training.mirroring import look_mirrored, mirror_pairs
from monai_cylindrical.training.odds import derive_odds
from monai_cylindrical.training.pipeline import ScanSteps, TrainingSteps
from monai_cylindrical.training.plan import Plan
from monai_cylindrical.training.rehearsal import Rehearsal
from monai_cylindrical.training.requirements import (
    RECORD_KEY,
    OwnParts,
    first_unmet,
    own_parts,
    requirements,
    settings_of,
)
from monai_cylindrical.training.selection import Selection
from monai_cylindrical.training.split import split_of
from monai_cylindrical.training.starting import inherit
from monai_cylindrical.training.survey import derive_cleanup, derive_search, lesion_hosts
from monai_cylindrical.training.trainer import PoleTrainer
from monai_cylindrical.training.unlabelled import LABELLING, MODEL_LABELLED, model_labelled
from monai_cylindrical.transforms.chains import (
    PatchTransform,
    changing_the_image,
    for_inference,
    run_steps,
    transform_of,
)
from monai_cylindrical.transforms.load import LoadScand
from monai_cylindrical.transforms.rand_poles import RandPoles

logger = logging.getLogger(__name__)

_TRAINING_SCANS_SCORED = 4
_IF_WHOLE = "If it is whole, set labelled_slices_only to False"


def assemble(
    plan: Plan,
    dataset: Dataset,
    val_dataset: Dataset,
    network: nn.Module,
    optimizer: Optimizer,
    loss_function: Any,
    max_epochs: int | None,
    train_handlers: Sequence[Any],
    copy_digest: str = "",
    **engine_options: Any,
) -> PoleTrainer:
    """Check that the parts fit together, and read the scans.

    Args:
        copy_digest: names the run's copy of the user's own parts, if it keeps one.
        engine_options: for MONAI's `SupervisedTrainer`.
    """
    budget = Budget(plan.minutes, max_epochs, plan.started)
    train = TrainingSteps(transform_of(dataset), "train#preprocessing")
    validate = ScanSteps(transform_of(val_dataset), "validate#preprocessing")
    plan.check_recipe_is_used()
    _check_alike(train, validate)
    _check_optimises(optimizer, network)
    handlers = _usable(train_handlers, plan)
    loss = PoleLoss(loss_function) if type(loss_function).__module__.startswith("monai.") else loss_function
    own = learnt_parts(plan, dataset.transform, network)
    own_settings = {RECORD_KEY: [settings_of(part) for _, part in own], "copy": copy_digest} if own else {}
    _check_has_earlier_parts(plan, own, copy_digest)

    with plan.folder.replacing():
        model, block = _first_model(plan, train, network, requirements(own, copy_digest))
        for steps in (train, validate):
            steps.settle(model.description.window, block, train.augmentation, plan.device)
        scans = plan.ranks.on_each(lambda: _read(plan, train, validate))
        _check_works_without_label(plan, changing_the_image([train.once, train.afresh]))
        model.record = _record(plan, scans.training) | own_settings
        # Each process, and each resumed part of a run, draws other examples.
        stream = hash((plan.seed, plan.ranks.rank, plan.folder.resumed["steps"] if plan.folder.resumed else 0)) % 2**32
        train.seed(stream)
        default_steps = train.augmentation == as_augmentation(None, plan.modality) and not train.on_patches
        on_trial = settle_context(plan, model, scans, budget, default_steps=default_steps)
        keep = _weight_of_labels(plan, len(scans.training))
        # A model that is being corrected knows more of an organ's shape than a few outlines tell.
        asked = plan.recipe.fill_in if keep == 1 else bool(plan.recipe.fill_in)
        # The context network would take a class that is not filled in for background.
        training = fill_in(scans.training, plan.classes, asked, in_part=model.context is None)
        _follow_labels(plan, model, training, train.poles, block)
        names = ", ".join(f"{label}: {name}" for label, name in plan.classes.items())
        logger.info("training on %d scan%s for %s", len(scans.training), "s" * (len(scans.training) > 1), names)
        sparse = any(scan.labelled.sparse for scan in training)
        selection = Selection(
            model,
            scans.held_out,
            scans.trained_on,
            plan.recipe,
            sparse=sparse,
            fine_tuning=plan.fine_tuning,
            context_on_trial=on_trial,
        )
        drawing, label_more = (training, train, plan.recipe.batch, Random(stream, plan.device)), None
        unlabelled = partial(model_labelled, plan.unlabelled, validate, training[0].labelled)
        batches: PoleBatches
        if plan.start and keep < 1:
            if plan.recipe.mistakes and "mistakes" in plan.recipe.given:
                raise InputError("recipe#mistakes has no effect in fine-tuning, which draws poles near the corrections")
            batches = rehearsal = Rehearsal(*drawing, model, plan.start, keep, loss)
            loss = rehearsal.loss
            if plan.unlabelled:
                batches.add(unlabelled(rehearsal.earlier, budget.deadline_in(LABELLING)), MODEL_LABELLED)
        else:
            batches, label_more = PoleBatches(*drawing), partial(unlabelled, model) if plan.unlabelled else None
        engine_options.update(optimizer=optimizer, train_handlers=handlers, loss_function=loss)
        return PoleTrainer(
            plan,
            model,
            batches,
            selection,
            budget,
            label_more,
            context_training(plan, model, batches, keep),
            **engine_options,
        )


def learnt_parts(plan: Plan, preprocessing: Any, network: nn.Module | None) -> OwnParts:
    """Those of the user's own that the model will need at inference too."""
    steps = TrainingSteps(preprocessing, "train#preprocessing")
    on_scans, on_patches = changing_the_image([steps.once, steps.afresh]), changing_the_image(steps.on_patches)
    return own_parts(on_scans, on_patches, None if network is None or plan.has_made(network) else network)


def _check_has_earlier_parts(plan: Plan, own: OwnParts, copy_digest: str) -> None:
    if plan.earlier and (missing := first_unmet(plan.earlier, own)):
        raise InputError(f"{plan.earlier_name} needs {missing}: train with the config that it was trained with")
    if plan.folder.resumed_model and len(own) != len(plan.folder.resumed_model.description.needs):
        raise InputError(f"{plan.earlier_name} had other transforms: overwrite it, or choose another --output_dir")
    plan.folder.check_resumed(
        "copy", copy_digest, "other code of your own: overwrite it, or choose another --output_dir"
    )


def _check_alike(train: TrainingSteps, validate: ScanSteps) -> None:
    """Validation must show the model what inference will, and that must be what it has learnt."""
    if validate.afresh or validate.after:
        raise InputError("validate#preprocessing must end with BuildPyramidd, and have no random transform")
    if (train.nest, train.window) != (validate.nest, validate.window):
        raise InputError(
            "BuildPyramidd must have one nest and window in train#preprocessing and validate#preprocessing"
        )
    one, other = (settings_of(changing_the_image([steps.once, steps.afresh])) for steps in (train, validate))
    if one != other:
        raise InputError(
            "train#preprocessing and validate#preprocessing differ in a transform that is not random: add it to both,"
            " or to scan_transforms"
        )


def _check_optimises(optimizer: Optimizer, network: nn.Module) -> None:
    if not isinstance(network, nn.Module) or not isinstance(optimizer, Optimizer):
        raise InputError("expected network to be a torch module, and optimizer a torch optimiser")
    if not {id(each) for group in optimizer.param_groups for each in group["params"]} & set(
        map(id, network.parameters())
    ):
        raise InputError("the optimizer has none of the network's weights: give it $@network.parameters()")


def _usable(handlers: Sequence[Any], plan: Plan) -> list[Any]:
    """MONAI Label adds a `CheckpointLoader` for the model that the plan starts from anyway."""
    for path in (Path(each.load_path) for each in handlers if isinstance(each, CheckpointLoader)):
        if not plan.start_path or path.resolve() != plan.start_path.resolve():
            raise InputError(f"CheckpointLoader: a model is more than its weights, so give {path} as start_from")
    if any(isinstance(handler, LrScheduleHandler) for handler in handlers):
        raise InputError("the learning rate follows the budget: give recipe#schedule in place of LrScheduleHandler")
    # The saver keeps this setting only in the object that it makes for it.
    if any(getattr(handler, "_key_metric_checkpoint", None) is not None for handler in handlers):
        raise InputError("CheckpointSaver: there is no key metric to save by, and model.pt is already the best model")
    return [handler for handler in handlers if not isinstance(handler, CheckpointLoader)]


def _first_model(
    plan: Plan, train: TrainingSteps, network: nn.Module, needs: tuple[Requirement, ...]
) -> tuple[Model, tuple[int, ...]]:
    """With whatever an earlier one has learnt that still applies, and the block of voxels that its network names."""
    on_patches = PatchTransform(steps) if (steps := changing_the_image(train.on_patches)) else None
    if on_patches:
        on_patches.check(train.nest.patch_shape)
    with evaluating(network):
        whole = nn.Sequential(on_patches or nn.Identity(), network.to(plan.device))
        classes, block = probe(whole, train.nest.patch_shape, plan.device)
    if classes != len(plan.classes) + 1:
        raise InputError(f"the network has {classes} outputs, but there are {len(plan.classes)} classes and background")
    settings = (plan.has_made(network) and plan.network_settings) or {"name": OWN_NETWORK, "block": list(block)}
    window = train.window or window_for(plan.sources, plan.modality, train)
    description = Description(plan.classes, train.nest, window, settings, Search(), {}, plan.modality, needs)
    if plan.earlier:
        description = _in_line_with(plan, description, plan.earlier.description)
    model = Model(description, None, network, on_patches).to(plan.device).eval()
    if plan.folder.resumed_model:
        with naming(plan.folder.checkpoint_path):
            model.load_state_dict(plan.folder.resumed_model.weights)
    elif plan.start:
        inherit(model, plan.start)
    elif plan.recipe.initialize:
        plan.recipe.initialize(network)
    return model, block


def _in_line_with(plan: Plan, new: Description, earlier: Description) -> Description:
    for part in ("nest", "network", "window") if plan.keeps_description else ("nest", "network"):
        if getattr(new, part) != getattr(earlier, part):
            raise InputError(f"the {part} differs from that of {plan.earlier_name}: leave it out")
    return replace(earlier, classes=new.classes, needs=new.needs) if plan.keeps_description else new


def _read(plan: Plan, train: TrainingSteps, validate: ScanSteps) -> Scans:
    sources = plan.sources
    also_scored = sources.train[-_TRAINING_SCANS_SCORED:]
    scans = load_scans(sources, plan.modality, train, validate, also_scored, all_classes=not plan.fine_tuning)
    if not any(scan.labelled.voxel_counts[0] for scan in scans.training):
        raise InputError("no training label marks any background, so the model could only learn to label everything")
    for case, scan in zip(sources.train, scans.training, strict=True):
        if scan.labelled.sparse and not sources.labelling.sparse:
            logger.warning("%s: its label is taken for a few painted slices. %s", case_name(case), _IF_WHOLE)
    return scans


def _check_works_without_label(plan: Plan, on_scans: Sequence[Any]) -> None:
    """A crop around the label, say, would otherwise fail only after training, on the first new scan."""
    if on_scans:
        try:
            run_steps([LoadScand("image", modality=plan.modality), *for_inference(on_scans)], _unlabelled(plan))
        except (InputError, TransformError) as error:
            raise type(error)(f"without a label, as at inference, {error}") from error.__cause__


def _unlabelled(plan: Plan) -> dict[str, Any]:
    return {key: value for key, value in plan.sources.train[0].items() if key != "label"}


def _record(plan: Plan, training: Sequence[TrainingScan]) -> dict[str, Any]:
    # The counts tell one training set from another even after the files have moved.
    counts = torch.stack([scan.labelled.voxel_counts for scan in training]).cpu()
    data = hashlib.sha256(counts.numpy().tobytes()).hexdigest()[:16]
    plan.folder.check_resumed("data", data, "other training labels: overwrite it, or choose another --output_dir")
    record = {"version": __version__, "seed": plan.seed, "fine_tuned": bool(plan.start), "data": data}
    behind = {"scans_behind": max(_scans_behind(plan), len(training))} if plan.fine_tuning else {}
    return record | {"training_scans": len(training), "split": split_of(plan.sources)} | behind


def _scans_behind(plan: Plan) -> int:
    record = plan.start.record if plan.start else {}
    return record.get("scans_behind", record.get("training_scans", 0))


def _follow_labels(
    plan: Plan, model: Model, training: Sequence[TrainingScan], poles: RandPoles, block: tuple[int, ...]
) -> None:
    """Settle what the recipe leaves open: mirroring, where lesions are painted, the search and the cleanup."""
    recipe, pieces, described = plan.recipe, [scan.pieces for scan in training], model.description
    pairs = mirror_pairs(plan.classes, recipe.mirror)
    hosts = lesion_hosts(pieces, plan.classes)
    pairs = pairs if recipe.mirror or look_mirrored(pieces, pairs or []) else None
    for scan in training:
        is_one_sided = any((left in scan.unpainted) != (right in scan.unpainted) for left, right in pairs or ())
        scan.labelled.mirror(None if is_one_sided else pairs)
        scan.labelled.may_have_lesion[hosts] = True
    search, cleanup = described.search, described.cleanup
    if not plan.keeps_description:
        search, cleanup = derive_search(pieces, block), derive_cleanup(pieces, plan.classes)
        # Mined mistakes, and the other voxels of a block, are not drawn by their own class.
        if getattr(poles.sampler, "balances_classes", False) and not poles.mistakes and max(block) == 1:
            dealt = [(scan.labelled, poles.dealer(scan.labelled)) for scan in training]
            search = replace(search, odds=derive_odds(dealt, len(plan.classes)))
    cleanup = {label: overridden(cleanup.get(label, Cleanup()), recipe.cleanup, "cleanup") for label in plan.classes}
    model.description = replace(described, search=overridden(search, recipe.search, "search"), cleanup=cleanup)


def _weight_of_labels(plan: Plan, scans: int) -> float:
    """Against the answers of a model that is fine-tuned. Each side counts by the scans behind it."""
    return plan.recipe.keep or scans / (scans + _scans_behind(plan)) if plan.fine_tuning else 1
