"""The comparison's tables, from stored results."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean, median

from benchmarks.compare.methods import METHODS
from benchmarks.compare.runs import ALL_SCANS, Result, Run
from benchmarks.tasks import CLASSES, LABELLED_SLICES

Results = Mapping[Run, Result]
Table = tuple[list[str], list[list[object]]]


def seeds_of(run: Run, results: Results) -> list[Result]:
    return [result for other, result in results.items() if replace(other, seed=run.seed) == run]


def mean_dice(run: Run, results: Results, name: str | None = None) -> float | None:
    """Over the seeds, for one class or for all."""
    scores = [score for result in seeds_of(run, results) for score in result.scores(name)]
    return fmean(scores) if scores else None


def runs_table(results: Results) -> Table:
    """A row for each run, with its seeds together."""
    headings = ["Method", "Trained on", "Minutes", "Mean Dice", "Worst", "Steps", "Training, s", "Training, GB"]
    headings += ["Processor"]
    rows = []
    for run in dict.fromkeys(replace(run, seed=0) for run in results):
        slices = f", {LABELLED_SLICES} slices each" * (run.labels == "slices")
        scans = "all scans" if run.scans == ALL_SCANS else f"{run.scans} scan{'s' * (run.scans > 1)}"
        row = [METHODS[run.method].title, f"{run.task}, {scans}{slices}"]
        rows.append([*row, f"{run.minutes:g}", *_figures(seeds_of(run, results))])
    return headings, rows


def segmenting_table(results: Results) -> Table:
    """Its seconds are comparable only if one command timed them, so the report leaves it out."""
    rows: list[list[object]] = [
        [run.name, f"{median(result.scan_seconds):.2f}", f"{result.segmenting_gb:.2f}"]
        for run, result in results.items()
    ]
    return ["Run", "Seconds a scan", "Segmenting, GB"], rows


def organs_table(results: Results) -> Table:
    runs = [run for run in results if run.task == "organs" and run == Run(run.method, run.minutes, task="organs")]
    rows = [
        [name or "mean", *(mean_dice(run, results, name) for run in runs)]
        for name in [*CLASSES["organs"].values(), None]
    ]
    return ["Organ", *(f"{METHODS[run.method].title}, {run.minutes:g} min" for run in runs)], rows


def _figures(seeds: list[Result]) -> list[object]:
    means = [result.mean_dice for result in seeds]
    spread = f" ({min(means):.3f} to {max(means):.3f}, {len(means)} seeds)" * (len(means) > 1)
    return [
        f"{fmean(means):.3f}{spread}",
        _worst(seeds),
        round(fmean(result.steps for result in seeds)),
        round(fmean(result.training_seconds for result in seeds)),
        f"{max(result.training_gb for result in seeds):.2f}",
        ", ".join(sorted({result.processor for result in seeds})),
    ]


def _worst(seeds: list[Result]) -> float:
    return min(min(result.scores()) for result in seeds)
