import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_cylindrical.errors import InputError
from monai_cylindrical.segmentation.search import Classifier, Search, run_search

SHAPE = (45, 38, 35)
PLACES = np.moveaxis(np.indices(SHAPE), 0, -1)
BLOCKS_AND_STEPS = pytest.mark.parametrize(("block", "step"), [(1, 1), (3, 1), (5, 2), (4, 3), (5, 5)])


def ball(centre, radius):
    return np.linalg.norm(PLACES - centre, axis=-1) < radius


def search_for(truth, block=1, mask=None, batch=4096, least_voxels=0, **options):
    """The labels that a search finds with a classifier that is always right, and the sizes of its batches."""
    padded, batches = torch.from_numpy(np.pad(truth.astype(int), block, "edge")), []
    offsets = torch.tensor(list(itertools.product(range(block), repeat=3))) - block // 2 + block

    def probabilities(poles):
        batches.append(len(poles))
        return torch.eye(3)[padded[(poles[:, None] + offsets).unbind(2)]].mT.contiguous()

    classifier = Classifier(probabilities, truth.shape, 3, (block,) * 3, batch, torch.device("cpu"))
    labels, visits = np.zeros(truth.shape, int), np.zeros(truth.shape, int)
    mask = None if mask is None else torch.from_numpy(mask)
    for box, found in run_search(classifier, Search(**options), mask, least_voxels):
        torch.testing.assert_close(found.sum(dim=0), torch.ones(found.shape[1:]))
        labels[box] = found.numpy().argmax(axis=0)
        visits[box] += 1
    assert visits.max() <= 1
    return labels, batches


@BLOCKS_AND_STEPS
def test_without_a_coarse_lattice_even_noise_is_found_exactly(block, step):
    truth = np.random.default_rng(0).integers(0, 3, (11, 7, 13))
    np.testing.assert_array_equal(search_for(truth, block, coarsest=1, step=step)[0], truth)


@BLOCKS_AND_STEPS
def test_coarse_to_fine_finds_touching_organs_and_those_cut_by_the_edge(block, step):
    truth = np.where(ball((14, 15, 16), 10), 1, 2 * (ball((27, 18, 16), 8) | ball((44, 37, 34), 9)))
    labels, batches = search_for(truth, block, coarsest=8, step=step)
    assert np.count_nonzero(labels != truth) <= 0.005 * np.count_nonzero(truth)
    assert sum(batches) < 0.6 * truth.size / step**3 + 300


@given(st.tuples(*(st.integers(0, count - 1) for count in SHAPE)), st.floats(9, 16))
def test_a_ball_wider_than_the_first_lattice_is_found_anywhere(centre, radius):
    truth = ball(centre, radius)
    assert np.count_nonzero(search_for(truth, coarsest=8)[0] != truth) <= 0.01 * truth.sum()


@pytest.mark.parametrize(("block", "step"), [(1, 1), (5, 2)])
@pytest.mark.parametrize("direction", [(1, 0, 0), (1, 0.4, 0.2), (1, 0.8, 0.7)])
def test_a_thin_vessel_is_followed_from_its_organ_to_its_end(block, step, direction):
    along, from_start = np.array(direction) / np.linalg.norm(direction), PLACES - (7, 8, 8)
    vessel = np.linalg.norm(from_start - (from_start @ along)[..., None] * along, axis=-1) < 1.8
    labels, _ = search_for(vessel | ball((7, 8, 8), 7), block, coarsest=8, step=step)
    assert labels[vessel].mean() > 0.98


def test_an_empty_volume_costs_only_the_first_lattice():
    labels, batches = search_for(np.zeros(SHAPE, int), coarsest=8)
    assert not labels.any() and sum(batches) == 6 * 5 * 5


@pytest.mark.parametrize("coarsest", [1, 8])
def test_no_batch_is_larger_than_asked(coarsest):
    assert max(search_for(ball((9, 9, 9), 8)[:20, :20, :20], batch=50, coarsest=coarsest)[1]) == 50


@pytest.mark.parametrize("coarsest", [1, 8])
@pytest.mark.parametrize("k", [12, 16, 17], ids=["through the middle", "near the top", "through the tip"])
@pytest.mark.parametrize("options", [{}, {"block": 5, "step": 2, "split": True}], ids=["poles", "split cells"])
def test_a_mask_of_one_slice_gives_that_slice_of_the_whole_result(coarsest, k, options):
    truth, mask = ball((20, 20, 9), 9.5), np.zeros(SHAPE, bool)
    mask[:, :, k] = True
    whole, masked = (search_for(truth, mask=given, coarsest=coarsest, **options)[0] for given in (None, mask))
    assert masked.any()
    np.testing.assert_array_equal(masked, whole * mask)


def test_a_step_that_would_skip_voxels_is_refused():
    with pytest.raises(InputError, match="skip voxels"):
        search_for(np.zeros(SHAPE, int), block=3, step=4)


@given(st.tuples(*(st.integers(0, count - 1) for count in SHAPE)), st.floats(13, 18))
def test_a_checkered_first_lattice_finds_a_large_ball_as_the_full_one_does(centre, radius):
    full, checkered = (search_for(ball(centre, radius), 5, step=2, checkered=each)[0] for each in (False, True))
    np.testing.assert_array_equal(checkered, full)


def test_a_checkered_first_lattice_costs_half():
    assert sum(search_for(np.zeros(SHAPE, int), checkered=True)[1]) == 6 * 5 * 5 / 2


def test_a_piece_too_small_to_keep_is_not_refined_and_one_that_is_just_large_enough_is():
    organ, speck = ball((12, 12, 12), 9), ball((36, 28, 28), 2)
    (whole, all_batches), (found, batches) = (
        search_for(organ | speck, 5, step=2, least_voxels=least) for least in (0, organ.sum())
    )
    assert whole[speck].all() and sum(batches) < sum(all_batches)
    np.testing.assert_array_equal(found, whole * ~speck)


@pytest.mark.parametrize(
    ("block", "step", "coarsest"), [(5, 2, 8), (5, 1, 8), (4, 2, 4), (9, 4, 8), (5, 3, 8), (1, 1, 8)]
)
@given(st.tuples(*(st.integers(0, count - 1) for count in SHAPE)), st.floats(9, 16))
@settings(max_examples=5)
def test_splitting_cells_changes_nothing_for_a_classifier_that_is_right(block, step, coarsest, centre, radius):
    truth = np.where(ball(centre, radius), 1, 2 * ball((33, 28, 26), 13))
    whole, split = (search_for(truth, block, coarsest=coarsest, step=step, split=each)[0] for each in (False, True))
    np.testing.assert_array_equal(split[whole == truth], truth[whole == truth])


def test_splitting_cells_saves_poles():
    whole, split = (sum(search_for(ball((21, 18, 17), 14), 5, step=2, split=each)[1]) for each in (False, True))
    assert split < 0.8 * whole
