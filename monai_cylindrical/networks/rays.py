"""A smaller and weaker network than the default. Most models of format 1 have it."""

import torch
from torch import nn

from monai_cylindrical.networks.block_mlp import EndsInBlockMlp
from monai_cylindrical.settings import check_range


class RayNet(EndsInBlockMlp):
    """One layer, shared by the rays of each cylinder, and then a residual MLP that names a block of voxels.

    It expects patches whose rows are rays (`Nest.by_ray`).

    Args:
        features: of each ray.
        width, depth: of the MLP, whose residual blocks have two layers each.
        block: the edge of the cube of voxels that each pole names.
        dropout: the share of rays that training hides, in all cylinders but the first two. The wide ones would
            otherwise learn the few training patients by heart.
    """

    def __init__(
        self,
        patch_shape: tuple[int, int, int],
        classes: int,
        *,
        features: int = 24,
        width: int = 256,
        depth: int = 2,
        block: int = 5,
        dropout: float = 0.4,
    ) -> None:
        cylinders, rays, samples = patch_shape
        check_range("features", features, 1, 256, whole=True)
        super().__init__(cylinders * rays * features, classes, width, depth, block)
        self.rays = nn.ModuleList(nn.Linear(samples, features) for _ in range(cylinders))
        self.dropout = nn.Dropout1d(float(check_range("dropout", dropout, 0, 0.9)))  # TorchScript refuses an int
        self.add_mlp()

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        rays = []
        for index, layer in enumerate(self.rays):
            features = layer((patches[:, index] - 0.4).mul_(4))
            rays.append((features if index < 2 else self.dropout(features)).flatten(1))
        return self.name_block(torch.cat(rays, dim=1).relu_())
