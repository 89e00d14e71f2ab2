import numpy as np
import pytest

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.training.validation import dice_where_labelled
from tests.stand_in import prediction_of


def test_predictions_on_unlabelled_voxels_count_neither_way():
    truth = np.uint8([[[1, 1, 0, UNLABELLED, UNLABELLED, 2, 0]]])
    found = prediction_of(np.uint8([[[3, 0, 3, 3, 9, 0, 0]]]), {3: "half right", 5: "missed", 9: "absent"})
    assert dice_where_labelled(found, truth) == pytest.approx({3: 0.5, 5: 0.0})
