"""`segment`: the one implementation behind the command line, the Python call and the bundle."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from monai_cylindrical.batch.job import Fetched, Job
from monai_cylindrical.batch.ledger import Ledger
from monai_cylindrical.batch.plan import distinct_names, find_inputs
from monai_cylindrical.batch.progress import follow
from monai_cylindrical.batch.ranks import Ranks
from monai_cylindrical.batch.segmenter import Segmenter, load_model
from monai_cylindrical.errors import InputError
from monai_cylindrical.reports.page import write_page
from monai_cylindrical.reports.results import Run, ScanResult
from monai_cylindrical.reports.tables import write_volumes_csv, write_volumes_json

logger = logging.getLogger(__name__)

_REPORTS = {"volumes.csv": write_volumes_csv, "volumes.json": write_volumes_json, "report.html": write_page}


class ScansFailedError(InputError):
    """Some scans failed and the rest are done. The message has a line for each failure, and `run` has all results."""

    def __init__(self, message: str, run: Run) -> None:
        super().__init__(message)
        self.run = run

    def __reduce__(self) -> tuple[type, tuple[str, Run]]:
        return type(self), (str(self), self.run)


def segment(
    inputs: str | Path | Iterable[str | Path],
    output_dir: str | Path,
    *,
    model: str | Path | Segmenter | None = None,
    device: str | None = None,
    previews: bool = True,
    masks: bool = False,
    probabilities: bool = False,
    seg_nrrd: bool = False,
    dicom_seg: bool = False,
) -> Run:
    """Segment scans, and write `NAME_seg.nii.gz` for each, with a table and a web page for them all.

    Scans that an earlier call finished are skipped. Under `torch.distributed` every process must make the same call,
    and they share the scans.

    Args:
        inputs: one or more scans, or folders to search for scans.
        output_dir: created if need be. Files in it that we did not write, or that were edited, are never replaced.
        model: a model file or a loaded `Model`. By default, the shipped kidney model.
        device: where a model file is loaded. By default a GPU if there is one.
        previews: a picture of each result, also shown in the page.
        masks, probabilities: a NIfTI file for each class.
        seg_nrrd: a segmentation for 3D Slicer.
        dicom_seg: a DICOM SEG for each scan that is DICOM.

    Raises:
        InputError: before any work, if the inputs, the model or the output folder cannot be used.
        ScansFailedError: after all other scans are done, if some could not be.
    """
    paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(path) for path in inputs]
    wanted = dict(preview=previews, masks=masks, probabilities=probabilities, seg_nrrd=seg_nrrd, dicom_seg=dicom_seg)
    kinds = ["label_map", *(kind for kind, is_wanted in wanted.items() if is_wanted)]
    ranks, ledger = Ranks(), Ledger(Path(output_dir))
    jobs = ranks.share(ranks.on_first(lambda: _plan(paths, kinds, ledger)))
    with ThreadPoolExecutor(1, "reader") as reader:
        ahead = [reader.submit(job.fetch, None) for job in jobs[:1]]  # while torch is imported
        loaded = ranks.on_each(lambda: load_model(model, ranks.device(device)))
        ranks.on_each(ledger.prepare)
        mine = follow(_work(jobs, ahead, reader, loaded), len(jobs), bar=ranks.rank == 0)

    run = Run(ledger.folder, loaded.digest, tuple(ranks.merge(mine)))
    problems = [result.error for result in mine if result.error]
    try:
        ranks.on_first(lambda: _report(run, ledger))
    except (InputError, OSError) as error:
        problems.append(f"{ledger.folder}: the table and the page cannot be written: {error}")
    if problems or run.failed:
        raise ScansFailedError("\n".join(problems) or f"{len(run.failed)} failed in other processes", run)
    return run


def _plan(inputs: list[Path], kinds: list[str], ledger: Ledger) -> list[Job]:
    scans = find_inputs(inputs)
    if "dicom_seg" in kinds and ledger.folder.resolve() in map(Path.resolve, scans):
        raise InputError(f"{ledger.folder}: a DICOM SEG must not go among a scan's slices: choose another folder")
    ledger.check_free(_REPORTS)
    return [Job(scan, name, kinds, ledger) for scan, name in zip(scans, distinct_names(scans), strict=True)]


def _work(
    jobs: Sequence[Job], ahead: list[Future[Fetched]], reader: ThreadPoolExecutor, model: Segmenter
) -> Iterator[ScanResult]:
    """Run the jobs in turn, with only the next one being read meanwhile: at most two scans are in memory."""
    for index, job in enumerate(jobs):
        if index + 1 < len(jobs):
            ahead.append(reader.submit(jobs[index + 1].fetch, model))
        yield job.run(lambda: ahead.pop(0).result(), model)


def _report(run: Run, ledger: Ledger) -> None:
    ledger.publish({name: partial(write, run=run) for name, write in _REPORTS.items()})
    logger.info("%s: see %s", run.summary(), ledger.folder / "report.html")
