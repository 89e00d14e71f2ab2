"""The default optimiser and schedule."""

from typing import Any

import torch
from torch import nn

from monai_cylindrical.networks.arithmetic import matmul_dtype

_MOMENTUM = 0.9
_STEP_SIZE = 0.25  # the root mean square of a step of Muon's, over the learning rate. AdamW's is about the same
_POLYNOMIAL, _ROUNDS = (3.4445, -4.775, 2.0315), 4  # of Newton and Schulz's iteration, as Jordan et al. tuned it
_LEAST_ENTRY = 1e-7  # of a matrix of norm 1. Smaller ones would multiply to the slow numbers of `subnormals`


class MuonAndAdamW(torch.optim.AdamW):
    """Muon for the network's `hidden_matrices`, if it names any, and AdamW for all other weights.

    Muon steps equally far in all directions of a matrix, and gets as far as AdamW in about half of the time. torch's
    own always computes in bfloat16, which many processors lack.
    """

    def __init__(self, network: nn.Module, learning_rate: float, weight_decay: float) -> None:
        super().__init__(network.parameters(), learning_rate, (0.9, 0.98), weight_decay=weight_decay, fused=True)
        self._matrices: list[torch.Tensor] = getattr(network, "hidden_matrices", list)()
        self._dtype = matmul_dtype(network, next(network.parameters()).device)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        rate, decay = (self.param_groups[0][key] for key in ("lr", "weight_decay"))
        for weights in self._matrices:
            if (gradient := weights.grad) is None:
                continue
            state = self.state[weights]
            if not state:
                state.update(step=torch.zeros(()), momentum=gradient.clone())
            state["step"] += 1  # AdamW looks for it when a checkpoint is loaded
            momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
            # A convolution's weights count as a matrix with a row for each output, in their order in memory.
            ahead = gradient.lerp_(momentum, _MOMENTUM).to(self._dtype).movedim(1, -1)
            direction = orthogonalised(ahead.flatten(1))
            size = rate * _STEP_SIZE * max(direction.shape) ** 0.5
            weights.mul_(1 - rate * decay).sub_(direction.reshape(ahead.shape).movedim(-1, 1), alpha=size)
            weights.grad = None  # so that AdamW leaves it alone
        return super().step(closure)


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """With the same singular vectors, and all but the smallest singular values brought near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    first, third, fifth = _POLYNOMIAL
    matrix = torch.hardshrink(matrix / (matrix.norm() + 1e-12), _LEAST_ENTRY)
    for _ in range(_ROUNDS):
        square = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(square, square, square, beta=third, alpha=fifth), matrix, beta=first)
    return matrix


def warm_up_and_decay(progress: float) -> float:
    """The share of the learning rate, by the share of the budget that is spent: up for 3 %, and then down to 0."""
    return max(min(progress / 0.03, (1 - progress) / 0.97), 0.002)
