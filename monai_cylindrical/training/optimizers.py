"""The default optimiser and schedule."""

import torch
from torch import nn


def adamw(network: nn.Module, learning_rate: float, weight_decay: float) -> torch.optim.Optimizer:
    return torch.optim.AdamW(network.parameters(), learning_rate, (0.9, 0.98), weight_decay=weight_decay, fused=True)


def warm_up_and_decay(progress: float) -> float:
    """The share of the learning rate, by the share of the budget that is spent: up for 3 %, and then down to 0."""
    return max(min(progress / 0.03, (1 - progress) / 0.97), 0.002)
