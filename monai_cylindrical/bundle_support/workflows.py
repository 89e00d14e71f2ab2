"""What the bundle's configs call. Each gets all that it depends on as arguments."""

from monai_cylindrical.bundle_support.batch_runs import Evaluation, Inference, run
from monai_cylindrical.bundle_support.bundle_segmenter import BundleSegmenter, restoring
from monai_cylindrical.bundle_support.command_line import command_line
from monai_cylindrical.bundle_support.configured_model import description, model_file, network, own_code, started_bundle
from monai_cylindrical.bundle_support.loading import load_bundle
from monai_cylindrical.bundle_support.training_parts import plan, set_seed, trainer, written_config
from monai_cylindrical.transforms.chains import for_inference, without_random

__all__ = [
    "BundleSegmenter",
    "Evaluation",
    "Inference",
    "command_line",
    "description",
    "for_inference",
    "load_bundle",
    "model_file",
    "network",
    "own_code",
    "plan",
    "restoring",
    "run",
    "set_seed",
    "started_bundle",
    "trainer",
    "without_random",
    "written_config",
]
