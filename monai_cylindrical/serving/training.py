"""Training the served model in another process, while work goes on."""

import json
import logging
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from monai_cylindrical.errors import InputError, first_line
from monai_cylindrical.serving.app_folder import AppFolder
from monai_cylindrical.serving.models import Models
from monai_cylindrical.settings import Flag, Settings, between, whole

logger = logging.getLogger(__name__)

PROGRESS_FILE, OUTCOME_FILE, TRAINED_MODEL = "percent.txt", "outcome.json", "run/model.pt"
LOG_FILE = "logs/training.log"
_NO_LABEL = "there is nothing to train on: paint or submit a label first"
_PROCESS = "monai_cylindrical.serving.training_process"


@dataclass(frozen=True)
class Options(Settings):
    """The fields of a training request, which docs/monai-label.md describes. 3D Slicer sends an empty number as 0."""

    seconds: Annotated[float, between(0, 10**6)] = 0
    max_epochs: Annotated[int, whole(0, 10**9)] = 0
    val_split: Annotated[float, between(0, 0.9)] = 0.2
    pretrained: Flag = True
    use_unlabelled: Flag = True


class Training:
    """One at a time.

    Args:
        has_labels: whether there is anything to learn from.
        write_cases: writes what the labels teach into a folder, and gives the fields of the job that describe it.
        loss: words for what a training would lose, or none.
    """

    def __init__(
        self,
        app: AppFolder,
        has_labels: Callable[[], bool],
        write_cases: Callable[[Path], Mapping[str, Any]],
        loss: Callable[[], str],
    ) -> None:
        self._app, self._has_labels, self._write_cases, self._models = app, has_labels, write_cases, Models(app)
        self.models, self._loss = self._models.listed, loss
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._status: dict[str, Any] = {"state": "idle", "percent": 0, "served": False, "summary": ""}

    @property
    def is_running(self) -> bool:
        return self._status["state"] == "running"

    def status(self) -> dict[str, Any]:
        """`state` is idle, running, done, stopped or failed. `served` says whether the last training's model is."""
        return dict(self._status)

    def start(self, options: Options | None = None, *, accepts_loss: bool = False) -> None:
        options = options or Options()
        with self._lock:
            if self.is_running:
                raise InputError("a training is running already: wait for it, or stop it")
            if not self._has_labels():
                raise InputError(_NO_LABEL)
            if options.pretrained and not accepts_loss and (loss := self._loss()):
                raise InputError(f"{loss} To train all the same, turn pretrained off")
            self._stopping.clear()
            self._status = {"state": "running", "percent": 0, "served": False, "summary": "starting", "began": _now()}
            self._thread = threading.Thread(target=self._run, args=[options], daemon=True)
            self._thread.start()

    def stop(self) -> None:
        """What was learnt so far is still scored, and served if it is better."""
        self._stopping.set()

    def wait(self) -> dict[str, Any]:
        """The status, once no training runs."""
        if self._thread:
            self._thread.join()
        return self.status()

    def close(self) -> None:
        """End at once."""
        self.stop()
        if self._process:
            self._process.kill()
        self.wait()

    def go_back(self, model_id: str) -> None:
        with self._lock:
            if self.is_running:
                raise InputError("a training is running: wait for it, or stop it")
            self._models.go_back(model_id)

    def _run(self, options: Options) -> None:
        try:
            with self._app.scratch() as folder:
                outcome = self._train(options, folder)
                if outcome.get("served"):
                    self._models.serve(folder / TRAINED_MODEL)
        except Exception as error:  # whatever it was, the status must not stay at "running"
            outcome = {"summary": first_line(error), "failed": True}
        failed = outcome.pop("failed", False)
        state = "stopped" if self._stopping.is_set() else "failed" if failed else "done"
        logger.log(logging.WARNING if failed else logging.INFO, "training %s: %s", state, outcome["summary"])
        self._status = self._status | outcome | {"state": state, "percent": 0 if failed else 100, "ended": _now()}

    def _train(self, options: Options, folder: Path) -> dict[str, Any]:
        """The process stops when its input is closed, which also happens if this one is killed."""
        log = self._app.path / LOG_FILE
        log.parent.mkdir(exist_ok=True)
        command = [sys.executable, "-P", "-m", _PROCESS, str(self._app.path), str(folder)]
        with (
            log.open("wb") as output,
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output) as process,
        ):
            self._process = process
            assert process.stdin
            job = {"options": asdict(options), **self._write_cases(folder)}  # while it imports its libraries
            if not job["cases"]:
                raise InputError(_NO_LABEL)
            with suppress(BrokenPipeError):
                process.stdin.write(json.dumps(job).encode() + b"\n")
                process.stdin.flush()
            while process.poll() is None and not self._stopping.wait(0.2):
                with suppress(OSError, ValueError):
                    percent = int((folder / PROGRESS_FILE).read_text())
                    self._status = self._status | {"percent": percent, "summary": "training"}
        if not (folder / OUTCOME_FILE).exists():
            raise InputError(f"it ended early, with status {process.returncode}: see {log}")
        return json.loads((folder / OUTCOME_FILE).read_bytes())


def _now() -> str:
    return datetime.now().isoformat(" ", "seconds")
