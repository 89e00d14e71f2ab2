import pytest

from monai_cylindrical.serving import predictions
from monai_cylindrical.serving.project import start_project
from tests.stand_in import Threshold


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Its model is a new `Threshold` each time that it is loaded."""
    (tmp_path / "app").mkdir()
    project = start_project(tmp_path / "app", classes="left kidney, right kidney")
    project.model_path.parent.mkdir()
    project.model_path.write_text("first")
    monkeypatch.setattr(predictions, "load_segmenter", lambda *_: Threshold())
    return project
