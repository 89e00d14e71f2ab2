import pytest

from monai_cylindrical.errors import InputError
from monai_cylindrical.phantom import CLASSES
from monai_cylindrical.training.mirroring import mirror_pairs


@pytest.mark.parametrize(
    ("classes", "mirror", "pairs"),
    [
        ({4: "right kidney", 9: "left kidney"}, None, [(2, 1)]),
        (CLASSES, False, None),
        (CLASSES | {3: "liver"}, None, None),
        (CLASSES | {3: "liver"}, True, [(1, 2)]),
        ({1: "left kidney"}, None, None),
    ],
)
def test_mirroring_follows_from_the_classes(classes, mirror, pairs):
    assert mirror_pairs(classes, mirror) == pairs


def test_mirroring_a_side_without_its_twin_is_refused():
    with pytest.raises(InputError, match="no twin"):
        mirror_pairs({1: "left kidney"}, True)
