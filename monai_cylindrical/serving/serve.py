"""Starting MONAI Label's stock `monaibundle` app on loopback."""

import logging
import os
import shutil
import sys
from pathlib import Path

from monai_cylindrical.errors import InputError
from monai_cylindrical.serving.layout import MODEL_NAME, served_bundle, set_labelling
from monai_cylindrical.settings import check_range

logger = logging.getLogger(__name__)

HOST = "127.0.0.1"


def serve(
    studies: str | Path,
    app: str | Path,
    *,
    port: int = 8000,
    bundle: Path | None = None,
    classes: str | None = None,
    labelled_slices_only: bool | None = None,
    ignore: int | None = None,
    scribbled_background: int | None = None,
) -> None:
    """Lay out `app` if it is new, and run the server until Ctrl-C. docs/monai-label.md describes the options."""
    studies, app = Path(studies).resolve(), Path(app).resolve()
    check_range("port", port, 1, 65535, whole=True)
    if not studies.is_dir():
        raise InputError(f"{studies}: expected a folder of scans")
    stock, main = Path(sys.prefix, "monailabel", "sample-apps", "monaibundle", "main.py"), app / "main.py"
    if not stock.is_file():
        raise InputError("MONAI Label is not installed in this environment: use `make label SCANS=FOLDER`")
    if app.exists() and any(app.iterdir()) and not (app / "model" / MODEL_NAME).is_dir():
        raise InputError(f"{app} holds other files: choose a new --app")
    served = served_bundle(app, bundle, classes)
    labelling = set_labelling(
        served, labelled_slices_only=labelled_slices_only, ignore=ignore, scribbled_background=scribbled_background
    )
    shutil.copyfile(stock, main)
    logger.info("serving %s at http://%s:%d, to be trained with %s", served, HOST, port, labelling)

    os.environ.setdefault("MONAI_LABEL_SESSION_PATH", str(app / "sessions"))
    # With several GPUs it would look for a config for them, and without one skip training.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    # With any other source the app asks the model zoo for its list, even for a bundle that is on disk.
    conf = {"models": MODEL_NAME, "zoo_source": "ngc", "sam2": "false"}
    arguments = ["start_server", "--app", str(app), "--studies", str(studies), "--host", HOST, "--port", str(port)]
    arguments += ["--uvicorn_app", "monai_cylindrical.serving.asgi:app"]
    arguments += [word for pair in conf.items() for word in ("--conf", *pair)]

    from monailabel.main import Main

    command = Main()
    command.action_start_server(command.args_parser().parse_args(arguments))
