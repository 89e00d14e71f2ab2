"""The device that networks run on."""

import logging
from functools import cache

import torch

from monai_cylindrical.errors import InputError

logger = logging.getLogger(__name__)


def choose_device(asked: str | torch.device | None) -> torch.device:
    """The device that was asked for, which is refused if it does not work. By default a GPU if one works."""
    if not asked:
        return gpu_or_cpu("cuda") if torch.cuda.is_available() else torch.device("cpu")
    if cause := _why_unusable(asked):
        raise InputError(f"device {asked!r} cannot be used: {cause}")
    return torch.device(asked)


@cache
def gpu_or_cpu(gpu: str) -> torch.device:
    """This GPU, or the CPU with one note if torch sees the card but cannot use it, as with one that is too old."""
    if cause := _why_unusable(gpu):
        logger.warning("note: running on the CPU, as torch cannot use the GPU: %s", cause)
        return torch.device("cpu")
    return torch.device(gpu)


def _why_unusable(device: str | torch.device) -> str | None:
    try:
        # Memory can be had even on a card for which torch has no kernels, so something must be computed.
        ones = torch.ones(2, 2, device=device)
        (ones @ ones).sum().item()
    except Exception as error:  # each backend has errors of its own
        return (str(error).strip() or type(error).__name__).splitlines()[0]
    return None
