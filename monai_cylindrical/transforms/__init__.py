"""MONAI transforms. Those that end in `d` are for dictionaries, and most have a twin for arrays."""

from monai_cylindrical.transforms.augment import RandCylindricalTransform, RandCylindricalTransformd
from monai_cylindrical.transforms.build_pyramid import BuildPyramid, BuildPyramidd
from monai_cylindrical.transforms.corrections import Correct, Correctd
from monai_cylindrical.transforms.cylindrical import CylindricalTransform, CylindricalTransformd, pole_batch
from monai_cylindrical.transforms.load import LoadLabeld, LoadScan, LoadScand
from monai_cylindrical.transforms.rand_poles import RandPoles, RandPolesd
from monai_cylindrical.transforms.restore import RestoreGridd

__all__ = [
    "BuildPyramid",
    "BuildPyramidd",
    "Correct",
    "Correctd",
    "CylindricalTransform",
    "CylindricalTransformd",
    "LoadLabeld",
    "LoadScan",
    "LoadScand",
    "RandCylindricalTransform",
    "RandCylindricalTransformd",
    "RandPoles",
    "RandPolesd",
    "RestoreGridd",
    "pole_batch",
]
