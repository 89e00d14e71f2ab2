import pytest

from monai_cylindrical.classes import class_id, parse_classes, split_side, twins
from monai_cylindrical.errors import InputError


def test_ids_may_have_gaps_and_come_out_in_order():
    assert list(parse_classes({"10": "aorta", 3: "liver"}).items()) == [(3, "liver"), (10, "aorta")]


@pytest.mark.parametrize("given", ["", [], "a,,b", "Liver,liver", {256: "a"}, {-1: "a"}, {"a": 1}, [1, 2], 3])
def test_unusable_classes_are_refused(given):
    with pytest.raises(InputError, match="classes"):
        parse_classes(given)


@pytest.mark.parametrize(
    ("name", "side"),
    [
        ("leftkidney", "left"),
        ("KIDNEYRIGHT", "right"),
        ("Rt Lung", "right"),
        ("leftover", None),
        ("upright", None),
        ("KidneyLeft", "left"),
        ("r-kidney", "right"),
        ("cleft", None),
        ("L1", None),
        ("left and right kidney", None),
    ],
)
def test_a_side_is_found_only_where_one_is_meant(name, side):
    assert split_side(name)[1] == side


def test_a_margin_that_is_added_is_not_one_that_is_taken_off():
    assert [class_id(name, {1: "PTV-5", 2: "PTV+5"}) for name in ("ptv - 5", "ptv + 5")] == [1, 2]


def test_twins_are_left_and_right_of_the_same_structure():
    assert twins({1: "kidney_R", 2: "left lung", 5: "Left kidney", 6: "liver"}) == [(5, 1)]


@pytest.mark.parametrize(("one", "other"), [("gall bladder", "Gallbladder"), ("re\u0301nal L", "left r\xe9nal")])
def test_two_spellings_are_one_class(one, other):
    assert class_id(one, {1: "liver", 2: other}) == 2


@pytest.mark.parametrize(
    ("left", "right"),
    [("Niere links", "Niere rechts"), ("linke Niere", "rechte Niere"), ("rein gauche", "Rein_droit")],
)
def test_sides_are_known_in_other_languages(left, right):
    assert twins({1: right, 2: left}) == [(2, 1)]
