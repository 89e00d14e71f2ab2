"""Making many patients out of a few. It changes the offsets and the samples, never the scan, so it costs little."""

from monai_cylindrical.training.augmentation.augmentation import Augmentation, MrAugmentation, as_augmentation

__all__ = ["Augmentation", "MrAugmentation", "as_augmentation"]
