"""`segment`: the one implementation behind the command line, the Python call and the bundle."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from monai_cylindrical.batch.cohort import REPORTS, write_reports
from monai_cylindrical.batch.job import Fetched, Job
from monai_cylindrical.batch.ledger import Ledger
from monai_cylindrical.batch.outputs import DICOM_KINDS
from monai_cylindrical.batch.plan import distinct_names, find_inputs
from monai_cylindrical.batch.progress import follow
from monai_cylindrical.batch.segmenter import Segmenter, load_model, with_only
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.discover import on_disk
from monai_cylindrical.reports.results import Run, ScanResult
from monai_cylindrical.runtime.lock import locked
from monai_cylindrical.runtime.ranks import Ranks

logger = logging.getLogger(__name__)


class ScansFailedError(InputError):
    """Some scans or outputs failed and the rest are done. The message has a line for each, and `run` all results."""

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
    classes: Sequence[str] | str | None = None,
    previews: bool = True,
    masks: bool = False,
    probabilities: bool = False,
    seg_nrrd: bool = False,
    dicom_seg: bool = False,
    rtstruct: bool = False,
    dicom_tags: bool = False,
) -> Run:
    """Segment scans, and write `NAME_seg.nii.gz` for each, with a table and a web page for them all.

    Scans that an earlier call finished are skipped, and the table and page also keep those that only it covered. Under
    `torch.distributed` every process must make the same call, and they share the scans.

    Args:
        inputs: one or more scans, or folders to search for scans.
        output_dir: created if need be. Files in it that we did not write, or that were edited, are never replaced.
        model: "kidneys" (the default), "abdomen", a model file, a bundle's folder or a loaded `Model`.
        device: where a model file is loaded. By default a GPU if there is one.
        classes: the names of those to segment, as a list or joined by commas. By default all of the model's.
        previews: a picture of each result, also shown in the page.
        masks, probabilities: a NIfTI file for each class.
        seg_nrrd: a segmentation for 3D Slicer.
        dicom_seg, rtstruct: a DICOM SEG, or a structure set for radiotherapy, for each scan that is DICOM.
        dicom_tags: add the patient's id, the study's date, the series' description and the UIDs to the table and page.

    Raises:
        InputError: before any work, if the inputs, the model or the output folder cannot be used.
        ScansFailedError: after all other scans are done, if some could not be, or lack an optional output.
    """
    paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(path) for path in inputs]
    wanted = dict(preview=previews, masks=masks, probabilities=probabilities, seg_nrrd=seg_nrrd)
    wanted |= dict(dicom_seg=dicom_seg, rtstruct=rtstruct)
    optional = [kind for kind, is_wanted in wanted.items() if is_wanted]
    ranks, ledger = Ranks(), Ledger(Path(output_dir))
    jobs = ranks.share(ranks.on_first(lambda: _plan(paths, optional, dicom_tags, ledger)))
    with ThreadPoolExecutor(1, "reader") as reader:
        ahead = [reader.submit(job.fetch, None) for job in jobs[:1]]  # while torch is imported
        loaded = ranks.on_each(lambda: with_only(load_model(model, ranks.device(device)), classes))
        digest = loaded.digest
        with locked(ledger.folder, ranks):
            ranks.on_first(ledger.prepare)
            mine = follow(_work(jobs, ahead, reader, loaded, digest), len(jobs), bar=ranks.rank == 0)
            run = Run(ledger.folder, digest, tuple(ranks.merge(mine)))
            problems = [result.error for result in mine if result.error]
            try:
                ranks.on_first(lambda: _report(run, ledger, dicom_tags))
            except (InputError, OSError) as error:
                problems.append(f"{ledger.folder}: the table and the page cannot be written: {error}")
    if problems or any(result.error for result in run.scans):
        raise ScansFailedError("\n".join(problems) or "some scans failed in other processes", run)
    return run


def _plan(inputs: list[Path], optional: list[str], with_tags: bool, ledger: Ledger) -> list[Job]:
    scans = find_inputs(inputs)
    for kind in set(optional) & set(DICOM_KINDS):
        if ledger.folder.resolve() in (on_disk(scan).resolve() for scan in scans):
            what = DICOM_KINDS[kind]
            raise InputError(f"{ledger.folder}: the {what} must not go among a scan's slices: choose another folder")
    ledger.check_free(REPORTS)
    named = zip(scans, distinct_names(scans), strict=True)
    return [Job(scan, name, optional, with_tags, ledger) for scan, name in named]


def _work(
    jobs: Sequence[Job], ahead: list[Future[Fetched]], reader: ThreadPoolExecutor, model: Segmenter, digest: str
) -> Iterator[ScanResult]:
    """Run the jobs in turn, with only the next one being read meanwhile: at most two scans are in memory."""
    for index, job in enumerate(jobs):
        if index + 1 < len(jobs):
            ahead.append(reader.submit(jobs[index + 1].fetch, digest))
        yield job.run(lambda: ahead.pop(0).result(), model, digest)


def _report(run: Run, ledger: Ledger, with_tags: bool) -> None:
    write_reports(run, ledger, with_tags=with_tags)
    logger.info("%s: see %s", run.summary(), ledger.folder / "report.html")
