"""A batch of scans through a segmenter: behind the command line, the Python call and the bundle alike."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from monai_cylindrical.batch.cohort import REPORTS, write_reports
from monai_cylindrical.batch.job import Fetched, Job
from monai_cylindrical.batch.ledger import Ledger
from monai_cylindrical.batch.outputs import DICOM_KINDS
from monai_cylindrical.batch.plan import distinct_names, find_inputs
from monai_cylindrical.batch.progress import follow
from monai_cylindrical.batch.segmenter import Segmenter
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


def segment_scans(
    paths: list[Path], output_dir: Path, load: Callable[[], Segmenter], optional: list[str], *, with_tags: bool
) -> Run:
    """What `monai_cylindrical.segment` does.

    Args:
        load: gives the segmenter. The first scan is read meanwhile.
        optional: kinds of output, as `writers_by_kind` names them.
    """
    ranks, ledger = Ranks(), Ledger(output_dir)
    jobs = ranks.share(ranks.on_first(lambda: _plan(paths, optional, with_tags, ledger)))
    with ThreadPoolExecutor(1, "reader") as reader:
        ahead = [reader.submit(job.fetch, None) for job in jobs[:1]]  # while torch is imported
        loaded = ranks.on_each(load)
        digest = loaded.digest
        with locked(ledger.folder, ranks):
            ranks.on_first(ledger.prepare)
            mine = follow(_work(jobs, ahead, reader, loaded, digest), len(jobs), bar=ranks.rank == 0)
            run = Run(ledger.folder, digest, tuple(ranks.merge(mine)))
            problems = [result.error for result in mine if result.error]
            try:
                ranks.on_first(lambda: _report(run, ledger, with_tags))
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
