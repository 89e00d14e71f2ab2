from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans that is described in docs/development.md."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"needs the real scans in {folder}")
    return folder


@pytest.fixture(scope="session")
def phantom_data(tmp_path_factory):
    """A data set of `tests.tiny.phantom` 0 to 3, not to be written to."""
    from tests.tiny import save_phantoms

    return save_phantoms(tmp_path_factory.mktemp("phantoms"), range(4))


@pytest.fixture(scope="session")
def tiny_model_path(phantom_data, tmp_path_factory):
    """A model file that finds the kidneys of `tests.tiny.phantom`, in its run's folder, not to be written to."""
    from monai_cylindrical.bundle_support.training import train
    from monai_cylindrical.phantom import CLASSES
    from tests.tiny import RECIPE

    folder = tmp_path_factory.mktemp("tiny_run")
    train(phantom_data, folder, classes=CLASSES, recipe=RECIPE, epochs=30, device="cpu")
    return folder / "model.pt"


@pytest.fixture
def tiny_model(tiny_model_path):
    from monai_cylindrical.model import Model

    return Model.load(tiny_model_path, "cpu")
