"""Starting FCN-VGG-19 from weights that were trained on ImageNet."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from monai_cylindrical.errors import InputError

_FEATURES = [f"features.{index}" for index in (0, 2, 5, 7, 10, 12, 14, 16, 19, 21, 23, 25, 28, 30, 32, 34)]
_TORCHVISION, _TIMM = ["classifier.0", "classifier.3"], ["pre_logits.fc1", "pre_logits.fc2"]


class WeightsUnavailable(InputError):
    """A comparison goes on without the experiments that need them."""


@dataclass(frozen=True)
class ImageNetWeights:
    """Fills all layers but the scoring ones, once, before training. A model file never refers to the source.

    Attributes:
        source: `hf:OWNER/NAME` on the Hugging Face hub, or a `.safetensors` or PyTorch file, with the layer names
            of torchvision or timm. No code in a file is run.
    """

    source: str | Path

    def __call__(self, network: nn.Module) -> None:
        weights = self._read()
        names = _FEATURES + (_TIMM if f"{_TIMM[0]}.weight" in weights else _TORCHVISION)
        layers = [layer for layer in getattr(network, "stages", network).modules() if isinstance(layer, nn.Conv2d)]
        if len(layers) != len(names):
            raise InputError("ImageNet weights are for the network fcn with the architecture vgg19")
        for name, layer in zip(names, layers, strict=True):
            for kind, own in layer.named_parameters():
                given = weights.get(key := f"{name}.{kind}")
                if not isinstance(given, torch.Tensor) or not given.isfinite().all():
                    raise InputError(f"{self.source}: not the weights of VGG-19: {key} is missing or not finite")
                if key == "features.0.weight" and given.ndim == 4:
                    given = given.sum(dim=1, keepdim=True)  # a grey image has one value in all three colours
                if given.shape not in (own.shape, (len(own), own[0].numel())):
                    raise InputError(f"{self.source}: {key} is {tuple(given.shape)}, but expected {tuple(own.shape)}")
                own.detach().copy_(given.reshape(own.shape))

    def _read(self) -> Mapping[str, Any]:
        try:
            path = _download(hub[1]) if (hub := re.fullmatch("hf:(.*)", str(self.source))) else Path(str(self.source))
            if not path.is_file():
                raise InputError(f"{path}: no such file, and a hub model is named as hf:OWNER/NAME")
            if path.suffix == ".safetensors":
                from safetensors.torch import load_file

                weights = load_file(path)
            else:
                weights = torch.load(path, map_location="cpu", weights_only=True)
        except ImportError as error:
            raise WeightsUnavailable(f"{self.source} needs {error.name}: install the extra named hub") from error
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{self.source}: it is damaged, or holds more than tensors and plain values") from error
        return weights if isinstance(weights, Mapping) else {}


def _download(repository: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub's errors share no base
        raise WeightsUnavailable(
            f"hf:{repository} could not be downloaded ({type(error).__name__}): name a file with --imagenet"
        ) from error
