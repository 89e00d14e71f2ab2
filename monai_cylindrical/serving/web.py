"""The web application: the page, and MONAI Label's protocol."""

from fastapi import FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse

from monai_cylindrical.errors import InputError
from monai_cylindrical.serving.labels.label import StaleLabel
from monai_cylindrical.serving.monai_label.routes import monai_label_router
from monai_cylindrical.serving.page.routes import page_router
from monai_cylindrical.serving.project import Project


def web_application(project: Project) -> FastAPI:
    """It lets any web page in, so that OHIF can use it. Serve it only `behind_secret`."""
    web = FastAPI(openapi_url=None)
    web.include_router(page_router(project))
    web.include_router(monai_label_router(project))
    web.add_exception_handler(InputError, _refuse)
    web.add_exception_handler(OSError, _refuse)
    web.add_middleware(CORSMiddleware, allow_origins=["*"], allow_methods=["*"], allow_headers=["*"])
    web.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    return web


async def _refuse(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, OSError):
        return JSONResponse({"detail": f"this was not saved, and what was there before is whole: {error}"}, 507)
    return JSONResponse({"detail": str(error)}, 409 if isinstance(error, StaleLabel) else 400)
