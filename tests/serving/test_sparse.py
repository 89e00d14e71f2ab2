import numpy as np
import pytest

from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.serving.segments import Segments
from monai_cylindrical.serving.sparse import mark_unlabelled

SEGMENTS = Segments({4: "bean"})
OTHER = SEGMENTS.not_an_organ
WHOLE = np.zeros((20, 20, 20), np.uint8)
WHOLE[4:12, 4:12, 4:12] = 4


def test_a_whole_label_is_complete_and_what_was_painted_out_is_background():
    labels = WHOLE.copy()
    labels[15:, 15:] = OTHER
    assert np.array_equal(mark_unlabelled(labels, SEGMENTS, None), WHOLE)


@pytest.mark.parametrize("axis", range(3))
def test_a_few_slices_are_recognised_and_what_was_painted_out_adds_background(axis):
    labels, expected = np.zeros_like(WHOLE), np.full_like(WHOLE, OTHER)
    labels[[5, 6, 10]] = expected[[5, 6, 10]] = WHOLE[[5, 6, 10]]
    labels[17, :5], expected[17, :5] = OTHER, 0
    assert np.array_equal(mark_unlabelled(np.moveaxis(labels, 0, axis), SEGMENTS, None), np.moveaxis(expected, 0, axis))


def test_an_option_overrules_what_the_label_looks_like():
    one_slice = WHOLE * (np.arange(20) == 5)
    assert np.array_equal(mark_unlabelled(one_slice, SEGMENTS, Labelling()), one_slice)
    strokes = mark_unlabelled(one_slice, Segments({4: "bean"}, not_an_organ=9), Labelling(scribbled_background=9))
    assert np.array_equal(strokes, np.where(one_slice, 4, 9))
