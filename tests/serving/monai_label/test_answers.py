import numpy as np
import pytest

from monai_cylindrical import InputError
from monai_cylindrical.serving.monai_label import answers
from monai_cylindrical.serving.monai_label.segments import Segments
from tests.stand_in import blocks

_, WHOLE = blocks()
AROUND_THE_RIGHT_KIDNEY = [39, 20, -5, 99, 8, 0]
BOUNDED = np.where((WHOLE == 2) & (np.arange(20) > 8), 0, WHOLE)


@pytest.fixture
def click(project):
    shared = project.scans.open("a"), project.predictions, Segments(project.class_list)
    return lambda **fields: answers.click(fields, *shared)


@pytest.mark.parametrize(
    "fields",
    [
        {"label": "right kidney"},
        {"label": "left kidney"},
        {"label": "left kidney", "left kidney": [[8, 10, 6]]},
        {"label": "not an organ", "not an organ": [[0, 0, 0]]},
    ],
)
def test_a_region_of_interest_bounds_the_organ_that_it_is_around_whichever_is_selected(click, fields):
    assert np.array_equal(click(roi=AROUND_THE_RIGHT_KIDNEY, **fields).labels, BOUNDED)


def test_a_region_that_grazes_the_next_organ_does_not_cut_that(click):
    grazing = [9, 39, 0, 31, 0, 8]
    assert np.array_equal(click(roi=grazing, label="left kidney", **{"left kidney": [[7, 10, 6]]}).labels, BOUNDED)
    mask = click(roi=AROUND_THE_RIGHT_KIDNEY, label="left kidney", foreground=[[8, 10, 6]]).labels
    assert np.array_equal(mask, WHOLE == 1)


def test_clicks_for_one_organ_are_answered_by_its_mask(click):
    answer = click(label="right kidney", foreground=[], background=[[0, 0, 0]])
    assert answer.names == {"right kidney": 1}
    assert np.array_equal(answer.labels, WHOLE == 2)
    with pytest.raises(InputError, match="names no organ"):
        click(foreground=[[0, 0, 0]])
