import json
from pathlib import Path

import pytest

from monai_cylindrical.datasets.sources import Sources
from monai_cylindrical.errors import InputError
from monai_cylindrical.phantom import CLASSES
from tests.tiny import phantom, save_case, save_phantoms


def named(folder, seeds, names):
    (save_phantoms(folder, seeds) / "dataset.json").write_text(json.dumps({"labels": dict(enumerate(names, start=1))}))
    return folder


def test_both_scans_of_a_patient_are_split_off_together(tmp_path):
    for seed in range(6):
        save_case(tmp_path, f"patient{seed // 2}_{('arterial', 'venous')[seed % 2]}", *phantom(seed))
    held_out = set()
    for seed in range(8):
        sources = Sources.find(tmp_path, classes=CLASSES, seed=seed)
        train, val = ({Path(case["image"]).name[:8] for case in cases} for cases in (sources.train, sources.val))
        assert (len(train), len(val), len(train | val)) == (2, 1, 3)
        held_out |= val
    assert len(held_out) > 1


def test_names_are_the_user_s_or_the_data_set_s_or_the_default(tmp_path, phantom_data):
    data = named(tmp_path, [0], ["a", "b"])
    assert Sources.find(data, classes="c, d", default_classes="e, f").classes == {1: "c", 2: "d"}
    assert Sources.find(data, default_classes="e, f").classes == {1: "a", 2: "b"}
    assert Sources.find(phantom_data, default_classes="e, f").classes == {1: "e", 2: "f"}


def test_a_name_under_another_id_than_either_data_set_s_is_refused(tmp_path):
    data, swapped = named(tmp_path / "a", [0], ["liver", "spleen"]), named(tmp_path / "b", [1], ["spleen", "liver"])
    for settings in ({"classes": "spleen, liver"}, {"validation": swapped}):
        with pytest.raises(InputError, match="has id"):
            Sources.find(data, **settings)
