"""The page's requests about one scan.

They make their own `JSONResponse`, because FastAPI would look at each of a label's numbers in turn.
"""

import hashlib
from http import HTTPStatus
from typing import Annotated
from weakref import WeakKeyDictionary

import numpy as np
from fastapi import APIRouter, Body, HTTPException, Query
from fastapi.responses import JSONResponse, Response

from monai_cylindrical.corrections.doubt import doubt_map
from monai_cylindrical.scan import Scan, bounding_box
from monai_cylindrical.serving.labels.label import Label
from monai_cylindrical.serving.page.display import Levels, header
from monai_cylindrical.serving.page.edits import Proposal, Stroke, answer_to, everything, paint, put_back
from monai_cylindrical.serving.page.runs import nonzero_runs
from monai_cylindrical.serving.project import Project

_DOUBT_STEP = 32  # of 255: a few shades make long runs
_STRIDE = 4  # in looking for the middle of a label


def scan_router(project: Project) -> APIRouter:
    router = APIRouter()
    known_levels: WeakKeyDictionary[Scan, Levels] = WeakKeyDictionary()

    def with_levels(name: str) -> tuple[Scan, Levels]:
        if (scan := project.scan(name)) not in known_levels:
            known_levels[scan] = Levels.of(scan)
        return scan, known_levels[scan]

    @router.get("/scan")
    def describe(scan: str) -> JSONResponse:
        more = {"start": _first_look(project.label(scan)), "fingerprint": _fingerprint(project, scan)}
        return JSONResponse(header(*with_levels(scan)) | more)

    @router.get("/voxels")
    def voxels(scan: str, first: Annotated[int, Query(ge=0)], count: Annotated[int, Query(ge=1)]) -> Response:
        read, levels = with_levels(scan)
        return Response(levels.slab(read, first, count), media_type="application/octet-stream")

    @router.get("/layers")
    def layers(scan: str) -> JSONResponse:
        return JSONResponse(everything(project.label(scan), project.not_an_organ))

    @router.get("/doubt")
    def doubt(scan: str) -> JSONResponse:
        prediction = project.prediction(scan)
        overview, suggestion = prediction.corrector.overview, prediction.suggestion
        shades = (255 * doubt_map(overview)).astype(np.uint8) // _DOUBT_STEP * _DOUBT_STEP
        blocks = {"step": overview.step.tolist(), "shape": shades.shape, "runs": nonzero_runs(shades).ravel().tolist()}
        return JSONResponse(blocks | {"axis": suggestion.axis, "slices": suggestion.slices})

    @router.post("/edit")
    def edit(scan: str, fingerprint: str, token: Annotated[str, Query(max_length=64)], stroke: Stroke) -> JSONResponse:
        if scan not in project.scans.paths() or fingerprint != _fingerprint(project, scan):
            raise HTTPException(HTTPStatus.GONE, f"the scan that was {scan} is no longer served under that name")
        return JSONResponse(paint(project.label(scan), stroke, token, project.not_an_organ))

    @router.post("/segment")
    def segment(scan: str) -> JSONResponse:
        project.predictions.of(project.scans.open(scan), newest=True)  # first, so that strokes need not wait for it
        return JSONResponse(answer_to(lambda: project.segment(scan), project.label(scan)))

    @router.post("/clicks")
    def click(scan: str, clicks: Annotated[list[tuple[int, int, int, int]], Body(embed=True)]) -> JSONResponse:
        project.corrector(scan)
        return JSONResponse(answer_to(lambda: project.click(scan, clicks), project.label(scan)))

    @router.post("/proposal")
    def undo(scan: str, proposal: Proposal) -> JSONResponse:
        label = project.label(scan)
        return JSONResponse(answer_to(lambda: put_back(label, proposal), label))

    @router.post("/done")
    def set_done(scan: str, done: Annotated[bool, Body(embed=True)]) -> JSONResponse:
        return JSONResponse(answer_to(lambda: project.set_done(scan, done), project.label(scan)))

    return router


def _fingerprint(project: Project, name: str) -> str:
    """A stroke may wait in a browser while the name passes to another scan, or to another axis order of this one."""
    opened = project.scans.open(name)
    return hashlib.sha256(opened.key.encode() + opened.scan.ras_from_ijk.tobytes()).hexdigest()


def _first_look(label: Label) -> list[int]:
    """The middle of what is labelled, in a painted slice if there is one. Or else the middle of the scan."""
    box = bounding_box(label.model[::_STRIDE, ::_STRIDE, ::_STRIDE] | label.person[::_STRIDE, ::_STRIDE, ::_STRIDE])
    middle = (
        [_STRIDE * (side.start + side.stop - 1) // 2 for side in box] if box else [n // 2 for n in label.model.shape]
    )
    if label.slices:
        _, axis, middle_slice = sorted(label.slices)[len(label.slices) // 2]
        middle[axis] = middle_slice
    return middle
