import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from scipy.ndimage import center_of_mass

from monai_cylindrical import InputError
from monai_cylindrical.transforms.corrections import Correctd
from tests.tiny import dice, phantom

SCAN, TRUTH = phantom()
IMAGE = MetaTensor(SCAN.hounsfield()[None], torch.tensor(SCAN.ras_from_ijk))
CLASSES = {3: "left kidney", 7: "right kidney"}
LEFT = torch.from_numpy(TRUTH == 1)


@pytest.mark.parametrize("pred", [3 * LEFT[None], torch.stack([~LEFT, LEFT, LEFT & False]).float()])
def test_a_label_map_or_probabilities_become_a_corrected_label_map(pred):
    clicks = {"right kidney": [center_of_mass(TRUTH == 2)]}
    corrected = Correctd("pred", CLASSES)({"image": IMAGE, "pred": pred, "clicks": clicks})["pred"]
    assert torch.equal(corrected.affine, IMAGE.affine)
    assert np.array_equal(corrected[0] == 3, TRUTH == 1)
    assert dice(corrected[0].numpy() == 7, TRUTH == 2) > 0.6


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"pred": 3 * LEFT[None], "click": {}}, "expected marks under"),
        ({"pred": torch.randn(3, *TRUTH.shape), "clicks": {}}, "3 channels of probabilities"),
        ({"pred": 1 * LEFT[None], "clicks": {}}, "a label map of the ids"),
        ({"pred": MetaTensor(3 * LEFT[None]), "clicks": {}}, "its affine differs"),
        ({"pred": 3 * LEFT[None], "scribbles": {3: LEFT[None, 1:]}}, "on the image's grid"),
    ],
)
def test_what_does_not_fit_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        Correctd("pred", CLASSES)({"image": IMAGE, **data})
