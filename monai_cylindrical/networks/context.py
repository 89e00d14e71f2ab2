"""The context network: a small dense U-Net on coarse cells, which sees whole organs at once."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn
from torch.nn.functional import interpolate

from monai_cylindrical.errors import InputError

CELL = 2
"""The edge of a cell, in voxels of the working grid."""

_INPUTS = 16
_USUAL, _SPREAD = 0.4, 0.25  # of the values, where soft tissue is 0.4
_DARK, _BRIGHT = 0.025, 0.95  # of the window: gas lies below the first, and bone above the second
_BODY_RADIUS_MM = 100


class ContextNet(nn.Module):
    """From `cell_features` to the logits of each class's share of each cell.

    Args:
        classes: with the background.
        widths: the channels of each level. Each level's cells are twice as large as those of the one before.
        depths: the residual convolutions of each level on the way down. On the way up there is one.

    Attributes:
        multiple: of which the number of cells must be, along each axis.
    """

    supports_bfloat16 = True

    def __init__(self, classes: int, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        if not 1 <= len(widths) == len(depths) <= 4:  # a training block can be halved no more often
            raise InputError("expected widths and depths for the same one to four levels")
        self.multiple = 2 ** (len(widths) - 1)
        entries = [_layer(_INPUTS, widths[0], 1), *(_layer(fine, coarse, 2) for fine, coarse in pairwise(widths))]
        self.down = nn.ModuleList(
            nn.Sequential(entry, *(_Residual(width) for _ in range(depth)))
            for entry, width, depth in zip(entries, widths, depths, strict=True)
        )
        self.up = nn.ModuleList(_Up(coarse, fine) for coarse, fine in pairwise(widths[::-1]))
        self.head = nn.Linear(widths[0], classes)
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """N x 16 x K x J x I gives classes x N x K x J x I, in which a softmax runs along whole rows of memory."""
        skips: list[torch.Tensor] = []
        for level in self.down:
            features = level(features)
            skips.append(features)
        skips.pop()
        for level in self.up:
            features = level(features, skips.pop())
        cells = features.movedim(1, -1)
        logits = torch.addmm(self.head.bias[:, None], self.head.weight, cells.flatten(0, 3).T)
        return logits.unflatten(1, cells.shape[:-1])

    @torch.jit.unused
    def hidden_matrices(self) -> list[torch.Tensor]:
        """The weights between hidden layers, which the default optimiser treats in a way of their own."""
        return [layer.weight for layer in self.modules() if isinstance(layer, nn.Conv3d)][1:]


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.change = _layer(width, width, 3)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features + self.change(features)


class _Up(nn.Module):
    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.narrow, self.join = _layer(coarse, fine, 1), _Residual(fine)

    def forward(self, features: torch.Tensor, skipped: torch.Tensor) -> torch.Tensor:
        return self.join(interpolate(self.narrow(features), scale_factor=2.0).add_(skipped))


def _layer(inputs: int, outputs: int, size: int) -> nn.Sequential:
    """A convolution of size 2 halves the grid."""
    convolution = nn.Conv3d(inputs, outputs, size, 2 if size == 2 else 1, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))


def in_cells(voxels: torch.Tensor) -> torch.Tensor:
    """N x K x J x I voxels as 8 x N x K/2 x J/2 x I/2: each cell's voxels along the first axis."""
    count, k, j, i = voxels.shape
    split = voxels.reshape(count, k // CELL, CELL, j // CELL, CELL, i // CELL, CELL)
    return split.permute(2, 4, 6, 0, 1, 3, 5).flatten(0, 2)


def cell_features(
    values: torch.Tensor, scanned: torch.Tensor, right_mm: torch.Tensor, front_mm: torch.Tensor, dtype: torch.dtype
) -> torch.Tensor:
    """The network's input, N x 16 x K/2 x J/2 x I/2.

    Args:
        values: N x K x J x I voxels from 0 to 1.
        scanned: for each cell, the share of it that lies within the scan.
        right_mm, front_mm: where each cell lies from the middle of the body. They are broadcast over the cells.
    """
    voxels = in_cells(values)
    features = values.new_empty((_INPUTS, *voxels.shape[1:]), dtype=dtype)
    levels = (voxels - _USUAL).div_(_SPREAD)
    features[:8], features[8], features[9], features[10] = levels, levels.mean(0), levels.amin(0), levels.amax(0)
    features[11] = (voxels * (-1 / _DARK)).add_(1).relu_().mean(0) * 2
    features[12] = (voxels - _BRIGHT).relu_().mean(0) * (2 / (1 - _BRIGHT))
    features[13], features[14], features[15] = 1, right_mm / _BODY_RADIUS_MM, front_mm / _BODY_RADIUS_MM
    return features.mul_(scanned.to(dtype)).movedim(0, -1).contiguous().movedim(-1, 1)


def body_centre_ijk(image: torch.Tensor) -> torch.Tensor:
    """The mean place of what is brighter than fat, in I x J x K levels from 0 to 255."""
    step = 4
    body = (image[::step, ::step, ::step] > 255 * _USUAL / 2).nonzero()
    return step * body.float().mean(dim=0) if len(body) else torch.tensor(image.shape, device=image.device) / 2
