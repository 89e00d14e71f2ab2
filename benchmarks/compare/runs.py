"""A run of the comparison, and the file that stores its result."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.compare.methods import METHODS
from benchmarks.usage import THREADS
from monai_cylindrical.runtime.atomic import atomic_path
from monai_cylindrical.settings import build

ALL_SCANS = 7


@dataclass(frozen=True)
class Run:
    """
    Attributes:
        scans: how many of the training scans, from the first.
        labels: "full", or "slices" for a few axial slices of each scan.
        split: the scans that are scored.
        overrides: of a peer's settings, or of our recipe.
    """

    method: str
    minutes: float = 10
    scans: int = ALL_SCANS
    task: str = "kidneys"
    labels: str = "full"
    seed: int = 0
    split: str = "test"
    threads: int = THREADS
    overrides: dict[str, Any] = field(default_factory=dict, hash=False)

    @property
    def settings(self) -> dict[str, Any]:
        if (own := METHODS[self.method].settings_for(self.minutes, self.task)) is None:
            return self.overrides
        return asdict(build(type(own), asdict(own) | self.overrides, self.method))

    @property
    def name(self) -> str:
        """It changes with a peer's default settings too, so results of earlier ones are never taken for theirs."""
        digest = hashlib.sha256(json.dumps([self.settings, self.threads], sort_keys=True).encode()).hexdigest()[:6]
        data = f"{self.task}_{self.labels}_{self.scans}scans"
        return f"{self.method}_{data}_{self.minutes:g}min_seed{self.seed}_{self.split}_{digest}"


@dataclass(frozen=True)
class Result:
    """
    Attributes:
        dice: by scan and class.
        scan_seconds: file to file, for each scan.
        commit: of the code that trained.
        timed: when the command that timed the scans began. Times are compared only within one command.
    """

    settings: dict[str, Any]
    dice: dict[str, dict[str, float]]
    steps: int
    training_seconds: float
    training_gb: float
    scan_seconds: list[float]
    segmenting_gb: float
    processor: str
    commit: str
    timed: str = ""

    def scores(self, name: str | None = None) -> list[float]:
        """Of every scan, for one class or for all."""
        return [dice for scan in self.dice.values() for own, dice in scan.items() if name in (None, own)]

    @property
    def mean_dice(self) -> float:
        return fmean(self.scores())


def save_result(folder: Path, run: Run, result: Result) -> None:
    with atomic_path(folder / f"{run.name}.json") as path:
        path.write_text(json.dumps({"run": asdict(run), "result": asdict(result)}, indent=1) + "\n")


def load_results(folder: Path) -> dict[Run, Result]:
    """Without those of methods or settings that have changed since."""
    results = {}
    for path in sorted(folder.glob("*.json")):
        stored = json.loads(path.read_text())
        if (run := Run(**stored["run"])).method in METHODS and run.name == path.stem:
            results[run] = Result(**stored["result"])
    return results
