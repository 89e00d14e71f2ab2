"""All that the batch runner knows of models."""

from collections.abc import Sequence
from typing import Protocol

from monai_cylindrical.classes import Classes, listed_names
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


def with_only(model: Segmenter, classes: Sequence[str] | str | None) -> Segmenter:
    """The model for just the classes that a user named, or for all if none were."""
    return model if classes is None else model.only(listed_names(classes))
