"""One scan's way from its file to its results."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from monai_cylindrical import __version__
from monai_cylindrical.batch.ledger import Ledger
from monai_cylindrical.batch.outputs import label_map_name, notes_on_writing, preview_name, writers_by_kind
from monai_cylindrical.batch.records import Record, scan_digest
from monai_cylindrical.batch.segmenter import Segmenter
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.appearance import one_line
from monai_cylindrical.io.read import checked, read_stored
from monai_cylindrical.reports.measures import measure
from monai_cylindrical.reports.results import ScanResult
from monai_cylindrical.scan import Scan

logger = logging.getLogger(__name__)

Fetched = tuple[str, Scan | None]
"""A scan's digest, and the scan unless it looked finished."""


def failure_line(source: Path | str, error: Exception) -> str:
    """One line that names the scan and the cause. The traceback goes to the debug log."""
    logger.debug("%s failed", source, exc_info=error)
    if isinstance(error, InputError):
        cause = str(error).removeprefix(f"{source}: ")
    elif isinstance(error, OSError):
        cause = f"its results cannot be written: {error.strerror or error}"
    else:
        cause = f"{type(error).__name__}: {error}"
    return one_line(f"{source}: {cause}")


@dataclass(frozen=True)
class Job:
    """A scan, the name that its results get, and the kinds of output that are wanted."""

    source: Path
    name: str
    kinds: list[str]
    ledger: Ledger

    def fetch(self, model: Segmenter | None) -> Fetched:
        """The part that can be done ahead, in another thread, and even before the model is loaded."""
        # Hashed before it is read: if the file changes in between, the next run does it again.
        with naming(self.source):
            digest = scan_digest(self.source)
            return digest, None if model and self._finished(digest, model) else read_stored(self.source)

    def run(self, fetched: Callable[[], Fetched], model: Segmenter) -> ScanResult:
        """Finish the job. Whatever goes wrong becomes a failed result, so that the other scans are still done."""
        try:
            digest, scan = fetched()
            if record := self._finished(digest, model):
                return self._result("skipped", record)
            with naming(self.source):
                scan = checked(scan or read_stored(self.source), model.modality)
            return self._result("segmented", self._segment(digest, scan, model))
        except Exception as error:
            line = failure_line(self.source, error)
        with suppress(OSError):
            if self.ledger.owns(label_map_name(self.name)):
                line += f" ({one_line(label_map_name(self.name))} is from an earlier run)"
        return ScanResult(self.name, self.source, "failed", error=line)

    def _finished(self, digest: str, model: Segmenter) -> Record | None:
        record = Record.load(self.ledger, self.name)
        if record and record.made_from == [digest, model.digest, __version__]:
            return record if record.has_intact(self.kinds, self.ledger.folder) else None
        return None

    def _segment(self, digest: str, scan: Scan, model: Segmenter) -> Record:
        earlier = Record.load(self.ledger, self.name)
        label_map = label_map_name(self.name)
        if earlier and earlier.is_of_another_scan(self.source, digest) and (self.ledger.folder / label_map).exists():
            raise InputError(
                f"{self.ledger.folder / label_map} is the result for {earlier.source}: "
                "segment both in one run, or choose another output folder"
            )
        self.ledger.check_free([label_map])
        prediction = model.predict(scan)
        measures, available = measure(prediction, scan), writers_by_kind(self.name, prediction, scan)
        writers = {file: write for kind in self.kinds for file, write in available[kind].items()}
        made_from = [digest, model.digest, __version__]
        with self.ledger.publishing(writers) as checksums:
            files = {kind: {file: checksums[file] for file in available[kind]} for kind in self.kinds}
            if earlier and earlier.made_from == made_from:
                files = earlier.files | files
            elif earlier:
                self._remove_outdated({file for named in earlier.files.values() for file in named} - set(writers))
            notes = [*scan.notes, *notes_on_writing(self.kinds, scan)]
            record = Record(str(self.source.absolute()), made_from, files, measures, notes)
            record.save(self.ledger, self.name)
        return record

    def _remove_outdated(self, files: set[str]) -> None:
        """Masks of another scan or model must not stay beside the new label map as if they belonged to it."""
        for file in filter(self.ledger.owns, files):
            (self.ledger.folder / file).unlink()

    def _result(self, status: Literal["segmented", "skipped"], record: Record) -> ScanResult:
        return ScanResult(
            self.name,
            self.source,
            status,
            tuple(record.measures),
            label_map=self.ledger.folder / label_map_name(self.name),
            preview=self.ledger.folder / preview_name(self.name) if "preview" in self.kinds else None,
            notes=tuple(record.notes),
        )
