"""Learning from scans without labels: the model labels them partway through training, and then trains on them too."""

import logging
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from monai_cylindrical.batch.plan import find_inputs
from monai_cylindrical.datasets.patients import keep_patients_together
from monai_cylindrical.datasets.sources import Sources
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.read import read_scan
from monai_cylindrical.model import Model
from monai_cylindrical.sampling.labelled_scan import LabelledScan
from monai_cylindrical.training import budget
from monai_cylindrical.training.data import TrainingScan, load_case
from monai_cylindrical.training.pipeline import ScanSteps

logger = logging.getLogger(__name__)

FIRST_ROUND = 0.35
"""The share of the budget that is spent on the labelled scans alone."""

_MOST_SCANS = 200  # bounds the memory


def find_unlabelled(given: str | Path | Sequence[str | Path], sources: Sources, seed: int) -> list[Path]:
    """In a random order, without the labelled scans and any other of a patient who validates."""
    found = find_inputs([Path(given)] if isinstance(given, str | Path) else list(map(Path, given)))
    cases = [*sources.train, *sources.val]
    known = {
        Path(case[key]).resolve()
        for case in cases
        for key in ("image", "label")
        if isinstance(case.get(key), str | Path)
    }
    candidates = [{"image": str(path)} for path in found if path.resolve() not in known]
    _, others = keep_patients_together(sources.val, candidates)
    if not others:
        raise InputError(f"{given}: it holds no scan but those that are labelled, or are of a patient who validates")
    return [Path(case["image"]) for case in random.Random(seed).sample(others, len(others))]


def model_labelled(
    paths: Sequence[Path], model: Model, steps: ScanSteps, like: LabelledScan, deadline: float
) -> list[TrainingScan]:
    """As many of the scans as there is time for, and at least one, with the model's cleaned label maps.

    The cleanup is what the model learns from: it makes background of look-alikes that the network fell for.
    """
    channels, scans = np.zeros(256, np.uint8), list[TrainingScan]()
    channels[list(model.classes)] = range(1, len(model.classes) + 1)
    for path in paths:
        if len(scans) == _MOST_SCANS or (scans and budget.now() > deadline):
            break
        try:
            scan = read_scan(path, model.modality)
            blank = np.zeros_like(scan.voxels, np.uint8)
            built = steps.build(load_case(steps, {"image": path}, scan, blank))
            labelled = like.on(built["label"].prepared, channels[model.predict(built["label"].prepared).labels])
        except InputError as error:
            logger.warning("left out of the unlabelled scans: %s", error)
            continue
        scans.append(TrainingScan(built | {"label": labelled}, {}))
    logger.info("the model has labelled %d of %d scans, and now trains on them too", len(scans), len(paths))
    return scans
