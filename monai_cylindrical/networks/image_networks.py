"""The paper's networks, which take a patch as an image: classifiers, and their fully convolutional forms."""

import torch
from torch import nn
from torch.nn.functional import interpolate

from monai_cylindrical.networks.backbones import make_backbone


class ImageClassifier(nn.Module):
    """Names the pole. `architecture` is alexnet, googlenet or vgg19, and `width` multiplies all channels."""

    def __init__(
        self, patch_shape: tuple[int, int, int], classes: int, *, architecture: str, width: float = 1.0
    ) -> None:
        super().__init__()
        backbone = make_backbone(architecture, patch_shape, width)
        self.stages = nn.Sequential(*backbone.stages)
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(backbone.field), nn.Flatten())
        inputs = backbone.channels[-1] * backbone.field**2
        for outputs in backbone.hidden:
            self.head.extend([nn.Linear(inputs, outputs), nn.ReLU(inplace=True), nn.Dropout(backbone.dropout)])
            inputs = outputs
        if not backbone.hidden:
            self.head.append(nn.Dropout(backbone.dropout))
        self.head.append(nn.Linear(inputs, classes))

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        return self.head(self.stages(_standardised(patches)))


class FullyConvolutional(nn.Module):
    """Names each voxel of a `whole_slice` patch, with the settings of `ImageClassifier`.

    The fully connected layers become convolutions. Scores at strides of 32, 16 and 8 are enlarged and summed.
    """

    def __init__(
        self, patch_shape: tuple[int, int, int], classes: int, *, architecture: str, width: float = 1.0
    ) -> None:
        super().__init__()
        backbone = make_backbone(architecture, patch_shape, width)
        self.stages = nn.ModuleList(backbone.stages)
        inputs, kernel, last = backbone.channels[-1], backbone.field, backbone.stages[-1]
        for outputs in backbone.hidden:
            padding = nn.ZeroPad2d(((kernel - 1) // 2, kernel // 2) * 2)
            last.extend([padding, nn.Conv2d(inputs, outputs, kernel), nn.ReLU(), nn.Dropout(backbone.dropout)])
            inputs, kernel = outputs, 1
        self.scores = nn.ModuleList(nn.Conv2d(each, classes, 1) for each in [*backbone.channels[:2], inputs])

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        maps, enlarged = _standardised(patches), []
        for stage, score in zip(self.stages, self.scores, strict=True):
            maps = stage(maps)
            enlarged.append(interpolate(score(maps), patches.shape[2:], mode="bilinear"))
        return torch.stack(enlarged).sum(dim=0).unsqueeze(-1)


def _standardised(patches: torch.Tensor) -> torch.Tensor:
    """By ImageNet's mean and spread over its three colours, which weights from there expect.

    The layers keep the channels last from here on, which makes them about one and a half times as fast on a CPU.
    """
    return ((patches - 0.449) / 0.226).to(memory_format=torch.channels_last)
