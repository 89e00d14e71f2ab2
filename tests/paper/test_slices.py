import numpy as np
import pytest
import torch
from scipy import ndimage

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.cylinder import algorithm_1, whole_slice
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.model import Model
from monai_cylindrical.model_file.description import Description
from monai_cylindrical.networks import register_network
from monai_cylindrical.paper.slices import VARIANTS, EightyFold, SliceCentres
from monai_cylindrical.sampling.labelled_scan import LabelledScan, NoAugmentation
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.segmentation.search import Search
from monai_cylindrical.training.pole_validation import balanced_poles, pole_probabilities
from monai_cylindrical.window import Window
from tests.tiny import ORIENTATIONS, phantom, reordered

NEST, BLOCK = whole_slice((56, 44)), (56, 44, 1)


def labelled():
    scan, labels = phantom()
    reach, block_reach = EightyFold().reach_ijk(NEST, BLOCK)
    prepared = PreparedScan.of(scan, NEST, Window(), reach_ijk=reach)
    return LabelledScan(prepared, torch.from_numpy(labels), BLOCK, reach_ijk=block_reach)


class Threshold(torch.nn.Module):
    def __init__(self, patch_shape, classes):
        super().__init__()

    def forward(self, patches):
        return 1e4 * torch.cat([0.5 - patches, patches - 0.5], dim=1)[..., None]


def test_the_examples_are_the_slices_that_hold_an_organ():
    scan, random = labelled(), Random(0)
    (pool,) = SliceCentres()(scan.labels, None, random)
    patches, labels = NoAugmentation()(scan, pool.poles_ijk, random)
    held = scan.labels.amax(dim=(0, 1)) > 0
    assert torch.allclose(patches[:, 0], scan.prepared.image[:, :, held].permute(2, 0, 1) / 255)
    assert torch.equal(labels.view(-1, 56, 44), scan.labels[:, :, held].permute(2, 0, 1))


def test_augmented_slices_and_labels_are_the_80_that_scipy_makes():
    scan = labelled()
    patches, labels = EightyFold()(scan, torch.tensor([[28, 22, 12]] * 800), Random(0))
    image, truth, middle = scan.prepared.image[:, :, 12].numpy() / 255, scan.labels[:, :, 12].numpy(), (28, 22)
    expected = []
    for degrees, scale, shift_i, shift_j, gain in VARIANTS:
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        back = np.linalg.inv(scale * np.array([[cos, -sin], [sin, cos]]))
        move = {"matrix": back, "offset": middle - back @ np.add(middle, (56 * shift_i, 44 * shift_j)), "order": 0}
        moved = ndimage.affine_transform(image, mode="grid-constant", **move)
        expected.append(
            [(gain * moved).clip(0, 1), ndimage.affine_transform(truth, mode="grid-constant", cval=255, **move)]
        )
    images, truths = torch.tensor(np.array(expected)).float().flatten(2).unbind(1)
    errors, nearest = (torch.cdist(patches.flatten(1), images, p=1) / images.shape[1]).min(dim=1)
    assert errors.max() < 0.002 and len(nearest.unique()) == 80
    assert (labels == truths[nearest]).float().mean(dim=1).min() > 0.99


def test_a_share_of_the_slices_can_be_left_plain():
    scan, poles = labelled(), torch.tensor([[28, 22, 12]] * 400)
    patches, labels = EightyFold(plain=0.25)(scan, poles, Random(0))
    plain_patches, plain_labels = NoAugmentation()(scan, poles, Random(0))
    unchanged = (patches == plain_patches).flatten(1).all(dim=1) & (labels == plain_labels).all(dim=1)
    assert unchanged.float().mean() == pytest.approx(0.25, abs=0.06)


def test_the_augmentation_refuses_cylinders():
    with pytest.raises(InputError, match="whole slices"):
        EightyFold().reach_ijk(algorithm_1((8, 8)), (1, 1, 1))


@pytest.mark.parametrize("orientation", [ORIENTATIONS[0], ORIENTATIONS[37]])
def test_a_slice_network_s_answers_land_on_their_own_voxels(orientation):
    register_network("slice threshold", Threshold)
    scan = reordered(phantom()[0], orientation)
    description = Description({1: "bright"}, NEST, Window(-128, 127), {"name": "slice threshold"}, Search(1, BLOCK))
    model, bright = Model(description), (scan.voxels >= 0).astype(np.uint8)
    assert np.array_equal(model.predict(scan).labels, bright)
    prepared = model.prepare(scan)
    poles, truth = balanced_poles(bright, prepared, 50)
    assert np.array_equal(pole_probabilities(model, prepared, poles).argmax(axis=1), truth)


def test_balanced_poles_lie_in_their_class_and_in_axial_slices_with_an_organ():
    scan, labels = phantom()
    turned = reordered(scan, ORIENTATIONS[37])
    truth = reordered(type(scan)(labels, scan.ras_from_ijk), ORIENTATIONS[37]).voxels
    prepared = PreparedScan.of(turned, NEST, Window())
    poles, channels = balanced_poles(truth, prepared, 200)
    assert np.bincount(channels).tolist() == [200] * 3 and np.array_equal(truth[tuple(poles.T)], channels)
    assert labels.any(axis=(0, 1))[prepared.grid.poles(torch.from_numpy(poles))[:, 2]].all()
