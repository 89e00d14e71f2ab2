"""The page's requests about the whole project: its scans, classes, models and exports."""

import hashlib
import threading
from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body
from fastapi.responses import JSONResponse, Response

from monai_cylindrical.io.appearance import colour
from monai_cylindrical.serving.exports import export_bundle, export_labels, export_table
from monai_cylindrical.serving.models import Models
from monai_cylindrical.serving.project import Project
from monai_cylindrical.serving.training import Options

Text = Annotated[str, Body(embed=True)]

_EXPORTS = {
    "labels": (export_labels, "labels.zip"),
    "table": (export_table, "volumes.csv"),
    "bundle": (export_bundle, "bundle.zip"),
}


def project_router(project: Project) -> APIRouter:
    router, beginning = APIRouter(), threading.Lock()  # the model's files come and go while it begins anew

    @router.get("/project")
    def describe() -> JSONResponse:
        with beginning:
            return JSONResponse(_described(project))

    @router.post("/begin")
    def begin(
        model: Annotated[Literal["kidneys", "abdomen"] | None, Body()] = None,
        modality: Annotated[Literal["MR"] | None, Body()] = None,
    ) -> None:
        with beginning:
            project.begin_with(model, modality)

    @router.post("/classes/add")
    def add_class(name: Text) -> dict[str, int]:
        return {"id": project.add_class(name)}

    @router.post("/classes/rename")
    def rename_class(label: int, name: Text) -> None:
        project.rename_class(label, name)

    @router.post("/classes/remove")
    def remove_class(label: int) -> None:
        project.remove_class(label)

    @router.post("/next")
    def next_scan(scan: str) -> dict[str, Any]:
        """Another than the open one, if there is another."""
        chosen = project.next_scan()
        return project.next_scan() if chosen.get("id") == scan else chosen

    @router.post("/train")
    def train(seconds: Annotated[int, Body()], accepts_loss: Annotated[bool, Body()] = False) -> None:
        project.training.start(Options(seconds=seconds), accepts_loss=accepts_loss)

    @router.post("/stop")
    def stop() -> None:
        project.training.stop()

    @router.post("/serve")
    def serve_model(model: str) -> None:
        project.training.go_back(model)

    @router.get("/export")
    def export(what: Literal["labels", "table", "bundle"]) -> Response:
        write, name = _EXPORTS[what]
        with project.scratch() as folder:
            write(project, folder / name)
            content = (folder / name).read_bytes()
        headers = {"content-disposition": f'attachment; filename="{name}"'}
        return Response(content, media_type="application/octet-stream", headers=headers)

    return router


def _described(project: Project) -> dict[str, Any]:
    """The `Project` of `static/types.js`."""
    return {
        "key": hashlib.sha256(bytes(project.app.path.resolve())).hexdigest(),
        "title": next((path.parent.name for path in project.scans.paths().values()), ""),
        "review": project.reviewing,
        "modality": project.modality,
        "fresh": project.is_fresh,
        "trained": Models(project.app).were_trained(),
        "classes": [{"id": label, "name": name, "colour": colour(label)} for label, name in project.classes.items()],
        "scans": [asdict(scan) | {"id": scan.name} for scan in project.overview()],
        "loss": project.training_loss(),
        # In this order, a training that is over has its model in the list.
        "training": project.training.status(),
        "models": project.training.models(),
    }
