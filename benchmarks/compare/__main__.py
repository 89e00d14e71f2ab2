"""Train and score us and the peers on the same scans, threads and clock: python -m benchmarks.compare --data DATA

Without a choice of runs it completes the whole plan, which takes about four hours. With one, it runs each combination
of what is chosen. A run whose result is stored is not repeated, so after a change to our method pass --fresh.
Seconds a scan are comparable only if one command timed them, so pass --rescore to time kept models side by side.
"""

import argparse
import itertools
import sys
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from benchmarks.compare.conduct import conduct, rescore
from benchmarks.compare.methods import METHODS, OURS
from benchmarks.compare.plan import whole_plan
from benchmarks.compare.report import write_report
from benchmarks.compare.runs import ALL_SCANS, Result, Run, load_results, save_result
from benchmarks.compare.tables import Results, runs_table, segmenting_table
from benchmarks.tasks import CLASSES
from benchmarks.trials import print_table
from benchmarks.usage import ROOT
from monai_cylindrical.errors import InputError


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.compare", description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=Path, help="the folder that holds btcv/")
    runs = parser.add_argument_group("choice of runs")
    runs.add_argument("--methods", dest="method", nargs="+", choices=METHODS, help="default: all")
    runs.add_argument("--minutes", nargs="+", type=float, help="default: 10")
    runs.add_argument("--scans", nargs="+", type=int, choices=range(1, ALL_SCANS + 1), help="default: all")
    runs.add_argument("--seeds", dest="seed", nargs="+", type=int, help="default: 0")
    runs.add_argument("--task", nargs="+", choices=CLASSES, help="default: kidneys")
    runs.add_argument("--labels", nargs="+", choices=("full", "slices"), help="default: full")
    runs.add_argument("--split", nargs="+", choices=("val", "test"), help="default: test; make choices on val only")
    runs.add_argument("--threads", nargs="+", type=int, help="default: 2")
    runs.add_argument("--set", nargs="+", type=_setting, metavar="NAME=VALUE", help="a peer's settings, or our recipe")
    again = parser.add_mutually_exclusive_group()
    again.add_argument("--fresh", action="store_true", help="repeat our runs even if they are stored")
    again.add_argument("--rescore", action="store_true", help="segment again with the kept models, and train nothing")
    parser.add_argument("--report", action="store_true", help="run nothing, and write the tables and the plot")
    parser.add_argument("--results", type=Path, default=ROOT / "benchmarks" / "results", help="where they are stored")
    parser.add_argument("--work", type=Path, default=ROOT / "runs" / "compare", help="for models and label maps")
    parser.add_argument("--docs", type=Path, default=ROOT / "docs", help="for the report")
    return parser


def chosen_runs(options: argparse.Namespace) -> Callable[[Results], list[Run]]:
    """The runs, given the results so far."""
    given = {field.name: values for field in fields(Run) if (values := getattr(options, field.name, None))}
    if not (given or options.set):
        return whole_plan
    given = {"method": list(METHODS)} | given
    combinations = (dict(zip(given, values, strict=True)) for values in itertools.product(*given.values()))
    runs = [Run(**combination, overrides=dict(options.set or ())) for combination in combinations]
    # By name, which also refuses a setting that a peer does not have before anything has run.
    distinct = list({run.name: run for run in runs}.values())
    return lambda _: distinct


def complete(planned: Callable[[Results], list[Run]], stored: Results, options: argparse.Namespace) -> Results:
    """Each result is stored as soon as it is there."""
    results = {run: result for run, result in stored.items() if not (options.fresh and run.method == OURS)}

    def keep(run: Run, result: Result) -> None:
        results[run] = result
        save_result(options.results, run, result)
        print(f"{options.work / run.name}: Dice {result.mean_dice:.3f}", file=sys.stderr)

    if options.rescore:
        for run in filter(results.get, planned(results)):
            keep(run, rescore(run, results[run], options.data, options.work))
    else:
        while missing := [run for run in planned(results) if run not in results]:
            keep(missing[0], conduct(missing[0], options.data, options.work))
    return results


def main(arguments: list[str] | None = None) -> None:
    parser = make_parser()
    options = parser.parse_args(arguments)
    results = load_results(options.results)
    if options.report:
        print(write_report(results, options.docs).read_text())
        return
    if not options.data:
        parser.error("pass --data, or --report")
    try:
        planned = chosen_runs(options)
        results = complete(planned, results, options)
    except InputError as error:
        parser.error(str(error))
    print_table(*runs_table(planned(results), results))
    print_table(*segmenting_table(planned(results), results))
    if planned is whole_plan:
        print(f"See {write_report(results, options.docs)}")


def _setting(text: str) -> tuple[str, Any]:
    name, value = text.split("=", 1)
    try:
        return name, int(value) if value.isdecimal() else float(value)
    except ValueError:
        return name, yaml.safe_load(value)


if __name__ == "__main__":
    main()
