"""Training, on MONAI's engines."""

from monai_cylindrical.training.data import Sources
from monai_cylindrical.training.recipe import Recipe
from monai_cylindrical.training.run import make_trainer, train
from monai_cylindrical.training.trainer import PoleTrainer

__all__ = ["PoleTrainer", "Recipe", "Sources", "make_trainer", "train"]
