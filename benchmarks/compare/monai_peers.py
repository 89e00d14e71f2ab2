"""MONAI's UNet and SegResNet, trained against the clock on a CPU."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from monai.inferers import sliding_window_inference
from monai.networks.nets import SegResNet, UNet
from torch import nn
from torch.nn.functional import pad

from benchmarks.compare.job import Job
from benchmarks.compare.methods import MonaiSettings
from benchmarks.compare.patches import PatchSource, draw_batch, network_input
from benchmarks.compare.volumes import LoadedScan, load_peer, load_volumes, progress_of_steps, save_peer, segmenter
from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.geometry.boxes import as_box
from monai_cylindrical.scan import Scan
from monai_cylindrical.training.budget import Budget
from monai_cylindrical.training.optimizers import MuonAndAdamW, warm_up_and_decay

_BACKGROUND_LOGIT = 3.0  # to start with, which saves the steps that would only learn that organs are rare


def train(job: Job) -> int:
    budget = Budget(job.minutes)
    return fit(job, load_volumes(job), progress_of_steps(budget))


def fit(job: Job, scans: Sequence[LoadedScan], progresses: Iterable[float]) -> int:
    """Take a step for each share of the budget, and save the model."""
    settings, random, steps = MonaiSettings(**job.settings), np.random.default_rng(job.seed), 0
    torch.manual_seed(job.seed)
    network = make_network(settings, len(job.classes) + 1)
    optimizer = MuonAndAdamW(network, settings.learning_rate, settings.weight_decay)
    sources = [PatchSource(scan, settings, random) for scan in scans]
    for progress in progresses:
        optimizer.param_groups[0]["lr"] = settings.learning_rate * warm_up_and_decay(progress)
        images, labels = draw_batch(sources, settings, random)
        optimizer.zero_grad()
        dice_and_cross_entropy(network(_channels_last(images)), labels, settings).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        steps += 1
    save_peer(job, scans, weights=network.state_dict())
    return steps


def load(job: Job) -> Callable[[Scan], np.ndarray]:
    settings, saved = MonaiSettings(**job.settings), load_peer(job)
    network = make_network(settings, len(job.classes) + 1).eval()
    network.load_state_dict(saved["weights"])

    def logits(levels: torch.Tensor) -> torch.Tensor:
        right = torch.arange(len(levels)) - (len(levels) - 1) / 2
        image = network_input(levels / 255, right[:, None, None], settings)[None]
        if settings.window:
            return sliding_window_inference(
                image, settings.window, 4, lambda windows: network(_channels_last(windows)), mode="gaussian"
            )[0]
        sides = [side for count in levels.shape[::-1] for side in (0, -count % 2 ** (settings.levels - 1))]
        return network(_channels_last(pad(image, sides, "replicate")))[0][:, *as_box((0, 0, 0), levels.shape)]

    return segmenter(job, saved, logits)


def make_network(settings: MonaiSettings, classes: int) -> nn.Module:
    common = {"spatial_dims": 3, "in_channels": 1 + settings.side_channel, "out_channels": classes}
    levels, norm = settings.levels, ("group", {"num_groups": 4}) if settings.norm == "group" else settings.norm
    if settings.network == "unet":
        channels = [settings.features * 2**level for level in range(levels)]
        strides = [2] * (levels - 1)
        network = UNet(
            **common, channels=channels, strides=strides, num_res_units=settings.blocks, act="leakyrelu", norm=norm
        )
    else:
        network = SegResNet(
            **common,
            init_filters=settings.features,
            blocks_down=(1, *[settings.blocks] * (levels - 1)),
            blocks_up=(1,) * (levels - 1),
            norm=norm,
            upsample_mode="deconv",
        )
    last = [layer for layer in network.modules() if isinstance(layer, nn.Conv3d | nn.ConvTranspose3d)][-1]
    nn.init.constant_(last.bias[:1], _BACKGROUND_LOGIT)
    return network.to(memory_format=torch.channels_last_3d)


def dice_and_cross_entropy(logits: torch.Tensor, labels: torch.Tensor, settings: MonaiSettings) -> torch.Tensor:
    """Over the labelled voxels of the whole batch. MONAI's `DiceCELoss` has no mask."""
    known = (labels != UNLABELLED).flatten().float()
    logs = logits.transpose(0, 1).flatten(1).contiguous().log_softmax(dim=0)
    truth = (labels.flatten() == torch.arange(len(logs))[:, None]).float()
    found, counts, smoothing = logs[1:].exp(), truth.sum(dim=1), settings.smoothing
    dice = (2 * (found * truth[1:]).sum(dim=1) + smoothing) / (found @ known + counts[1:] + smoothing)
    weights = counts.clamp(min=1) ** -settings.balance
    return 1 - dice.mean() - (logs * truth).sum(dim=1) @ weights / (counts @ weights).clamp(min=1)


def _channels_last(images: torch.Tensor) -> torch.Tensor:
    return images.contiguous(memory_format=torch.channels_last_3d)
