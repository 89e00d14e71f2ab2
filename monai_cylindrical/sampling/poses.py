"""Random changes of place, size and direction, applied to a cylinder's offsets."""

import math

import torch

from monai_cylindrical.geometry.randomness import Random


def random_poses(count: int, turn_degrees: float, tilt_degrees: float, scale: float, random: Random) -> torch.Tensor:
    """Matrices, count x 3 x 3, that stretch and then rotate. They never mirror."""
    axes = random.normal(count, 3) * math.radians(tilt_degrees)
    axes[:, 2] += random.normal(count) * math.radians(turn_degrees)
    angles = axes.norm(dim=1)[:, None, None]
    cross = torch.linalg.cross(torch.eye(3, device=random.device)[None], axes[:, None])
    # Rodrigues' formula, written with sinc so that it holds at an angle of 0.
    rotations = torch.eye(3, device=random.device) + torch.sinc(angles / math.pi) * cross
    rotations += torch.sinc(angles / math.tau) ** 2 / 2 * (cross @ cross)
    stretches = scale * (0.8 * random.normal(count, 1, 1) + 0.6 * random.normal(count, 1, 3))
    return rotations * stretches.clamp(-0.45, 0.45).exp()


def move_cylinders(
    samples_mm: torch.Tensor, spans_mm: torch.Tensor, poses: torch.Tensor, jitter: float, random: Random
) -> torch.Tensor:
    """Poses x cylinders x samples x 3. The two finest levels take the pose as it is, and the others stray from it."""
    count, cylinders = len(poses), len(samples_mm)
    outer = spans_mm > 2.5 * spans_mm.amin(dim=0)
    strays = random_poses(count * cylinders, 10 * jitter, 6 * jitter, 0.14 * jitter, random).view(
        count, cylinders, 3, 3
    )
    own = torch.where(outer, poses[:, None] @ strays, poses[:, None])
    return samples_mm @ own.mT + random.normal(count, cylinders, 1, 3) * (jitter * outer * spans_mm)


def in_ball(count: int, random: Random) -> torch.Tensor:
    """Points in the unit ball, more of them near its middle than a uniform draw would give."""
    return torch.nn.functional.normalize(random.normal(count, 3)) * random.uniform(count, 1).sqrt()
