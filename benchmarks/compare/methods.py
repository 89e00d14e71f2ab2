"""The methods, and the settings of the peers among them."""

from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks.tasks import CLASSES


@dataclass(frozen=True)
class MonaiSettings:
    """
    Attributes:
        network: "unet" or "segresnet".
        features, levels: the channels of the first level, and how many levels double them.
        blocks: residual units on each level.
        patch: the edge of a training patch in voxels, a multiple of `2 ** (levels - 1)`.
        foreground: the share of patches that lie on an organ. The others lie anywhere in the body.
        smoothing: of the Dice loss. With 1, a batch without an organ pushes that organ down everywhere, and a
            narrow network may never recover. MONAI's own is 1e-5.
        balance: a voxel's cross-entropy is divided by its class's count in the batch, to this power. Without it a
            small organ's probability can fall so low that the Dice loss no longer has a gradient there.
        side_channel: a second input says how far a voxel lies to the right, which a small patch cannot show.
        window: the edge of a sliding window at inference, or 0 for the whole volume at once.
    """

    network: str = "unet"
    voxel_mm: float = 3.0
    features: int = 16
    levels: int = 4
    blocks: int = 0
    norm: str = "batch"
    patch: int = 32
    batch: int = 4
    learning_rate: float = 0.003
    weight_decay: float = 0.01
    foreground: float = 0.6
    smoothing: float = 1.0
    balance: float = 0.0
    side_channel: bool = True
    window: int = 0


@dataclass(frozen=True)
class NnUNetSettings:
    """What is changed for a CPU. As it ships it has 32 features, "instance", "sgd" at 0.01 and a tile step of 0.5.

    Attributes:
        patch: the edge of the patch that its planner starts from, in voxels.
        foreground: the share of patches that must hold an organ.
    """

    voxel_mm: float = 3.0
    features: int = 8
    norm: str = "batch"
    patch: int = 32
    batch: int = 2
    optimizer: str = "adamw"
    learning_rate: float = 0.003
    foreground: float = 0.5
    tile_step: float = 0.75


@dataclass(frozen=True)
class Method:
    """
    Attributes:
        module: has `train(job)`, which returns the number of steps, and `load(job)`, which returns a function from a
            scan to its label map.
        growth: what changes in the settings from so many minutes on, since a larger network needs longer to pay.
        for_organs: what changes after that for the eight organs. It was chosen for ten minutes, on one fold.
    """

    title: str
    module: str
    settings: MonaiSettings | NnUNetSettings | None = None
    growth: dict[float, dict[str, Any]] = field(default_factory=dict)
    for_organs: dict[str, Any] = field(default_factory=dict)

    def settings_for(self, minutes: float, task: str) -> MonaiSettings | NnUNetSettings | None:
        changes = {name: value for at, step in self.growth.items() if minutes >= at for name, value in step.items()}
        changes |= self.for_organs if CLASSES[task] == CLASSES["organs"] else {}
        return self.settings and replace(self.settings, **changes)


OURS, NNUNET = "ours", "nnunet"
_MONAI = "benchmarks.compare.monai_peers"
_SEGRESNET = MonaiSettings(network="segresnet", features=8, blocks=1, batch=2)
_UNET_GROWTH = {5: {"blocks": 1, "patch": 40, "batch": 3}, 30: {"blocks": 2, "patch": 64, "learning_rate": 0.002}}
_SEGRESNET_GROWTH = {5: {"batch": 3}, 30: {"blocks": 2, "patch": 48, "learning_rate": 0.002, "smoothing": 1e-5}}
_NNUNET_GROWTH = {5: {"patch": 40}, 30: {"features": 16, "patch": 48, "learning_rate": 0.002, "tile_step": 0.5}}
_SMALL_ORGANS_COUNT = {"balance": 0.5, "smoothing": 1e-5, "learning_rate": 0.005}

METHODS = {
    OURS: Method("Ours", "benchmarks.compare.ours"),
    "unet-3mm": Method("MONAI UNet, 3 mm", _MONAI, MonaiSettings(), _UNET_GROWTH, _SMALL_ORGANS_COUNT | {"blocks": 0}),
    "unet-2mm": Method(
        "MONAI UNet, 2 mm",
        _MONAI,
        MonaiSettings(voxel_mm=2.0, patch=40, batch=2),
        _UNET_GROWTH | {5: {"blocks": 1, "patch": 48, "batch": 3}},
    ),
    "segresnet-3mm": Method(
        "MONAI SegResNet, 3 mm", _MONAI, _SEGRESNET, _SEGRESNET_GROWTH, _SMALL_ORGANS_COUNT | {"learning_rate": 0.01}
    ),
    "segresnet-2mm": Method(
        "MONAI SegResNet, 2 mm",
        _MONAI,
        replace(_SEGRESNET, voxel_mm=2.0),
        _SEGRESNET_GROWTH | {5: {"batch": 3, "patch": 40, "learning_rate": 0.005, "smoothing": 1e-5}},
    ),
    NNUNET: Method("nnU-Net v2, 3 mm", "benchmarks.compare.nnunet", NnUNetSettings(), _NNUNET_GROWTH),
}
PEERS = [name for name in METHODS if name != OURS]
