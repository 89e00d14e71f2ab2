"""Starting the server on loopback."""

import logging
import secrets
import socket
import threading
import webbrowser
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlparse

import uvicorn

from monai_cylindrical.errors import InputError
from monai_cylindrical.runtime.atomic import atomic_path
from monai_cylindrical.scan import Modality
from monai_cylindrical.serving.project import Project, open_project
from monai_cylindrical.serving.secret import behind_secret
from monai_cylindrical.serving.web import web_application
from monai_cylindrical.settings import check_range

logger = logging.getLogger(__name__)

HOST, USUAL_PORT = "127.0.0.1", 8000
ADDRESS_FILE = "address.txt"
_OPENING_FILE = "open.html"


def serve(
    studies: str | Path | Iterable[str | Path],
    app: str | Path | None = None,
    *,
    port: int | None = None,
    browser: bool = True,
    model: str | Path | None = None,
    classes: str | None = None,
    modality: Modality | None = None,
    adopt_labels: bool = False,
    labelled_slices_only: bool | None = None,
    ignore: int | None = None,
    scribbled_background: int | None = None,
) -> None:
    """Lay out `app` if it is new, and run the server until Ctrl-C. docs/monai-label.md describes the options."""
    sparse = dict(labelled_slices_only=labelled_slices_only, ignore=ignore, scribbled_background=scribbled_background)
    start = dict(model=model, classes=classes, modality=modality)
    with ExitStack() as stack:
        chosen = (
            stack.enter_context(_listen(port)) if port else None
        )  # so that it is refused before anything is written
        project = stack.enter_context(open_project(studies, app, adopt=adopt_labels, **start, **sparse))
        listener = chosen or stack.enter_context(_listen_as_before(project.app.path, usual=port is None))
        threading.Thread(target=_load_model, args=[project], daemon=True).start()
        secret, folder = secrets.token_hex(16), project.app.path
        application = behind_secret(web_application(project), secret)
        address = f"http://{HOST}:{listener.getsockname()[1]}/{secret}/"
        try:
            _leave_address(address, folder, browser=browser)
        except OSError as error:
            logger.warning("%s", error)
        logger.info("%d scans; the labels and models are kept in %s", len(project.scans.paths()), folder)
        print(f"Open this address, or give it to 3D Slicer, and keep it to yourself:\n{address}", flush=True)
        # No access log, because each line of it would hold the secret.
        config = uvicorn.Config(application, log_config=None, access_log=False, ws="none", interface="asgi3")
        uvicorn.Server(config).run([listener])


def _load_model(project: Project) -> None:
    """Beside the server, since that takes seconds. One that is damaged does not keep anyone from their labels."""
    try:
        project.predictions.load_early()
    except InputError as error:
        logger.warning("error: %s", error)


def _listen_as_before(folder: Path, *, usual: bool) -> socket.socket:
    """On the project's last port, since a browser gives unsent strokes back only there. Or else on a free one."""
    with suppress(OSError, ValueError):
        return socket.create_server((HOST, urlparse((folder / ADDRESS_FILE).read_text()).port or 0))
    with suppress(OSError):
        return socket.create_server((HOST, USUAL_PORT if usual else 0))
    return _listen(0)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, check_range("port", port, 0, 65535, whole=True)))
    except OSError as error:
        raise InputError(f"port {port} cannot be used, so choose another --port: {error.strerror}") from None


def _leave_address(address: str, folder: Path, *, browser: bool) -> None:
    """The browser is given a private file that leads to the address, since all users can read its command line."""
    with atomic_path(folder / ADDRESS_FILE) as partial:
        partial.write_text(address)
    if browser:
        with atomic_path(folder / _OPENING_FILE) as partial:
            partial.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={address}">')
        threading.Thread(target=webbrowser.open, args=[(folder / _OPENING_FILE).as_uri()], daemon=True).start()
