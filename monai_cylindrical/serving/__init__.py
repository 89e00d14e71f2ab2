"""Serving a bundle with MONAI Label."""
