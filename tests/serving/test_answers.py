import numpy as np
import pytest

from monai_cylindrical import InputError
from monai_cylindrical.serving import answers
from monai_cylindrical.serving.predictions import Predictions
from tests.stand_in import save_blocks


@pytest.fixture
def click(project, tmp_path):
    save_blocks(tmp_path / "a.nii")
    shared = Predictions(project), project.segments
    return lambda **fields: answers.click({"image": tmp_path / "a.nii", **fields}, *shared)


def test_a_region_of_interest_bounds_the_selected_organ_alone(click):
    whole = click().labels
    expected = np.where((whole == 2) & (np.arange(20) > 8), 0, whole)
    assert np.array_equal(click(label="right kidney", roi=[39, 20, -5, 99, 8, 0]).labels, expected)


def test_clicks_for_one_organ_are_answered_by_its_mask(click):
    answer = click(label="right kidney", foreground=[], background=[[0, 0, 0]])
    assert answer.names == {"right kidney": 1}
    assert np.array_equal(answer.labels, click().labels == 2)
    with pytest.raises(InputError, match="names no organ"):
        click(foreground=[[0, 0, 0]])
