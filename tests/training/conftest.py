import pytest

from monai_cylindrical.bundle_support.training import make_trainer
from monai_cylindrical.model import Model
from monai_cylindrical.phantom import CLASSES
from tests.tiny import RECIPE


@pytest.fixture
def trainer_for(phantom_data, tmp_path):
    """`make_trainer` for one short epoch on the phantoms. `recipe` adds to the tiny one."""

    def make(dataset_dir=phantom_data, output_dir=tmp_path / "run", recipe=(), **settings):
        settings = {"classes": CLASSES, "epochs": 1, "device": "cpu"} | settings
        return make_trainer(dataset_dir, output_dir, recipe=RECIPE | dict(recipe), **settings)

    return make


@pytest.fixture
def trained(trainer_for):
    """The model that such a trainer leaves in its folder."""

    def train(*folders, **settings):
        trainer = trainer_for(*folders, **settings)
        trainer.run()
        return Model.load(trainer.folder.model_path, "cpu")

    return train
