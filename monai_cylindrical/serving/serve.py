"""Starting our MONAI Label app on loopback."""

import logging
import os
import secrets
import shutil
import socket
import sys
import tempfile
from importlib.util import find_spec
from logging.handlers import RotatingFileHandler
from pathlib import Path

from monai_cylindrical.errors import InputError
from monai_cylindrical.runtime.lock import locked
from monai_cylindrical.runtime.ranks import Ranks
from monai_cylindrical.scan import Modality
from monai_cylindrical.serving.predictions import Predictions
from monai_cylindrical.serving.project import check_folder, start_project
from monai_cylindrical.serving.secret import behind_secret
from monai_cylindrical.settings import check_range

logger = logging.getLogger(__name__)

HOST = "127.0.0.1"
ADDRESS_FILE = "address.txt"
PYTHONS = ((3, 11), (3, 12))
_MAIN = "from monai_cylindrical.serving.app.main import CylindricalApp  # noqa: F401 (MONAI Label looks for it here)\n"


def serve(
    studies: str | Path,
    app: str | Path,
    *,
    port: int = 8000,
    model: str | Path | None = None,
    classes: str | None = None,
    modality: Modality | None = None,
    labelled_slices_only: bool | None = None,
    ignore: int | None = None,
    scribbled_background: int | None = None,
) -> None:
    """Lay out `app` if it is new, and run the server until Ctrl-C. docs/monai-label.md describes the options."""
    studies, app = Path(studies).resolve(), Path(app).resolve()
    check_range("port", port, 0, 65535, whole=True)
    if not studies.is_dir():
        raise InputError(f"{studies}: expected a folder of scans")
    if sys.version_info[:2] not in PYTHONS:
        raise InputError("MONAI Label 0.8.5 needs Python 3.11 or 3.12: see docs/install.md")
    if not find_spec("monailabel"):
        raise InputError("MONAI Label is not installed here: use `make label SCANS=FOLDER`, or see docs/install.md")
    check_folder(app)
    sparse = dict(labelled_slices_only=labelled_slices_only, ignore=ignore, scribbled_background=scribbled_background)
    with _listen(port) as listener, locked(app, Ranks()):
        app.chmod(0o700)
        project = start_project(app, model, classes, modality, **sparse)
        if project.model_path.exists():
            Predictions(project).model()  # one that cannot be loaded is refused now
        project.save_settings()
        (app / "main.py").write_text(_MAIN)
        _prepare_process(app, studies)

        import uvicorn

        from monai_cylindrical.serving.app.web import web_application

        secret = secrets.token_hex(16)
        application = behind_secret(web_application(), secret)
        address = f"http://{HOST}:{listener.getsockname()[1]}/{secret}/"
        (app / ADDRESS_FILE).write_text(address)
        logger.info("serving %s for the scans in %s", ", ".join(project.classes.values()), studies)
        print(f"Give your client this address, and keep it to yourself:\n{address}", flush=True)
        # No access log, because each line of it would hold the secret.
        config = uvicorn.Config(application, log_config=None, access_log=False, ws="none", interface="asgi3")
        uvicorn.Server(config).run([listener])


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(f"port {port} cannot be used, so choose another --port: {error.strerror}") from None


def _prepare_process(app: Path, studies: Path) -> None:
    """MONAI Label takes its settings from the environment, which also hands them to the process that trains."""
    # It writes uploads and results as temporary files that anyone could read.
    scratch = app / "tmp"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    tempfile.tempdir = os.environ["TMPDIR"] = str(scratch)
    os.environ["MONAI_LABEL_APP_DIR"], os.environ["MONAI_LABEL_STUDIES"] = str(app), str(studies)
    os.environ["MONAI_LABEL_SESSION_PATH"] = str(app / "sessions")
    os.environ.setdefault("PYTHONPATH", "")  # without it, training never starts

    (app / "logs").mkdir(exist_ok=True)
    file = RotatingFileHandler(app / "logs" / "app.log", maxBytes=10**7, backupCount=1, encoding="utf-8")
    terminal = logging.StreamHandler()
    terminal.addFilter(_is_for_terminal)
    logging.getLogger("timeloop").disabled = True  # it writes to the terminal by itself
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", handlers=[file, terminal])


def _is_for_terminal(record: logging.LogRecord) -> bool:
    """MONAI Label's warnings, and the last word of a training, whose output it logs line by line."""
    if record.name == "task_train":
        return record.getMessage().startswith(("error: ", "trained: "))
    return record.levelno >= logging.WARNING and not record.name.startswith("monai_cylindrical")
