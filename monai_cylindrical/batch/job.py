"""One scan's way from its file to its results."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from monai_cylindrical.batch.cohort import REPORTS
from monai_cylindrical.batch.ledger import Ledger
from monai_cylindrical.batch.outputs import label_map_name, notes_on_writing, writers_by_kind
from monai_cylindrical.batch.records import READER_VERSION, Record, scan_digest
from monai_cylindrical.batch.segmenter import Segmenter
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.appearance import one_line
from monai_cylindrical.io.dicom.volume import dicom_tags
from monai_cylindrical.io.read import checked, read_stored
from monai_cylindrical.reports.measures import measure
from monai_cylindrical.reports.results import ScanResult
from monai_cylindrical.scan import Scan

logger = logging.getLogger(__name__)

Fetched = tuple[str, Scan | None]
"""A scan's digest, and the scan unless it looked finished."""


def failure_line(source: Path | str, error: Exception) -> str:
    """One line that names the scan and the cause. The traceback goes to the debug log."""
    return one_line(f"{source}: {_cause(source, error)}")


def _cause(source: Path | str, error: Exception) -> str:
    logger.debug("%s failed", source, exc_info=error)
    if isinstance(error, InputError):
        return str(error).removeprefix(f"{source}: ")
    if isinstance(error, OSError):
        return f"{error.filename or 'its results'} cannot be written: {error.strerror or error}"
    return f"{type(error).__name__}: {error}"


@dataclass(frozen=True)
class Job:
    """A scan, the name that its results get, and what is wanted beside its label map.

    Attributes:
        optional: kinds of output, as `writers_by_kind` names them.
        with_tags: whether its DICOM identifiers go into its result.
    """

    source: Path
    name: str
    optional: list[str]
    with_tags: bool
    ledger: Ledger

    def fetch(self, model_digest: str | None) -> Fetched:
        """The part that can be done ahead, in another thread, and even before the model is loaded."""
        # Hashed before it is read: if the file changes in between, the next run does it again.
        with naming(self.source):
            digest = scan_digest(self.source)
            return digest, None if model_digest and self._finished(digest, model_digest) else read_stored(self.source)

    def run(self, fetched: Callable[[], Fetched], model: Segmenter, model_digest: str) -> ScanResult:
        """Finish the job. Whatever goes wrong becomes a failed result, so that the other scans are still done."""
        try:
            digest, scan = fetched()
            if record := self._finished(digest, model_digest):
                result = self._brought_up_to_date(record).result("skipped", self.ledger.folder)
            else:
                with naming(self.source):
                    scan = checked(scan or read_stored(self.source), model.modality)
                result = self._segment(scan, model, [digest, model_digest, READER_VERSION])
            return replace(result, source=self.source, tags=result.tags if self.with_tags else {})
        except Exception as error:
            line = failure_line(self.source, error)
        with suppress(OSError):
            if self.ledger.owns(label_map_name(self.name)):
                line += f" ({one_line(label_map_name(self.name))} is from an earlier run)"
        tags = {}
        with suppress(InputError):
            tags = dicom_tags(self.source) if self.with_tags else {}
        return ScanResult(self.name, self.source, "failed", error=line, tags=tags)

    def _finished(self, digest: str, model_digest: str) -> Record | None:
        record = Record.load(self.ledger, self.name)
        if record and record.made_from == [digest, model_digest, READER_VERSION]:
            return record if record.has_intact(["label_map", *self.optional], self.ledger.folder) else None
        return None

    def _brought_up_to_date(self, record: Record) -> Record:
        """A finished scan may have moved, and its identifiers may be wanted only now."""
        tags = dicom_tags(self.source) if self.with_tags and record.tags is None else record.tags
        if (updated := replace(record, source=str(self.source.absolute()), tags=tags)) != record:
            updated.save(self.ledger)
        return updated

    def _segment(self, scan: Scan, model: Segmenter, made_from: list[str]) -> ScanResult:
        earlier, label_map = Record.load(self.ledger, self.name), self.ledger.folder / label_map_name(self.name)
        if earlier and earlier.is_of_another_scan(self.source, made_from[0]) and label_map.exists():
            raise InputError(
                f"{label_map} is the result for {earlier.source}: "
                "segment both in one run, or choose another output folder"
            )
        self.ledger.check_free([label_map.name])
        prediction = model.predict(scan)
        measures = measure(prediction, scan)
        writers, failures = writers_by_kind(self.name, prediction, scan, measures), []
        tags, earlier_notes = dicom_tags(scan) if self.with_tags else None, []
        with self.ledger.staging() as stage:
            files = {"label_map": stage.add(writers["label_map"])}
            for kind in self.optional:
                try:
                    files[kind] = stage.add(writers[kind])
                except Exception as error:
                    failures.append(f"its {kind} output failed: {_cause(self.source, error)}")
            if earlier and earlier.made_from == made_from and earlier.files["label_map"] == files["label_map"]:
                files, tags, earlier_notes = earlier.files | files, tags or earlier.tags, earlier.notes
            elif label_map.exists() or earlier:
                # Nothing of the old label map may stay beside the new one, even if this run is killed before its table.
                outdated = {file for named in (earlier.files if earlier else {}).values() for file in named}
                self.ledger.remove([*REPORTS, *outdated.difference(stage.files)])
            notes = list(
                dict.fromkeys([*scan.notes, *earlier_notes, *notes_on_writing(self.optional, scan), *stage.notes])
            )
            record = Record(str(self.source.absolute()), made_from, files, measures, notes, tags)
            record.save(self.ledger)
        line = one_line(f"{self.source}: its label map is written, but {'; '.join(failures)}") if failures else None
        return replace(record.result("segmented", self.ledger.folder), error=line)
