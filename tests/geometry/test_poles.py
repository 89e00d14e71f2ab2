from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.geometry.poles import BalancedPoles, BoundaryPoles, PoleDealer, Pool, SlicePoles
from monai_cylindrical.geometry.randomness import Random

SAMPLERS = [BalancedPoles(), BoundaryPoles(), SlicePoles(20)]


def organs():
    labels = torch.zeros((40, 36, 30), dtype=torch.uint8)
    labels[4:20, 5:21, 6:22], labels[30:32, 30:32, 10:12] = 1, 9
    return labels


def only(**shares):
    return BoundaryPoles(**dict.fromkeys(vars(BoundaryPoles()), 0) | shares)


def deal(sampler, labels, count, image=None):
    random = Random(0)
    return PoleDealer(sampler(labels, image, random), random)(count).unbind(1)


def test_balanced_poles_give_a_tiny_class_as_many_as_the_background():
    counts = Counter(organs()[deal(BalancedPoles(), organs(), 300)].tolist())
    assert counts == pytest.approx({0: 100, 1: 100, 9: 100}, abs=1)


def test_the_paper_s_poles_are_counted_per_class_in_each_slice_with_an_organ():
    (pool,) = SlicePoles(20)(organs(), None, Random(0))
    found = Counter((organs()[i, j, k].item(), k) for i, j, k in pool.poles_ijk.tolist())
    assert found == {(label, k): 20 for label in (0, 1) for k in range(6, 22)} | {(9, 10): 4, (9, 11): 4}
    assert len(pool.poles_ijk.unique(dim=0)) == len(pool.poles_ijk)


def test_boundary_poles_lie_close_to_the_surface_on_both_sides():
    inside = organs().numpy() > 0
    distances = torch.from_numpy(ndimage.distance_transform_edt(inside) + ndimage.distance_transform_edt(~inside))
    poles = deal(only(boundary=1), organs() * (organs() == 1), 1000)
    assert distances[poles].quantile(0.9) <= 3.5
    assert 0.3 < (organs()[poles] == 1).float().mean() < 0.7


def test_poles_alike_are_no_darker_than_the_organs():
    image = 100 * (organs() > 0).byte()
    image[:, :, 25:] = 150
    assert set(image[deal(only(alike=1), organs(), 500, image)].tolist()) == {100, 150}


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_unlabelled_voxels_are_never_drawn(sampler):
    labels = torch.full_like(organs(), UNLABELLED)
    labels[:, :, 10] = organs()[:, :, 10]
    poles = deal(sampler, labels, 2000)
    assert set(poles[2].tolist()) == {10}
    assert set(labels[poles].tolist()) == {0, 1, 9}


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_wholly_unlabelled_volume_gives_no_pools(sampler):
    assert sampler(torch.full_like(organs(), UNLABELLED), None, Random(0)) == []


@given(st.lists(st.integers(1, 20), min_size=1, max_size=5), st.integers(1, 200))
def test_each_pool_gets_its_share_to_within_one_pole(weights, count):
    pools = [Pool(torch.full((3, 3), index), weight) for index, weight in enumerate(weights)]
    counts = PoleDealer(pools, Random(count))(count)[:, 0].bincount(minlength=len(pools))
    np.testing.assert_allclose(counts, count * np.array(weights) / sum(weights), atol=1.001)


def test_no_pole_comes_again_before_all_have_come():
    dealer = PoleDealer([Pool(torch.arange(36).view(12, 3), 1)], Random(0))
    assert sorted(torch.cat([dealer(4) for _ in range(3)])[:, 0].tolist()) == list(range(0, 36, 3))
