"""The page's files, and its requests. `static/types.js` describes what they carry."""

from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

from monai_cylindrical.serving.page.project_routes import project_router
from monai_cylindrical.serving.page.scan_routes import scan_router
from monai_cylindrical.serving.project import Project

STATIC = Path(__file__).with_name("static")

# The system's own table is not asked, since on Windows it may call a script plain text, which browsers refuse to run.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "referrer-policy": "no-referrer",  # the address holds the secret
    "cache-control": "no-cache",
}


def page_router(project: Project) -> APIRouter:
    """It answers at `/` and under `/page/`."""
    router = APIRouter()
    files = {path.name: path for path in STATIC.iterdir() if path.suffix in _MEDIA_TYPES}

    @router.get("/page/static/{name}")
    def static(name: str) -> FileResponse:
        if name not in files:
            raise HTTPException(404, "the page has no such file")
        return FileResponse(files[name], media_type=_MEDIA_TYPES[files[name].suffix], headers=_HEADERS)

    @router.get("/")
    def index() -> FileResponse:
        return static("index.html")

    router.include_router(project_router(project), prefix="/page")
    router.include_router(scan_router(project), prefix="/page")
    return router
