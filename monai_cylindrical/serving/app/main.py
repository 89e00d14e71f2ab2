"""The app that MONAI Label loads, in the server and in each process that trains."""

import re
from pathlib import Path
from typing import Any

from monailabel.config import settings
from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.tasks.infer_v2 import InferType

from monai_cylindrical import __version__
from monai_cylindrical.errors import InputError
from monai_cylindrical.serving import answers
from monai_cylindrical.serving.app.datastore import ScanFolder
from monai_cylindrical.serving.app.tasks import Choose, Infer, Train
from monai_cylindrical.serving.next_scan import OPTIONS, NextScan
from monai_cylindrical.serving.predictions import Predictions
from monai_cylindrical.serving.project import MODEL_NAME, Project
from monai_cylindrical.serving.training import status

_SERIES_UID = re.compile(r"\d+(\.\d+){3,}")


class CylindricalApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.project = Project(Path(app_dir))
        self.predictions = Predictions(self.project)
        super().__init__(
            app_dir,
            studies,
            conf,
            name="monai-cylindrical",
            description="Segments, corrects and learns on a CPU",
            version=__version__,
            labels=list(self.project.segments.names.values()),
        )

    def init_datastore(self) -> ScanFolder:
        watch = settings.MONAI_LABEL_DATASTORE_AUTO_RELOAD
        return ScanFolder(self.studies, self.project, self.predictions, watch=watch)

    def init_infers(self) -> dict[str, Infer]:
        segments, shared = self.project.segments, (self.project, self.predictions)
        clickable = segments.positions | {segments.names[segments.not_an_organ]: len(segments.classes) + 1}
        return {
            MODEL_NAME: Infer(InferType.SEGMENTATION, segments.positions, "Segment the scan", answers.segment, *shared),
            "clicks": Infer(InferType.DEEPEDIT, clickable, "Correct the result by clicks", answers.click, *shared),
            # With no labels listed, OHIF puts the answer into the selected segment.
            "scribbles": Infer(InferType.SCRIBBLES, {}, "Correct one organ by scribbles", answers.scribble, *shared),
        }

    def init_trainers(self) -> dict[str, Train]:
        return {MODEL_NAME: Train(self.project)}

    def init_strategies(self) -> dict[str, Choose]:
        chooser = NextScan(self.predictions)
        return {
            "doubt": Choose("The scan that the model is least sure of, and slices to paint", chooser.doubt, OPTIONS),
            "random": Choose("Any scan", chooser.random, {}),
            "first": Choose("Scans in the order of their names", chooser.first, {}),
        }

    def infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        image, folder = str(request["image"]), self.datastore()
        if request.get("model") in self._infers and not self.predictions.has_model():
            failure = status(self.project).get("error")
            raise InputError("there is no model yet: " + (f"training failed: {failure}" if failure else "train first"))
        if not Path(image).is_absolute():
            path = folder.path_of(image)
            if Path(image).exists():  # MONAI Label would take what has that name in the working folder
                request = request | {"image": str(path)}
        from_ohif = request.get("result_compress") is False
        if from_ohif and _SERIES_UID.fullmatch(image):
            folder.check_dicom_order(image)
        from_slicer = not from_ohif and "label" in request and request.get("result_extension") == ".nrrd"
        return super().infer(request | {answers.REVERSED: from_slicer and folder.slicer_reverses(image)}, datastore)
