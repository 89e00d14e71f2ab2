"""The paper's tables and ROC curves from our runs, with its own figures beside them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from monai_cylindrical.classes import name_key
from monai_cylindrical.paper import published
from monai_cylindrical.paper.scoring import FALSE_POSITIVE_RATES, POLES, FoldScores
from monai_cylindrical.runtime.atomic import atomic_path

_MEASURES = f"""\
**Pole accuracy** is the share of poles that the network names rightly, among {POLES:,} of each class in each test \
scan, from the slices that hold an organ. The paper's "DSC" appears to be this. **Dice** is the overlap of a label \
map with its reference, when the model is asked for those slices, as in the paper, or for the whole scan. It is \
usually lower, because nearly all voxels are background, so a small share of wrong background outweighs an organ. The \
paper's figures are from its own, different patients."""
_DICE_TITLES = {"slice_dice": "Dice on the slices that hold an organ", "scan_dice": "Dice on whole scans"}


@dataclass(frozen=True)
class Row:
    """An experiment's finished folds. `remark` says what is missing."""

    name: str
    title: str
    folds: list[FoldScores]
    remark: str = ""


def write_report(folder: Path, rows: Sequence[Row], setting: str) -> Path:
    """`report.md` and `roc.png`, under a paragraph that says how the runs were made."""
    done = [row for row in rows if row.folds]
    parts = ["# Comparison", setting, _MEASURES]
    if done:
        parts += _tables(done, done[0].folds[0].classes)
        with atomic_path(folder / "roc.png") as partial:
            _roc_figure(done).savefig(partial, format="png")
        parts.append("![ROC curves on class-balanced poles](roc.png)")
    for remark in dict.fromkeys(row.remark for row in rows if row.remark):
        parts.append(f"{remark}: {', '.join(row.title for row in rows if row.remark == remark)}.")
    with atomic_path(folder / "report.md") as partial:
        partial.write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    return folder / "report.md"


def _tables(rows: list[Row], classes: list[str]) -> list[str]:
    ours, theirs = (list(map(name_key, names)) for names in (classes, published.CLASSES))
    comparable = sorted(map(str, ours)) == sorted(map(str, theirs))

    def paper(values: Sequence[float] | None) -> str:
        if not (values and comparable):
            return ""
        return " / ".join(f"{values[theirs.index(name)]:.2f}" for name in ours) + f" / **{values[-1]:.2f}**"

    accuracy, measures, areas = [], [], []
    dice: dict[str, list[list[str]]] = {name: [] for name in _DICE_TITLES}
    for row in rows:
        cells = _cells([fold.recall for fold in row.folds], 100)
        accuracy.append([row.title, *cells, paper(published.TABLE_1.get(row.name))])
        for name, found in dice.items():
            if folds := [getattr(fold, name) for fold in row.folds if getattr(fold, name)]:
                found.append([row.title, *_cells(folds, digits=3)])
        for name in ("precision", "recall", "f1"):
            cells = _cells([getattr(fold, name) for fold in row.folds], digits=3)
            measures.append(
                [row.title, name.capitalize(), *cells, paper(published.TABLE_2.get(row.name, {}).get(name))]
            )
        area = f"{published.AUC[row.name]:.2f}" if comparable and row.name in published.AUC else ""
        areas.append([row.title, *_cells([fold.auc for fold in row.folds], 100), area])
    columns = [*classes, "Mean"]
    return [
        _table("Table 1: pole accuracy, %", ["Model", *columns, 'Paper\'s "DSC"'], accuracy),
        *(_table(_DICE_TITLES[name], ["Model", *columns[1:]], found) for name, found in dice.items() if found),
        _table("Table 2: precision, recall and F1 on poles", ["Model", "Measure", *columns, "Paper"], measures),
        _table("Area under the ROC curve on poles, %", ["Model", *columns, "Paper"], areas),
    ]


def _cells(folds: list[list[float]], scale: float = 1, digits: int = 2) -> list[str]:
    """For each class and for their mean: the mean over folds, and the sample standard deviation of several."""
    values = scale * np.c_[folds, np.mean(folds, axis=1)]
    return [
        f"{column.mean():.{digits}f}" + (f" ± {column.std(ddof=1):.{digits}f}" if len(column) > 1 else "")
        for column in values.T
    ]


def _table(title: str, headings: list[str], rows: list[list[str]]) -> str:
    lines = (f"| {' | '.join(cells)} |" for cells in [headings, ["---"] * len(headings), *rows])
    return f"## {title}\n\n" + "\n".join(lines)


def _roc_figure(rows: list[Row]) -> Figure:
    columns = min(len(rows), 4)
    lines = math.ceil(len(rows) / columns)
    figure = Figure(figsize=(3.4 * columns, 3.2 * lines), dpi=90, layout="constrained")
    for index, row in enumerate(rows, start=1):
        axes = figure.add_subplot(lines, columns, index, title=row.title, xlim=(-0.02, 1), ylim=(0, 1.02))
        axes.set(xlabel="false positive rate", ylabel="true positive rate")
        curves, areas = (np.mean([getattr(fold, name) for fold in row.folds], axis=0) for name in ("roc", "auc"))
        for name, curve, area in zip(row.folds[0].classes, curves, areas, strict=True):
            axes.plot(FALSE_POSITIVE_RATES, curve, label=f"{name}, AUC {area:.3f}")
        axes.legend(loc="lower right", fontsize=8)
    return figure
