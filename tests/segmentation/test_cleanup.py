import numpy as np
import pytest
import torch

from monai_cylindrical.geometry.cylinder import Cylinder, Nest
from monai_cylindrical.geometry.grid import Grid
from monai_cylindrical.segmentation.cleanup import Cleanup, to_prediction
from monai_cylindrical.segmentation.layout import Place, learn_places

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


def test_a_thin_organ_is_followed_through_a_doubtful_stretch_and_a_speck_is_not():
    ends, middle = [np.s_[1:5, 5:8, 5:8], np.s_[8:13, 5:8, 5:8]], np.s_[5:8, 5:8, 5:8]
    prediction = predict(Cleanup(largest=True), *((end, 1, 0.9) for end in ends), (middle, 1, 0.42), (SPECK, 1, 0.9))
    np.testing.assert_array_equal(prediction.labels, painted((np.s_[1:13, 5:8, 5:8], 4)))


@pytest.mark.parametrize("shift", [0, 3])
def test_of_two_pieces_the_one_that_lies_as_in_training_wins_and_one_far_off_is_flagged(shift):
    corners = {1: (1, 2, 2), 2: (1, 10, 2), 3: (1, 2, 10), 4: (1, 10, 10), 5: (7, 6, 6)}
    places = learn_places(
        [{label: Place(tuple(10.0 * np.add(at, move)), (8, 8, 8)) for label, at in corners.items()} for move in (0, 50)]
    )
    rules, classes = (
        {label: Cleanup(True, 1, place=places[label]) for label in corners},
        {label: str(label) for label in corners},
    )
    labels = painted(
        *((tuple(slice(low + shift, low + shift + 3) for low in at), label) for label, at in corners.items())
    )

    def cleaned(labels):
        found = torch.nn.functional.one_hot(torch.from_numpy(labels).long()).permute(3, 0, 1, 2).float()
        return to_prediction([(np.s_[0:30, 0:20, 0:20], found)], GRID, classes, rules, 0 * labels)

    with_look_alike = cleaned(labels + painted((np.s_[24:28, 2:6, 2:6], 5)))
    np.testing.assert_array_equal(with_look_alike.labels, labels)
    moved = cleaned(labels * (labels != 5) + painted((np.s_[24:28, 2:6, 2:6], 5)))
    assert moved.regions[5].misplaced and not with_look_alike.regions[5].misplaced
