"""What an earlier run made of a scan, and from what, so that a rerun can skip it."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from monai_cylindrical import __version__
from monai_cylindrical.batch.ledger import Ledger, checksum
from monai_cylindrical.batch.outputs import label_map_name, preview_name
from monai_cylindrical.io.discover import on_disk, source_files
from monai_cylindrical.reports.measures import Measures
from monai_cylindrical.reports.results import ScanResult
from monai_cylindrical.reports.tables import write_json

READER_VERSION = f"{__version__}, revision 2"
"""Scans that were finished under another are done again. Raise the revision when reading or measuring changes."""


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
    """One finished scan.

    Attributes:
        source: its absolute path.
        made_from: the scan's digest, the model's digest and `READER_VERSION`.
        files: by kind of output, the checksum of each file by its name within the output folder.
        tags: the scan's DICOM identifiers, only if a run asked for them.
    """

    source: str
    made_from: list[str]
    files: dict[str, dict[str, str]]
    measures: list[Measures]
    notes: list[str]
    tags: dict[str, str] | None = None

    @classmethod
    def load(cls, ledger: Ledger, name: str) -> "Record | None":
        """None if there is no record that this version can read, which only means doing the work again."""
        return cls._read(ledger.entry("scans", name))

    @classmethod
    def all_in(cls, ledger: Ledger) -> list["Record"]:
        return list(filter(None, map(cls._read, ledger.entries("scans"))))

    @classmethod
    def _read(cls, entry: Path) -> "Record | None":
        try:
            fields = json.loads(entry.read_bytes())
            return cls(**{**fields, "measures": [Measures(**measures) for measures in fields["measures"]]})
        except (FileNotFoundError, ValueError, TypeError, KeyError):
            return None

    @property
    def name(self) -> str:
        (label_map,) = self.files["label_map"]
        return label_map.removesuffix(label_map_name(""))

    def result(self, status: Literal["segmented", "skipped"], folder: Path) -> ScanResult:
        preview = folder / preview_name(self.name)
        return ScanResult(
            self.name,
            Path(self.source),
            status,
            tuple(self.measures),
            label_map=folder / label_map_name(self.name),
            preview=preview if "preview" in self.files and preview.is_file() else None,
            notes=tuple(self.notes),
            model=self.made_from[1],
            tags=self.tags or {},
        )

    def save(self, ledger: Ledger) -> None:
        write_json(ledger.entry("scans", self.name), asdict(self))

    def has_intact(self, kinds: list[str], folder: Path) -> bool:
        """Whether these kinds of output were made, and are still in the folder as they were written."""
        return all(kind in self.files for kind in kinds) and all(
            (folder / name).is_file() and checksum(folder / name) == digest
            for kind in kinds
            for name, digest in self.files[kind].items()
        )

    def is_of_another_scan(self, source: Path, digest: str) -> bool:
        """Whether it is of different voxels from another path, and so not of this scan's past."""
        return self.made_from[0] != digest and not is_same_path(Path(self.source), source)
