"""Carrying out one run: training, segmenting and scoring."""

import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from benchmarks.compare import stages
from benchmarks.compare.environment import nnunet_python
from benchmarks.compare.job import Job
from benchmarks.compare.methods import METHODS, NNUNET
from benchmarks.compare.runs import ALL_SCANS, Result, Run
from benchmarks.fresh import T, in_fresh_process
from benchmarks.tasks import CLASSES, dice_by_class, find_cases, with_few_slices
from benchmarks.usage import ROOT, Usage
from monai_cylindrical.io.discover import scan_name
from monai_cylindrical.io.read import read_scan

_STARTED = datetime.now(UTC).isoformat(timespec="seconds")


def conduct(run: Run, data: Path, work: Path) -> Result:
    """The model and its label maps are left in `work / run.name`, which is emptied first."""
    folder, commit = work.resolve() / run.name, _commit()
    if folder.exists():
        shutil.rmtree(folder)
    job = make_job(run, data, folder)
    (steps, seconds), training = _stage(stages.train, run, job)
    return Result(
        settings=job.settings,
        steps=steps,
        training_seconds=round(seconds, 1),
        training_gb=round(training.peak_gb, 2),
        processor=_processor(),
        commit=commit,
        **_score(run, job, data),
    )


def _score(run: Run, job: Job, data: Path) -> dict[str, Any]:
    cases = find_cases(data, run.split, run.task)
    outputs = {case["image"]: job.folder / "segmented" / Path(case["image"]).name for case in cases}
    seconds, usage = _stage(stages.segment, run, job, outputs)
    dice = {}
    for case in cases:
        found, truth = (read_scan(path, None).voxels for path in (outputs[case["image"]], case["label"]))
        scores = dice_by_class(found, truth.astype(found.dtype, copy=False), job.classes)
        dice[scan_name(case["image"])] = {name: round(score, 4) for name, score in scores.items()}
    return {
        "dice": dice,
        "scan_seconds": [round(each, 2) for each in seconds],
        "segmenting_gb": round(usage.peak_gb, 2),
        "timed": _STARTED,
    }


def _stage(stage: Callable[..., T], run: Run, job: Job, *others: object) -> tuple[T, Usage]:
    python = nnunet_python(job.folder.parent / "nnunet-env") if run.method == NNUNET else sys.executable
    return in_fresh_process(stage, METHODS[run.method].module, job, *others, threads=run.threads, python=python)


def make_job(run: Run, data: Path, folder: Path) -> Job:
    """A run on fewer scans has no validation scans either, which would be labelled scans too."""
    folder.mkdir(parents=True, exist_ok=True)
    classes, sparse = CLASSES[run.task], run.labels == "slices"
    train = find_cases(data, "train", run.task)[: None if run.scans == ALL_SCANS else run.scans]
    val = find_cases(data, "val", run.task) if run.scans == ALL_SCANS else []
    if sparse:
        train, val = (with_few_slices(cases, classes, folder / "slices") for cases in (train, val))
    modality = "MR" if run.task == "mr" else "CT"
    return Job(train, val, classes, sparse, run.minutes, run.seed, run.settings, folder, modality)


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor() or platform.machine()


def _commit() -> str:
    described = subprocess.run(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, capture_output=True, text=True)
    return described.stdout.strip() or "unknown"
