"""Our functions in the shapes that MONAI Label calls."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType
from monailabel.interfaces.tasks.strategy import Strategy
from monailabel.interfaces.tasks.train import TrainTask

from monai_cylindrical.errors import exit_on_input_error
from monai_cylindrical.serving.answers import Answer, Request
from monai_cylindrical.serving.app.datastore import ScanFolder
from monai_cylindrical.serving.predictions import Predictions
from monai_cylindrical.serving.project import Project
from monai_cylindrical.serving.result_file import write_result
from monai_cylindrical.serving.segments import Segments
from monai_cylindrical.serving.training import Options, status, train_project


class Infer(InferTask):
    """It is listed from the moment that there is a model."""

    def __init__(
        self,
        kind: InferType,
        labels: dict[str, int],
        description: str,
        answer: Callable[[Request, Predictions, Segments], Answer],
        project: Project,
        predictions: Predictions,
    ) -> None:
        super().__init__(kind, labels, dimension=3, description=description)
        self._answer, self._project, self._predictions = answer, project, predictions

    def is_valid(self) -> bool:
        return self._predictions.has_model()

    def get_path(self, validate: bool = True) -> str:
        return str(self._project.model_path)

    def __call__(self, request: Request) -> tuple[str, dict[str, Any]]:
        answer = self._answer(request, self._predictions, self._project.segments)
        path = write_result(answer, request, Path(tempfile.gettempdir()))
        return str(path), {"label_names": answer.names, "notes": list(answer.scan.notes)}


class Train(TrainTask):
    def __init__(self, project: Project) -> None:
        super().__init__("Learn from the submitted labels")
        self._project = project

    def config(self) -> dict[str, Any]:
        """Plain values only: 3D Slicer fails on an empty list."""
        return asdict(Options())

    def stats(self) -> dict[str, Any]:
        return status(self._project)

    def __call__(self, request: Request, datastore: ScanFolder) -> dict[str, Any]:
        unlabelled = list(datastore.unlabelled().values())
        with exit_on_input_error():
            result = train_project(self._project, datastore.cases(), unlabelled, Options.of(request))
        print(f"trained: {result['summary']}", flush=True)
        return result


class Choose(Strategy):
    def __init__(
        self, description: str, choose: Callable[[Mapping[str, Path], Request], dict[str, Any]], options: Request
    ) -> None:
        super().__init__(description)
        self._choose, self._options = choose, options

    def info(self) -> dict[str, Any]:
        return super().info() | {"config": self._options}

    def __call__(self, request: Request, datastore: ScanFolder) -> dict[str, Any]:
        sample = self._choose(datastore.unlabelled(), request)
        if sample:
            datastore.offer(sample["id"], to_slicer=bool(request.get("client_id")))
        return sample
