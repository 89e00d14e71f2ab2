"""MONAI Label's protocol, as 3D Slicer and OHIF speak it."""
