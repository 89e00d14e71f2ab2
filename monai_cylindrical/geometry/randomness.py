"""Seeded random numbers on any device."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

_NOISE_BANK = 2**22


class Random:
    """A `torch.Generator` with short names for the draws that sampling needs."""

    def __init__(self, seed: int, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)
        self._generator = torch.Generator(self.device).manual_seed(seed)

    def uniform(self, *shape: int) -> torch.Tensor:
        return torch.rand(shape, generator=self._generator, device=self.device)

    def number(self, low: float = 0, high: float = 1) -> float:
        return low + (high - low) * float(self.uniform(1))

    def normal(self, *shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=self._generator, device=self.device)

    def below(self, limit: int, *shape: int) -> torch.Tensor:
        return torch.randint(limit, shape, generator=self._generator, device=self.device)

    def order(self, count: int) -> torch.Tensor:
        return torch.randperm(count, generator=self._generator, device=self.device)

    def some(self, count: int, share: float) -> torch.Tensor:
        """The indices below `count` that each came up with probability `share`."""
        return (self.uniform(count) < share).nonzero()[:, 0]

    def noise(self, like: torch.Tensor) -> torch.Tensor:
        """Normal noise, not to be written to. Drawing it afresh for large batches would take a quarter of a step."""
        if not _NOISE_BANK // 8 < like.numel() <= _NOISE_BANK // 2:
            return self.normal(*like.shape)
        start = int(self.below(_NOISE_BANK - like.numel()))
        return _noise_bank(self.device)[start : start + like.numel()].view_as(like)


@cache
def _noise_bank(device: torch.device) -> torch.Tensor:
    return Random(0, device).normal(_NOISE_BANK)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """For new weights and dropout, which draw from torch's own generator. The caller's state is put back."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(seed)
        yield
