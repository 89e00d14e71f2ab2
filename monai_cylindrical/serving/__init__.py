"""Serving a bundle with MONAI Label. Only the modules in `app/` need it installed."""
