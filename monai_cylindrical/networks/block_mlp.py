"""The second half of our two small networks."""

import torch
from torch import nn

from monai_cylindrical.settings import check_range


class EndsInBlockMlp(nn.Module):
    """A network that ends in a residual MLP, which names a block of voxels.

    It is a base class and not a layer, since model files hold these weights under the network's own name.
    """

    supports_bfloat16 = True

    def __init__(self, inputs: int, classes: int, width: int, depth: int, block: int) -> None:
        super().__init__()
        for name, value, most in (("width", width, 2048), ("depth", depth, 16), ("block", block, 9)):
            check_range(name, value, 1, most, whole=True)
        check_range("weights of the first layer", inputs * width, 1, 2**26)
        self.inputs, self.classes, self.width, self.depth, self.block = inputs, classes, width, depth, block

    def add_mlp(self) -> None:
        """Call it after making the earlier layers: a checkpoint's optimiser knows the weights by their order."""
        width, logits = self.width, self.classes * self.block**3
        self.join = nn.Sequential(*_hidden_layer(self.inputs, width))
        self.residuals = nn.ModuleList(
            nn.Sequential(*_hidden_layer(width, width), nn.Linear(width, width, bias=False)) for _ in range(self.depth)
        )
        self.head = nn.Sequential(nn.BatchNorm1d(width), nn.ReLU(inplace=True), nn.Linear(width, logits))

    def name_block(self, features: torch.Tensor) -> torch.Tensor:
        """From N x `inputs` features to the logits of each pole's block."""
        state = self.join(features)
        for residual in self.residuals:
            state = state + residual(state)
        return self.head(state).view(-1, self.classes, self.block, self.block, self.block)


def _hidden_layer(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)]
