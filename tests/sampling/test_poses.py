import numpy as np
import torch
from scipy.spatial.transform import Rotation

from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.sampling.poses import random_poses


def test_a_pose_never_mirrors():
    assert (torch.linalg.det(random_poses(2000, 180, 180, 1.0, Random(0))) > 0).all()


def test_turns_are_about_the_long_axis_with_the_spread_asked_for():
    poses = random_poses(2000, 20, 0, 0, Random(0))
    torch.testing.assert_close(poses @ poses.mT, torch.eye(3).expand_as(poses))
    degrees = Rotation.from_matrix(poses.numpy()).as_rotvec(degrees=True)
    np.testing.assert_allclose(degrees.std(axis=0), [0, 0, 20], atol=1)
