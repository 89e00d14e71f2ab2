"""What an earlier run made of a scan, and from what, so that a rerun can skip it."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from monai_cylindrical.batch.ledger import Ledger, checksum
from monai_cylindrical.io.discover import source_files
from monai_cylindrical.reports.measures import Measures
from monai_cylindrical.reports.tables import write_json


def scan_digest(source: Path) -> str:
    """A checksum of a scan's contents. Sizes and dates would miss a file that was swapped for another."""
    return hashlib.sha256("".join(map(checksum, source_files(source))).encode()).hexdigest()


@dataclass(frozen=True)
class Record:
    """One finished scan.

    Attributes:
        source: its absolute path.
        made_from: the scan's digest, the model's digest and this package's version.
        files: by kind of output, the checksum of each file by its name within the output folder.
    """

    source: str
    made_from: list[str]
    files: dict[str, dict[str, str]]
    measures: list[Measures]
    notes: list[str]

    @classmethod
    def load(cls, ledger: Ledger, name: str) -> "Record | None":
        """None if there is no record that this version can read, which only means doing the work again."""
        try:
            fields = json.loads(ledger.entry("scans", name).read_text())
            return cls(**{**fields, "measures": [Measures(**measures) for measures in fields["measures"]]})
        except (FileNotFoundError, ValueError, TypeError, KeyError):
            return None

    def save(self, ledger: Ledger, name: str) -> None:
        write_json(ledger.entry("scans", name), asdict(self))

    def has_intact(self, kinds: list[str], folder: Path) -> bool:
        """Whether these kinds of output were made, and are still in the folder as they were written."""
        return all(kind in self.files for kind in kinds) and all(
            (folder / name).is_file() and checksum(folder / name) == digest
            for kind in kinds
            for name, digest in self.files[kind].items()
        )

    def is_of_another_scan(self, source: Path, digest: str) -> bool:
        """Whether it is of different voxels from another path, and so not of this scan's past."""
        return self.made_from[0] != digest and not (Path(self.source).exists() and source.samefile(self.source))
