"""The default network: small, and nearly all of it large matrix products, which is what a CPU does best."""

import torch
from torch import nn

from monai_cylindrical.networks.block_mlp import EndsInBlockMlp
from monai_cylindrical.settings import check_range

_NEAR = 2  # cylinders, whose rays are never hidden
_USUAL, _SPREAD = 0.4, 0.25  # of the values, where soft tissue is 0.4
_DARK = 0.025  # of the window: gas lies below this, and fat above


class RingNet(EndsInBlockMlp):
    """Two layers that are shared around each cylinder, and then a residual MLP that names a block of voxels.

    The first layer reads one ray, and the second two that lie side by side. It expects patches whose rows are rays
    (`Nest.by_ray`).

    Args:
        ray_features, features: of each ray, after the first layer and after the second.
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
        ray_features: int = 96,
        features: int = 32,
        width: int = 256,
        depth: int = 2,
        block: int = 5,
        dropout: float = 0.4,
    ) -> None:
        check_range("ray_features", ray_features, 1, 512, whole=True)
        check_range("features", features, 1, 256, whole=True)
        cylinders, rays, samples = patch_shape
        super().__init__(cylinders * rays * features, classes, width, depth, block)
        together = 1 if rays % 2 else 2
        self.groups = rays // together
        self.near, self.usual, self.spread, self.dark = _NEAR, _USUAL, _SPREAD, _DARK  # TorchScript reads no globals
        self.rays = _AroundEachCylinder(cylinders, 2 * samples, ray_features)
        self.neighbours = _AroundEachCylinder(cylinders, together * ray_features, together * features)
        self.dropout = float(check_range("dropout", dropout, 0, 0.9))
        self.add_mlp()

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        values = patches.transpose(0, 1)
        # One layer could not tell gas from fat, which lie at almost the same end of a window.
        values = torch.cat([(values - self.usual).div_(self.spread), (values * (-2 / self.dark)).add_(2).relu_()], 3)
        rays = self.neighbours(self.rays(values).relu_()).relu_()
        rays = rays.view(rays.shape[0], patches.shape[0], self.groups, -1)
        if self.training and self.dropout > 0:
            shown = (torch.rand_like(rays[:, :, :, :1]) >= self.dropout).to(rays) / (1 - self.dropout)
            shown[: self.near] = 1
            rays = rays * shown
        return self.name_block(rays.transpose(0, 1).flatten(1))

    @torch.jit.unused
    def hidden_matrices(self) -> list[torch.Tensor]:
        """The weights between hidden layers, which the default optimiser treats in a way of their own."""
        layers = [layer for part in (self.join, self.residuals) for layer in part.modules()]
        return [layer.weight for layer in layers if isinstance(layer, nn.Linear)]


class _AroundEachCylinder(nn.Module):
    """A linear layer for each cylinder. It takes cylinders x anything, as rows of `inputs` values."""

    def __init__(self, cylinders: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(cylinders, inputs, outputs).uniform_(-1, 1) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(cylinders, 1, outputs))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return torch.baddbmm(self.bias, values.reshape(self.weight.shape[0], -1, self.weight.shape[1]), self.weight)
