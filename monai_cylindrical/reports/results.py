"""The outcome of a run, scan by scan."""

from dataclasses import dataclass, field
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
        error: in one line that names the scan, why it failed, or why an optional output of it did.
        model: the digest of the model that segmented it.
        tags: its DICOM identifiers, if they were asked for.
    """

    name: str
    source: Path
    status: Literal["segmented", "skipped", "failed"]
    measures: tuple[Measures, ...] = ()
    label_map: Path | None = None
    preview: Path | None = None
    notes: tuple[str, ...] = ()
    error: str | None = None
    model: str | None = None
    tags: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    """The scans of one call to `segment`, in the order in which they were found, or all those of its folder."""

    output_dir: Path
    model_digest: str
    scans: tuple[ScanResult, ...]

    @property
    def failed(self) -> list[ScanResult]:
        return [scan for scan in self.scans if scan.status == "failed"]

    @property
    def tag_names(self) -> list[str]:
        return list(dict.fromkeys(name for scan in self.scans for name in scan.tags))

    def summary(self) -> str:
        statuses = [scan.status for scan in self.scans]
        counts = {
            "segmented": statuses.count("segmented"),
            "already finished": statuses.count("skipped"),
            "failed": statuses.count("failed"),
            "without an output": sum(bool(scan.error) and scan.status != "failed" for scan in self.scans),
            "uncertain": sum(any(measures.uncertain for measures in scan.measures) for scan in self.scans),
        }
        return ", ".join(f"{count} {what}" for what, count in counts.items() if count)
