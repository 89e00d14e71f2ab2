"""The outcome of a run, scan by scan."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from monai_cylindrical.classes import Classes
from monai_cylindrical.reports.measures import Measures
from monai_cylindrical.scan import Modality

Status = Literal["segmented", "measured", "skipped", "failed"]


@dataclass(frozen=True)
class ScanResult:
    """What became of one scan.

    Attributes:
        name: the start of its outputs' names.
        source: the file or DICOM folder.
        status: "measured" for a label map that no model made in this run; "skipped" if an earlier run had finished it.
        label_map, preview: the files, where there are any.
        notes: what a user should know of how it was read or written.
        error: in one line that names the scan, why it failed, or why an optional output of it did.
        model: the digest of the model that segmented it.
        tags: its DICOM identifiers, if they were asked for.
        modality: what the scan was read as.
        edited: the label map was changed after it was written, and the measures are of the changed one.
        accepted: somebody has accepted the label map as it now is.
        close_ups: the ids of the preview's close-ups, in their order.
        validation: what the model's record says of its own Dice, and on which scans.
    """

    name: str
    source: Path
    status: Status
    measures: tuple[Measures, ...] = ()
    label_map: Path | None = None
    preview: Path | None = None
    notes: tuple[str, ...] = ()
    error: str | None = None
    model: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    modality: Modality | None = None
    edited: bool = False
    accepted: bool = False
    close_ups: tuple[int, ...] = ()
    validation: dict[str, Any] = field(default_factory=dict)

    @property
    def classes(self) -> Classes:
        return {each.label: each.name for each in self.measures}

    @property
    def review(self) -> Literal["accepted", "edited"] | None:
        return "accepted" if self.accepted else "edited" if self.edited else None

    @property
    def flags(self) -> list[str]:
        """Each with its class and its cause, as in "liver: cut off by the scan's edge (it reaches ...)"."""
        return [
            f"{each.name}: {flag}" + (f" ({each.causes[flag]})" if flag in each.causes else "")
            for each in self.measures
            for flag in each.flags
        ]

    @property
    def concern(self) -> tuple[bool, bool, float, bool, bool, float]:
        """The higher, the sooner it needs a look: failures, then by the lowest expected Dice, then by flags."""
        expected = [each.expected_dice for each in self.measures if each.expected_dice is not None]
        return (
            bool(self.error),
            not self.accepted,
            1 - min(expected, default=1),
            any(each.uncertain for each in self.measures),
            any(each.flags for each in self.measures),
            max((each.doubt or 0 for each in self.measures), default=0),
        )


@dataclass(frozen=True)
class Run:
    """The scans of one call to `segment` or `measure`, in the order in which they were found, or all of a folder."""

    output_dir: Path
    model_digest: str | None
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
            "measured": statuses.count("measured"),
            "already finished": statuses.count("skipped"),
            "failed": statuses.count("failed"),
            "without an output": sum(bool(scan.error) and scan.status != "failed" for scan in self.scans),
            "edited": sum(scan.edited for scan in self.scans),
            "uncertain": sum(any(measures.uncertain for measures in scan.measures) for scan in self.scans),
        }
        return ", ".join(f"{count} {what}" for what, count in counts.items() if count)
