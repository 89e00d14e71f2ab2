"""Train and score us and the peers on the same scans, threads and clock: python -m benchmarks.compare --data DATA

It runs each combination of what is chosen, and stores each result in place of any earlier one. Then pass --report.
Seconds a scan are comparable only if one command timed them.
"""

import argparse
import itertools
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from benchmarks.compare.conduct import conduct
from benchmarks.compare.methods import METHODS, OURS
from benchmarks.compare.report import write_report
from benchmarks.compare.runs import ALL_SCANS, Run, load_results, save_result
from benchmarks.compare.tables import runs_table, segmenting_table
from benchmarks.tasks import CLASSES
from benchmarks.trials import print_table
from benchmarks.usage import ROOT
from monai_cylindrical.errors import InputError


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.compare", description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=Path, help="the folder that holds btcv/")
    runs = parser.add_argument_group("choice of runs")
    runs.add_argument("--methods", dest="method", nargs="+", choices=METHODS, default=[OURS], help=f"default: {OURS}")
    runs.add_argument("--minutes", nargs="+", type=float, help="default: 10")
    runs.add_argument("--scans", nargs="+", type=int, choices=range(1, ALL_SCANS + 1), help="default: all")
    runs.add_argument("--seeds", dest="seed", nargs="+", type=int, help="default: 0")
    runs.add_argument("--task", nargs="+", choices=CLASSES, help="default: kidneys")
    runs.add_argument("--labels", nargs="+", choices=("full", "slices"), help="default: full")
    runs.add_argument("--split", nargs="+", choices=("val", "test"), help="default: test; make choices on val only")
    runs.add_argument("--threads", nargs="+", type=int, help="default: 2")
    runs.add_argument("--set", nargs="+", type=_setting, metavar="NAME=VALUE", help="a peer's settings, or our recipe")
    parser.add_argument("--report", action="store_true", help="run nothing, and write the tables and the plot")
    parser.add_argument("--results", type=Path, default=ROOT / "benchmarks" / "results", help="where they are stored")
    parser.add_argument("--work", type=Path, default=ROOT / "runs" / "compare", help="for models and label maps")
    parser.add_argument("--docs", type=Path, default=ROOT / "docs", help="for the report")
    return parser


def chosen_runs(options: argparse.Namespace) -> list[Run]:
    given = {field.name: values for field in fields(Run) if (values := getattr(options, field.name, None))}
    combinations = (dict(zip(given, values, strict=True)) for values in itertools.product(*given.values()))
    runs = [Run(**combination, overrides=dict(options.set or ())) for combination in combinations]
    # By name, which also refuses a setting that a peer does not have before anything has run.
    return list({run.name: run for run in runs}.values())


def main(arguments: list[str] | None = None) -> None:
    parser = make_parser()
    options = parser.parse_args(arguments)
    if options.report:
        print(write_report(load_results(options.results), options.docs).read_text())
        return
    if not options.data:
        parser.error("pass --data, or --report")
    results = {}
    try:
        for run in chosen_runs(options):
            results[run] = conduct(run, options.data, options.work)
            save_result(options.results, run, results[run])
            print(f"{options.work / run.name}: Dice {results[run].mean_dice:.3f}", file=sys.stderr)
    except InputError as error:
        parser.error(str(error))
    print_table(*runs_table(results))
    print_table(*segmenting_table(results))


def _setting(text: str) -> tuple[str, Any]:
    name, value = text.split("=", 1)
    try:
        return name, int(value) if value.isdecimal() else float(value)
    except ValueError:
        return name, yaml.safe_load(value)


if __name__ == "__main__":
    main()
