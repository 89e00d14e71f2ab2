"""The table and the page of an output folder, which cover every call into it."""

import json
import logging
import shutil
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from monai_cylindrical.batch.edited_maps import remeasured
from monai_cylindrical.batch.ledger import Ledger
from monai_cylindrical.batch.outputs import REPORTS, failure_line
from monai_cylindrical.batch.records import Record, is_same_path
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.appearance import one_line
from monai_cylindrical.io.discover import on_disk
from monai_cylindrical.reports.page import write_page
from monai_cylindrical.reports.results import Run, ScanResult
from monai_cylindrical.reports.tables import (
    DIGEST_SHOWN,
    classes_in_pieces,
    write_json,
    write_pieces_csv,
    write_volumes_csv,
    write_volumes_json,
)

logger = logging.getLogger(__name__)

_EARLIER = "earlier"


def write_reports(run: Run, ledger: Ledger, *, with_tags: bool) -> Run:
    """Write them, and return what they cover: the scans of only earlier calls, by name, and then those of this run."""
    covered = {scan.source.resolve() for scan in run.scans}
    failed = [scan for scan in earlier_failures(ledger) if scan.source.resolve() not in covered]
    _save_failures([*failed, *run.failed], ledger)
    records = standing_records(ledger, covered | {scan.source.resolve() for scan in failed})
    earlier = sorted([*failed, *(_current_result(record, ledger) for record in records)], key=lambda scan: scan.name)
    if not with_tags:
        earlier = [replace(scan, tags={}) for scan in earlier]
    cohort = replace(run, scans=(*earlier, *run.scans))
    writers = {"volumes.csv": write_volumes_csv, "volumes.json": write_volumes_json, "report.html": write_page}
    if classes_in_pieces(cohort):
        writers["pieces.csv"] = write_pieces_csv
    ledger.remove(set(REPORTS) - set(writers))
    ledger.publish({name: partial(write, run=cohort) for name, write in writers.items()})
    return cohort


def standing_records(ledger: Ledger, covered: set[Path]) -> list[Record]:
    """The folder's results, but for those of these scans."""
    records = Record.all_in(ledger)
    # A folder goes by its own path while it holds one series, and once it holds several, each has a path below it.
    divided = {on_disk(source) for source in (*covered, *records) if on_disk(source) != source}
    return [record for source, record in records.items() if source not in covered and source not in divided]


def earlier_failures(ledger: Ledger) -> list[ScanResult]:
    """A failure stays in the table until its scan succeeds or is gone."""
    with suppress(FileNotFoundError, ValueError):
        return [
            ScanResult(name, Path(source), "failed", error=error, tags=tags)
            for name, source, error, tags in json.loads(ledger.entry("failures", "all").read_bytes())
            if on_disk(source).exists()
        ]
    return []


def _save_failures(failed: list[ScanResult], ledger: Ledger) -> None:
    """But for those of edited label maps, which are tried again whenever the table is written."""

    def is_of_an_edit(scan: ScanResult) -> bool:
        record = Record.load(ledger, scan.name)
        if not record or not is_same_path(Path(record.source), scan.source):
            return False
        return record.is_edited(ledger) and not record.has_intact(["label_map"], ledger.folder)

    entry, lasting = ledger.entry("failures", "all"), [scan for scan in failed if not is_of_an_edit(scan)]
    if lasting or entry.exists():
        write_json(entry, [(scan.name, str(scan.source.absolute()), scan.error, scan.tags) for scan in lasting])


def _current_result(record: Record, ledger: Ledger) -> ScanResult:
    if record.has_intact(["label_map"], ledger.folder):
        return record.result("skipped", ledger.folder)
    try:
        if not record.is_edited(ledger):
            raise InputError(f"{record.label_map} is left from a run that was cut short: run that again")
        record, failures = remeasured(record, ledger)
    except Exception as error:
        line = failure_line(record.source, error)
        return ScanResult(record.name, Path(record.source), "failed", error=line, tags=record.tags or {})
    line = one_line(f"{record.source}: its edited label map is measured, but {'; '.join(failures)}")
    return replace(record.result("measured", ledger.folder), error=line if failures else None)


def set_aside(record: Record, ledger: Ledger) -> None:
    """Copy a result that is about to be replaced into an output folder that is named after its model."""
    if not record.has_intact(["label_map"], ledger.folder):
        return
    # A bundle's digest is its model's, a plus sign and its config's.
    short = "+".join(part[:DIGEST_SHOWN] for part in (record.model or "measured").split("+"))
    aside = Ledger(ledger.folder / _EARLIER / short)
    aside.prepare(clear=False)
    aside.remove(REPORTS)
    names = [name for files in record.files.values() for name in files if ledger.owns(name)]
    aside.publish({name: partial(copy_file, ledger.folder / name) for name in names})
    record.save(aside)


def report_on_those_set_aside(ledger: Ledger) -> None:
    for aside in map(Ledger, sorted(ledger.folder.glob(f"{_EARLIER}/*"))):
        if aside.entries("scans") and not any((aside.folder / name).exists() for name in REPORTS):
            aside.prepare()
            models = [record.model for record in Record.all_in(aside).values()]
            write_reports(Run(aside.folder, next(iter(models), None), ()), aside, with_tags=False)
            logger.warning("note: the results that were replaced are kept in %s", aside.folder)


def copy_file(source: Path, target: Path) -> None:
    """As a writer for the ledger, which takes whatever is returned for notes."""
    shutil.copyfile(source, target)
