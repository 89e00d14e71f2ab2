"""Cylinders, grids and poles: tensors in, tensors out, with no knowledge of files or of MONAI."""
