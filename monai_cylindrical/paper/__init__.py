"""The paper's experiments. What is named here is what the `paper*.yaml` configs call."""

from monai_cylindrical.errors import exit_on_input_error
from monai_cylindrical.paper.imagenet import ImageNetWeights
from monai_cylindrical.paper.optimization import adam, sigmoid_decay
from monai_cylindrical.paper.slices import EightyFold, SliceCentres
from monai_cylindrical.settings import check_range

__all__ = ["EightyFold", "ImageNetWeights", "SliceCentres", "adam", "sigmoid_decay", "whole_option"]


@exit_on_input_error()
def whole_option(name: str, value: int, low: int, high: int) -> int:
    """Checked before a component gets it, because MONAI would bury the component's own refusal in a traceback."""
    return check_range(name, value, low, high, whole=True)
