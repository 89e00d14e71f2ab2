import itertools

import numpy as np
import torch

from monai_cylindrical.geometry.cylinder import algorithm_1
from monai_cylindrical.geometry.sampling import Sampler
from monai_cylindrical.paper.solids import shapes


def examples(slices, seed):
    """Noisy patches of poles in the two equal circles, wherever the solids stand, and whether each is the sphere's."""
    random, patches, in_sphere = np.random.default_rng(seed), [], []
    for quadrants in itertools.permutations(range(4), 3):
        phantom = shapes(32, quadrants)
        volume = torch.from_numpy(phantom.volume + random.normal(0, 0.1, (32,) * 3))
        sampler = Sampler(volume, algorithm_1((16, 16), slices=slices))
        for label in (1, 2):
            poles = random.choice(np.argwhere(phantom.labels[:, :, phantom.alike] == label), 12)
            patches.append(sampler(torch.from_numpy(np.c_[poles, [phantom.alike] * 12])).flatten(1))
            in_sphere += [label == 1] * 12
    return torch.cat(patches), torch.tensor(in_sphere)


def nearest_neighbour_accuracy(slices):
    (known, answers), (unseen, truth) = examples(slices, 0), examples(slices, 1)
    return float((answers[torch.cdist(unseen, known).argmin(dim=1)] == truth).float().mean())


def test_exchanging_sphere_and_cylinder_leaves_one_slice_unchanged():
    one, other = shapes(32, (0, 1, 2)), shapes(32, (1, 0, 2))
    same = [k for k in range(32) if np.array_equal(one.volume[:, :, k], other.volume[:, :, k])]
    assert one.alike in same and one.alike + 1 not in same


def test_five_slices_tell_the_sphere_from_the_cylinder_and_one_cannot():
    assert nearest_neighbour_accuracy(5) > 0.97
    assert 0.42 < nearest_neighbour_accuracy(1) < 0.58
