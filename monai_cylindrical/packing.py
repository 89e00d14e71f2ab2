"""Bring a bundle's metadata.json into line with its model: `python -m monai_cylindrical.packing BUNDLE`."""

import argparse
from pathlib import Path

from monai_cylindrical.bundle_support.metadata import refresh_metadata
from monai_cylindrical.errors import exit_on_input_error

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    with exit_on_input_error():
        refresh_metadata(parser.parse_args().bundle)
