"""What the bundle's configs call. A mistake of the user's ends the program with one line."""

from monai_cylindrical.workflows.options import check_options, text
from monai_cylindrical.workflows.runs import Evaluation, Inference, run_training, trainer

__all__ = ["Evaluation", "Inference", "check_options", "run_training", "text", "trainer"]
