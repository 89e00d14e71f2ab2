"""From the grid that preprocessing left an image on, back to its file's."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.boxes import labels_on_grid
from monai_cylindrical.transforms.images import as_labels, check_place_is_known, original_ras_affine, ras_affine


class RestoreGridd(MapTransform):
    """Put 1 x I x J x K label maps on the grid of the file that `image_key` was loaded from.

    It goes by where the voxels lie in the patient, so it undoes any turn, resampling or crop that kept the affine
    true, and changes nothing in a label map that is on that grid already. What was cropped away is background.
    """

    def __init__(self, keys: KeysCollection, image_key: str = "image", allow_missing_keys: bool = False) -> None:
        super().__init__(keys, allow_missing_keys)
        self.image_key = image_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        # MONAI Deploy takes the image away, but the inferer has copied its metadata.
        images = {key: data.get(self.image_key, data[key]) for key in self.key_iterator(data)}
        return {**data, **{key: _restored(data[key], image) for key, image in images.items()}}


def _restored(pred: Any, image: MetaTensor) -> MetaTensor:
    check_place_is_known(image)
    if len(pred) != 1:
        raise InputError(f"expected one channel of label ids, but got {len(pred)}: add AsDiscreted with argmax")
    labels, affine = as_labels(pred).cpu().numpy(), ras_affine(pred)
    original, shape = original_ras_affine(image), tuple(map(int, np.ravel(image.meta["spatial_shape"])))
    if affine is None or "original_affine" not in pred.meta:
        # A bare array may be on the image's grid or on the file's, so the two must be the same.
        affine = np.asarray(ras_affine(image))
        if not (labels.shape == image.shape[1:] == shape and np.allclose(affine, original, atol=1e-4)):
            raise InputError("a transform lost the label map's affine, and with it the sides: return a MetaTensor")
    label_from_file = np.linalg.solve(np.asarray(affine), original)
    if labels.shape != shape or not np.allclose(label_from_file, np.eye(4), atol=1e-4):
        labels = labels_on_grid(labels, label_from_file, shape)
    in_own_space = torch.tensor(np.asarray(image.meta["original_affine"]).reshape(4, 4))
    return MetaTensor(torch.from_numpy(labels)[None], meta=image.meta | {"affine": in_own_space})
