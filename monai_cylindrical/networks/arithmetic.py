"""Matrix products in bfloat16, where the processor has instructions for it. They are then four times as fast."""

from collections.abc import Mapping
from functools import cache

import torch


def matmul_dtype(network: object, device: torch.device, *, float32: bool = False) -> torch.dtype:
    """bfloat16 only for a network that says `supports_bfloat16`, and unless `float32` is asked for."""
    fast = not float32 and device.type == "cpu" and getattr(network, "supports_bfloat16", False) and has_bfloat16()
    return torch.bfloat16 if fast else torch.float32


def matmuls_in(dtype: torch.dtype) -> torch.autocast:
    """A context. The weights stay in float32."""
    return torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16)


@cache
def has_bfloat16() -> bool:
    """Without the instructions, oneDNN imitates them at a quarter of float32's speed."""
    capabilities: Mapping[str, object] = getattr(torch.cpu, "get_capabilities", dict)()  # from torch 2.11 on
    # The second test is the one that knows of a limit such as ONEDNN_MAX_CPU_ISA=AVX2.
    return bool(capabilities.get("avx512_bf16") and torch.ops.mkldnn._is_mkldnn_bf16_supported())
