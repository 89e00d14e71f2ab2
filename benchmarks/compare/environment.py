"""An environment for nnU-Net. It sees our packages, so that torch is the same build, and adds none to ours."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import torch

# Their own lists would bring timm and torchvision, which only other architectures use, and with them another torch.
_WITHOUT_DEPENDENCIES = ["nnunetv2==2.8.1", "dynamic-network-architectures>=0.4.4,<0.5"]
_DEPENDENCIES = [
    *("acvl-utils>=0.2.6,<0.3", "batchgenerators>=0.25.1", "batchgeneratorsv2>=0.3.2", "blosc2>=3.3.2", "einops"),
    *("pandas", "requests", "scikit-image", "scikit-learn", "seaborn", "tifffile", "yacs"),
]


def nnunet_python(folder: Path) -> Path:
    """The interpreter of the environment in `folder`, which is set up unless it is ready."""
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    ours = sysconfig.get_path("purelib")
    wanted = "\n".join([ours, *_WITHOUT_DEPENDENCIES, *_DEPENDENCIES])
    if not stamp.exists() or stamp.read_text() != wanted:
        venv.create(folder, clear=True, symlinks=True)
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
        (packages / "ours.pth").write_text(ours)
        install = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile"]
        subprocess.run([*install, f"torch=={torch.__version__}", *_DEPENDENCIES], check=True)
        subprocess.run([*install, "--no-deps", *_WITHOUT_DEPENDENCIES], check=True)
        stamp.write_text(wanted)
    return python
