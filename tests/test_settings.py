import math

import pytest

from monai_cylindrical.errors import InputError
from monai_cylindrical.settings import build, check_flag, check_range
from monai_cylindrical.window import Window


def test_settings_may_be_fields_an_object_or_nothing():
    window = Window(0, 10)
    assert build(Window, {"low_hu": 0, "high_hu": 10}, "window") == window
    assert build(Window, window, "window") is window
    assert build(Window, None, "window") == Window()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"lowhu": 0}, "did you mean 'low_hu'"),
        ({"x": 0}, "expected one of low_hu, high_hu"),
        ([0, 10], "settings by name"),
        ({"low_hu": 5, "high_hu": 5}, "must be below"),
    ],
)
def test_a_mistake_names_the_setting(given, words):
    with pytest.raises(InputError, match=f"^window: .*{words}"):
        build(Window, given, "window")


@pytest.mark.parametrize("value", [-1, 11, math.nan, True, "3", None, 2.5])
def test_only_a_whole_number_in_range_passes(value):
    assert check_range("count", 10, 0, 10, whole=True) == 10
    with pytest.raises(InputError, match="count: expected a whole number from 0 to 10"):
        check_range("count", value, 0, 10, whole=True)


def test_the_text_false_is_false():
    assert [check_flag("flag", value) for value in ("false", "True", False, True)] == [False, True, False, True]
    with pytest.raises(InputError, match="true or false"):
        check_flag("flag", "no")
