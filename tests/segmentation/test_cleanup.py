import numpy as np
import torch

from monai_cylindrical.geometry.cylinder import Cylinder, Nest
from monai_cylindrical.geometry.grid import Grid
from monai_cylindrical.segmentation.cleanup import Cleanup, to_prediction

SHAPE = (30, 20, 20)
GRID = Grid.of(SHAPE, np.diag([10.0, 10, 10, 1]), Nest((Cylinder((0,), (0,), 1),), voxel_mm=10))  # 1 ml a voxel
CLASSES = {4: "one", 9: "other"}
LARGE, SMALL, SPECK = np.s_[2:8, 2:8, 2:8], np.s_[20:24, 10:14, 10:14], np.s_[11:12, 15:16, 15:16]


def predict(rule, *pieces):
    """From (box, channel, probability) pieces, which reach the cleanup in two halves of the volume."""
    probabilities = torch.zeros((3, *SHAPE))
    for box, channel, probability in pieces:
        probabilities[channel][box] = probability
    probabilities[0] = 1 - probabilities.sum(dim=0)
    halves = [np.s_[0:14, 0:20, 0:20], np.s_[16:30, 0:20, 0:20]]
    found = [(half, probabilities[:, *half]) for half in halves]
    return to_prediction(found, GRID, CLASSES, dict.fromkeys(CLASSES, rule), np.zeros(SHAPE, np.uint8))


def painted(*pieces):
    labels = np.zeros(SHAPE, np.uint8)
    for box, label in pieces:
        labels[box] = label
    return labels


def test_channels_become_ids_and_keep_their_probability():
    prediction = predict(Cleanup(), (LARGE, 1, 0.9), (SMALL, 2, 0.7), (SPECK, 2, 0.6))
    np.testing.assert_array_equal(prediction.labels, painted((LARGE, 4), (SMALL, 9), (SPECK, 9)))
    np.testing.assert_allclose(prediction.probability(9)[SMALL], 0.7, atol=1e-4)


def test_each_class_keeps_its_own_largest_piece():
    prediction = predict(Cleanup(largest=True), (LARGE, 1, 1), (SMALL, 1, 1), (SPECK, 2, 1))
    np.testing.assert_array_equal(prediction.labels, painted((LARGE, 4), (SPECK, 9)))


def test_pieces_below_the_least_volume_are_dropped():
    prediction = predict(Cleanup(min_ml=10), (LARGE, 1, 1), (SMALL, 1, 1), (SPECK, 1, 1))
    np.testing.assert_array_equal(prediction.labels, painted((LARGE, 4), (SMALL, 4)))


def test_a_speck_is_not_promoted_for_being_the_largest():
    prediction = predict(Cleanup(largest=True, min_ml=10), (SPECK, 1, 1))
    assert not prediction.labels.any() and prediction.regions == {}


def test_a_hesitant_blob_does_not_push_out_a_sure_organ():
    prediction = predict(Cleanup(largest=True), (LARGE, 1, 0.52), (SMALL, 1, 1))
    np.testing.assert_array_equal(prediction.labels, painted((SMALL, 4)))


def test_a_search_that_found_nothing_gives_an_empty_map():
    prediction = to_prediction([], GRID, CLASSES, {}, np.zeros(SHAPE, np.uint8))
    assert not prediction.labels.any() and prediction.regions == {}


def test_only_the_rule_for_a_compact_organ_cuts_a_sure_neck():
    grid = Grid.of(SHAPE, np.diag([1.5, 1.5, 1.5, 1]), Nest((Cylinder((0,), (0,), 1),), voxel_mm=1.5))
    organ, neck, other = np.s_[1:14, 2:18, 2:18], np.s_[14:18, 9:11, 9:11], np.s_[18:28, 5:15, 5:15]
    inside = torch.from_numpy(painted((organ, 1), (neck, 1), (other, 1))).float()
    found = [(np.s_[0:30, 0:20, 0:20], torch.stack([1 - inside, inside]))]
    for compact in (False, True):
        labels = to_prediction(found, grid, {1: "a"}, {1: Cleanup(True, 0, compact)}, np.zeros(SHAPE, np.uint8)).labels
        assert labels[organ].all() and labels[other].any() != compact
