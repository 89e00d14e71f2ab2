"""The page of results and its plot."""

from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.compare.methods import METHODS, OURS
from benchmarks.compare.runs import Run
from benchmarks.compare.tables import Results, organs_table, runs_table, seeds_of
from benchmarks.trials import print_table
from benchmarks.usage import THREADS

_NAME = "comparison_results"


def write_report(stored: Results, folder: Path) -> Path:
    """Of the runs that were scored on the test scans, with the usual settings and threads."""
    results = {
        run: result
        for run, result in stored.items()
        if run == replace(run, split="test", threads=THREADS, overrides={})
    }
    runs = sorted(
        results,
        key=lambda run: (run.task, run.labels, -run.scans, run.minutes, list(METHODS).index(run.method)),
    )
    tables = {"All runs": runs_table({run: results[run] for run in runs}), "Eight organs": organs_table(results)}
    folder.mkdir(parents=True, exist_ok=True)
    plot(results).savefig(folder / f"{_NAME}.png", dpi=120)
    page = folder / f"{_NAME}.md"
    with page.open("w") as file, redirect_stdout(file):
        print("# Results of the comparison\n\nWritten by `python -m benchmarks.compare --report`.")
        print("[Performance](performance.md#against-u-nets) has the method.")
        print(f"Scored on the test scans, with {THREADS} threads.\n")
        print(f"![Dice against training time]({_NAME}.png)\n")
        for title, table in tables.items():
            print(f"## {title}\n")
            print_table(*table)
    return page


def plot(results: Results) -> Figure:
    """Each point is a run of its own, with a schedule for that budget. Bars span the seeds."""
    figure = Figure((7, 4.2), layout="constrained")
    axes, budgets = figure.subplots(), sorted({1, 10, 100, *(run.minutes for run in results)})
    for number, (name, method) in enumerate(METHODS.items()):
        dice = {each: [result.mean_dice for result in seeds_of(Run(name, each), results)] for each in budgets}
        if minutes := [each for each in budgets if dice[each]]:
            mean, low, high = (np.array([how(dice[each]) for each in minutes]) for how in (np.mean, min, max))
            style = {"color": f"C{number}", "marker": "o", "linewidth": 2.5 if name == OURS else 1, "capsize": 3}
            axes.errorbar(minutes, mean, np.abs([mean - low, high - mean]), label=method.title, **style)
            axes.legend(loc="lower right")
    axes.set(xscale="log", xlabel="Minutes of training, reading included", ylabel="Mean Dice of the kidneys")
    axes.set_xticks(budgets, [f"{each:g}" for each in budgets])
    axes.grid(alpha=0.3)
    return figure
