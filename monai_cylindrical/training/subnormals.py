"""Keeping subnormal numbers out of training. Intel's processors take many times longer over each of them.

They arise where a unit has died, since its weights and its optimiser's averages then decay without end.
`torch.set_flush_denormal` would not do: it leaves out the threads that are already running.
"""

import torch
from torch.optim import Optimizer

STEPS_BETWEEN_SWEEPS = 50  # too few for an average to decay from its limit below to a subnormal number
_LEAST_WEIGHT, _LEAST_AVERAGE = 1e-12, 1e-30


@torch.no_grad()
def sweep(optimizer: Optimizer) -> None:
    """Set to 0 what is far too small to matter, in the weights and in the optimiser's state."""
    for weights, state in optimizer.state.items():
        averages = [(each, _LEAST_AVERAGE) for each in state.values() if isinstance(each, torch.Tensor)]
        for tensor, least in [(weights, _LEAST_WEIGHT), *averages]:
            if tensor.is_floating_point() and not tensor.is_sparse:
                tensor.copy_(torch.hardshrink(tensor, least))
