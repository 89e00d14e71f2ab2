"""The fields and the files that come from a client, and the files that go to one."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fastapi import Response, UploadFile

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.discover import extension
from monai_cylindrical.serving.monai_label.segments import RAW
from monai_cylindrical.settings import check_by_name


def fields_of(params: str) -> dict[str, Any]:
    try:
        return check_by_name("params", json.loads(params or "{}"))
    except json.JSONDecodeError as error:
        raise InputError(f"params: not JSON: {error}") from None


def client_of(fields: Mapping[str, Any]) -> str | None:
    """3D Slicer always sends one, which is the same for everybody until it is changed in the settings."""
    return str(fields["client_id"]) if fields.get("client_id") else None


@contextmanager
def received(upload: UploadFile | None, folder: Path, name: str) -> Iterator[Path]:
    """The upload as a file. Refusals call it `name`, since its path would mean nothing to its sender."""
    sent_as = Path(upload.filename or "" if upload else "")
    path = folder / f"upload{RAW if sent_as.suffix == '.bin' else extension(sent_as)}"
    if upload:
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)
    try:
        yield path
    except InputError as error:
        raise InputError(str(error).replace(str(path), name)) from None


def download(path: Path, name: str) -> Response:
    """Read at once, so that the file may be a temporary one."""
    headers = {"content-disposition": f'attachment; filename="{name}"'}
    return Response(path.read_bytes(), media_type="application/octet-stream", headers=headers)
