"""The table and the page of an output folder, which cover every call into it."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from monai_cylindrical.batch.ledger import Ledger
from monai_cylindrical.batch.outputs import label_map_name
from monai_cylindrical.batch.records import Record
from monai_cylindrical.io.discover import on_disk
from monai_cylindrical.reports.page import write_page
from monai_cylindrical.reports.results import Run, ScanResult
from monai_cylindrical.reports.tables import write_json, write_volumes_csv, write_volumes_json

REPORTS = {"volumes.csv": write_volumes_csv, "volumes.json": write_volumes_json, "report.html": write_page}


def write_reports(run: Run, ledger: Ledger, *, with_tags: bool) -> None:
    """The scans that only earlier calls covered come first, by name, and then those of this run."""
    covered = {scan.source.resolve() for scan in run.scans}
    failed = [scan for scan in _earlier_failures(ledger) if scan.source.resolve() not in covered]
    _save_failures([*failed, *run.failed], ledger)
    covered |= {scan.source.resolve() for scan in failed}
    done = {scan.name for scan in run.scans if scan.status != "failed"}
    earlier = sorted([*failed, *_earlier_results(ledger, done, covered)], key=lambda scan: scan.name)
    if not with_tags:
        earlier = [replace(scan, tags={}) for scan in earlier]
    cohort = replace(run, scans=(*earlier, *run.scans))
    ledger.publish({name: partial(write, run=cohort) for name, write in REPORTS.items()})


def _earlier_results(ledger: Ledger, names_done: set[str], covered: set[Path]) -> list[ScanResult]:
    """A scan counts once, though it has two names if a later call had to tell it from another: the longer stands."""
    results = {}
    for record in sorted(Record.all_in(ledger), key=lambda record: len(record.name)):
        source, label_map = Path(record.source), ledger.folder / label_map_name(record.name)
        if record.name in names_done or source.resolve() in covered or not label_map.exists():
            continue
        result = record.result("skipped", ledger.folder)
        if not record.has_intact(["label_map"], ledger.folder):
            error = f"{source}: {label_map.name} is not as it was when it was measured, so its volumes are left out"
            result = ScanResult(record.name, source, "failed", error=error, tags=result.tags)
        results[source.resolve()] = result
    # A folder goes by its own path while it holds one series, and once it holds several, each has a path below it.
    divided = {on_disk(source) for source in (*covered, *results) if on_disk(source) != source}
    return [result for source, result in results.items() if source not in divided]


def _earlier_failures(ledger: Ledger) -> list[ScanResult]:
    """A failure stays in the table until its scan succeeds or is gone."""
    with suppress(FileNotFoundError, ValueError):
        return [
            ScanResult(name, Path(source), "failed", error=error, tags=tags)
            for name, source, error, tags in json.loads(ledger.entry("failures", "all").read_bytes())
            if on_disk(source).exists()
        ]
    return []


def _save_failures(failed: list[ScanResult], ledger: Ledger) -> None:
    entry = ledger.entry("failures", "all")
    if failed or entry.exists():
        write_json(entry, [(scan.name, str(scan.source.absolute()), scan.error, scan.tags) for scan in failed])
