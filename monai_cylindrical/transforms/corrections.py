"""Clicks and scribbles as a MONAI transform."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.data import MetaTensor
from monai.transforms import MapTransform, Transform

from monai_cylindrical.classes import Names, parse_classes
from monai_cylindrical.corrections.corrector import correct
from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.boxes import as_box
from monai_cylindrical.scan import Modality, Scan
from monai_cylindrical.segmentation.prediction import Prediction, Region
from monai_cylindrical.transforms.images import check_on_grid, one_channel, plain, ras_affine


class Correct(Transform):
    """From any model's result, and marks on it, to a corrected 1 x I x J x K label map of class ids.

    Args:
        classes: the names of the ids 1, 2, ..., or names by id.
        modality: CT if the image is in Hounsfield units. MR, or None, for values on any other scale.
    """

    def __init__(self, classes: Names, *, modality: Modality | None = "CT") -> None:
        self.classes, self.modality = parse_classes(classes), modality

    def __call__(  # type: ignore[override]
        self,
        pred: NdarrayOrTensor,
        image: NdarrayOrTensor,
        clicks: Mapping[Any, Any] | None = None,
        scribbles: Mapping[Any, NdarrayOrTensor] | None = None,
    ) -> MetaTensor:
        """All volumes are channel-first, on the image's grid.

        Args:
            pred: a label map in one channel, or the probabilities of the background and then of each class.
                Corrections follow probabilities much better.
            image: a `MetaTensor`, whose affine gives the voxels' size.
            clicks: lists of voxel indices, by a class's name or id, or under "background".
            scribbles: masks, by the same keys.
        """
        voxels, affine = one_channel(image).cpu().numpy(), ras_affine(image)
        if affine is None or not isinstance(image, MetaTensor):
            raise InputError("corrections need the image as a MetaTensor, whose affine gives the voxels' size")
        check_on_grid("prediction", pred[:1], voxels.shape, affine)
        for mask in (scribbles or {}).values():
            check_on_grid("scribbles", mask, voxels.shape, affine)
        masks = {name: one_channel(mask).cpu().numpy() for name, mask in (scribbles or {}).items()}
        scan = Scan(voxels, affine, modality=self.modality)
        labels = torch.from_numpy(correct(self._prediction(plain(pred).cpu()), scan, clicks, masks))
        like = pred if isinstance(pred, MetaTensor) else image
        return MetaTensor(labels[None].to(image.device)).copy_meta_from(like)

    def _prediction(self, pred: torch.Tensor) -> Prediction:
        ids, whole = [0, *self.classes], as_box((0, 0, 0), pred.shape[1:])
        if len(pred) == 1 and torch.isin(pred, torch.tensor(ids)).all():
            labels = pred[0].byte().numpy()
            probabilities = [(labels == label).astype(np.float32) for label in self.classes]
        elif len(pred) == len(ids) and pred.min() >= 0 and pred.max() <= 1.001:
            labels, probabilities = np.array(ids, np.uint8)[pred.numpy().argmax(0)], list(pred[1:].float().numpy())
        else:
            raise InputError(f"expected a label map of the ids {ids}, or {len(ids)} channels of probabilities")
        regions = {label: Region(whole, each) for label, each in zip(self.classes, probabilities, strict=True)}
        return Prediction(labels, self.classes, regions)


class Correctd(MapTransform):
    """`Correct` on the given keys. A dictionary needs its clicks or its scribbles, which may be empty."""

    def __init__(
        self,
        keys: KeysCollection,
        classes: Names,
        *,
        image_key: str = "image",
        clicks_key: str = "clicks",
        scribbles_key: str = "scribbles",
        modality: Modality | None = "CT",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform = Correct(classes, modality=modality)
        self.image_key, self.mark_keys = image_key, (clicks_key, scribbles_key)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        if not any(key in data for key in self.mark_keys):
            raise InputError(f"expected marks under one of the keys {self.mark_keys}")
        marks = [data.get(key) for key in self.mark_keys]
        corrected = {key: self.transform(data[key], data[self.image_key], *marks) for key in self.key_iterator(data)}
        return {**data, **corrected}
