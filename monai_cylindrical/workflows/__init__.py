"""What the bundle's configs call. A mistake of the user's ends the program with one line."""

from monai_cylindrical.workflows.location import model_file, own_bundle
from monai_cylindrical.workflows.options import check_options
from monai_cylindrical.workflows.runs import Evaluation, Inference, network, run_training, trainer

__all__ = ["Evaluation", "Inference", "check_options", "model_file", "network", "own_bundle", "run_training", "trainer"]
