import re

from hypothesis import example, given
from hypothesis import strategies as st

from monai_cylindrical.io.appearance import colour, file_stems


@given(st.lists(st.text(), min_size=1, max_size=5))
@example(["a b", "A/B", "a b-2", "..", "con", "肝" * 300])
def test_any_class_names_give_distinct_portable_file_names(names):
    stems = list(file_stems(dict(enumerate(names, start=1))).values())
    assert len({stem.casefold() for stem in stems}) == len(names)
    for stem in stems:
        assert not re.search(r'[\x00-\x20<>:"/\\|?*.]', stem)
        assert 0 < len(stem.encode()) < 240
        assert stem.upper() != "CON"


def test_every_class_has_a_colour_of_its_own():
    assert len({colour(label) for label in range(1, 256)}) == 255
