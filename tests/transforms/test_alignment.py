import numpy as np
import pytest
import torch
from monai import transforms as stock
from scipy import ndimage

from monai_cylindrical import InputError, read_scan
from monai_cylindrical.scan import Scan
from monai_cylindrical.transforms import LoadScan
from monai_cylindrical.transforms.chains import run_steps
from tests.tiny import phantom


def flipped_in_place(image):
    image[:] = image.flip(1)
    return image


def edges(image):
    return torch.zeros_like(image) + torch.from_numpy(ndimage.gaussian_gradient_magnitude(image.numpy(), (0, 1, 1, 1)))


MISPLACING = {
    "cut": lambda image: image[:, 10:-10, 10:-10],
    "thinned": lambda image: image[:, ::2, ::2],
    "padded": lambda image: torch.nn.functional.pad(image, (2, 2, 2, 2, 2, 2)),
    "flipped": lambda image: image.flip(1),
    "flipped in place": flipped_in_place,
    "flipped and clamped": lambda image: image.flip(1).clamp(-100, 200),
    "flipped and smoothed": lambda image: stock.GaussianSmooth(1)(image.flip(1)),
    "flipped and folded": lambda image: (image.flip(1) - 40).abs(),
    "flipped and resampled": lambda image: stock.Spacing((7, 7, 7))(image.flip(1)),
    "upside down and scaled": lambda image: image.flip(3) * 2 + 1,
    "transposed and clamped": lambda image: image.transpose(1, 2).clamp(-100, 200),
    "rolled": lambda image: image.roll(4, 1) + 1,
}
TRUE = {
    "clamped": lambda image: image.clamp(-100, 200),
    "thresholded": lambda image: (image > 100).float(),
    "blank": lambda image: image * 0,
    "noisy": lambda image: image + 300 * torch.randn(image.shape, generator=torch.Generator().manual_seed(0)),
    "smoothed": stock.GaussianSmooth(2),
    "sharpened": stock.GaussianSharpen(),
    "edges": edges,
    "cut at the far ends": lambda image: image[:, :-10, :-10],
    "padded at the far ends": stock.DivisiblePad(48, method="end"),
    "cropped": stock.CenterSpatialCrop((30, 30, 20)),
    "turned": stock.Orientation("PIL", labels=None),
    "flipped and clamped": lambda image: stock.Flip(0)(image).clamp(-100, 200),
    "rotated": stock.Rotate((0, 0, 0.4)),
    "resampled": stock.Spacing((7, 7, 7)),
    "resized": stock.Resize((40, 40, 40), mode="nearest"),
    "zoomed": stock.Zoom(1.2),
}


@pytest.fixture(params=["phantom", "real"])
def image(request):
    if request.param == "phantom":
        return LoadScan()(phantom(0)[0])
    scan = read_scan(min(request.getfixturevalue("real_data").glob("btcv/train/images/*")))
    return LoadScan()(Scan(scan.hounsfield()[::5, ::5, ::2], scan.ras_from_ijk @ np.diag([5, 5, 2, 1])))


def run_on(image, function):
    return run_steps([lambda data: {"image": function(data["image"])}], {"image": image.clone()})["image"]


def test_a_transform_that_moves_the_voxels_but_not_the_affine_is_refused(image):
    def is_refused(function):
        try:
            run_on(image, function)
        except InputError as error:
            return "but not the affine" in str(error)
        return False

    assert [name for name, function in MISPLACING.items() if not is_refused(function)] == []


def test_a_transform_that_keeps_the_affine_true_passes(image):
    for name, function in TRUE.items():
        assert np.isfinite(run_on(image, function).affine.numpy()).all(), name
