"""The augmentations that a recipe can name."""

from monai_cylindrical.sampling.augmentation import Augmentation, MrAugmentation
from monai_cylindrical.sampling.labelled_scan import NoAugmentation

__all__ = ["Augmentation", "MrAugmentation", "NoAugmentation"]
