"""What the peers share with us: the way from a scan to an even grid, and back through the same cleanup."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch

from benchmarks.compare.job import Job
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.load_cases import load_cases
from monai_cylindrical.geometry.boxes import as_box
from monai_cylindrical.geometry.cylinder import Cylinder, Nest
from monai_cylindrical.sampling.labelled_scan import LabelledScan
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.cleanup import Cleanup, to_prediction
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.training.budget import Budget
from monai_cylindrical.training.mirroring import mirror_pairs
from monai_cylindrical.training.survey import Pieces, derive_cleanup, find_pieces
from monai_cylindrical.window import AnyWindow, ScanWindow, Window


@dataclass(frozen=True, eq=False)
class LoadedScan:
    """`truth` holds the channels on the scan's own grid."""

    labelled: LabelledScan
    pieces: dict[int, Pieces]
    truth: np.ndarray


def load_volumes(job: Job) -> list[LoadedScan]:
    """The training scans alone. A peer keeps its last weights, so none of its time goes to validation."""
    labelling = Labelling(labelled_slices_only=job.sparse)

    def prepare(scan: Scan, labels: np.ndarray) -> LoadedScan:
        truth = labelling.channels(labels, job.classes)
        labelled = LabelledScan.of(PreparedScan.of(scan, _nest(job), _window(job)), truth, (1, 1, 1), reach_ijk=None)
        labelled.mirror(mirror_pairs(job.classes, None))
        return LoadedScan(labelled, find_pieces(labelled), truth)

    return load_cases(job.train, [], job.classes, prepare, modality=job.modality, other_labels="background")[0]


def progress_of_steps(budget: Budget) -> Iterator[float]:
    """For each step until the time is up, the share of it that is spent."""
    budget.begin_steps()
    while (progress := budget.progress(budget.least_steps, 1, 0)) < 1:  # by the clock alone
        yield progress


def save_peer(job: Job, scans: Sequence[LoadedScan], **content: Any) -> None:
    """With the rules that we would derive from these scans."""
    rules = derive_cleanup([scan.pieces for scan in scans], job.classes)
    torch.save({"cleanup": {label: asdict(rule) for label, rule in rules.items()}, **content}, job.model_path)


def load_peer(job: Job) -> dict[str, Any]:
    return torch.load(job.model_path, weights_only=True)


def segmenter(
    job: Job, saved: Mapping[str, Any], logits: Callable[[torch.Tensor], torch.Tensor]
) -> Callable[[Scan], np.ndarray]:
    """`logits` gives all channels for a uint8 volume of the window's levels."""
    rules = {label: Cleanup(**rule) for label, rule in saved["cleanup"].items()}

    @torch.no_grad()
    def segment(scan: Scan) -> np.ndarray:
        prepared = PreparedScan.of(scan, _nest(job), _window(job))
        probabilities = logits(prepared.image).float().contiguous().softmax(dim=0)
        found = [(as_box((0, 0, 0), prepared.grid.shape), probabilities)]
        empty = np.zeros(scan.voxels.shape, np.uint8, order="F")
        return to_prediction(found, prepared.grid, job.classes, rules, empty).labels

    return segment


def _nest(job: Job) -> Nest:
    """A single sample: only its grid matters."""
    return Nest((Cylinder((0,), (0,), 1),), (job.settings["voxel_mm"],) * 3)


def _window(job: Job) -> AnyWindow:
    return Window() if job.modality == "CT" else ScanWindow()
