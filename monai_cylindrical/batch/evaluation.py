"""Scoring a model on a labelled data set."""

import logging
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from tqdm import tqdm

from monai_cylindrical import __version__
from monai_cylindrical.batch.job import failure_line
from monai_cylindrical.batch.ledger import Ledger
from monai_cylindrical.batch.plan import distinct_names
from monai_cylindrical.batch.ranks import Ranks
from monai_cylindrical.batch.segmenter import Segmenter, load_model
from monai_cylindrical.datasets.labels import read_case
from monai_cylindrical.datasets.layouts import find_dataset
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.appearance import one_line
from monai_cylindrical.reports.metrics import SURFACE_TOLERANCE_MM, Score, score
from monai_cylindrical.reports.tables import write_csv, write_json

logger = logging.getLogger(__name__)

Row = dict[str, Any]

_CSV, _JSON = "metrics.csv", "metrics.json"
_COLUMNS = ["scan", *("class" if field.name == "name" else field.name for field in fields(Score))]
_HEADINGS = {
    "dice": "Dice",
    "surface_dice": "surface Dice",
    "hausdorff95_mm": "HD95, mm",
    "volume_error_ml": "|volume error|, ml",
    "volume_error_percent": "|volume error|, %",
}


def evaluate(
    dataset_dir: str | Path,
    output_dir: str | Path,
    *,
    model: str | Path | Segmenter | None = None,
    device: str | None = None,
) -> list[Row]:
    """Segment a labelled data set, write `metrics.csv` and `metrics.json`, print the means and return the rows.

    There is a row for each scan and class, with the fields of `Score`. Of a datalist that sets cases aside for
    validation, only those are scored.

    Raises:
        InputError: with a line for each case that could not be scored, after the others were and are written.
    """
    ranks, ledger = Ranks(), Ledger(Path(output_dir))
    found = ranks.on_first(lambda: find_dataset(Path(dataset_dir)))
    cases = found.validation or found.cases
    named = list(zip(distinct_names([Path(case["image"]) for case in cases]), cases, strict=True))
    ranks.on_first(lambda: ledger.check_free([_CSV, _JSON]))
    loaded = ranks.on_each(lambda: load_model(model, ranks.device(device)))
    found.check_ids(loaded.classes, dataset_dir)
    ranks.on_first(ledger.prepare)
    mine = tqdm(ranks.share(named), unit="scan", leave=False, disable=True if ranks.rank else None)
    outcomes = ranks.merge([_score_case(name, case, loaded, found.ignore) for name, case in mine])

    failures = [outcome for outcome in outcomes if isinstance(outcome, str)]
    rows = [row for outcome in outcomes if not isinstance(outcome, str) for row in outcome]
    if rows:
        ranks.on_first(lambda: _report(rows, failures, loaded.digest, ledger))
    if failures:
        raise InputError("\n".join(failures))
    return rows


def means(rows: list[Row]) -> dict[str, float | None]:
    """Each metric's mean over the rows that have it. Volume errors count without their sign."""
    values = {metric: [abs(row[metric]) for row in rows if row[metric] is not None] for metric in _HEADINGS}
    return {metric: round(fmean(found), 4) if found else None for metric, found in values.items()}


def _score_case(name: str, case: dict[str, Any], model: Segmenter, ignore: int | None) -> list[Row] | str:
    """The case's rows, or the line that says why there are none."""
    try:
        scan, reference = read_case(case, model.classes, ignore=ignore, modality=model.modality)
        for note in scan.notes:
            logger.warning("%s: %s", case["image"], note)
        labels = model.predict(scan).labels
        if ignore is not None:
            labels[reference == ignore] = 0
        scores = score(labels, reference, scan, model.classes)
    except Exception as error:
        # The reader's own refusals already name the file at fault, which may be the label.
        return str(error) if isinstance(error, InputError) else failure_line(case["image"], error)
    rounded = ([round(v, 4) if isinstance(v, float) else v for v in asdict(each).values()] for each in scores)
    return [dict(zip(_COLUMNS, (name, *values), strict=True)) for values in rounded]


def _report(rows: list[Row], failures: list[str], model_digest: str, ledger: Ledger) -> None:
    names = dict.fromkeys(row["class"] for row in rows)
    by_class, overall = {name: means([row for row in rows if row["class"] == name]) for name in names}, means(rows)
    content = {
        "version": __version__,
        "model": model_digest,
        "surface_tolerance_mm": SURFACE_TOLERANCE_MM,
        "mean": overall,
        "mean_by_class": by_class,
        "rows": rows,
        "failed": failures,
    }
    ledger.publish({_CSV: partial(write_csv, columns=_COLUMNS, rows=rows), _JSON: partial(write_json, content=content)})

    table = [["class", *_HEADINGS.values()]]
    for name, values in [*by_class.items(), ("mean", overall)]:
        table.append([one_line(name), *("-" if value is None else f"{value:.3f}" for value in values.values())])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for name, *cells in table:
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")
    scored = len({row["scan"] for row in rows})
    print(f"{scored} of {scored + len(failures)} scans scored: see {ledger.folder / _CSV}")
