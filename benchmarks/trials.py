"""Running a model on damaged copies of labelled scans."""

import argparse
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from benchmarks.damage import Damage
from monai_cylindrical.datasets.labels import read_case
from monai_cylindrical.datasets.layouts import find_dataset
from monai_cylindrical.io.discover import scan_name
from monai_cylindrical.reports.measures import Measures, measure
from monai_cylindrical.reports.metrics import Score, score

if TYPE_CHECKING:
    from monai_cylindrical.model import Model


@dataclass(frozen=True)
class Trial:
    """One class in one scan under one condition."""

    scan: str
    condition: str
    measures: Measures
    score: Score


def trial_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds btcv/ and other/")
    parser.add_argument("--split", default="test", choices=("val", "test"), help="make choices on val only")
    parser.add_argument("--model", help="a file, kidneys (the default) or abdomen")
    parser.add_argument("--device")
    return parser


def run_trials(model: "Model", dataset_dir: Path, conditions: Mapping[str, Damage]) -> Iterator[Trial]:
    for case in find_dataset(dataset_dir).cases:
        name, clean = scan_name(case["image"]), read_case(case, model.classes)
        for condition, damage in tqdm(conditions.items(), name, leave=False, disable=None):
            scan, labels = damage(*clean)
            prediction = model.predict(scan)
            scores = score(prediction.labels, labels, scan, model.classes)
            for measures, scored in zip(measure(prediction, scan), scores, strict=True):
                yield Trial(name, condition, measures, scored)


def print_table(headings: list[str], rows: list[list[object]]) -> None:
    """Print a table in Markdown, with three decimals for each float."""
    print(f"| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for row in rows:
        cells = ("" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |")
    print()
