"""Reviewing an output folder: list its results, correct or accept one, and have the table and the page follow."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from monai_cylindrical.batch.cohort import copy_file, earlier_failures, standing_records, write_reports
from monai_cylindrical.batch.edited_maps import read_result, remeasured
from monai_cylindrical.batch.ledger import Ledger, checksum
from monai_cylindrical.batch.outputs import REPORTS, label_map_name
from monai_cylindrical.batch.records import Record
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.write import write_label_map
from monai_cylindrical.reports.results import Run, ScanResult
from monai_cylindrical.runtime.lock import locked
from monai_cylindrical.scan import Scan


class ResultFolder:
    """A folder that `segment` or `measure` wrote. Threads may share one.

    Its methods raise `InputError` for a name that it lacks, and those that write also while a run is writing to it.
    """

    def __init__(self, folder: str | Path) -> None:
        if not self.is_result_folder(folder):
            raise InputError(f"{folder}: not a folder that segment or measure wrote")
        self.folder, self._ledger, self._one_thread = Path(folder), Ledger(Path(folder)), threading.Lock()

    @staticmethod
    def is_result_folder(folder: str | Path) -> bool:
        ledger = Ledger(Path(folder))
        return bool(ledger.entries("scans") or ledger.entries("failures"))

    def results(self) -> list[ScanResult]:
        """Every scan, those that most need a look first. Label maps that another program edited are measured."""
        failed = earlier_failures(self._ledger)
        records = standing_records(self._ledger, {scan.source.resolve() for scan in failed})
        if all(record.has_intact(["label_map"], self.folder) for record in records):
            results = [*failed, *(record.result("skipped", self.folder) for record in records)]
        else:
            results = list(self.update().scans)
        return sorted(sorted(results, key=lambda scan: scan.name), key=lambda scan: scan.concern, reverse=True)

    def result(self, name: str) -> ScanResult:
        if not self._record(name).has_intact(["label_map"], self.folder):
            return self._among(self.update(), name)
        return self._record(name).result("skipped", self.folder)

    def read(self, name: str) -> tuple[Scan, np.ndarray]:
        """A result's scan, and its label map as uint8 on that scan's grid."""
        return read_result(self._record(name), self._ledger)

    def correct(self, name: str, labels: np.ndarray) -> ScanResult:
        """Replace a label map by one on its scan's grid, measure it, and mark it as edited.

        The one that was first written is kept as `originals/NAME_seg.nii.gz`. Any later one that is replaced is kept
        in `originals/NAME/`.
        """
        with self._writing() as report:
            record, path = self._record(name), self.folder / label_map_name(name)
            scan, stored = read_result(record, self._ledger)
            if labels.shape != stored.shape or not np.array_equal(labels, labels.astype(np.uint8)):
                raise InputError(f"{path}: expected ids from 0 to 255 in the scan's shape, {stored.shape}")
            if not np.array_equal(labels, stored):
                is_first = self._ledger.owns(path.name)
                kept = f"originals/{path.name}" if is_first else f"originals/{name}/{checksum(path)[:12]}.nii.gz"
                self._ledger.publish({kept: partial(copy_file, path)})
                self._ledger.remove(REPORTS)
                write_label_map(path, labels, scan)  # past the ledger, so that no run takes it for its own
            return self._among(report(), name)

    def accept(self, name: str, accepted: bool = True) -> ScanResult:
        """Mark a label map as accepted, or take that back. The mark holds until the label map changes."""
        with self._writing() as report:
            record = self._record(name)
            if not record.has_intact(["label_map"], self.folder) and record.is_edited(self._ledger):
                record, _ = remeasured(record, self._ledger)
            replace(record, accepted=record.measured if accepted else None).save(self._ledger)
            return self._among(report(), name)

    def update(self) -> Run:
        """Measure the label maps that were edited, or that lack some measure, and write the table and the page anew."""
        with self._writing() as report:
            for record in standing_records(self._ledger, set()):
                if not record.has_all_measures and record.has_intact(["label_map"], self.folder):
                    with suppress(InputError):  # without its scan, it keeps the measures that it has
                        remeasured(record, self._ledger)
            return report()

    def _record(self, name: str) -> Record:
        record = Record.load(self._ledger, name)
        if record is None or not (self.folder / record.label_map).is_file():
            raise InputError(f"{self.folder}: it holds no label map for a scan named {name!r}")
        return record

    def _among(self, run: Run, name: str) -> ScanResult:
        return next((scan for scan in run.scans if scan.name == name), None) or self._record(name).result(
            "skipped", self.folder
        )

    @contextmanager
    def _writing(self) -> Iterator[partial[Run]]:
        """Hold the folder, and yield what writes its reports, with DICOM identifiers only if they have them now."""
        with self._one_thread, locked(self.folder):
            self._ledger.check_free(REPORTS)
            self._ledger.prepare()
            model, with_tags = None, False
            with suppress(FileNotFoundError):
                table = json.loads((self.folder / "volumes.json").read_bytes())
                model, with_tags = table["model"], any("patient_id" in scan for scan in table["scans"])
            yield partial(write_reports, Run(self.folder, model, ()), self._ledger, with_tags=with_tags)
