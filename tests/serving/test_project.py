import shutil

import pytest

from monai_cylindrical import InputError, pack
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.model_file.shipped import shipped_bundle
from monai_cylindrical.serving.predictions import Predictions
from monai_cylindrical.serving.project import Project, check_folder, start_project


def test_the_app_gets_a_copy_and_keeps_what_that_has_learnt(tmp_path, tiny_model_path):
    model = start_project(tmp_path).model_path
    assert not model.samefile(shipped_bundle() / "models" / "model.pt")
    shutil.copy(tiny_model_path, model)
    start_project(tmp_path)
    assert model.read_bytes() == tiny_model_path.read_bytes()


def test_an_app_that_began_otherwise_is_not_served_in_place_of_what_was_asked_for(tmp_path, tiny_model_path):
    pack(tiny_model_path, tmp_path / "mine")
    (app := tmp_path / "app").mkdir()
    for _ in range(2):
        assert start_project(app, classes="liver").began_without_model
    for other in ({"classes": "spleen"}, {"model": tmp_path / "mine"}, {"model": tiny_model_path}):
        with pytest.raises(InputError, match="choose a new --app"):
            start_project(app, **other)
    with pytest.raises(InputError, match="holds other files"):
        check_folder(tmp_path)


def test_a_model_is_not_served_under_other_names(tmp_path, tiny_model_path):
    project = start_project(tmp_path, classes="right kidney, left kidney")
    project.model_path.parent.mkdir()
    shutil.copy(tiny_model_path, project.model_path)
    with pytest.raises(InputError, match="does not name its model's classes"):
        Predictions(project).model()


def test_a_name_that_clients_use_otherwise_is_refused_and_leaves_nothing(tmp_path):
    with pytest.raises(InputError, match="cannot be named 'label'"):
        start_project(tmp_path, classes="liver, label")
    assert not any(tmp_path.iterdir())


def test_the_modality_is_the_bundles_and_another_is_refused(tmp_path):
    with pytest.raises(InputError, match="is for CT, not MR"):
        start_project(tmp_path, modality="MR")
    start_project(tmp_path, classes="liver", modality="MR")
    assert start_project(tmp_path, classes="liver").modality == "MR"


def test_settings_are_remembered_and_a_bad_one_changes_nothing(tmp_path):
    assert start_project(tmp_path, classes="liver").settings.labelling() is None
    start_project(tmp_path, labelled_slices_only=True).save_settings()
    start_project(tmp_path, labelled_slices_only=None, ignore=9).save_settings()
    for bad, message in (({"ignore": 1}, "is a class's"), ({"scribbled_background": 8}, "not both")):
        with pytest.raises(InputError, match=message):
            start_project(tmp_path, **bad)
    assert Project(tmp_path).settings.labelling() == Labelling(ignore=9, labelled_slices_only=True)
