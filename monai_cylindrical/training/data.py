"""From the folders that a user names to scans that are ready to train on."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from monai_cylindrical.classes import Classes, parse_classes, split_side, twins
from monai_cylindrical.datasets.labels import read_case
from monai_cylindrical.datasets.loading import Case, DataSet, find_dataset, load_cases, split_patients
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.geometry.poles import UNLABELLED
from monai_cylindrical.model_file.description import Description
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.settings import check_range
from monai_cylindrical.training.labelled_scan import LabelledScan
from monai_cylindrical.training.recipe import Recipe
from monai_cylindrical.training.sparse import Labelling, thicken
from monai_cylindrical.training.survey import Pieces, derive_window, find_pieces, value_ranges
from monai_cylindrical.window import Window

_SCANS_FOR_WINDOW = 5
Names = Mapping[Any, str] | Sequence[str] | str
Source = str | Path | Sequence[Case]


@dataclass(frozen=True)
class Sources:
    """The cases to train and to validate on, and what their labels mean."""

    train: list[Case]
    val: list[Case]
    classes: Classes
    labelling: Labelling = field(default_factory=Labelling)

    @classmethod
    def find(
        cls,
        dataset: Source | None,
        validation: Source | None = None,
        *,
        classes: Names | None = None,
        default_classes: Names | None = None,
        labelling: Labelling | None = None,
        val_fraction: float = 0.2,
        seed: int = 0,
    ) -> "Sources":
        """From folders, datalists or lists of cases. Without `validation`, patients are split off.

        Names are `classes`, or else the data set's own, or else `default_classes`.
        """
        if not dataset:
            raise InputError("nothing to train on: pass --dataset_dir with a folder that holds images/ and labels/")
        found, labelling = _dataset(dataset), labelling or Labelling()
        named_sets = [(dataset, found)]
        if validation is not None:
            named_sets.append((validation, held_out := _dataset(validation)))
            train, val = found.cases, held_out.cases
        elif found.validation:
            train, val = found.cases, found.validation
        else:
            train, val = split_patients(found.cases, check_range("val_fraction", val_fraction, 0, 0.9), seed)
        if not (names := classes or found.classes or default_classes):
            raise InputError(
                "the data set does not name its classes: pass classes, such as 'liver, spleen' for 1 and 2"
            )
        named = parse_classes(names)
        check_range("the number of classes", len(named), 1, UNLABELLED - 1)
        for source, each in named_sets:
            each.check_ids(named, source)
        if found.ignore and labelling.extra_id is None:
            labelling = Labelling(found.ignore, None, labelling.labelled_slices_only)
        return cls(train, val, named, labelling)

    def window(self) -> Window:
        """From a few of the training scans, since the others are not kept in Hounsfield units."""

        def ranges(case: Case) -> np.ndarray | None:
            with suppress(InputError):  # `load_scans` reports it, along with every other problem
                scan, labels = read_case(case, self.classes, **self.labelling.reading)
                return value_ranges(scan, self.labelling.channels(labels, self.classes))
            return None

        with ThreadPoolExecutor(2) as pool:
            found = pool.map(ranges, self.train[:: -(-len(self.train) // _SCANS_FOR_WINDOW)])
        return derive_window([each for each in found if each is not None])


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


def _dataset(source: Source) -> DataSet:
    return find_dataset(source) if isinstance(source, str | Path) else DataSet([dict(case) for case in source])
