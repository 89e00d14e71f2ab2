"""Random transforms before the pyramid, which goes by the affine that they change."""

import pytest
from monai.transforms import Flipd, OneOf, RandAffined, RandZoomd

from monai_cylindrical import InputError
from monai_cylindrical.phantom import CLASSES
from monai_cylindrical.training.pipeline import ScanSteps
from monai_cylindrical.transforms import BuildPyramidd, LoadLabeld, LoadScand
from tests.tiny import NEST, WINDOW

BOTH = ["image", "label"]


@pytest.fixture
def organ_voxels(phantom_data):
    """On the working grid, after these steps."""

    def count(*between):
        pyramid = BuildPyramidd("image", NEST, WINDOW, label_key="label")
        steps = ScanSteps([LoadScand("image"), LoadLabeld("label", CLASSES), *between, pyramid], "steps")
        case = {kind: phantom_data / f"{kind}s" / "phantom0.nii.gz" for kind in BOTH}
        return int((steps.build(steps.load(case))["label"].labels == 1).sum())

    return count


def zoom(keys):
    return RandZoomd(keys, prob=1, min_zoom=1.25, max_zoom=1.25, mode="nearest")


@pytest.mark.parametrize(
    "step", [zoom(BOTH), RandAffined(BOTH, prob=1, scale_range=[(-0.2, -0.2)] * 3, mode="nearest")]
)
def test_a_random_zoom_makes_the_organs_larger(organ_voxels, step):
    assert organ_voxels(step) / organ_voxels() == pytest.approx(1.25**3, rel=0.15)


@pytest.mark.parametrize(("step", "words"), [(zoom("image"), "image's grid"), (OneOf([Flipd(BOTH, 0)]), "mirrors")])
def test_one_that_would_leave_the_labels_wrong_is_refused(organ_voxels, step, words):
    with pytest.raises(InputError, match=words):
        organ_voxels(step)
