"""Several networks of one kind as one."""

import math
from typing import Any

import torch
from torch import nn

from monai_cylindrical.errors import InputError
from monai_cylindrical.networks import MAX_BYTES, make_network
from monai_cylindrical.settings import check_range


class Ensemble(nn.Module):
    """Gives the logarithm of the mean probability of `count` networks, each with the settings `member`."""

    def __init__(self, patch_shape: tuple[int, int, int], classes: int, *, member: dict[str, Any], count: int) -> None:
        super().__init__()
        if not isinstance(member, dict) or member.get("name") == "ensemble":
            raise InputError("member: expected the settings of a network that is not itself an ensemble")
        check_range("count", count, 1, 100, whole=True)
        first = make_network(member, patch_shape, classes)
        size = count * sum(tensor.nbytes for tensor in first.state_dict().values())
        if size > 0.99 * MAX_BYTES:
            raise InputError(f"too large: {count} of these take {size:,} bytes, and a model file holds {MAX_BYTES:,}")
        self.supports_bfloat16 = getattr(first, "supports_bfloat16", False)
        self.members = nn.ModuleList([first, *(make_network(member, patch_shape, classes) for _ in range(count - 1))])

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        each = torch.stack([member(patches).log_softmax(dim=1) for member in self.members])
        return each.logsumexp(dim=0) - math.log(len(self.members))
