"""The outcome of a run, scan by scan."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from monai_cylindrical.reports.measures import Measures


@dataclass(frozen=True)
class ScanResult:
    """What became of one scan.

    Attributes:
        name: the start of its outputs' names.
        source: the file or DICOM folder.
        status: "skipped" if an earlier run had finished it.
        label_map, preview: the files, where there are any.
        notes: what a user should know of how it was read or written.
        error: why it failed, in one line that names the scan.
    """

    name: str
    source: Path
    status: Literal["segmented", "skipped", "failed"]
    measures: tuple[Measures, ...] = ()
    label_map: Path | None = None
    preview: Path | None = None
    notes: tuple[str, ...] = ()
    error: str | None = None


@dataclass(frozen=True)
class Run:
    """All scans of one call to `segment`, in the order in which they were found."""

    output_dir: Path
    model_digest: str
    scans: tuple[ScanResult, ...]

    @property
    def failed(self) -> list[ScanResult]:
        return [scan for scan in self.scans if scan.status == "failed"]

    def summary(self) -> str:
        statuses = [scan.status for scan in self.scans]
        counts = {
            "segmented": statuses.count("segmented"),
            "already finished": statuses.count("skipped"),
            "failed": statuses.count("failed"),
            "uncertain": sum(any(measures.uncertain for measures in scan.measures) for scan in self.scans),
        }
        return ", ".join(f"{count} {what}" for what, count in counts.items() if count)
