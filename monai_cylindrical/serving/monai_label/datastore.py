"""MONAI Label's endpoints for scans and labels. What a client submits is checked, and stored in the project's ids."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, HTTPException, Response, UploadFile

from monai_cylindrical.datasets.fit import check_fit
from monai_cylindrical.datasets.sides import check_sides
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.discover import extension, scan_name, source_files
from monai_cylindrical.io.read import read_stored
from monai_cylindrical.io.write import write_label_map
from monai_cylindrical.serving.class_list import NOT_AN_ORGAN
from monai_cylindrical.serving.labels.axes import axes_of, turned
from monai_cylindrical.serving.labels.teaching import mark_unlabelled
from monai_cylindrical.serving.monai_label.answers import Answer
from monai_cylindrical.serving.monai_label.clients import Clients
from monai_cylindrical.serving.monai_label.forms import client_of, download, fields_of, received
from monai_cylindrical.serving.monai_label.result_file import write_result, write_scan
from monai_cylindrical.serving.monai_label.segments import Segments
from monai_cylindrical.serving.project import Project

_FINAL = "final"
_SHOWN = "original"  # 3D Slicer loads the label of this tag with each scan


def datastore_status(project: Project) -> dict[str, Any]:
    rows = project.overview()
    done = sum(row.state == "done" for row in rows)
    return {"total": len(rows), "completed": done, "label_tags": {_FINAL: done} if done else {}}


def datastore_router(project: Project, clients: Clients) -> APIRouter:
    router = APIRouter(prefix="/datastore")

    def tags() -> dict[str, list[str]]:
        """A label that was begun in the page, or a result to review, is there for Slicer to go on with."""
        begun = ("started", "new") if project.reviewing else ("started",)
        return {
            row.name: [_FINAL] * (row.state == "done") + [_SHOWN] * (row.state in begun) for row in project.overview()
        }

    @router.get("/")
    def listing(output: str = "stats") -> dict[str, Any]:
        if output != "all":
            return datastore_status(project)
        project.labelled()
        names = [{"name": name, "id": label} for label, name in project.classes.items()]
        info = {"label_info": names, "params": {"label_names": Segments(project.class_list).positions}}
        objects = {
            name: {"image": {"info": {"name": name}}, "labels": {tag: {"ext": ".nii.gz", "info": info} for tag in own}}
            for name, own in tags().items()
        }
        return {"name": "monai-cylindrical", "objects": objects}

    @router.put("/")
    @router.put("/image")
    def add_image(file: UploadFile, image: str = "", params: Annotated[str, Form()] = "") -> dict[str, Any]:
        """3D Slicer uploads any scan that was opened from disk, even one of ours."""
        image = image or scan_name(file.filename or "scan")
        with project.scratch() as scratch, received(file, scratch, image) as path:
            return {"image": clients.upload(client_of(fields_of(params)), image, path)}

    @router.get("/image")
    def download_image(image: str) -> Response:
        path, copy = project.scans.path(image), clients.offered(image)
        if not copy and extension(path) and source_files(path) == [path]:
            return download(path, f"scan{extension(path)}")
        with project.scratch() as scratch:
            write_scan(scratch / "scan.nrrd", (copy or project.scans.open(image)).scan)
            return download(scratch / "scan.nrrd", "scan.nrrd")

    @router.put("/label")
    def save_label(label: UploadFile, image: str, tag: str = "", params: Annotated[str, Form()] = "") -> dict[str, Any]:
        if tag not in ("", _FINAL):
            raise InputError(f"tag: only {_FINAL!r} labels are kept, with all their versions, but got {tag!r}")
        fields, segments = fields_of(params), Segments(project.class_list)
        info = fields.get("label_info")
        by_slicer = isinstance(info, list) and any(isinstance(entry, dict) and "idx" in entry for entry in info)
        with project.scratch() as scratch, received(label, scratch, f"the label of {image}") as path, naming(path):
            grid = read_stored(path) if by_slicer and extension(path) not in ("", ".seg.nrrd") else None
            held = clients.meant(client_of(fields), image, by_slicer=by_slicer, label=grid)
            labels = segments.read(path, info, held.scan)
            if not labels.any():
                raise InputError(f"it is empty. If the scan has none of the organs, paint {NOT_AN_ORGAN!r} over it")
            check_sides(held.scan, labels, project.classes)
            taught = mark_unlabelled(labels, held.scan, project.class_list, project.app.settings.labelling())
            check_fit(held.scan, taught, project.not_an_organ)
        own_axes = axes_of(project.scan(held.name).ras_from_ijk)
        stored = project.submit(held.name, turned(labels, axes_of(held.scan.ras_from_ijk), own_axes))
        return {"image": held.name, "label": held.name, "revision": stored.revision}

    @router.get("/label")
    def download_label(label: str, tag: str = _FINAL) -> Response:
        project.labelled()
        name = clients.meant(None, label, by_slicer=False).name
        if tag not in tags()[name]:
            raise HTTPException(404, f"{label} has no label with the tag {tag!r}")
        stored = project.label(name)
        with project.scratch() as scratch:
            if tag == _FINAL:
                write_label_map(path := scratch / "label.nii.gz", stored.shown(), stored.grid)
            else:
                segments = Segments(project.class_list)
                answer = Answer(segments.by_position(stored.shown()), segments.positions, stored.grid)
                path = write_result(answer, {"result_extension": ".nrrd"}, scratch)
            return download(path, path.name)

    return router
