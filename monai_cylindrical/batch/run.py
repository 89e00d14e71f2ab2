"""A batch of scans through a segmenter: behind the command line, the Python call and the bundle alike."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from monai_cylindrical.batch.cohort import report_on_those_set_aside, write_reports
from monai_cylindrical.batch.edited_maps import ANY_ID
from monai_cylindrical.batch.inputs import distinct_names, find_inputs
from monai_cylindrical.batch.job import Fetched, Job, Labeller
from monai_cylindrical.batch.ledger import Ledger
from monai_cylindrical.batch.outputs import DICOM_KINDS, REPORTS
from monai_cylindrical.batch.records import Record
from monai_cylindrical.batch.segmenter import Segmenter
from monai_cylindrical.classes import Classes, class_id
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.appearance import one_line
from monai_cylindrical.io.discover import on_disk
from monai_cylindrical.reports.measures import Measures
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

    def make_labeller() -> Labeller:
        model = load()
        digest, validation = model.digest, getattr(model, "record", {}).get("validation") or {}
        return Labeller(
            lambda _: digest, lambda _, scan: model.predict(scan), digest, model.classes, model.modality, validation
        )

    return run_batch(lambda: find_inputs(paths), output_dir, make_labeller, optional, with_tags=with_tags)


def run_batch(
    find: Callable[[], list[Path]],
    output_dir: Path,
    load: Callable[[], Labeller],
    optional: list[str],
    *,
    with_tags: bool,
) -> Run:
    """Give each scan its label map and its other outputs, and the folder its table and page."""
    ranks, ledger = Ranks(), Ledger(output_dir)
    jobs = ranks.share(ranks.on_first(lambda: _plan(find(), optional, with_tags, ledger)))
    with ThreadPoolExecutor(1, "reader") as reader:
        ahead = [reader.submit(job.fetch) for job in jobs[:1]]  # while torch is imported
        labeller = ranks.on_each(load)
        with locked(ledger.folder, ranks):
            ranks.on_each(lambda: _check_no_class_is_lost(jobs, labeller.classes))
            ranks.on_first(ledger.prepare)
            mine = _follow(_work(jobs, ahead, reader, labeller), len(jobs), bar=ranks.rank == 0)
            run = Run(ledger.folder, labeller.model, tuple(ranks.merge(mine)))
            problems = [result.error for result in mine if result.error]
            try:
                ranks.on_first(lambda: _report(run, ledger, with_tags))
            except (InputError, OSError) as error:
                problems.append(f"{ledger.folder}: the table and the page cannot be written: {error}")
    if problems or any(result.error for result in run.scans):
        raise ScansFailedError("\n".join(problems) or "some scans failed in other processes", run)
    return run


def _plan(scans: list[Path], optional: list[str], with_tags: bool, ledger: Ledger) -> list[Job]:
    for kind in set(optional) & set(DICOM_KINDS):
        if ledger.folder.resolve() in (on_disk(scan).resolve() for scan in scans):
            what = DICOM_KINDS[kind]
            raise InputError(f"{ledger.folder}: the {what} must not go among a scan's slices: choose another folder")
    ledger.check_free(REPORTS)
    # A scan keeps the name that it has in this folder, whichever others it comes with, so it never has two results.
    known = {source: record.name for source, record in Record.all_in(ledger).items()}
    named = zip(scans, distinct_names(scans), strict=True)
    return [Job(scan, known.pop(scan.resolve(), name), optional, with_tags, ledger) for scan, name in named]


def _check_no_class_is_lost(jobs: Sequence[Job], classes: Classes | None) -> None:
    for job in jobs if classes else ():
        earlier = Record.load(job.ledger, job.name)
        if not earlier or not (label_map := job.ledger.folder / earlier.label_map).exists():
            continue
        named = [name for label, name in earlier.classes.items() if earlier.model or name != ANY_ID[label]]
        if lost := [name for name in named if class_id(name, classes or {}) is None]:
            raise InputError(
                one_line(f"{label_map} holds {', '.join(lost)}, which this run would not segment: ")
                + "choose another output folder, or ask for all the classes in one run"
            )


def _work(
    jobs: Sequence[Job], ahead: list[Future[Fetched]], reader: ThreadPoolExecutor, labeller: Labeller
) -> Iterator[ScanResult]:
    """Run the jobs in turn, with only the next one being read meanwhile: at most two scans are in memory."""
    for index, job in enumerate(jobs):
        if index + 1 < len(jobs):
            ahead.append(reader.submit(jobs[index + 1].fetch))
        yield job.run(lambda: ahead.pop(0).result(), labeller)


def _follow(results: Iterator[ScanResult], total: int, *, bar: bool) -> list[ScanResult]:
    """Collect the results, with a line in the log for each and a bar on a terminal."""
    done = []
    for result in tqdm(results, total=total, unit="scan", leave=False, disable=None if bar and total > 1 else True):
        done.append(result)
        with tqdm.external_write_mode():
            logger.info("[%d/%d] %s", len(done), total, one_line(f"{result.name}: {_outcome(result)}"))
            for note in result.notes:
                logger.warning("note: %s", one_line(f"{result.source}: {note}"))
    return done


def _outcome(result: ScanResult) -> str:
    if result.status == "failed":
        return "failed"
    state = " (edited)" * result.edited + " (already finished)" * (result.status == "skipped")
    return (", ".join(map(_class_outcome, result.measures)) or "nothing is labelled") + state


def _class_outcome(measures: Measures) -> str:
    if measures.absent:
        return f"{measures.name} absent"
    return f"{measures.name} {measures.volume_ml:.1f} ml" + "".join(f" ({flag})" for flag in measures.flags)


def _report(run: Run, ledger: Ledger, with_tags: bool) -> None:
    write_reports(run, ledger, with_tags=with_tags)
    report_on_those_set_aside(ledger)
    logger.info("%s: see %s", run.summary(), ledger.folder / "report.html")
