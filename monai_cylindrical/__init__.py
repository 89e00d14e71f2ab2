"""Organ segmentation in CT by the cylindrical transform."""

__version__ = "0.1.0"
