"""Whether a context network joins a run, and how it is then trained."""

import logging
from collections.abc import Sequence
from statistics import median

from monai_cylindrical.classes import Classes
from monai_cylindrical.errors import InputError
from monai_cylindrical.model import Model
from monai_cylindrical.networks import DEFAULT_NETWORK
from monai_cylindrical.networks.arithmetic import matmul_dtype
from monai_cylindrical.sampling.block_source import Anatomy
from monai_cylindrical.segmentation.context import Context
from monai_cylindrical.training.batches import PoleBatches
from monai_cylindrical.training.budget import Budget
from monai_cylindrical.training.context import ContextRehearsal, ContextTraining
from monai_cylindrical.training.data import Scans
from monai_cylindrical.training.plan import Plan
from monai_cylindrical.training.rehearsal import Rehearsal
from monai_cylindrical.training.survey import COMPACT, Pieces, lesion_hosts

logger = logging.getLogger(__name__)

_LEAST_MINUTES, _LEAST_EPOCHS = 5, 30  # with less, the cylinders are still learning and need all of the time
_LEAST_SCANS = 3
_SHARED_SETTINGS = {"window", "mirror", "cleanup", "patience", "validate_every"}  # these hold for both networks
_ROUND = 0.25  # a stomach is more compact than this, and a pancreas or a vessel less
_INSIDE = 0.6  # of a class's surface: a tumour has more of it against its organ, and a gallbladder less
_LEAST_BULKY_ML = 100


def settle_context(plan: Plan, model: Model, scans: Scans, budget: Budget, *, default_steps: bool) -> bool:
    """Give the model the context network that it is to be trained with, and say whether that must prove itself.

    Args:
        default_steps: the config's augmentation is the default, and it has no transforms on the patches.
    """
    asked, own = plan.recipe.context, model.description.context
    if plan.keeps_description:
        if asked is False and not plan.folder.resumed:
            model.set_context(None)
        elif asked not in (None, own is not None, own):
            raise InputError(f"recipe#context differs from that of {plan.earlier_name}: leave it out")
    elif asked or (asked is None and default_steps and _is_worth_it(plan, model, scans, budget)):
        model.set_context(asked if isinstance(asked, Context) else Context())
        logger.info("a context network trains too%s", "" if asked else ", and stays if it validates better")
    return bool(model.context and asked is None and scans.held_out and not plan.fine_tuning)


def _is_worth_it(plan: Plan, model: Model, scans: Scans, budget: Budget) -> bool:
    is_long = (budget.seconds or 60 * _LEAST_MINUTES) >= 60 * _LEAST_MINUTES
    is_long &= (budget.epochs or _LEAST_EPOCHS) >= _LEAST_EPOCHS
    is_default = plan.recipe.given <= _SHARED_SETTINGS and model.description.network["name"] == DEFAULT_NETWORK
    whole = sum(not scan.labelled.sparse for scan in scans.training)
    return is_long and is_default and model.description.suits_context and whole >= _LEAST_SCANS and bool(scans.held_out)


def context_training(plan: Plan, model: Model, batches: PoleBatches, keep: float) -> ContextTraining | None:
    """On the scans of `batches`. Only the first process trains it, since that alone scores and saves the model."""
    if model.context is None or plan.ranks.rank:
        return None
    anatomy = derive_anatomy([scan.pieces for scan in batches.scans], plan.classes)
    dtype = matmul_dtype(model.context, model.device, float32=model.description.search.float32)
    training = model.context, batches.scans, anatomy, dtype, batches.random
    if not plan.fine_tuning:
        return ContextTraining(*training)
    return ContextRehearsal(*training, batches.correction if isinstance(batches, Rehearsal) else lambda: None, keep)


def derive_anatomy(scans: Sequence[dict[int, Pieces]], classes: Classes) -> Anatomy:
    """A lesion is painted only in a large organ, and only if no class lies inside it, as a labelled tumour would."""
    seen = {channel: [scan[channel] for scan in scans if channel in scan] for channel in set().union(*scans)}
    round_ones = [channel for channel, found in seen.items() if median(each.compactness for each in found) > _ROUND]
    bulky_ones = [
        channel
        for channel, found in seen.items()
        if median(each.compactness for each in found) > COMPACT
        and median(each.voxels[0] * each.voxel_ml for each in found) > _LEAST_BULKY_ML
    ]
    hosts = [channel for channel in lesion_hosts(scans, classes, most_contact=_INSIDE) if channel in bulky_ones]
    return Anatomy(len(classes) + 1, round_ones, hosts, bulky_ones)
