"""Carrying out one run: training, segmenting and scoring."""

import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.compare import stages
from benchmarks.compare.environment import nnunet_python
from benchmarks.compare.job import Job
from benchmarks.compare.methods import METHODS, NNUNET
from benchmarks.compare.runs import ALL_SCANS, Result, Run
from benchmarks.fresh import in_fresh_process
from benchmarks.tasks import CLASSES, dice_by_class, find_cases, with_few_slices
from benchmarks.usage import ROOT
from monai_cylindrical.io.discover import scan_name
from monai_cylindrical.io.read import read_volume


def conduct(run: Run, data: Path, work: Path) -> Result:
    """The model and its label maps are left in `work / run.name`, which is emptied first."""
    job, module, commit = make_job(run, data, work.resolve() / run.name), METHODS[run.method].module, _commit()
    python = nnunet_python(work.resolve() / "nnunet-env") if run.method == NNUNET else sys.executable
    cases = find_cases(data, run.split, run.task)
    outputs = {case["image"]: job.folder / "segmented" / Path(case["image"]).name for case in cases}
    (steps, seconds), training = in_fresh_process(stages.train, module, job, threads=run.threads, python=python)
    scan_seconds, segmenting = in_fresh_process(
        stages.segment, module, job, outputs, threads=run.threads, python=python
    )
    dice = {}
    for case in cases:
        found, truth = (read_volume(path).voxels for path in (outputs[case["image"]], case["label"]))
        scores = dice_by_class(found, truth.astype(found.dtype, copy=False), job.classes)
        dice[scan_name(case["image"])] = {name: round(score, 4) for name, score in scores.items()}
    return Result(
        settings=job.settings,
        dice=dice,
        steps=steps,
        training_seconds=round(seconds, 1),
        training_gb=round(training.peak_gb, 2),
        scan_seconds=[round(each, 2) for each in scan_seconds],
        segmenting_gb=round(segmenting.peak_gb, 2),
        processor=_processor(),
        commit=commit,
    )


def make_job(run: Run, data: Path, folder: Path) -> Job:
    """A run on fewer scans has no validation scans either, which would be labelled scans too."""
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    classes, sparse = CLASSES[run.task], run.labels == "slices"
    train = find_cases(data, "train", run.task)[: run.scans]
    val = find_cases(data, "val", run.task) if run.scans == ALL_SCANS else []
    if sparse:
        train, val = (with_few_slices(cases, classes, folder / "slices") for cases in (train, val))
    return Job(train, val, classes, sparse, run.minutes, run.seed, run.settings, folder)


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor() or platform.machine()


def _commit() -> str:
    described = subprocess.run(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, capture_output=True, text=True)
    return described.stdout.strip() or "unknown"
