import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from monai.data import MetaTensor, decollate_batch, list_data_collate
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation
from torch import nn

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.cylinder import Cylinder, Nest, algorithm_1
from monai_cylindrical.inferer import CylinderInferer
from monai_cylindrical.segmentation.search import Search
from monai_cylindrical.transforms import CylindricalTransform
from tests.tiny import ORIENTATIONS, dice, phantom, reordered, worst_dice

SHAPE = (6, 5, 4)
PAPER = algorithm_1(SHAPE[:2], slices=3, slice_step=1)
POINT = Nest((Cylinder((0,), (0,), 1),), voxel_mm=2)


def brightness(patches, threshold=50):
    """A classifier that is only a function: its pole is the organ if it is bright."""
    value = patches[:, 0, 0, 0] - threshold
    return torch.stack([-value, value], dim=1)


def as_image(scan, **meta):
    return MetaTensor(scan.hounsfield()[None], torch.from_numpy(scan.ras_from_ijk), meta=meta or None)


def batch_of(*images):
    return list_data_collate(list(images))


def ball_image(turn_degrees=(0, 0, 0), spacing_mm=(0.8, 0.8, 1.5)):
    axes = Rotation.from_euler("xyz", turn_degrees, degrees=True).as_matrix() @ np.diag(spacing_mm)
    affine = from_matvec(axes, -axes @ (35, 35, 20))
    ball = np.linalg.norm(apply_affine(affine, np.indices((70, 70, 40)).T) - (4, 0, -3), axis=-1).T < 18
    return MetaTensor(100 * torch.from_numpy(ball)[None].float(), torch.from_numpy(affine))[None], ball


@pytest.fixture
def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Flatten(), nn.Dropout(), nn.Linear(96, 3))


@pytest.fixture
def images():
    return torch.randn((2, 1, *SHAPE), generator=torch.Generator().manual_seed(0))


def test_every_voxel_equals_a_loop_over_images_and_poles(network, images):
    result = CylinderInferer(PAPER, every_voxel=True)(images, network).as_tensor()
    transform = CylindricalTransform(PAPER)
    for index, pole in itertools.product(range(2), np.ndindex(SHAPE)):
        logits = network.eval()(transform(images[index], np.array(pole)).as_tensor())[0]
        torch.testing.assert_close(result[index, :, *pole], logits.softmax(dim=0), atol=1e-5, rtol=0)


def test_the_network_is_left_in_the_mode_that_it_was_in(network, images):
    network[1].eval()
    CylinderInferer(PAPER)(images, network)
    assert [layer.training for layer in network] == [True, False, True, True, True]


def test_only_poles_in_both_the_mask_and_the_box_are_classified(network, images):
    inferer, mask, seen = CylinderInferer(PAPER, every_voxel=True), images > 0, []
    whole, inside = inferer(images, network).as_tensor(), torch.zeros_like(mask)
    inside[..., 1:4, :, 2:] = mask[..., 1:4, :, 2:]
    network.register_forward_pre_hook(lambda _, given: seen.append(int(given[0].flatten(1).any(dim=1).sum())))
    result = inferer(images, network, mask=mask, box=np.s_[1:4, :, 2:]).as_tensor()
    torch.testing.assert_close(result, torch.where(inside, whole, torch.eye(3)[0].view(3, 1, 1, 1)), atol=1e-5, rtol=0)
    assert sum(seen) == inside.sum()


@pytest.mark.parametrize("every_voxel", [True, False])
@pytest.mark.parametrize("i", [35, 36, 37])
def test_a_box_of_one_voxel_on_a_fine_scan_is_classified(i, every_voxel):
    inferer = CylinderInferer(POINT, every_voxel=every_voxel)
    result = inferer(ball_image()[0], brightness, box=np.s_[i : i + 1, 35:36, 20:21]).as_tensor()
    assert (result[0, 1] > 0.99).nonzero().tolist() == [[i, 35, 20]]


@pytest.mark.parametrize("every_voxel", [True, False])
def test_an_empty_mask_gives_only_background(every_voxel):
    image, _ = ball_image()
    result = CylinderInferer(POINT, every_voxel=every_voxel)(image, brightness, mask=torch.zeros(image.shape))
    assert (result[0, 0] == 1).all()


def test_a_scan_wholly_below_the_window_gives_only_background():
    inferer = CylinderInferer(POINT, {"low_hu": 200, "high_hu": 300})
    assert (inferer(ball_image()[0], brightness)[0, 0] == 1).all()


@pytest.mark.parametrize("turn_degrees", [(0, 0, 0), (25, -10, 140)])
def test_the_search_finds_a_ball_on_the_image_s_grid_as_every_voxel_does(turn_degrees):
    image, ball = ball_image(turn_degrees)
    searched, full = (CylinderInferer(POINT, every_voxel=every)(image, brightness) for every in (False, True))
    assert dice(searched.numpy()[0, 1] > 0.5, ball) > 0.97
    assert dice(searched.numpy()[0, 1] > 0.5, full.numpy()[0, 1] > 0.5) > 0.995
    assert torch.equal(searched.affine, image.affine)


def test_the_network_never_gets_more_samples_than_the_batch_allows(network, images):
    sizes = []
    network.register_forward_pre_hook(lambda _, given: sizes.append(given[0].numel()))
    CylinderInferer(PAPER, search={"batch_samples": 900}, every_voxel=True)(images, network)
    assert max(sizes) == 900


def test_further_arguments_go_to_the_network():
    assert CylinderInferer(POINT)(ball_image()[0], brightness, threshold=-50)[0, 1].min() > 0.99


@pytest.mark.parametrize("every_voxel", [True, False])
def test_a_network_that_gives_nan_is_refused(every_voxel):
    with pytest.raises(InputError, match="finite"):
        CylinderInferer(POINT, every_voxel=every_voxel)(ball_image()[0], brightness, threshold=torch.nan)


def test_each_image_of_a_batch_is_read_by_its_own_affine_and_space(tiny_model):
    scan, truth = phantom(100)
    flipped, lps = as_image(reordered(scan, np.c_[:3, [-1, 1, 1]]), space="RAS"), as_image(scan, space="LPS")
    lps.affine = torch.diag(torch.tensor([-1.0, -1, 1, 1])).double() @ lps.affine
    result = CylinderInferer(output="labels")(batch_of(as_image(scan, space="RAS"), flipped, lps), tiny_model)
    for found, expected in zip(decollate_batch(result), (truth, truth[::-1], truth), strict=True):
        assert worst_dice(found.numpy()[0], expected) > 0.85
    assert torch.equal(result[1].affine, flipped.affine)


def test_a_model_s_probabilities_agree_with_its_labels(tiny_model):
    scan = reordered(phantom(100)[0], ORIENTATIONS[29])
    tiny_model.description = replace(tiny_model.description, cleanup={})
    probabilities = CylinderInferer()(as_image(scan)[None], tiny_model).numpy()[0]
    np.testing.assert_allclose(probabilities.sum(axis=0), 1, atol=1e-5)
    assert worst_dice(probabilities.argmax(axis=0), tiny_model.predict(scan).labels) > 0.95


def test_a_wrapped_model_is_still_fed_as_it_was_trained(tiny_model):
    image, inferer = as_image(phantom(100)[0])[None], CylinderInferer()
    assert torch.equal(inferer(image, nn.Sequential(tiny_model)), inferer(image, tiny_model))


@pytest.mark.parametrize("output", ["labels", "probabilities"])
def test_a_module_around_a_model_runs_and_gets_the_further_arguments(tiny_model, output):
    class Shifted(nn.Module):
        def __init__(self):
            super().__init__()
            self.model, self.other = tiny_model, nn.Identity()

        def forward(self, patches, against_left):
            logits = self.model(patches)
            logits[:, 1] -= against_left
            return logits

    image, inferer = as_image(phantom(100)[0])[None], CylinderInferer(output=output)
    found = [inferer(image, Shifted(), against_left=shift).numpy()[0] for shift in (0, 1000)]
    ids = [set(np.unique(each.argmax(axis=0) if len(each) > 1 else each)) for each in found]
    assert ids == [{0, 1, 2}, {0, 2}]


def test_what_would_mislead_a_model_is_refused(tiny_model):
    scan, _ = phantom()
    image = as_image(scan)[None]
    turned_mask = as_image(reordered(scan, np.c_[:3, [-1, 1, 1]]))[None]
    for words, call in {
        "not the model's": lambda: CylinderInferer(POINT)(image, tiny_model),
        "left from right": lambda: CylinderInferer()(image.as_tensor(), tiny_model),
        "Hounsfield": lambda: CylinderInferer()((image + 1024) / 2000, tiny_model),
        "B x 1": lambda: CylinderInferer()(image[0], tiny_model),
        "affine differs": lambda: CylinderInferer()(image, tiny_model, mask=turned_mask),
        "its shape is": lambda: CylinderInferer()(image, tiny_model, mask=torch.ones(1, 1, 2, 2, 2)),
        "three slices": lambda: CylinderInferer()(image, tiny_model, box=np.s_[:4, :4]),
        "only a Model": lambda: CylinderInferer(output="labels")(image, brightness),
    }.items():
        with pytest.raises(InputError, match=words):
            call()


def test_a_field_of_the_search_leaves_the_model_s_others_alone(tiny_model):
    def patches_classified(search):
        counts = []
        hook = tiny_model.register_forward_pre_hook(lambda _, inputs: counts.append(len(inputs[0])))
        scan = phantom(0)[0]
        image = MetaTensor(scan.hounsfield()[None, None], affine=torch.tensor(scan.ras_from_ijk))
        CylinderInferer(search=search, output="labels")(image, tiny_model)
        hook.remove()
        return sum(counts)

    same = {"sure": tiny_model.description.search.sure}
    assert patches_classified(same) == patches_classified(None) != patches_classified(Search(**same))
