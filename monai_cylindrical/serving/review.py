"""Going through the results that `segment` left in a folder."""

from pathlib import Path

import numpy as np

from monai_cylindrical.batch.review import ResultFolder
from monai_cylindrical.classes import Classes
from monai_cylindrical.corrections.corrector import Corrector
from monai_cylindrical.datasets.labels import renumber
from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.boxes import label_boxes
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.model_file.shipped import model_path
from monai_cylindrical.reports.results import ScanResult
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.prediction import Prediction, Region
from monai_cylindrical.serving.class_list import ClassList

SHIPPED = ("kidneys", "abdomen")


class Review:
    """Results go by their class names, so that a folder may hold those of several models."""

    def __init__(self, folder: Path) -> None:
        self._folder = ResultFolder(folder)
        self._last_read: tuple[str, np.ndarray] | None = None
        self._last_corrector: tuple[np.ndarray, Corrector] | None = None
        self._results = {result.name: result for result in self._folder.results()}
        if not any(result.label_map for result in self._results.values()):
            raise InputError(f"{folder}: none of its scans has a result to review")

    def results(self) -> dict[str, ScanResult]:
        return self._results

    def sources(self) -> dict[str, Path]:
        return {name: result.source for name, result in self._results.items()}

    def start(self) -> dict[str, object]:
        """How a new project begins: with a shipped model that finds these classes, for clicks, or else with none."""
        finished = [result for result in self._results.values() if result.label_map]
        classes, modality = finished[0].classes, finished[0].modality or "CT"
        for name in SHIPPED if modality == "CT" else ():
            if classes.items() <= ModelFile.read(model_path(name)).description.classes.items():
                return {"model": name}
        return {"classes": classes, "modality": modality}

    def class_names(self) -> list[str]:
        return list(dict.fromkeys(name for result in self._results.values() for name in result.classes.values()))

    def labels(self, name: str, class_list: ClassList) -> np.ndarray:
        """The result as it stands, in the project's ids."""
        if (last := self._last_read) is None or last[0] != name:
            labels = renumber(self._folder.read(name)[1], class_list.ids_for(self._results[name].classes))
            self._last_read = last = name, labels
        return last[1]

    def corrector(self, name: str, scan: Scan, class_list: ClassList) -> Corrector:
        """For clicks without the model that made the result. They then go by the scan's edges alone."""
        labels = self.labels(name, class_list)
        if (last := self._last_corrector) is None or last[0] is not labels:
            regions = {i: Region(box, (labels[box] == i).astype(np.float32)) for i, box in label_boxes(labels).items()}
            self._last_corrector = last = labels, Corrector(Prediction(labels, class_list.classes, regions), scan)
        return last[1]

    def settle(self, name: str, labels: np.ndarray, class_list: ClassList) -> None:
        """Accept the result, after correcting it if these labels differ. The table and the report follow."""
        ids = class_list.ids_for(self._results[name].classes)
        if not np.array_equal(labels, self.labels(name, class_list)):
            own = renumber(labels, {label: stored for stored, label in ids.items()})
            if np.count_nonzero(own) < np.count_nonzero(labels):
                raise InputError(
                    f"the result of {name} has only {_listed(self._results[name].classes)}: erase the rest"
                )
            self._folder.correct(name, own)
            self._last_read = None
        self._results[name] = self._folder.accept(name)

    def reopen(self, name: str) -> None:
        self._results[name] = self._folder.accept(name, accepted=False)


def _listed(classes: Classes) -> str:
    return ", ".join(classes.values())
