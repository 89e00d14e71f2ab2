"""From MONAI's tensors to the core's types."""

from typing import Any

import numpy as np
import torch
from monai.config import NdarrayOrTensor
from monai.data import MetaTensor

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.cylinder import Nest
from monai_cylindrical.scan import Scan


def meta_of(image: Any) -> dict:
    return getattr(image, "meta", {})


def plain(image: NdarrayOrTensor) -> torch.Tensor:
    """Without metadata, whose upkeep would cost more than sampling."""
    if isinstance(image, MetaTensor):
        return image.as_tensor().detach()
    return image.detach() if isinstance(image, torch.Tensor) else torch.from_numpy(np.array(image))


def one_channel(image: NdarrayOrTensor, index: int | None = None) -> torch.Tensor:
    """The three axes of a channel-first image, or of the one at `index` in a batch."""
    volume = plain(image) if index is None else plain(image)[index]
    if volume.ndim != 4 or len(volume) != 1:
        raise InputError(f"expected an image of 1 x I x J x K, but the shape is {tuple(volume.shape)}")
    return volume[0]


def as_scan(image: NdarrayOrTensor, nest: Nest, index: int | None = None) -> Scan:
    """A nest in millimetres needs the image's affine. Without one, a nest in voxels takes the axes as they are."""
    affine = np.eye(4)
    if isinstance(image, MetaTensor):
        affines = image.affine.cpu().numpy()
        affine = affines[index or 0] if affines.ndim == 3 else affines
    elif nest.voxel_mm:
        raise InputError("cylinders in millimetres need a MetaTensor, whose affine says where its voxels are")
    if meta_of(image).get("space") in ("LPS", ["LPS"] * len(image)):
        affine = np.diag([-1.0, -1.0, 1.0, 1.0]) @ affine
    return Scan(one_channel(image, index).cpu().numpy(), affine)


def as_poles(poles: NdarrayOrTensor, shape: tuple[int, ...]) -> torch.Tensor:
    """N x 3 whole numbers inside the image. The sampler would read others from the wrong place, without an error."""
    poles = plain(poles)
    poles = poles[None] if poles.ndim == 1 else poles
    if poles.ndim != 2 or poles.shape[1] != 3 or (poles != poles.long()).any():
        raise InputError(f"expected poles as N x 3 whole voxel indices, but got {poles.dtype} of {tuple(poles.shape)}")
    if (outside := ((poles < 0) | (poles >= torch.tensor(shape, device=poles.device))).any(dim=1)).any():
        raise InputError(f"the pole {poles[outside][0].tolist()} lies outside the image of {shape}")
    return poles.long()
