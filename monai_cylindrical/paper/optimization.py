"""The paper's optimiser and schedule."""

import math

import torch
from torch import nn


def adam(network: nn.Module, learning_rate: float, weight_decay: float) -> torch.optim.Optimizer:
    """With a momentum of 0.9. The L2 term is part of the gradient, unlike AdamW's."""
    return torch.optim.Adam(network.parameters(), learning_rate, (0.9, 0.999), weight_decay=weight_decay, fused=True)


def sigmoid_decay(progress: float) -> float:
    """The share of the learning rate, by the share of the budget that is spent.

    >>> [round(sigmoid_decay(progress), 3) for progress in (0, 0.5, 1)]
    [0.993, 0.5, 0.007]
    """
    return 1 / (1 + math.exp(10 * (progress - 0.5)))
