"""A smaller and weaker network than the default. Most models of format 1 have it."""

import torch
from torch import nn

from monai_cylindrical.networks.rings import hidden_layer
from monai_cylindrical.settings import check_range


class RayNet(nn.Module):
    """One layer, shared by the rays of each cylinder, and then a residual MLP that names a block of voxels.

    It expects patches whose rows are rays (`Nest.by_ray`).

    Args:
        features: of each ray.
        width, depth: of the MLP, whose residual blocks have two layers each.
        block: the edge of the cube of voxels that each pole names.
        dropout: the share of rays that training hides, in all cylinders but the first two. The wide ones would
            otherwise learn the few training patients by heart.
    """

    bears_bfloat16 = True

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
        super().__init__()
        limits = {"features": (features, 256), "width": (width, 2048), "depth": (depth, 16), "block": (block, 9)}
        for name, (value, most) in limits.items():
            check_range(name, value, 1, most, whole=True)
        cylinders, rays, samples = patch_shape
        check_range("weights of the first layer", cylinders * rays * features * width, 1, 2**26)
        self.classes, self.block = classes, block
        self.rays = nn.ModuleList(nn.Linear(samples, features) for _ in range(cylinders))
        self.dropout = nn.Dropout1d(float(check_range("dropout", dropout, 0, 0.9)))  # TorchScript refuses an int
        self.join = nn.Sequential(*hidden_layer(cylinders * rays * features, width))
        self.residuals = nn.ModuleList(
            nn.Sequential(*hidden_layer(width, width), nn.Linear(width, width, bias=False)) for _ in range(depth)
        )
        self.head = nn.Sequential(nn.BatchNorm1d(width), nn.ReLU(inplace=True), nn.Linear(width, classes * block**3))

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        rays = []
        for index, layer in enumerate(self.rays):
            features = layer((patches[:, index] - 0.4).mul_(4))
            rays.append((features if index < 2 else self.dropout(features)).flatten(1))
        state = self.join(torch.cat(rays, dim=1).relu_())
        for residual in self.residuals:
            state = state + residual(state)
        return self.head(state).view(-1, self.classes, self.block, self.block, self.block)
