"""One scan's way from its file to its results."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from monai_cylindrical.batch.cohort import set_aside
from monai_cylindrical.batch.edited_maps import checked_as, remeasured
from monai_cylindrical.batch.ledger import Ledger
from monai_cylindrical.batch.outputs import (
    REPORTS,
    add_outputs,
    close_ups,
    failure_line,
    label_map_name,
    notes_on_writing,
    writers_by_kind,
)
from monai_cylindrical.batch.records import READER_VERSION, Record, scan_digest
from monai_cylindrical.classes import Classes
from monai_cylindrical.datasets.labelling import looks_like_slices
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.appearance import one_line
from monai_cylindrical.io.dicom.volume import dicom_tags
from monai_cylindrical.io.discover import source_files
from monai_cylindrical.io.read import read_stored
from monai_cylindrical.reports.measures import measure, measure_labels
from monai_cylindrical.reports.results import ScanResult, Status
from monai_cylindrical.scan import Modality, Scan
from monai_cylindrical.segmentation.prediction import Prediction


@dataclass(frozen=True)
class Labeller:
    """Where a run's label maps come from: a model, or files that another tool wrote.

    Attributes:
        digest_for: given a scan's path, a checksum that changes whenever its label map might.
        predict: given a scan's path and the scan, its label map.
        model, classes, modality, validation: the model's digest and what else is known of it, if there is one.
    """

    digest_for: Callable[[Path], str]
    predict: Callable[[Path, Scan], Prediction]
    model: str | None = None
    classes: Classes | None = None
    modality: Modality | None = None
    validation: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Fetched:
    """A scan's digest and size, and the scan unless it looked finished."""

    digest: str
    size_bytes: int
    scan: Scan | None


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

    def fetch(self) -> Fetched:
        """The part that can be done ahead, in another thread, and even before the model is loaded."""
        with naming(self.source):
            before, record = _sizes_and_dates(self.source), Record.load(self.ledger, self.name)
            size_bytes = sum(size for size, _ in before)
            # Read before it is hashed, as a reader refuses a file by its header, and a hash takes all of it.
            scan = None if record and record.source_bytes == size_bytes else read_stored(self.source)
            digest = scan_digest(self.source)
            if _sizes_and_dates(self.source) != before:
                raise InputError("it changed while it was read")
            return Fetched(digest, size_bytes, scan)

    def run(self, fetch: Callable[[], Fetched], labeller: Labeller) -> ScanResult:
        """Finish the job. Whatever goes wrong becomes a failed result, so that the other scans are still done."""
        try:
            result = self._finish(fetch(), labeller)
            return replace(result, source=self.source, tags=result.tags if self.with_tags else {})
        except Exception as error:
            line = failure_line(self.source, error)
        with suppress(OSError):
            if self.ledger.owns(label_map_name(self.name)):
                line += f" ({one_line(label_map_name(self.name))} is from an earlier run)"
        tags = {}
        with suppress(InputError, OSError):
            tags = dicom_tags(self.source) if self.with_tags else {}
        return ScanResult(self.name, self.source, "failed", error=line, tags=tags)

    def _finish(self, fetched: Fetched, labeller: Labeller) -> ScanResult:
        earlier, label_map = Record.load(self.ledger, self.name), self.ledger.folder / label_map_name(self.name)
        made_from = [fetched.digest, labeller.digest_for(self.source), READER_VERSION]
        if earlier and label_map.exists():
            if earlier.is_of_another_scan(self.source, fetched.digest):
                advice = "segment both in one run, or choose another output folder"
                raise InputError(f"{label_map} is the result for {earlier.source}: {advice}")
            if earlier.made_from[0] == fetched.digest:
                earlier = self._brought_up_to_date(earlier, fetched)
                if earlier.is_edited(self.ledger):
                    return self._keep_edit(earlier, made_from)
                if earlier.made_from == made_from and self._has_outputs(earlier):
                    record, failures = (earlier, []) if earlier.has_all_measures else remeasured(earlier, self.ledger)
                    return self._result(record, "skipped", failures)
        self.ledger.check_free([label_map.name])
        with naming(self.source):
            scan = checked_as(fetched.scan or read_stored(self.source), labeller.modality)
        blank = Record(str(self.source.absolute()), made_from, {}, [], [], source_bytes=fetched.size_bytes)
        record, failures = self._label(scan, labeller, blank, earlier)
        return self._result(record, "segmented" if labeller.model else "measured", failures)

    def _has_outputs(self, record: Record) -> bool:
        return record.has_intact(["label_map", *self.optional], self.ledger.folder)

    def _keep_edit(self, record: Record, made_from: list[str]) -> ScanResult:
        """An edited label map is a person's work, so it stands, even against another model."""
        if self._has_outputs(record):
            result = self._result(record, "skipped", [])
        else:
            record, failures = remeasured(record, self.ledger, self.optional)
            result = self._result(record, "measured", failures)
        note = f"{record.label_map} was edited, so it is kept: move it away to have it made anew"
        return result if record.made_from == made_from else replace(result, notes=(*result.notes, note))

    def _result(self, record: Record, status: Status, failures: list[str]) -> ScanResult:
        line = one_line(f"{self.source}: its label map is written, but {'; '.join(failures)}") if failures else None
        return replace(record.result(status, self.ledger.folder), error=line)

    def _brought_up_to_date(self, record: Record, fetched: Fetched) -> Record:
        """A finished scan may have moved, and its identifiers may be wanted only now."""
        tags = dicom_tags(self.source) if self.with_tags and record.tags is None else record.tags
        updated = replace(record, source=str(self.source.absolute()), tags=tags, source_bytes=fetched.size_bytes)
        if updated != record:
            updated.save(self.ledger)
        return updated

    def _label(self, scan: Scan, labeller: Labeller, blank: Record, earlier: Record | None) -> tuple[Record, list[str]]:
        """Make and write the label map and the other outputs. Returns the saved record, and why any of those failed."""
        prediction = labeller.predict(self.source, scan)
        measures = (measure if labeller.model else measure_labels)(prediction, scan)
        if not labeller.model and looks_like_slices(prediction.labels, scan):
            scan = replace(scan, notes=(*scan.notes, "its label looks like a few slices, and only those are measured"))
        writers = writers_by_kind(self.name, prediction, scan, measures)
        with self.ledger.staging() as stage:
            label_map = {"label_map": stage.add(writers["label_map"])}
            optional, failures = add_outputs(stage, writers, self.optional)
            record = replace(
                blank,
                files=label_map | optional,
                measures=measures,
                notes=[*scan.notes, *notes_on_writing(self.optional, scan), *stage.notes],
                tags=dicom_tags(scan) if self.with_tags else None,
                modality=scan.modality,
                close_ups=close_ups(measures),
                validation=labeller.validation,
            )
            if earlier and (earlier.made_from, earlier.measured) == (record.made_from, record.measured):
                record = _with_outputs_of(earlier, record)
            elif earlier or (self.ledger.folder / record.label_map).exists():
                self._make_way(earlier, record, set(stage.files))
            record.save(self.ledger)
        return record, failures

    def _make_way(self, earlier: Record | None, record: Record, replaced: set[str]) -> None:
        """Nothing of the old label map may stay beside the new one, even if this run is killed before its table."""
        if earlier and (earlier.model != record.model or earlier.accepted == earlier.measured):
            set_aside(earlier, self.ledger)
        outdated = {file for named in (earlier.files if earlier else {}).values() for file in named}
        self.ledger.remove([*REPORTS, *outdated - replaced])


def _with_outputs_of(earlier: Record, record: Record) -> Record:
    """The label map came out the same, so what the earlier run added to it still holds."""
    return replace(
        record,
        files=earlier.files | record.files,
        notes=list(dict.fromkeys(earlier.notes + record.notes)),
        tags=record.tags or earlier.tags,
        accepted=earlier.accepted,
        close_ups=record.close_ups if "preview" in record.files else earlier.close_ups,
    )


def _sizes_and_dates(source: Path) -> list[tuple[int, int]]:
    return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, source_files(source))]
