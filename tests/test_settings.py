import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest

from monai_cylindrical.errors import InputError
from monai_cylindrical.settings import Settings, Share, build, check_flag, check_range, one_of, real, several, whole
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


@dataclass(frozen=True)
class Example(Settings):
    size: Annotated[tuple[float, ...], several(real(1, 9), 3)] = (1.0, 1.0, 1.0)
    limit: Annotated[int | None, whole(1, 9)] = 5
    share: Share = 0.5
    kind: Annotated[str, one_of("a", "b")] = "a"


def test_annotated_fields_are_checked_and_made_plain():
    assert repr(Example(size=np.int64(2), limit=None, share=1)) == repr(Example(np.full(3, 2.0), None, 1))
    assert vars(Example(size=2, share=1)) == {"size": (2.0, 2.0, 2.0), "limit": 5, "share": 1, "kind": "a"}
    for name, value in (("size", [1, 2]), ("size", [1, 2, "3"]), ("limit", 0), ("share", None), ("kind", "c")):
        with pytest.raises(InputError, match=f"^{name}: expected .*, but got"):
            Example(**{name: value})
