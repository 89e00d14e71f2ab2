"""The geometric phantom of the paper's Figure 2."""

from dataclasses import dataclass

import numpy as np

NAMES = {1: "sphere", 2: "cylinder", 3: "box"}


@dataclass(frozen=True, eq=False)
class Shapes:
    """Equally bright solids, as a uint8 cube of `NAMES`. In slice `alike` sphere and cylinder are equal circles."""

    labels: np.ndarray
    alike: int

    @property
    def volume(self) -> np.ndarray:
        return (self.labels > 0).astype(np.float32)


def shapes(size: int = 128, quadrants: tuple[int, int, int] = (0, 1, 2)) -> Shapes:
    """The sphere, the cylinder and the box stand in these quadrants of the slice, which are 0 to 3."""
    i, j, k = np.ogrid[:size, :size, :size]
    middle, alike, radius = size // 2, round(0.64 * size), 0.22 * size
    across = [(i - size // 4 - middle * (each % 2), j - size // 4 - middle * (each // 2)) for each in quadrants]
    (sphere, cylinder), tall = (a**2 + b**2 for a, b in across[:2]), abs(k - middle) < 0.42 * size
    labels = np.zeros((size,) * 3, np.uint8)
    labels[sphere + (k - middle) ** 2 <= radius**2] = 1
    labels[(cylinder + (alike - middle) ** 2 <= radius**2) & tall] = 2
    labels[(np.maximum(*map(abs, across[2])) < size / 8) & tall] = 3
    return Shapes(labels, alike)
