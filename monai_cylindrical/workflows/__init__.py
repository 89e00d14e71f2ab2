"""What the bundle's configs call. A mistake of the user's ends the program with one line."""

from monai_cylindrical.transforms.chains import for_inference, without_random
from monai_cylindrical.workflows.batches import Evaluation, Inference
from monai_cylindrical.workflows.location import model_file, own_bundle
from monai_cylindrical.workflows.models import modality, network
from monai_cylindrical.workflows.options import check_options
from monai_cylindrical.workflows.runs import run_evaluation, run_inference, run_training
from monai_cylindrical.workflows.steps import Steps
from monai_cylindrical.workflows.training import plan

__all__ = [
    "Evaluation",
    "Inference",
    "Steps",
    "check_options",
    "for_inference",
    "modality",
    "model_file",
    "network",
    "own_bundle",
    "plan",
    "run_evaluation",
    "run_inference",
    "run_training",
    "without_random",
]
