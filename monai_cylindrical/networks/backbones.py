"""The convolutional layers of AlexNet, GoogLeNet and VGG-19, in the forms that torchvision gives them."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn

from monai_cylindrical.errors import InputError
from monai_cylindrical.settings import check_range, unknown

# Of each module: the 1 x 1 branch, the two reductions each with its 3 x 3 layer, and the pooling branch.
_INCEPTIONS = (
    ((64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)),
    (
        (192, 96, 208, 16, 48, 64),
        (160, 112, 224, 24, 64, 64),
        (128, 128, 256, 24, 64, 64),
        (112, 144, 288, 32, 64, 64),
        (256, 160, 320, 32, 128, 128),
    ),
    ((256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)),
)
_Scale = Callable[[int], int]


@dataclass(frozen=True, eq=False)
class Backbone:
    """Three stages, which end at strides of 8, 16 and 32, and what the architecture puts after them.

    Attributes:
        channels: at the end of each stage.
        field: the edge of the map that the first fully connected layer reads.
        hidden: the widths of the fully connected layers before the last.
    """

    stages: list[nn.Sequential]
    channels: list[int]
    field: int
    hidden: list[int]
    dropout: float


def make_backbone(architecture: str, patch_shape: tuple[int, int, int], width: float) -> Backbone:
    """`width` multiplies the channels of every layer."""
    known = {"alexnet": (_alexnet, 63), "googlenet": (_googlenet, 32), "vgg19": (_vgg19, 32)}
    if str(architecture) not in known:
        raise InputError(unknown("architecture", architecture, list(known)))
    make, least = known[architecture]
    check_range("width", width, 1 / 32, 1)
    check_range("channels of a patch", patch_shape[0], 1, 16)
    check_range(f"the shorter side of a patch for {architecture}", min(patch_shape[1:]), least, 2048)
    backbone = make(patch_shape[0], lambda channels: max(4, round(channels * width)))
    for layer in nn.Sequential(*backbone.stages).modules():
        if isinstance(layer, nn.Conv2d):  # torch's default would let the signal die out in 16 plain layers
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return backbone


def _alexnet(inputs: int, scale: _Scale) -> Backbone:
    a, b, c, d = map(scale, (64, 192, 384, 256))
    stages = [_plain(inputs, a, 11, 4, 2), _plain(a, b, 5, 1, 2), [*_plain(b, c), *_plain(c, d), *_plain(d, d)]]
    return Backbone(
        [nn.Sequential(*stage, nn.MaxPool2d(3, 2)) for stage in stages], [a, b, d], 6, [scale(4096)] * 2, 0.5
    )


def _vgg19(inputs: int, scale: _Scale) -> Backbone:
    blocks: list[list[nn.Module]] = []
    for channels, count in ((64, 2), (128, 2), (256, 4), (512, 4), (512, 4)):
        widths = [inputs] + [inputs := scale(channels)] * count
        blocks.append([*(layer for each in widths[:-1] for layer in _plain(each, inputs)), nn.MaxPool2d(2)])
    stages = [nn.Sequential(*stage) for stage in (blocks[0] + blocks[1] + blocks[2], blocks[3], blocks[4])]
    return Backbone(stages, [scale(256), inputs, inputs], 7, [scale(4096)] * 2, 0.5)


def _googlenet(inputs: int, scale: _Scale) -> Backbone:
    a, b = scale(64), scale(192)
    stem = [_normed(inputs, a, 7, 2), nn.MaxPool2d(3, 2, ceil_mode=True), _normed(a, a, 1), _normed(a, b, 3)]
    stages, channels, inputs = [], [], b
    for modules, pool, before in zip(_INCEPTIONS, (3, 3, 2), (stem, [], []), strict=True):
        stages.append(nn.Sequential(*before, nn.MaxPool2d(pool, 2, ceil_mode=True)))
        for widths in modules:
            stages[-1].append(module := _Inception(inputs, *map(scale, widths)))
            inputs = module.outputs
        channels.append(inputs)
    return Backbone(stages, channels, 1, [], 0.2)


class _Inception(nn.Module):
    def __init__(self, inputs: int, single: int, into_a: int, a: int, into_b: int, b: int, pooled: int) -> None:
        super().__init__()
        self.outputs = single + a + b + pooled
        self.branches = nn.ModuleList(
            [
                _normed(inputs, single, 1),
                nn.Sequential(_normed(inputs, into_a, 1), _normed(into_a, a, 3)),
                nn.Sequential(_normed(inputs, into_b, 1), _normed(into_b, b, 3)),
                nn.Sequential(nn.MaxPool2d(3, 1, 1), _normed(inputs, pooled, 1)),
            ]
        )

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return torch.cat([branch(maps) for branch in self.branches], dim=1)


def _plain(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, padding: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, padding), nn.ReLU(inplace=True)]


def _normed(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs, eps=0.001), nn.ReLU(inplace=True))
