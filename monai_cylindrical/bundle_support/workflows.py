"""What the bundle's configs call. Each gets all that it depends on as arguments.

Users' bundles store these names, so they stay here wherever the code moves.
"""

# ruff: noqa: F401

from monai_cylindrical.bundle_support.batch_runs import Evaluation, Inference, run
from monai_cylindrical.bundle_support.bundle_segmenter import BundleSegmenter, restoring
from monai_cylindrical.bundle_support.code import with_imports
from monai_cylindrical.bundle_support.command_line import command_line
from monai_cylindrical.bundle_support.configured_model import description, model_file, network, own_code, started_bundle
from monai_cylindrical.bundle_support.loading import load_bundle
from monai_cylindrical.bundle_support.training_parts import plan, set_seed, trainer, written_config
from monai_cylindrical.transforms.chains import for_inference, without_random
