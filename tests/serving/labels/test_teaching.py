import numpy as np
import pytest

from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.serving.class_list import ClassList
from monai_cylindrical.serving.labels.files import LabelFolder
from monai_cylindrical.serving.labels.label import Label
from monai_cylindrical.serving.labels.teaching import taught_by
from tests.stand_in import KIDNEYS, prediction_of
from tests.tiny import phantom

SCAN, TRUTH = phantom()
UNSEEN = 254
K = int((TRUTH > 0).sum(axis=(0, 1)).argmax())
SLICE = np.s_[0 : TRUTH.shape[0], 0 : TRUTH.shape[1], K : K + 1]
ON_SLICE = np.broadcast_to(np.arange(TRUTH.shape[2]) == K, TRUTH.shape)


@pytest.fixture
def classes(tmp_path):
    return ClassList(tmp_path / "classes.json", KIDNEYS)


@pytest.fixture
def label(tmp_path, classes):
    return Label(LabelFolder(tmp_path / "a"), "a", SCAN, classes)


def test_a_submitted_label_is_whole_or_a_few_slices_unless_an_option_says(label, classes):
    label.submit(np.where(SCAN.voxels < -900, UNSEEN, TRUTH))
    assert np.array_equal(taught_by(label, SCAN, classes, None, None), TRUTH)
    label.submit(TRUTH * ON_SLICE)
    assert np.array_equal(taught_by(label, SCAN, classes, None, None), np.where(ON_SLICE, TRUTH, UNSEEN))
    assert np.array_equal(
        taught_by(label, SCAN, classes, Labelling(labelled_slices_only=False), None), TRUTH * ON_SLICE
    )


def test_the_models_voxels_teach_only_once_the_scan_is_done(label, classes):
    label.propose(TRUTH)
    label.paint(np.s_[0:2, 0:1, 0:1], np.array([[[1]], [[UNSEEN]]], np.uint8))
    expected = np.full_like(TRUTH, UNSEEN)
    expected[:2, 0, 0] = 1, 0
    assert np.array_equal(taught_by(label, SCAN, classes, None, None), expected)
    label.set_done(True)
    assert np.array_equal(taught_by(label, SCAN, classes, None, None), np.where(expected == 1, 1, TRUTH))


@pytest.mark.parametrize("done", [False, True])
def test_a_slice_of_one_class_does_not_make_background_of_another_that_the_model_finds(label, classes, done):
    label.paint(SLICE, (TRUTH[SLICE] == 1).view(np.uint8), painted=[(1, 2, K)])
    label.set_done(done)
    too_large = np.where(np.roll(TRUTH, 1, 0) == 1, 1, TRUTH).astype(np.uint8)
    taught = taught_by(label, SCAN, classes, None, lambda: prediction_of(too_large))
    assert np.array_equal(taught, np.where(ON_SLICE & (TRUTH != 2), TRUTH, UNSEEN))


def test_a_label_that_is_older_than_a_class_does_not_call_that_background(label, classes):
    label.submit(TRUTH)
    liver = classes.add("liver")
    first = taught_by(label, SCAN, classes, None, lambda: None)
    assert np.array_equal(first[TRUTH > 0], TRUTH[TRUTH > 0])
    assert (first[:, :, -1] == UNSEEN).all()
    assert (first[np.roll(TRUTH, 1, 0) > TRUTH] != UNSEEN).all()
    found = np.zeros_like(TRUTH)
    found[:5, :5] = liver
    later = taught_by(label, SCAN, classes, None, lambda: prediction_of(found, classes.classes))
    assert np.array_equal(later, np.where(found, UNSEEN, TRUTH))
