import math

import numpy as np
import torch

from monai_cylindrical.geometry.cylinder import algorithm_1
from monai_cylindrical.geometry.sampling import Sampler


def test_images_of_1280_by_256_hold_algorithm_1_s_samples():
    random = np.random.default_rng(0)
    volume, poles = random.integers(1, 256, (256, 256, 9), np.uint8), [(0, 255, 0), (255, 0, 8), (100, 131, 4)]
    images = Sampler(torch.from_numpy(volume), algorithm_1())(torch.tensor(poles)).numpy()
    for (u, v, z), image in zip(poles, images, strict=True):
        for s, m, r in random.integers((5, 256, 256), size=(3000, 3)).tolist():
            theta = 2 * math.pi * m / 256
            at = u + round(r * math.cos(theta)), v + round(r * math.sin(-theta)), z + 3 * (s - 2)
            inside = all(0 <= index < size for index, size in zip(at, volume.shape, strict=True))
            assert image[0, s * 256 + m, r] == (volume[at] if inside else 0)
