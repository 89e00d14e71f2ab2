"""How to train, apart from on what and for how long."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import nn
from torch.optim import Optimizer

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.cylinder import Nest, as_nest
from monai_cylindrical.geometry.poles import BoundaryPoles, PoleSampler
from monai_cylindrical.sampling.labelled_scan import Augmenter
from monai_cylindrical.segmentation.cleanup import Cleanup
from monai_cylindrical.segmentation.search import Search
from monai_cylindrical.settings import build, check_flag, check_range, overridden
from monai_cylindrical.training.optimizers import MuonAndAdamW, warm_up_and_decay
from monai_cylindrical.window import AnyWindow, as_window


@dataclass(frozen=True)
class Recipe:
    """A part that is an object may also be given as its fields by name. None lets the training data decide.

    Attributes:
        nest, network, window: what the model is. They come from the model that training starts from, if there is one.
        search, cleanup: how the model will segment. Fields by name replace only those of the derived ones, and
            `cleanup` does so for every class.
        mirror: by default, only if each class has a twin on the other side, by name and by its labels.
        mistakes: the share of poles that are drawn near earlier plain mistakes.
        batch: poles in a step, for each process.
        learning_rate: by default 0.012, and 0.0002 to fine-tune a model on its own classes.
        keep: the share of a fine-tuning's change that is kept. By default the new scans' share of all behind the model.
        optimizer: from the network, the learning rate and the weight decay.
        schedule: the share of the learning rate, from the share of the budget that is spent.
        epoch_steps: None for one pass over the poles in the pools.
        validate_every: in epochs, and always at the end. By default, so that it takes a few percent of the time.
        patience: stop after this many validations in a row without a better model.
        validation_poles: validate by the accuracy on this many poles of each class in each scan, and not by Dice.
        initialize: gives a new network its first weights, in place.
    """

    nest: Nest | None = None
    network: dict[str, Any] | None = None
    window: AnyWindow | None = None
    search: Search | Mapping[str, Any] | None = None
    cleanup: Cleanup | Mapping[str, Any] | None = None
    poles: PoleSampler = field(default_factory=BoundaryPoles)
    augmentation: Augmenter | Mapping[str, Any] | None = None
    mirror: bool | None = None
    mistakes: float = 0.15
    batch: int = 1024
    learning_rate: float | None = None
    keep: float | None = None
    weight_decay: float = 0.2
    optimizer: Callable[[nn.Module, float, float], Optimizer] = MuonAndAdamW
    schedule: Callable[[float], float] = warm_up_and_decay
    epoch_steps: int | None = 100
    validate_every: int | None = None
    patience: int | None = None
    validation_poles: int | None = None
    initialize: Callable[[nn.Module], None] | None = None

    def __post_init__(self) -> None:
        if self.nest is not None:
            object.__setattr__(self, "nest", as_nest(self.nest))
        if self.window is not None:
            object.__setattr__(self, "window", as_window(self.window))
        if not callable(self.poles):
            object.__setattr__(self, "poles", build(BoundaryPoles, self.poles, "poles"))
        overridden(Search(), self.search, "search")
        overridden(Cleanup(), self.cleanup, "cleanup")
        if self.mirror is not None:
            object.__setattr__(self, "mirror", check_flag("mirror", self.mirror))
        if not isinstance(self.network, dict | None):
            raise InputError(f"network: expected its name and settings by name, but got {self.network!r}")
        if not (callable(self.optimizer) and callable(self.schedule) and callable(self.initialize or id)):
            raise InputError("optimizer, schedule and initialize must be functions")
        check_range("mistakes", self.mistakes, 0, 0.9)
        check_range("batch", self.batch, 2, 2**16, whole=True)
        check_range("weight_decay", self.weight_decay, 0, 10)
        if self.keep is not None:
            check_range("keep", self.keep, 0.001, 1)
        if self.learning_rate is not None:
            check_range("learning_rate", self.learning_rate, 0, 10)
        for name in ("epoch_steps", "validate_every", "patience", "validation_poles"):
            if getattr(self, name) is not None:
                check_range(name, getattr(self, name), 1, 10**9, whole=True)

    @property
    def given(self) -> set[str]:
        """The fields that differ from their defaults."""
        default = Recipe()
        return {name for name, value in vars(self).items() if value != getattr(default, name)}
