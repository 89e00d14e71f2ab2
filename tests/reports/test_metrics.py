import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import binary_erosion
from scipy.spatial.distance import cdist

from monai_cylindrical.reports.metrics import Score, score
from monai_cylindrical.scan import Scan

SPACING_MM = (0.7, 1.3, 3.1)
SCAN = Scan(np.zeros((12, 10, 8)), np.diag([*SPACING_MM, 1]))


def random_block(random, order):
    labels = np.zeros(SCAN.voxels.shape, np.uint8, order=order)
    labels[tuple(slice(*sorted(random.choice(n + 1, 2, replace=False))) for n in labels.shape)] = 3
    return labels


@given(st.integers(0, 1000), st.sampled_from("CF"))
def test_the_metrics_equal_their_definitions_on_the_whole_grid(seed, order):
    random = np.random.default_rng(seed)
    labels, reference = random_block(random, order), random_block(random, "F")
    (scored,) = score(labels, reference, SCAN, {3: "organ"})
    found, true = labels > 0, reference > 0
    distances = cdist(*(np.argwhere(mask & ~binary_erosion(mask)) * SPACING_MM for mask in (found, true)))
    both_ways = distances.min(axis=0), distances.min(axis=1)
    assert scored.dice == pytest.approx(2 * (found & true).sum() / (found.sum() + true.sum()))
    assert scored.surface_dice == pytest.approx((np.concatenate(both_ways) <= 2).mean())
    assert scored.hausdorff95_mm == pytest.approx(max(np.percentile(way, 95) for way in both_ways), abs=1e-4)
    assert scored.volume_error_ml == pytest.approx((found.sum() - true.sum()) * np.prod(SPACING_MM) / 1000)
    assert scored.volume_error_percent == pytest.approx(100 * (found.sum() - true.sum()) / true.sum())


def test_a_miss_and_an_invention_score_worst_and_a_true_absence_is_not_scored():
    empty = np.zeros(SCAN.voxels.shape, np.uint8)
    invented, missed, absent = score(empty + 1, empty + 2, SCAN, {1: "a", 2: "b", 3: "c"})
    for wrong in (invented, missed):
        assert (wrong.dice, wrong.surface_dice) == (0, 0)
        assert wrong.hausdorff95_mm == pytest.approx(np.linalg.norm([8.4, 13, 24.8]))
    assert (invented.volume_error_percent, missed.volume_error_percent) == (None, -100)
    assert absent == Score(3, "c")
