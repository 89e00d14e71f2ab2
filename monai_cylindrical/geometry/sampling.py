"""The cylindrical transform."""

import numpy as np
import torch

from monai_cylindrical.geometry.cylinder import Nest
from monai_cylindrical.geometry.pyramid import Pyramid


class Sampler:
    """Makes the patches of one volume. Samples beyond the volume are 0.

    Args:
        volume: on the nest's working grid. Patches keep its type and device.
        reach_ijk: cylinders x 3, if offsets other than the nest's own are to be used: how far they may go.

    >>> from monai_cylindrical.geometry.cylinder import algorithm_1
    >>> volume = torch.arange(16).view(4, 4, 1)
    >>> Sampler(volume, algorithm_1((4, 4), slices=1))(torch.tensor([[1, 1, 0]]))[0, 0].tolist()
    [[5, 9, 13, 0], [5, 4, 0, 0], [5, 1, 0, 0], [5, 6, 7, 0]]
    """

    def __init__(self, volume: torch.Tensor, nest: Nest, reach_ijk: np.ndarray | None = None) -> None:
        self.nest = nest
        own_reach = np.abs(nest.offsets_ijk).max(axis=1)
        self.pyramid = Pyramid(
            volume, nest.shrinks, own_reach if reach_ijk is None else np.maximum(own_reach, reach_ijk)
        )
        flat_offsets = self.pyramid.flatten(torch.from_numpy(nest.offsets_ijk).to(volume.device))
        self._gather = self.pyramid.gatherer(flat_offsets, 1 if nest.by_ray else len(nest.cylinders[0].heights))

    def __call__(self, poles_ijk: torch.Tensor, offsets_ijk: torch.Tensor | None = None) -> torch.Tensor:
        """N patches of the nest's `patch_shape`, for N x 3 poles that lie inside the volume.

        `offsets_ijk` takes the place of the nest's own: G such tables, each for the next N / G poles.
        """
        gather = self._gather if offsets_ijk is None else self.pyramid.gatherer(self.pyramid.flatten(offsets_ijk))
        return gather(poles_ijk).view(len(poles_ijk), *self.nest.patch_shape)


def block_offsets(block: tuple[int, ...]) -> torch.Tensor:
    """K x 3 offsets from a pole: the block of voxels that a network names for it, in the order of its output."""
    return torch.cartesian_prod(*(torch.arange(size) - size // 2 for size in block))
