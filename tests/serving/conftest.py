from contextlib import ExitStack

import pytest

from monai_cylindrical.serving import predictions
from monai_cylindrical.serving.project import open_project
from tests.stand_in import Threshold, save_blocks


@pytest.fixture
def start(tmp_path):
    """Opens a project on `tmp_path/scans`, which holds a, b and c. It closes the one before, as a restart does."""
    for seed, name in enumerate("abc"):
        save_blocks(tmp_path / f"scans/{name}.nii", seed)
    with ExitStack() as running:

        def started(app="app", scans="scans", **options):
            running.close()
            return running.enter_context(open_project(tmp_path / scans, tmp_path / app, **options))

        yield started


@pytest.fixture
def project(start, monkeypatch):
    """Its model is a new `Threshold` each time that it is loaded."""
    project = start(classes="left kidney, right kidney")
    project.app.model_path.parent.mkdir()
    project.app.model_path.write_text("first")
    monkeypatch.setattr(predictions, "load_segmenter", lambda *_: Threshold())
    return project
