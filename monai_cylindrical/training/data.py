"""From the folders that a user names to scans that are ready to train on."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from monai_cylindrical.classes import Classes, split_side, twins
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.labels import Case, read_case
from monai_cylindrical.datasets.loading import load_cases
from monai_cylindrical.datasets.sources import Sources
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.geometry.poles import UNLABELLED
from monai_cylindrical.model_file.description import Description
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.training.labelled_scan import LabelledScan
from monai_cylindrical.training.recipe import Recipe
from monai_cylindrical.training.survey import Pieces, derive_window, find_pieces, value_ranges
from monai_cylindrical.window import Window

_SCANS_FOR_WINDOW = 5


@dataclass(frozen=True, eq=False)
class LoadedScan:
    """A scan with its labels on the working grid, and its organs on its own grid for scoring.

    Attributes:
        truth: channels on the scan's own grid, as `Labelling.channels` gives them. Only if it is to be scored.
    """

    name: str
    labelled: LabelledScan
    pieces: dict[int, Pieces]
    truth: np.ndarray | None


def sources_window(sources: Sources) -> Window:
    """From a few of the training scans, since the others are not kept in Hounsfield units."""

    def ranges(case: Case) -> np.ndarray | None:
        with suppress(InputError):  # `load_scans` reports it, along with every other problem
            scan, labels = read_case(case, sources.classes, **sources.labelling.reading)
            return value_ranges(scan, sources.labelling.channels(labels, sources.classes))
        return None

    with ThreadPoolExecutor(2) as pool:
        found = pool.map(ranges, sources.train[:: -(-len(sources.train) // _SCANS_FOR_WINDOW)])
    return derive_window([each for each in found if each is not None])


def load_scans(
    sources: Sources,
    scored: Sequence[Case],
    description: Description,
    recipe: Recipe,
    block: tuple[int, ...],
    device: torch.device,
    *,
    all_classes: bool = True,
) -> tuple[list[LoadedScan], list[LoadedScan]]:
    """The training and the validation scans. Those that are among `scored` keep their `truth`."""
    nest, classes = description.nest, sources.classes
    reach_ijk, block_reach_ijk = recipe.augmentation.reach_ijk(nest, block)
    pairs, scored_paths = mirror_pairs(classes, recipe.mirror), {Path(case["image"]) for case in scored}
    val_paths = {Path(case["image"]) for case in sources.val}

    def prepare(scan: Scan, labels: np.ndarray) -> LoadedScan:
        with naming(scan.path or "scan"):
            prepared = PreparedScan.of(scan, nest, description.window, device, reach_ijk)
            truth = thick = sources.labelling.channels(labels, classes)
            if sources.labelling != Labelling():
                if scan.path in val_paths and truth.min() == UNLABELLED:
                    raise InputError("none of its voxels is labelled, so it cannot be validated on")
                thick = thicken(truth, 1 / np.linalg.norm(prepared.grid.ijk_from_scan[:3, :3], axis=0))
            on_grid = prepared.grid.labels(thick, outside=UNLABELLED)
            labelled = LabelledScan(prepared, on_grid, block, reach_ijk=block_reach_ijk, mirror_pairs=pairs)
        return LoadedScan(str(scan.path), labelled, find_pieces(labelled), truth if scan.path in scored_paths else None)

    reading = sources.labelling.reading
    return load_cases(sources.train, sources.val, classes, prepare, all_classes=all_classes, **reading)


def mirror_pairs(classes: Classes, mirror: bool | None) -> list[tuple[int, int]] | None:
    """The channels that a mirror exchanges, or None if it must not be used."""
    channel = {label: index for index, label in enumerate(classes, start=1)}
    pairs = [(channel[left], channel[right]) for left, right in twins(classes)]
    paired = {label for pair in twins(classes) for label in pair}
    if mirror and (alone := [name for label, name in classes.items() if label not in paired and split_side(name)[1]]):
        raise InputError(
            f"mirror: {alone[0]!r} has no twin on the other side, so a mirror image would be labelled wrongly"
        )
    return pairs if mirror or (mirror is None and len(paired) == len(classes)) else None


def thicken(channels: np.ndarray, voxels_per_step: np.ndarray) -> np.ndarray:
    """Spread labels into unlabelled neighbours, so that a thin slice is not lost between the working grid's."""
    channels = channels.copy(order="K")
    for axis, voxels in enumerate(voxels_per_step):
        planes = np.moveaxis(channels, axis, 0)
        for turn in range(math.ceil(voxels - 0.01) - 1):
            into, beside = (planes[1:], planes[:-1]) if turn % 2 else (planes[:-1], planes[1:])
            np.copyto(into, beside, where=into == UNLABELLED)
    return channels
