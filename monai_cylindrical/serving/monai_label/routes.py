"""MONAI Label's endpoints for segmenting, choosing and training, with a reason for each refusal."""

import json
import re
import secrets
import shutil
from collections import OrderedDict
from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Form, HTTPException, Response, UploadFile
from fastapi.responses import JSONResponse

from monai_cylindrical import __version__
from monai_cylindrical.errors import InputError
from monai_cylindrical.serving.app_folder import MODEL_NAME
from monai_cylindrical.serving.labels.axes import axes_of
from monai_cylindrical.serving.monai_label import answers
from monai_cylindrical.serving.monai_label.clients import Clients
from monai_cylindrical.serving.monai_label.datastore import datastore_router, datastore_status
from monai_cylindrical.serving.monai_label.forms import client_of, download, fields_of, received
from monai_cylindrical.serving.monai_label.result_file import write_result, write_scan
from monai_cylindrical.serving.monai_label.segments import Segments
from monai_cylindrical.serving.next_scan import DOUBT_OPTIONS, STRATEGIES
from monai_cylindrical.serving.project import Project
from monai_cylindrical.serving.scans import OpenScan
from monai_cylindrical.serving.training import Options
from monai_cylindrical.settings import build, check_by_name, unknown

Fields = Annotated[dict[str, Any] | None, Body()]

_ANSWERS = {MODEL_NAME: answers.segment, "clicks": answers.click, "scribbles": answers.scribble}
_NOT_OPTIONS = ("model", "client_id", "gpus", MODEL_NAME)  # clients add these to a training request
_TASK_STATES = {"running": "RUNNING", "done": "DONE", "stopped": "STOPPED", "failed": "ERROR"}
_DICOM_ORDERS = ("LPS", "LIP", "PIR")  # of axial, coronal and sagittal slices, stacked along their normal
_SERIES_UID = re.compile(r"\d+(\.\d+){3,}")
_KEPT_SESSIONS = 2


def monai_label_router(project: Project) -> APIRouter:
    router, clients = APIRouter(), Clients(project.scans, project.app.path / "clients.json")
    router.get("/info/")(lambda: _info(project))
    router.include_router(_inference_router(project, clients))
    router.include_router(_training_router(project))
    router.include_router(datastore_router(project, clients))

    @router.post("/activelearning/{strategy}")
    def next_sample(strategy: str, fields: Fields = None) -> dict[str, Any]:
        if not (sample := project.next_scan(strategy, fields)):
            return {}
        name, path = sample["id"], project.scans.path(sample["id"])
        if client := client_of(fields or {}):
            copy, folder = clients.offer(client, name), project.app.temporary / "offered"
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            # A name of its own, since 3D Slicer would take a file that it once downloaded under the same name.
            write_scan(path := folder / f"{copy.key}-{secrets.token_hex(4)}.nrrd", copy.scan)
        # 3D Slicer shows no field of a sample but `PatientID`, as the volume's name, so the slices are told there too.
        places = ", ".join(f"{mm:.1f}" for mm in sorted(sample.get("positions_mm", ())))
        shown = f"{name} (paint at {sample['direction']} {places} mm)" if places else name
        return sample | {"path": str(path), "name": path.name, "PatientID": shown}

    return router


def _info(project: Project) -> dict[str, Any]:
    segments = Segments(project.class_list)
    clickable = segments.positions | {segments.names[segments.not_an_organ]: len(segments.classes) + 1}
    models = {
        MODEL_NAME: {"type": "segmentation", "labels": segments.positions, "description": "Segment the scan"},
        "clicks": {"type": "deepedit", "labels": clickable, "description": "Correct the result by clicks"},
        # With no labels listed, OHIF puts the answer into the selected segment.
        "scribbles": {"type": "scribbles", "labels": {}, "description": "Correct one organ by scribbles"},
    }
    return {
        "name": "monai-cylindrical",
        "description": "Segments, corrects and learns on a CPU",
        "version": __version__,
        "labels": list(segments.names.values()),
        "models": {name: each | {"dimension": 3, "config": {}} for name, each in models.items() if project.has_model},
        # Plain values only: 3D Slicer fails on an empty list.
        "trainers": {MODEL_NAME: {"description": "Learn from the labels", "config": asdict(Options())}},
        "strategies": {
            name: {"description": words, "config": DOUBT_OPTIONS if name == "doubt" else {}}
            for name, words in STRATEGIES.items()
        },
        "scoring": {},
        "train_stats": {MODEL_NAME: _train_stats(project)},
        "datastore": datastore_status(project),
    }


def _inference_router(project: Project, clients: Clients) -> APIRouter:
    router, sessions = APIRouter(), OrderedDict[str, OpenScan]()

    def read_upload(file: UploadFile, name: str) -> OpenScan:
        with project.scratch() as scratch, received(file, scratch, name) as path:
            return project.scans.read(path, name)

    def scan_of(image: str, session_id: str, file: UploadFile | None, fields: dict[str, Any]) -> OpenScan:
        if file:
            return read_upload(file, image or "the scan")
        if session_id:
            if session_id not in sessions:
                raise InputError("that session has ended: send the scan again")
            return sessions[session_id]
        client, from_ohif = client_of(fields), fields.get("result_compress") is False
        by_slicer = bool(client) and not from_ohif and fields.get("result_extension") == ".nrrd"
        opened = clients.meant(client, image, by_slicer=by_slicer)
        # OHIF shows a DICOM series, and lays our voxels over it one by one, wherever the header says they are.
        if (
            from_ohif
            and _SERIES_UID.fullmatch(image)
            and (order := axes_of(opened.scan.ras_from_ijk)) not in _DICOM_ORDERS
        ):
            raise InputError(f"{image}: its axes run {order}, but OHIF needs the series' own order, such as LPS")
        return opened

    @router.post("/infer/{model}")
    def infer(
        model: str,
        image: str = "",
        session_id: str = "",
        output: Literal["image", "json", "all"] = "all",
        params: Annotated[str, Form()] = "",
        file: UploadFile | None = None,
        label: UploadFile | None = None,
    ) -> Response:
        if model not in _ANSWERS:
            raise InputError(f"there is no model {model!r}: expected one of {', '.join(_ANSWERS)}")
        if not project.has_model and (status := project.training.status())["state"] == "failed":
            raise InputError(f"there is no model yet: training failed: {status['summary']}")
        fields = fields_of(params)
        opened = scan_of(image, session_id, file, fields)
        with project.scratch() as scratch, received(label, scratch, "the scribbles") as strokes:
            request = fields | ({"label": strokes} if label else {})
            answer = _ANSWERS[model](request, opened, project.predictions, Segments(project.class_list))
            about = {"label_names": answer.names, "notes": list(answer.scan.notes)}
            if output == "json":
                return JSONResponse(about)
            result = write_result(answer, request, scratch)
            if output == "image":
                return download(result, result.name)
            return _as_form(about, result.name, result.read_bytes())

    @router.put("/session/")
    def create_session(files: list[UploadFile]) -> dict[str, Any]:
        """For a scan that is to be segmented, but not kept."""
        if len(files) != 1:
            raise InputError("a session takes one file")
        sessions[session_id := secrets.token_hex(8)] = read_upload(files[0], "the scan")
        while len(sessions) > _KEPT_SESSIONS:
            sessions.popitem(last=False)
        return {"session_id": session_id, "session_info": {"name": session_id}}

    @router.get("/session/{session_id}")
    def get_session(session_id: str) -> dict[str, Any]:
        """An empty answer makes 3D Slicer send the scan again, where an error would stop it."""
        return {"name": session_id} if session_id in sessions else {}

    @router.delete("/session/{session_id}")
    def remove_session(session_id: str) -> dict[str, Any]:
        return {"name": session_id} if sessions.pop(session_id, None) else {}

    return router


def _as_form(about: dict[str, Any], name: str, content: bytes) -> Response:
    boundary = secrets.token_hex(16)
    start = (
        f'--{boundary}\r\nContent-Disposition: form-data; name="params"\r\nContent-Type: application/json\r\n\r\n'
        f"{json.dumps(about)}\r\n"
        f'--{boundary}\r\nContent-Disposition: form-data; name="image"; filename="{name}"\r\n'
        "Content-Type: application/octet-stream\r\n\r\n"
    )
    body = start.encode() + content + f"\r\n--{boundary}--\r\n".encode()
    return Response(body, media_type=f"multipart/form-data; boundary={boundary}")


def _training_router(project: Project) -> APIRouter:
    router, training = APIRouter(), project.training

    @router.get("/train/")
    def task(check_if_running: bool = False) -> dict[str, Any]:
        status = training.status()
        if status["state"] == "idle" or (check_if_running and status["state"] != "running"):
            raise HTTPException(404, "no training is running")
        times = {"id": status["began"], "start_ts": status["began"], "end_ts": status.get("ended")}
        return times | {"status": _TASK_STATES[status["state"]], "details": [status["summary"]]}

    @router.post("/train/")
    @router.post("/train/{model}")
    def start(model: str = MODEL_NAME, fields: Fields = None) -> dict[str, Any]:
        if model != MODEL_NAME:
            raise InputError(unknown("model", model, [MODEL_NAME]))
        given = (fields or {}) | check_by_name(MODEL_NAME, (fields or {}).get(MODEL_NAME) or {})
        training.start(build(Options, {k: v for k, v in given.items() if k not in _NOT_OPTIONS}, "training"))
        return task()

    @router.delete("/train/")
    def stop() -> dict[str, Any]:
        """It waits, since 3D Slicer may start the next training at once."""
        training.stop()
        return {} if training.wait()["state"] == "idle" else task()

    @router.get("/model/{model}")
    def download_model(model: str) -> Response:
        if model not in _ANSWERS or not project.has_model:
            raise HTTPException(404, f"there is no model {model!r}")
        return download(project.app.model_path, "model.pt")

    return router


def _train_stats(project: Project) -> dict[str, Any]:
    """Clients draw a progress bar from the epochs, and show `best_metric` as the model's Dice."""
    status = project.training.status()
    served = next((model for model in project.training.models() if model["served"]), {})
    stats = {"epoch": status["percent"], "total_epochs": 100}
    stats["error" if status["state"] == "failed" else "summary"] = status["summary"]
    if dice := served.get("dice"):
        stats |= {"best_metric": sum(dice.values()) / len(dice), "dice": dice, "scored_on": served["scored_on"]}
    return stats
