"""Reading MONAI configs: building their parts, finding ids without effect, and copying a user's own parts."""
