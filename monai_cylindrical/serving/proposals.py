"""What segmenting and clicking make of a label's model layer. The person's own voxels are never touched."""

from collections.abc import Sequence

import numpy as np

from monai_cylindrical.classes import Classes
from monai_cylindrical.corrections.corrector import Corrector
from monai_cylindrical.corrections.marks import as_voxels
from monai_cylindrical.errors import InputError
from monai_cylindrical.scan import bounding_box
from monai_cylindrical.serving.labels.label import Label, changed_box

Clicks = Sequence[Sequence[int]]
"""Each is a class id, or 0 for none, and a voxel."""


def propose_result(label: Label, corrector: Corrector, clicks: Clicks) -> None:
    """Show the model's result after the clicks. Classes that this model does not know stay as they are."""
    start = corrector.labels
    if others := _unknown_classes(label, corrector):
        start = np.where(np.isin(label.model, others, kind="table") & (start == 0), label.model, start)
    _propose(label, corrector, clicks, start)


def propose_clicks(
    label: Label, corrector: Corrector, clicks: Clicks, classes: Classes, result: np.ndarray | None = None
) -> None:
    """Correct what is shown, even if an earlier model made it. `clicks` are all so far.

    What the earlier ones changed first goes back to the `result` under review, or else to the corrector's own.
    """
    for meant, *voxel in (click for click in clicks if tuple(click) not in label.clicks):
        if meant and meant not in classes:
            raise InputError(f"no class has the id {meant}")
        as_voxels([voxel], label.model.shape, classes.get(meant, "background"))
        if (concerned := meant or int(label.model[tuple(voxel)])) not in (0, *corrector.classes):
            raise InputError(f"the model has not learnt {classes[concerned]} yet: use the brush, or train first")
    if result is None and not (label.clicks or label.done or label.model.any()):  # it has not been segmented yet
        return propose_result(label, corrector, clicks)
    start = label.model
    if label.clicks and (box := bounding_box(label.clicked)):
        start = start.copy(order="F")
        redone = (label.clicked[box] != 0) & ~np.isin(start[box], _unknown_classes(label, corrector))
        np.copyto(start[box], (corrector.labels if result is None else result)[box], where=redone)
    return _propose(label, corrector, clicks, start)


def _unknown_classes(label: Label, corrector: Corrector) -> list[int]:
    return [each for each in label.state.voxels if each not in corrector.classes]


def _propose(label: Label, corrector: Corrector, clicks: Clicks, start: np.ndarray) -> None:
    usable = {meant for meant, *_ in clicks} & {0, *corrector.classes}
    marks = {each: np.array([voxel for meant, *voxel in clicks if meant == each]) for each in usable}
    labels = corrector.apply(marks, start=start) if marks else start
    clicked = np.zeros(labels.shape, np.uint8, order="F")
    if marks and (box := changed_box(start, labels)):
        clicked[box] = labels[box] != start[box]
    label.propose(labels, clicks, clicked)
