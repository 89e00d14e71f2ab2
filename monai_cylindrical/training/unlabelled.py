"""Learning from scans without labels: the model labels them partway through training, and then trains on them too."""

import logging
import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from monai_cylindrical.batch.inputs import find_inputs
from monai_cylindrical.datasets.labels import renumber
from monai_cylindrical.datasets.patients import of_other_patients
from monai_cylindrical.datasets.sources import Sources
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.read import read_scan
from monai_cylindrical.model import Model
from monai_cylindrical.sampling.labelled_scan import LabelledScan
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.training import budget
from monai_cylindrical.training.data import TrainingScan, load_case
from monai_cylindrical.training.pipeline import ScanSteps

logger = logging.getLogger(__name__)

FIRST_ROUND = 0.35
"""The share of the budget that is spent on the labelled scans alone."""

LABELLING, MODEL_LABELLED = 0.2, 0.6
"""The most of the budget that labelling more scans may take, and their share of the examples."""

_MOST_SCANS = 200  # bounds the memory


def find_unlabelled(given: str | Path | Sequence[str | Path], sources: Sources, seed: int) -> Iterator[Path]:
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
    others = of_other_patients(random.Random(seed).sample(candidates, len(candidates)), than=sources.val)
    if (first := next(others, None)) is None:
        raise InputError(f"{given}: it holds no scan but those that are labelled, or are of a patient who validates")
    return (Path(case["image"]) for case in chain([first], others))


def model_labelled(
    paths: Iterable[Path], steps: ScanSteps, like: LabelledScan, model: Model, deadline: float
) -> list[TrainingScan]:
    """As many of the scans as there is time for, and at least one, with the model's cleaned label maps.

    The cleanup is what the model learns from: it makes background of look-alikes that the network fell for.
    """
    scans: list[TrainingScan] = []
    for path in paths:
        if len(scans) == _MOST_SCANS or (scans and budget.now() > deadline):
            break
        try:
            scan = read_scan(path, model.modality)
            blank = np.zeros_like(scan.voxels, np.uint8)
            built = steps.build(load_case(steps, {"image": path}, scan, blank))
            labelled = like.on(built["label"].prepared, predicted_channels(model, built["label"].prepared))
        except InputError as error:
            logger.warning("left out of the unlabelled scans: %s", error)
            continue
        scans.append(TrainingScan(built | {"label": labelled}, {}))
    logger.info("the model has labelled %d scans, and now trains on them too", len(scans))
    return scans


def predicted_channels(model: Model, prepared: PreparedScan) -> np.ndarray:
    """The model's label map, with channels in place of its ids."""
    channels = {label: channel for channel, label in enumerate(model.classes, start=1)}
    return renumber(model.predict(prepared).labels, channels)
