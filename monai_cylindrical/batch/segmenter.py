"""All that the batch runner knows of models."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from monai_cylindrical.classes import Classes, listed_names
from monai_cylindrical.model_file.loading import load_segmenter
from monai_cylindrical.scan import Modality, Scan
from monai_cylindrical.segmentation.prediction import Prediction


class Segmenter(Protocol):
    """A `Model`, or the steps that a bundle's config lists."""

    @property
    def classes(self) -> Classes: ...

    @property
    def modality(self) -> Modality: ...

    @property
    def digest(self) -> str:
        """Changes whenever the predictions might. It may be slow, so ask once for a run."""

    def predict(self, scan: Scan) -> Prediction:
        """The label map, on the scan's own grid."""

    def only(self, names: list[str]) -> "Segmenter":
        """The same for just the classes of these names, under their own ids. An unknown name is refused."""


def load_model(model: str | Path | Segmenter | None, device: str | None) -> Segmenter:
    """What `Model.load` makes of a path or a name, the shipped kidney model for None, or the one that is given."""
    if model is not None and not isinstance(model, str | os.PathLike):
        return model
    return load_segmenter(model, device)


def with_only(model: Segmenter, classes: Sequence[str] | str | None) -> Segmenter:
    """The model for just the classes that a user named, or for all if none were."""
    return model if classes is None else model.only(listed_names(classes))
