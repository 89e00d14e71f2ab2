import shutil
from zipfile import ZipFile

import numpy as np
import pytest

from monai_cylindrical import InputError, Model, pack
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.model_file.shipped import shipped_bundle
from monai_cylindrical.serving.app_folder import AppFolder, check_folder, lay_out
from monai_cylindrical.serving.predictions import Predictions
from monai_cylindrical.serving.project import open_project
from tests.fixtures import app_0_1
from tests.stand_in import KIDNEYS, blocks


def test_the_app_gets_a_copy_and_keeps_what_that_has_learnt(tmp_path, tiny_model_path, caplog):
    caplog.set_level("INFO", "monai_cylindrical")
    model = lay_out(tmp_path).model_path
    assert caplog.messages and str(tmp_path) not in caplog.text  # it is made in a hidden folder, which is gone
    assert not model.samefile(shipped_bundle() / "models" / "model.pt")
    shutil.copy(tiny_model_path, model)
    lay_out(tmp_path, model="kidneys")
    assert model.read_bytes() == tiny_model_path.read_bytes()


def test_an_app_that_began_otherwise_is_not_served_in_place_of_what_was_asked_for(tmp_path, tiny_model_path):
    pack(tiny_model_path, tmp_path / "mine")
    (app := tmp_path / "app").mkdir()
    for _ in range(2):
        assert lay_out(app, classes="liver").began_without_model
    for other in ({"classes": "spleen"}, {"model": tmp_path / "mine"}, {"model": tiny_model_path}):
        with pytest.raises(InputError, match="choose a new --app"):
            lay_out(app, **other)
    with pytest.raises(InputError, match="holds other files"):
        check_folder(tmp_path)


def test_a_model_is_not_served_under_other_names(tmp_path, tiny_model_path):
    app = lay_out(tmp_path, classes="right kidney, left kidney")
    app.model_path.parent.mkdir()
    shutil.copy(tiny_model_path, app.model_path)
    with pytest.raises(InputError, match="its classes are not the project's"):
        Predictions(app).model()


def test_a_name_that_clients_use_otherwise_is_refused_and_leaves_nothing(tmp_path):
    with pytest.raises(InputError, match="cannot be named 'label'"):
        lay_out(tmp_path, classes="liver, label")
    assert not any(tmp_path.iterdir())


def test_the_modality_is_the_bundles_and_another_is_refused(tmp_path):
    with pytest.raises(InputError, match="is for CT, not MR"):
        lay_out(tmp_path, modality="MR")
    lay_out(tmp_path, classes="liver", modality="MR")
    assert lay_out(tmp_path, classes="liver").modality == "MR"


def test_settings_are_remembered_and_a_bad_one_changes_nothing(tmp_path):
    assert lay_out(tmp_path, classes="liver").settings.labelling() is None
    lay_out(tmp_path, labelled_slices_only=True).save_settings()
    lay_out(tmp_path, labelled_slices_only=None, ignore=9).save_settings()
    for bad, message in (({"ignore": 1}, "is a class's"), ({"scribbled_background": 8}, "not both")):
        with pytest.raises(InputError, match=message):
            lay_out(tmp_path, **bad)
    assert AppFolder(tmp_path).settings.labelling() == Labelling(ignore=9, labelled_slices_only=True)


def test_an_app_of_the_first_release_opens_with_its_labels_models_and_settings(tmp_path):
    ZipFile(app_0_1.ARCHIVE).extractall(tmp_path)
    trained = Model.load(tmp_path / "app/model/cylindrical/models/model.pt", "cpu")
    with open_project(tmp_path / "scans", tmp_path / "app", model=app_0_1.MODEL) as project:
        assert project.classes == KIDNEYS
        assert project.app.settings.labelled_slices_only is False
        assert {row.name: row.state for row in project.overview()} == {"a": "done", "b": "new"}
        assert np.array_equal(project.label("a").shown(), blocks()[1])
        assert np.array_equal(project.segment("b").model, trained.predict(blocks(1)[0]).labels)
        (earlier,) = (model for model in project.training.models() if not model["served"])
        project.training.go_back(earlier["id"])
        assert Model.load(project.app.model_path).digest == Model.load(app_0_1.MODEL).digest
