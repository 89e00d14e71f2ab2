"""What an output folder remembers of each scan: what was made of it and from what, so that a rerun can skip it."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from monai_cylindrical.batch.ledger import Ledger, checksum
from monai_cylindrical.batch.outputs import label_map_name, preview_name
from monai_cylindrical.classes import Classes
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.discover import on_disk, source_files
from monai_cylindrical.reports.measures import Measures
from monai_cylindrical.reports.results import ScanResult, Status
from monai_cylindrical.reports.tables import write_json
from monai_cylindrical.scan import Modality

READER_VERSION = "0.1.0, revision 2"
"""Scans that were finished under another are done again. Raise the revision when a label map would change."""

NO_MODEL = "label map "
"""Starts the digest of a label map that was given to `measure`, where a result of `segment` has its model's."""


def scan_digest(source: Path) -> str:
    """A checksum of a scan's contents. Sizes and dates would miss a file that was swapped for another."""
    return hashlib.sha256("".join(map(checksum, source_files(source))).encode()).hexdigest()


def is_same_path(one: Path, other: Path) -> bool:
    """Whether two paths lead to one scan."""
    if one.exists() and other.exists():
        return one.samefile(other)
    return on_disk(one).exists() and one.resolve() == other.resolve()


@dataclass(frozen=True)
class Record:
    """One finished scan. A field that is added needs a default, which the folders of earlier releases then get.

    Attributes:
        source: its absolute path.
        made_from: the scan's digest, the model's digest and `READER_VERSION`.
        files: by kind of output, the checksum of each file by its name within the output folder.
        tags: the scan's DICOM identifiers, only if a run asked for them.
        source_bytes: the size of the scan's files.
        unedited, unedited_measures: once the label map is edited, the checksum and the measures that it had before.
        accepted: the checksum of the label map that was accepted.
        modality, close_ups, validation: as in `ScanResult`.
    """

    source: str
    made_from: list[str]
    files: dict[str, dict[str, str]]
    measures: list[Measures]
    notes: list[str]
    tags: dict[str, str] | None = None
    source_bytes: int | None = None
    unedited: str | None = None
    unedited_measures: list[Measures] = field(default_factory=list)
    accepted: str | None = None
    modality: Modality | None = None
    close_ups: list[int] = field(default_factory=list)
    validation: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, ledger: Ledger, name: str) -> "Record | None":
        """None if there is no record that this version can read, which only means doing the work again."""
        return cls._read(ledger.entry("scans", name))

    @classmethod
    def all_in(cls, ledger: Ledger) -> dict[Path, "Record"]:
        """Those whose label map is still there, by the real path of their scan."""
        by_source = defaultdict(list)
        for record in filter(None, map(cls._read, ledger.entries("scans"))):
            if (ledger.folder / record.label_map).exists():
                by_source[Path(record.source).resolve()].append(record)
        return {source: _standing(records, ledger) for source, records in by_source.items()}

    @classmethod
    def _read(cls, entry: Path) -> "Record | None":
        try:
            fields = json.loads(entry.read_bytes())
            for key in fields.keys() & {"measures", "unedited_measures"}:
                fields[key] = list(map(Measures.from_plain, fields[key]))
            return cls(**fields)
        except (FileNotFoundError, ValueError, TypeError, AttributeError):
            return None

    @property
    def label_map(self) -> str:
        (name,) = self.files["label_map"]
        return name

    @property
    def name(self) -> str:
        return self.label_map.removesuffix(label_map_name(""))

    @property
    def measured(self) -> str:
        """The checksum of the label map that `measures` are of."""
        return self.files["label_map"][self.label_map]

    @property
    def model(self) -> str | None:
        return None if self.made_from[1].startswith(NO_MODEL) else self.made_from[1]

    @property
    def classes(self) -> Classes:
        """Those that it was made with, before any edit."""
        return {each.label: each.name for each in (self.unedited_measures if self.unedited else self.measures)}

    @property
    def has_all_measures(self) -> bool:
        """Release 0.1.0 kept neither the modality, nor the pieces, the medians and the causes of flags."""
        return self.modality is not None

    def result(self, status: Status, folder: Path) -> ScanResult:
        preview = folder / preview_name(self.name)
        return ScanResult(
            self.name,
            Path(self.source),
            status,
            tuple(self.measures),
            label_map=folder / self.label_map,
            preview=preview if "preview" in self.files and preview.is_file() else None,
            notes=tuple(self.notes),
            model=self.model,
            tags=self.tags or {},
            modality=self.modality,
            edited=self.unedited is not None,
            accepted=self.accepted == self.measured,
            close_ups=tuple(self.close_ups),
            validation=self.validation,
        )

    def save(self, ledger: Ledger) -> None:
        write_json(ledger.entry("scans", self.name), asdict(self))

    def has_intact(self, kinds: Iterable[str], folder: Path) -> bool:
        """Whether these kinds of output were made, and are still in the folder as they were written."""
        return all(
            kind in self.files
            and all(
                (folder / name).is_file() and checksum(folder / name) == self.files[kind][name]
                for name in self.files[kind]
            )
            for kind in kinds
        )

    def is_edited(self, ledger: Ledger) -> bool:
        """Whether the label map now holds, or held when it was last measured, what no run of ours wrote."""
        return (ledger.folder / self.label_map).is_file() and bool(self.unedited or not ledger.owns(self.label_map))

    def is_of_another_scan(self, source: Path, digest: str) -> bool:
        """Whether it is of different voxels from another path, and so not of this scan's past."""
        return self.made_from[0] != digest and not is_same_path(Path(self.source), source)


def _standing(records: list[Record], ledger: Ledger) -> Record:
    """Of one scan's records. Release 0.1.0 made a second one whenever a clash of names came or went."""
    if len(records) == 1:
        return records[0]
    digest = None
    with suppress(InputError, OSError):
        digest = scan_digest(Path(records[0].source))

    def rank(record: Record) -> tuple[bool, bool, int]:
        written = ledger.entry("scans", record.name).stat().st_mtime_ns
        return record.made_from[0] == digest, record.is_edited(ledger), written

    return max(records, key=rank)
