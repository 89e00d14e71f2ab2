"""MONAI transforms. Each holds its logic for arrays, and has a twin ending in `d` for dictionaries."""

from monai_cylindrical.transforms.augment import RandCylindricalTransform, RandCylindricalTransformd
from monai_cylindrical.transforms.cylindrical import CylindricalTransform, CylindricalTransformd
from monai_cylindrical.transforms.load import LoadScan, LoadScand
from monai_cylindrical.transforms.poles import RandPoles, RandPolesd
from monai_cylindrical.transforms.pyramid import BuildPyramid, BuildPyramidd

__all__ = [
    "BuildPyramid",
    "BuildPyramidd",
    "CylindricalTransform",
    "CylindricalTransformd",
    "LoadScan",
    "LoadScand",
    "RandCylindricalTransform",
    "RandCylindricalTransformd",
    "RandPoles",
    "RandPolesd",
]
