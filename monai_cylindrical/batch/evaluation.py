"""Scoring a model, or another tool's label maps, on a labelled data set."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from tqdm import tqdm

from monai_cylindrical import __version__
from monai_cylindrical.batch.inputs import distinct_names
from monai_cylindrical.batch.ledger import Ledger
from monai_cylindrical.batch.outputs import failure_line
from monai_cylindrical.batch.predictors import ModelPredictor, Predictor, StoredPredictor
from monai_cylindrical.batch.segmenter import Segmenter
from monai_cylindrical.datasets.labelling import Labelling, looks_like_slices
from monai_cylindrical.datasets.labels import Case, case_name, label_ids, read_case
from monai_cylindrical.datasets.layouts import Source, find_dataset, is_left_out
from monai_cylindrical.datasets.unnamed import check_ids_agree
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.appearance import one_line
from monai_cylindrical.reports.metrics import SURFACE_TOLERANCE_MM, Score, score
from monai_cylindrical.reports.tables import write_csv, write_json
from monai_cylindrical.runtime.lock import locked
from monai_cylindrical.runtime.ranks import Ranks

logger = logging.getLogger(__name__)

Row = dict[str, Any]

_CSV, _JSON = "metrics.csv", "metrics.json"
_FEW_SLICES = (
    "its label looks like a few painted slices. The others count as background, so its scores are far too low:"
    " fill them with an id that dataset.json names 'ignore'"
)
_COLUMNS = ["scan", *("class" if field.name == "name" else field.name for field in fields(Score))]


@dataclass(frozen=True)
class _Mean:
    heading: str
    column: str
    signed: bool = False


_MEANS = {
    "dice": _Mean("Dice", "dice"),
    "surface_dice": _Mean("surface Dice", "surface_dice"),
    "hausdorff95_mm": _Mean("HD95, mm", "hausdorff95_mm"),
    "volume_error_ml": _Mean("|volume error|, ml", "volume_error_ml"),
    "volume_error_percent": _Mean("|volume error|, %", "volume_error_percent"),
    "signed_volume_error_ml": _Mean("signed, ml", "volume_error_ml", signed=True),
    "signed_volume_error_percent": _Mean("signed, %", "volume_error_percent", signed=True),
}


def score_data_set(
    dataset_dir: Source,
    output_dir: Path,
    scored: Callable[[], Segmenter] | Path,
    classes: Sequence[str] | str | None,
    other_labels: Literal["background"] | None,
) -> list[Row]:
    """What `monai_cylindrical.evaluate` does. `scored` gives the segmenter, or is a folder of label maps."""
    ranks, ledger = Ranks(), Ledger(output_dir)
    found = ranks.on_first(lambda: find_dataset(dataset_dir))
    ranks.on_first(lambda: ledger.check_free([_CSV, _JSON]))
    model = ranks.on_each(lambda: scored if isinstance(scored, Path) else scored())
    if not isinstance(model, Path) and found.modality not in (None, model.modality):
        found = ranks.on_first(partial(found.of_modality, model.modality))
    cases, labelling = found.to_score, Labelling(ignore=found.ignore, other_labels=other_labels)
    if not cases:
        raise InputError("no cases to score")
    if cases is not found.cases and ranks.rank == 0:
        part = "validation" if found.validation else "testing"
        logger.info("scoring the %d cases that %s sets aside for %s", len(cases), found.name, part)
    names = distinct_names([Path(case_name(case)) for case in cases])

    def make_predictor() -> Predictor:
        if isinstance(model, Path):
            return StoredPredictor(model, found, classes, labelling)
        return ModelPredictor(model, found, classes, labelling)

    predictor = ranks.on_each(make_predictor)
    with locked(ledger.folder, ranks):
        ranks.on_first(ledger.prepare)
        ranks.on_first(lambda: ledger.remove([_CSV, _JSON]))  # if this run fails, they must not pass for its own
        share = ranks.share(list(zip(names, cases, strict=True)))
        mine = tqdm(share, unit="scan", leave=False, disable=True if ranks.rank else None)
        outcomes = ranks.merge([_score_case(name, case, predictor) for name, case in mine])
        rows = [row for outcome in outcomes if not isinstance(outcome, str) for row in outcome]
        failures = ranks.on_first(lambda: _failures(cases, outcomes, predictor.modality if rows else None))
        if predictor.unnamed:
            ranks.on_first(lambda: check_ids_agree(_dice_where_both_have_it(rows), str(predictor.unnamed)))
        if rows:
            ranks.on_first(lambda: _report(rows, failures, predictor.origin, ledger))
    if failures:
        raise InputError("\n".join(failures))
    return rows


def means(rows: list[Row]) -> dict[str, float | None]:
    """Each metric's mean over the rows that have it. Volume errors are given without their sign, and with it."""
    found = {}
    for key, mean in _MEANS.items():
        values = [row[mean.column] for row in rows if row[mean.column] is not None]
        found[key] = round(fmean(values if mean.signed else map(abs, values)), 4) if values else None
    return found


def _failures(cases: list[Case], outcomes: list[list[Row] | str], modality: str | None) -> list[str]:
    """Beside scans of this modality, one of the other is no failure."""
    failed = [(case, outcome) for case, outcome in zip(cases, outcomes, strict=True) if isinstance(outcome, str)]
    return [line for case, line in failed if not (modality and is_left_out(case, modality))]


def _dice_where_both_have_it(rows: list[Row]) -> dict[str, list[float]]:
    dice = defaultdict(list)
    for row in rows:
        if row["volume_ml"] and row["reference_ml"]:
            dice[row["class"]].append(row["dice"])
    return dice


def _piece_counts(rows: list[Row]) -> dict[str, int]:
    return {what: sum(row[f"pieces_{what}"] for row in rows) for what in ("found", "missed", "false")}


def _score_case(name: str, case: Case, predictor: Predictor) -> list[Row] | str:
    """The case's rows, or the line that says why there are none."""
    match = predictor.match
    try:
        scan, stored = read_case(case, match.in_labels, modality=predictor.modality, **match.labelling.reading)
        for note in scan.notes:
            logger.warning("%s: %s", case_name(case), note)
        labels, reference = predictor.labels(case, scan), match.reference(stored)
        if match.labelling.ignore:
            labels[stored == match.labelling.ignore] = 0
        classes = match.scored or {i: match.in_labels[i] for i in sorted(label_ids(labels) | label_ids(reference))}
        if not match.labelling.sparse and looks_like_slices(stored, scan):  # a guess must never raise a score
            logger.warning("%s: %s", case_name(case), _FEW_SLICES)
        scores = score(labels, reference, scan, classes) if classes else []
    except Exception as error:
        # The reader's own refusals already name the file at fault, which may be the label.
        return str(error) if isinstance(error, InputError) else failure_line(case_name(case), error)
    rounded = ([round(v, 4) if isinstance(v, float) else v for v in asdict(each).values()] for each in scores)
    return [dict(zip(_COLUMNS, (name, *values), strict=True)) for values in rounded]


def _report(rows: list[Row], failures: list[str], origin: dict[str, str], ledger: Ledger) -> None:
    names = dict.fromkeys(row["class"] for row in rows)
    by_class, overall = {name: means([row for row in rows if row["class"] == name]) for name in names}, means(rows)
    pieces = {name: _piece_counts([row for row in rows if row["class"] == name]) for name in names}
    content = {
        "version": __version__,
        **origin,
        "surface_tolerance_mm": SURFACE_TOLERANCE_MM,
        "mean": overall,
        "mean_by_class": by_class,
        "pieces_by_class": pieces,
        "rows": rows,
        "failed": failures,
    }
    ledger.publish({_CSV: partial(write_csv, columns=_COLUMNS, rows=rows), _JSON: partial(write_json, content=content)})

    table = [["class", *(mean.heading for mean in _MEANS.values())]]
    for name, values in [*by_class.items(), ("mean", overall)]:
        table.append([one_line(name), *("-" if value is None else f"{value:.3f}" for value in values.values())])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for name, *cells in table:
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")
    in_pieces = (row for row in rows if row["pieces_found"] + row["pieces_missed"] > 1 or row["pieces_false"])
    for name in dict.fromkeys(row["class"] for row in in_pieces):
        print(f"pieces of {one_line(name)}:", ", ".join(f"{count} {what}" for what, count in pieces[name].items()))
    scored = len({row["scan"] for row in rows})
    print(f"{scored} of {scored + len(failures)} scans scored: see {ledger.folder / _CSV}")
