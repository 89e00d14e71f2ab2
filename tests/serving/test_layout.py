import shutil

import pytest
import yaml

from monai_cylindrical import InputError, pack
from monai_cylindrical.model_file.shipped import shipped_bundle
from monai_cylindrical.serving.layout import served_bundle, set_labelling


def test_the_app_gets_a_copy_and_keeps_what_that_has_learnt(tmp_path, tiny_model_path):
    model = served_bundle(tmp_path) / "models" / "model.pt"
    assert not model.samefile(shipped_bundle() / "models" / "model.pt")
    shutil.copy(tiny_model_path, model)
    served_bundle(tmp_path)
    assert model.read_bytes() == tiny_model_path.read_bytes()


def test_an_app_that_began_otherwise_is_not_served_in_place_of_what_was_asked_for(tmp_path, tiny_model_path):
    pack(tiny_model_path, tmp_path / "mine")
    for _ in range(2):
        served_bundle(tmp_path / "app", classes="liver")
    for other in ({"classes": "spleen"}, {"bundle": tmp_path / "mine"}):
        with pytest.raises(InputError, match="choose a new --app"):
            served_bundle(tmp_path / "app", **other)


def test_a_model_is_not_served_under_other_names(tmp_path, tiny_model_path):
    served = served_bundle(tmp_path, classes="right kidney, left kidney")
    (served / "models").mkdir()
    shutil.copy(tiny_model_path, served / "models")
    with pytest.raises(InputError, match="does not name its model's classes"):
        served_bundle(tmp_path)


def test_sparse_settings_are_remembered_and_a_bad_one_changes_nothing(tmp_path):
    served = served_bundle(tmp_path, classes="liver")
    set_labelling(served, labelled_slices_only=True)
    assert set_labelling(served, labelled_slices_only=None, ignore=9).labelled_slices_only
    with pytest.raises(InputError, match="is a class's"):
        set_labelling(served, ignore=1)
    config = yaml.safe_load((served / "configs" / "train.yaml").read_text())
    assert (config["labelled_slices_only"], config["ignore"]) == (True, 9)
