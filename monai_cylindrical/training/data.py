"""From the cases of a run to scans that are ready to train on."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from nibabel.affines import voxel_sizes

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.datasets.labels import Case, case_name, read_case
from monai_cylindrical.datasets.load_cases import load_cases
from monai_cylindrical.datasets.outlines import Outlines, find_outlines
from monai_cylindrical.datasets.sources import Sources
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.sampling.labelled_scan import LabelledScan
from monai_cylindrical.scan import Modality, Scan
from monai_cylindrical.training.pipeline import Data, ScanSteps, TrainingSteps
from monai_cylindrical.training.survey import Pieces, derive_window, find_pieces, value_ranges
from monai_cylindrical.transforms.chains import changing_the_image
from monai_cylindrical.transforms.images import as_labels, one_channel
from monai_cylindrical.transforms.load import already_read
from monai_cylindrical.window import Window

_SCANS_FOR_WINDOW = 5


@dataclass(eq=False)
class TrainingScan:
    """
    Attributes:
        built: the case after the pyramid's step.
        loaded: the case before the first random step, if there is one before the pyramid.
        outlines: by channel, if a few slices are painted.
        unpainted: the channels that may lie in what its label gives as background.
    """

    built: Data
    pieces: dict[int, Pieces]
    loaded: Data | None = None
    outlines: dict[int, list[Outlines]] = field(default_factory=dict)
    unpainted: Sequence[int] = ()

    @property
    def labelled(self) -> LabelledScan:
        return self.built["label"]


@dataclass(frozen=True, eq=False)
class ScoredScan:
    """A scan as inference would get it.

    Attributes:
        truth: channels on the image's own grid, as `LoadLabeld` gives them.
        unpainted: the channels that `truth` says nothing of.
    """

    labelled: LabelledScan
    truth: np.ndarray
    unpainted: Sequence[int] = ()


@dataclass(frozen=True, eq=False)
class Scans:
    """
    Attributes:
        trained_on: those of `training` that are scored too.
    """

    training: list[TrainingScan]
    held_out: list[ScoredScan]
    trained_on: list[ScoredScan]


def window_for(sources: Sources, modality: Modality, steps: ScanSteps) -> Window:
    """From a few of the training scans, since only pyramids are kept of them all."""

    def ranges(case: Case) -> np.ndarray | None:
        with suppress(InputError):  # `load_scans` reports it, along with every other problem
            scan, labels = read_case(case, sources.classes, modality=modality, **sources.labelling.reading)
            loaded = load_case(steps, case, scan, labels)
            return value_ranges(one_channel(loaded["image"]).cpu().numpy(), as_labels(loaded["label"]).cpu().numpy())
        return None

    with ThreadPoolExecutor(_threads(steps)) as pool:
        found = pool.map(ranges, sources.train[:: -(-len(sources.train) // _SCANS_FOR_WINDOW)])
    return derive_window([each for each in found if each is not None])


def load_scans(
    sources: Sources,
    modality: Modality,
    train: TrainingSteps,
    validate: ScanSteps,
    also_scored: Sequence[Case],
    *,
    all_classes: bool,
) -> Scans:
    """Check every case, and run it through its steps up to the pyramid."""
    cases = {Path(case_name(case)): case for case in (*sources.train, *sources.val)}
    held_out, scored = ({Path(case_name(case)) for case in each} for each in (sources.val, also_scored))
    one_at_a_time = Lock() if _threads(train) == 1 else nullcontext()

    def to_score(loaded: Data, labelled: LabelledScan | None = None) -> ScoredScan:
        unpainted = sources.labelling.unpainted(_truth(loaded), sources.classes)
        return ScoredScan(labelled or validate.build(loaded)["label"], _truth(loaded), unpainted)

    def prepare(scan: Scan, labels: np.ndarray) -> tuple[TrainingScan | None, ScoredScan | None]:
        path = Path(scan.path or "")
        read = cases[path], scan, labels
        with naming(path), one_at_a_time:
            if path in held_out:
                if _truth(loaded := load_case(validate, *read)).min() == UNLABELLED:
                    raise InputError("none of its voxels is labelled, so it cannot be validated on")
                return None, to_score(loaded)
            loaded = load_case(train, *read)
            # Random steps wait until the scans are in order again, so that a seed repeats them.
            built = validate.build(load_case(validate, *read)) if train.afresh else train.build(loaded)
            ready = TrainingScan(built, find_pieces(built["label"]), loaded if train.afresh else None)
            ready.unpainted = sources.labelling.unpainted(_truth(loaded), sources.classes)
            if not train.afresh:  # a random step would move the scan away from them
                grid = ready.labelled.prepared.grid
                ready.outlines = find_outlines(_truth(loaded), voxel_sizes(grid.ras_from_ijk @ grid.ijk_from_scan))
            if path not in scored:
                return ready, None
            return ready, to_score(load_case(validate, *read)) if train.afresh else to_score(loaded, ready.labelled)

    reading: dict[str, Any] = sources.labelling.reading | {"modality": modality, "all_classes": all_classes}
    training, validation = load_cases(sources.train, sources.val, sources.classes, prepare, **reading)
    return Scans(
        [scan for scan, _ in training if scan],
        [scan for _, scan in validation if scan],
        [scan for _, scan in training if scan],
    )


def _threads(steps: ScanSteps) -> int:
    """MONAI does not promise that a transform can run in two threads at once."""
    return 1 if steps.afresh or changing_the_image(steps.once) else 2


def load_case(steps: ScanSteps, case: Case, scan: Scan, labels: np.ndarray) -> Data:
    """A case that has been read, after the steps that run once."""
    label_map = Scan(labels, scan.ras_from_ijk, modality=None)
    return steps.load(already_read({"label": label_map} | case, steps.once, image=scan, label=label_map))


def _truth(loaded: Data) -> np.ndarray:
    return as_labels(loaded["label"]).cpu().numpy()
