"""From MONAI's tensors to the core's types."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from monai.config import NdarrayOrTensor
from monai.data import MetaTensor

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.cylinder import Nest
from monai_cylindrical.geometry.grid import Shape
from monai_cylindrical.io.in_memory import ras_from_space
from monai_cylindrical.io.read import scan_from_array
from monai_cylindrical.scan import Modality, Scan
from monai_cylindrical.window import AnyWindow, Window

_LEAST_SHARE_OF_WINDOW = 0.05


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


def ras_affine(image: NdarrayOrTensor, index: int | None = None) -> np.ndarray | None:
    """From voxel indices to RAS, for an image or the one at `index` in a batch. None if it has no metadata."""
    if not isinstance(image, MetaTensor):
        return None
    affine = image.affine.cpu().numpy()
    if affine.ndim == 3 and len(affine) == (1 if index is None else len(image)):
        affine = affine[index or 0]
    if affine.shape != (4, 4) or not np.isfinite(affine).all() or not np.linalg.det(affine):
        raise InputError(f"expected an invertible 4 x 4 affine for each image, but got {affine.tolist()}")
    return ras_from_space(affine, _own_meta(image, "space", index))


def original_ras_affine(image: MetaTensor) -> np.ndarray:
    """From the indices of the file that an image was loaded from to RAS."""
    return ras_from_space(np.asarray(image.meta["original_affine"]).reshape(4, 4), _own_meta(image, "space", None))


def scan_for_nest(image: NdarrayOrTensor, nest: Nest, index: int | None = None) -> Scan:
    """A nest in millimetres needs the image's affine. Without one, a nest in voxels takes the axes as they are."""
    voxels, affine = one_channel(image, index), ras_affine(image, index)
    if affine is None and nest.voxel_mm:
        raise InputError("cylinders in millimetres need a MetaTensor, whose affine says where its voxels are")
    if voxels.is_floating_point() and not voxels.sum().isfinite():
        raise InputError("the image holds values that are not finite")
    return Scan(voxels.cpu().numpy(), np.eye(4) if affine is None else affine)


def checked_scan(image: NdarrayOrTensor, modality: Modality | None, index: int | None = None) -> Scan:
    """An image for a trained model, checked as a file would be."""
    voxels, affine = one_channel(image, index), ras_affine(image, index)
    if affine is None:
        raise InputError("a model needs a MetaTensor, whose affine tells left from right")
    name = str(_own_meta(image, "filename_or_obj", index) or "image")
    scan = scan_from_array(voxels.cpu().numpy(), affine, name, modality=modality)
    # `LoadScan` has made its notes on a file already.
    return replace(scan, notes=()) if "notes" in meta_of(image) else scan


def as_labels(label: NdarrayOrTensor) -> torch.Tensor:
    """The three axes of a 1 x I x J x K label map, as uint8."""
    given = one_channel(label)
    labels = given.byte()
    if given.dtype != torch.uint8 and not torch.equal(labels.to(given.dtype), given):
        raise InputError("expected labels to be whole numbers from 0 to 255: resample a label map with mode 'nearest'")
    return labels


def check_place_is_known(image: NdarrayOrTensor) -> None:
    """Refuse a loaded image whose metadata a transform dropped. MONAI would go on with the identity as its affine."""
    if "original_affine" not in meta_of(image):
        raise InputError("a transform lost the image's affine, which tells left from right: return a MetaTensor")


def check_shows_in(window: AnyWindow | None, image: NdarrayOrTensor) -> None:
    """Refuse an image that a transform has rescaled, as to 0 to 1, beside a window that is meant for other values."""
    if not isinstance(window, Window):
        return
    low, high = map(float, plain(image).aminmax())
    if min(high, window.high_hu) - max(low, window.low_hu) < _LEAST_SHARE_OF_WINDOW * window.width_hu:
        raise InputError(
            f"the transforms give values from {low:.3g} to {high:.3g}, which look blank in the window of"
            f" {window.low_hu:g} to {window.high_hu:g}: leave out the one that rescales them"
        )


def check_on_grid(name: str, volume: NdarrayOrTensor, shape: Shape, ras: np.ndarray, index: int | None = None) -> None:
    """Refuse a volume of another shape, or whose affine, if it has one, is not `ras`."""
    own_shape, own_ras = tuple(one_channel(volume, index).shape), ras_affine(volume, index)
    if own_shape != shape:
        raise InputError(f"the {name} must be on the image's grid of {shape}, but its shape is {own_shape}")
    if own_ras is not None and not np.allclose(own_ras, ras, atol=0.01):
        raise InputError(f"the {name} must be on the image's grid, but its affine differs")


def as_poles(poles: NdarrayOrTensor, shape: tuple[int, ...]) -> torch.Tensor:
    """N x 3 whole numbers inside the image. The sampler would read others from the wrong place, without an error."""
    poles = plain(poles)
    poles = poles[None] if poles.ndim == 1 else poles
    if poles.ndim != 2 or poles.shape[1] != 3 or (poles != poles.long()).any():
        raise InputError(f"expected poles as N x 3 whole voxel indices, but got {poles.dtype} of {tuple(poles.shape)}")
    if (outside := ((poles < 0) | (poles >= torch.tensor(shape, device=poles.device))).any(dim=1)).any():
        raise InputError(f"the pole {poles[outside][0].tolist()} lies outside the image of {shape}")
    return poles.long()


def _own_meta(image: NdarrayOrTensor, key: str, index: int | None) -> Any:
    """Collating makes a list of each item's text."""
    value = meta_of(image).get(key)
    return value[index or 0] if isinstance(value, list | tuple) else value
