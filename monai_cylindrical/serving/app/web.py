"""MONAI Label's endpoints that our app serves, with a reason for each refusal."""

import json
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import Depends, FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from monailabel.endpoints import activelearning, datastore, infer, info, model, session, train
from monailabel.interfaces.exception import MONAILabelException
from monailabel.interfaces.utils.app import app_instance
from monailabel.utils.async_tasks.task import AsyncTask
from starlette.datastructures import UploadFile

from monai_cylindrical.errors import InputError
from monai_cylindrical.serving.project import MODEL_NAME
from monai_cylindrical.serving.segments import RAW
from monai_cylindrical.serving.training import Options, report
from monai_cylindrical.settings import unknown


def web_application() -> FastAPI:
    """It lets any web page in, so that OHIF can use it. Serve it only `behind_secret`."""
    app_instance().on_init_complete()
    web = FastAPI(openapi_url=None, lifespan=_lifespan)
    for endpoints in (info, activelearning, session, model):
        web.include_router(endpoints.router)
    for endpoints in (infer, datastore):
        web.include_router(endpoints.router, dependencies=[Depends(_check_form)])
    web.include_router(train.router, dependencies=[Depends(_check_training)])
    for refusal in (InputError, MONAILabelException, json.JSONDecodeError):
        web.add_exception_handler(refusal, _refuse)
    web.add_middleware(CORSMiddleware, allow_origins=["*"], allow_methods=["*"], allow_headers=["*"])
    web.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    return web


@asynccontextmanager
async def _lifespan(web: FastAPI) -> AsyncIterator[None]:
    yield
    train.stop()
    shutil.rmtree(tempfile.gettempdir(), ignore_errors=True)


async def _refuse(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": getattr(error, "msg", str(error))}, status_code=400)


async def _check_form(request: Request) -> None:
    form = await request.form()
    if not isinstance(json.loads(str(form.get("params") or "{}")), dict):
        raise InputError("params: expected fields by name")
    # MONAI Label would take OHIF's bare voxels for one byte each, which they are not in OHIF 2.
    if isinstance(label := form.get("label"), UploadFile) and str(label.filename).endswith(".bin"):
        label.filename = f"label{RAW}"


async def _check_training(request: Request) -> None:
    """Training runs in another process, whose failure clients show without its reason."""
    if request.method != "POST":
        return
    if (name := request.path_params.get("model", MODEL_NAME)) != MODEL_NAME:
        raise InputError(unknown("model", name, [MODEL_NAME]))
    fields = await request.json() if await request.body() else {}
    if isinstance(fields, dict):  # FastAPI refuses anything else
        Options.of(fields | (fields.get(MODEL_NAME) or {}))
    if not app_instance().datastore().get_labeled_images():
        raise InputError("there is nothing to train on: submit a label first")
    # Until the process has started, clients would show the last training's 100 %.
    if AsyncTask.status("train", check_if_running=True)[0] is None:
        report(app_instance().project, 0)
