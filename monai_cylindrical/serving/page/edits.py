"""From the page's edits to a label, and from a label to the edits that bring the page up to date."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.boxes import as_box, box_ends
from monai_cylindrical.serving.labels.label import Label
from monai_cylindrical.serving.page.runs import nonzero_runs, runs_in, volume_of, voxels_of

ERASED = 255
"""What the page calls the project's `not_an_organ`."""

_REMEMBERED_TOKENS = 32


class Stroke(BaseModel):
    """The part of an `Edit` of `static/types.js` that is the person's layer."""

    model_config = ConfigDict(extra="forbid")

    painted: list[int] = []
    whole: list[tuple[int, int, int]] = []
    not_whole: list[tuple[int, int, int]] = []


class Proposal(BaseModel):
    """What a segmentation or a click replaced: by layer, a box's two ends and its runs. The page keeps it for undo."""

    patches: dict[Literal["model", "clicked"], tuple[tuple[int, int, int], tuple[int, int, int], list[int]]]
    clicks: list[tuple[int, int, int, int]]


def put_back(label: Label, proposal: Proposal) -> None:
    patches = {}
    for layer, (start, stop, runs) in proposal.patches.items():
        if not all(0 <= first < end <= n for first, end, n in zip(start, stop, label.model.shape, strict=True)):
            raise InputError(f"the change lies outside the scan of {label.model.shape} voxels")
        box = as_box(start, stop)
        patches[str(layer)] = box, volume_of(runs, label.model[box].shape)
    label.propose_patches(patches, proposal.clicks)


def paint(label: Label, stroke: Stroke, token: str, not_an_organ: int) -> dict[str, Any]:
    """Only the stroke's own voxels change, so two tabs cannot undo each other's work. A repeated token does nothing."""
    voxels, values = voxels_of(stroke.painted, label.person.shape)
    values[values == ERASED] = not_an_organ
    start, stop = (voxels.min(axis=0), voxels.max(axis=0) + 1) if len(voxels) else np.zeros((2, 3), int)
    with label.lock:
        before, tokens = label.revision, label.extra.get("tokens", [])
        if token not in tokens:
            patch = label.person[box := as_box(start, stop)].copy(order="F")
            patch[tuple((voxels - start).T)] = values
            extra = {"tokens": [*tokens, token][-_REMEMBERED_TOKENS:]}
            label.paint(box, patch, painted=stroke.whole, unpainted=stroke.not_whole, extra=extra)
        return {"before": before, "revision": label.revision}


def everything(label: Label, not_an_organ: int) -> dict[str, Any]:
    """The `Answer` that fills empty layers."""
    with label.lock:
        painted = nonzero_runs(label.person)
        painted[painted[:, 2] == not_an_organ, 2] = ERASED
        edit = {"painted": painted.ravel().tolist(), "whole": sorted(label.slices)}
        return _answer(label, 0, nonzero_runs(label.model), edit)


def answer_to(change: Callable[[], object], label: Label) -> dict[str, Any]:
    """Make a change that leaves the person's layer alone, and give the `Answer` with the box that it touched."""
    with label.lock:
        before, clicks = label.revision, label.clicks
        change()
        patches = {
            layer: [*box_ends(box).tolist(), nonzero_runs(values).ravel().tolist()]
            for layer, (box, values) in label.replaced.items()
        }
        undo = {"proposal": {"patches": patches, "clicks": clicks}}
        return _answer(label, before, runs_in(label.model, label.changed), {}) | {"undo": undo}


def _answer(label: Label, before: int, model: np.ndarray, edit: dict[str, Any]) -> dict[str, Any]:
    edit = edit | {"model": model.ravel().tolist(), "clicks": label.clicks, "done": label.done}
    return {"before": before, "revision": label.revision, "edit": edit}
