import os
import subprocess
import sys

import torch
from torch import nn

from monai_cylindrical.networks import arithmetic
from monai_cylindrical.networks.rings import RingNet

CPU = torch.device("cpu")


def test_only_our_own_small_networks_get_bfloat16_and_only_unless_float32_is_asked_for(monkeypatch):
    monkeypatch.setattr(arithmetic, "has_bfloat16", lambda: True)
    ours = RingNet((1, 2, 3), 2)
    assert arithmetic.matmul_dtype(ours, CPU) == torch.bfloat16
    assert (
        arithmetic.matmul_dtype(ours, CPU, float32=True)
        == arithmetic.matmul_dtype(nn.Linear(1, 1), CPU)
        == torch.float32
    )


def test_a_processor_that_is_held_to_avx2_gets_float32():
    code = "from monai_cylindrical.networks.arithmetic import has_bfloat16; raise SystemExit(has_bfloat16())"
    assert subprocess.run([sys.executable, "-c", code], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}).returncode == 0
