"""What a method is given."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai_cylindrical.classes import Classes
from monai_cylindrical.datasets.labels import Case
from monai_cylindrical.scan import Modality


@dataclass(frozen=True)
class Job:
    """
    Attributes:
        sparse: only the slices that hold a label were annotated.
        folder: where the model goes.
    """

    train: list[Case]
    val: list[Case]
    classes: Classes
    sparse: bool
    minutes: float
    seed: int
    settings: dict[str, Any]
    folder: Path
    modality: Modality = "CT"

    @property
    def model_path(self) -> Path:
        return self.folder / "model.pt"
