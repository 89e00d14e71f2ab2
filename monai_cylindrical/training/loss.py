"""The loss over the voxels of each pole's block."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from monai_cylindrical.classes import UNLABELLED

_RULED_OUT = -30.0  # as a logit


class PoleLoss(nn.Module):
    """From logits and the labels of their blocks to one number. Voxels labelled 255 count for nothing.

    Args:
        loss: one of MONAI's, such as `DiceCELoss(to_onehot_y=True, softmax=True)`. It gets the labelled voxels of a
            batch as one image. By default, their mean cross-entropy.
    """

    def __init__(self, loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor] | None = None) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        labels = labels.reshape(len(labels), -1)
        logits, labelled = logits.reshape(len(labels), -1, labels.shape[1]), labels != UNLABELLED
        if self.loss is not None and labelled.any():
            return self.loss(logits.float().transpose(0, 1)[:, labelled][None], labels[labelled][None, None])
        each = cross_entropy(logits, labels, ignore_index=UNLABELLED, reduction="none")
        return each.sum(dtype=torch.float32) / labelled.sum().clamp(min=1)


def pool_with_background(logits: torch.Tensor, pooled: torch.Tensor) -> torch.Tensor:
    """Logits in which the background has the probability of the `pooled` channels too, and they have none.

    A loss then neither rewards nor punishes them where a label says background. `pooled` is N x channels.
    """
    pooled = pooled.view(*pooled.shape, *[1] * (logits.ndim - 2))[:, 1:]
    background, classes = logits[:, :1], logits[:, 1:]
    together = torch.cat([background, classes.masked_fill(~pooled, -torch.inf)], dim=1).logsumexp(dim=1, keepdim=True)
    return torch.cat([together, classes.masked_fill(pooled, _RULED_OUT)], dim=1)
