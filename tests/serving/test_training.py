"""Real trainings of a tiny network, each in a process of its own."""

import time
import zipfile

import numpy as np
import pytest

from monai_cylindrical import InputError, Model, train
from monai_cylindrical.bundle_support.editing import set_entries
from monai_cylindrical.serving.exports import export_bundle, export_labels
from monai_cylindrical.serving.project import open_project
from monai_cylindrical.serving.training import Options
from tests.tiny import RECIPE, dice, phantom, save_phantoms


def wait_for_steps(training):
    while training.is_running and training.status()["summary"] != "training":
        time.sleep(0.05)


def test_painted_slices_teach_a_model_and_an_added_class_and_one_can_go_back(tmp_path):
    save_phantoms(tmp_path, range(2))
    truth = phantom(0)[1]

    def paint(class_id, organ):
        label, held = project.label("phantom0"), np.flatnonzero(organ.any(axis=(0, 1)))
        for k in [*held[1:-1:3], 22, 25]:  # the last two hold a liver that looks the same
            box = np.s_[0 : len(organ), 0 : organ.shape[1], k : k + 1]
            label.paint(box, np.where(organ[box], class_id, label.person[box]), painted=[(class_id, 2, k)])

    with open_project(tmp_path, tmp_path / "app", classes="bean") as project:
        training = project.training
        with pytest.raises(InputError, match="nothing to train on"):
            training.start()
        set_entries(project.app.bundle / "configs/train.yaml", {"recipe": RECIPE})
        paint(1, truth == 2)
        project.add_class("left kidney")
        training.start(Options(max_epochs=30))
        with pytest.raises(InputError, match="running already"):
            training.start()
        assert training.wait()["served"], training.status()
        assert "does not find left kidney, which no label holds" in training.status()["summary"]
        first = project.segment("phantom0").model.copy()
        assert dice(first == 1, truth == 2) > 0.7
        (model,) = training.models()
        assert model["scored_on"] == "the painted parts of 1 training scan"

        project.rename_class(1, "right kidney")
        paint(2, truth == 1)
        training.start(Options(max_epochs=30, use_unlabelled=False))
        assert training.wait()["served"], training.status()
        second = project.segment("phantom0").model
        assert min(dice(second == 1, truth == 2), dice(second == 2, truth == 1)) > 0.7
        assert [list(each["dice"]) for each in training.models()] == [["right kidney", "left kidney"], ["right kidney"]]

        training.go_back(model["id"])
        assert np.array_equal(project.segment("phantom0").model == 1, first == 1)
        assert [each["served"] for each in training.models()] == [False, True]
        export_bundle(project, tmp_path / "bundle.zip")
        export_labels(project, tmp_path / "labels.zip")
    zipfile.ZipFile(tmp_path / "labels.zip").extractall(tmp_path / "exported")
    elsewhere = train(tmp_path / "exported", tmp_path / "run", recipe=RECIPE, epochs=10, device="cpu")
    assert elsewhere.classes == {1: "right kidney", 2: "left kidney"}
    assert elsewhere.record["validation"]["painted_only"]
    zipfile.ZipFile(tmp_path / "bundle.zip").extractall(tmp_path)
    exported = Model.load(tmp_path / "bundle", "cpu")
    assert exported.classes == {1: "right kidney"}
    assert np.array_equal(exported.predict(phantom(0)[0]).labels, first)


def test_a_training_that_is_stopped_or_makes_things_worse_leaves_the_served_model(tmp_path, tiny_model_path):
    save_phantoms(tmp_path, [0])
    with open_project(tmp_path, tmp_path / "app", model=tiny_model_path) as project:
        served, training = project.app.model_path.read_bytes(), project.training
        project.segment("phantom0")
        project.set_done("phantom0", True)  # so that no model can score higher
        set_entries(project.app.bundle / "configs/train.yaml", {"recipe": RECIPE})
        training.start(Options(seconds=1000))
        wait_for_steps(training)
        training.stop()
        assert training.wait()["state"] == "stopped"
        training.start(Options(max_epochs=10, pretrained=False))
        assert training.wait()["state"] == "done"
        assert "the model in use stays" in training.status()["summary"]
        assert project.app.model_path.read_bytes() == served
