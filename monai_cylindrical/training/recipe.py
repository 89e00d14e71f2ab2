"""How to train, apart from on what and for how long."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from torch import nn
from torch.optim import Optimizer

from monai_cylindrical.geometry.cylinder import Nest
from monai_cylindrical.geometry.poles import BoundaryPoles, PoleSampler
from monai_cylindrical.sampling.labelled_scan import Augmenter
from monai_cylindrical.segmentation.cleanup import Cleanup
from monai_cylindrical.segmentation.context import Context
from monai_cylindrical.segmentation.search import Search
from monai_cylindrical.settings import (
    Settings,
    between,
    build,
    changes_to,
    check_by_name,
    check_callable,
    check_flag,
    made_by,
    whole,
)
from monai_cylindrical.training.optimizers import MuonAndAdamW, warm_up_and_decay
from monai_cylindrical.window import AnyWindow, check_window

_Count = Annotated[int | None, whole(1, 10**9)]


def _check_sampler(name: str, given: Any) -> PoleSampler:
    return given if callable(given) else build(BoundaryPoles, given, name)


def _check_context(name: str, given: Any) -> Context | bool:
    return build(Context, given, name) if isinstance(given, Context | Mapping) else check_flag(name, given)


@dataclass(frozen=True)
class Recipe(Settings):
    """A part that is an object may also be given as its fields by name. None lets the training data decide.

    Attributes:
        nest, network, window: what the model is. They come from the model that training starts from, if there is one.
        search, cleanup: how the model will segment. Fields by name replace only those of the derived ones, and
            `cleanup` does so for every class.
        context: whether a context network trains too, or its settings. By default in a long run of the default recipe.
        mirror: by default, only if each class has a twin on the other side, by name and by its labels.
        mistakes: the share of poles that are drawn near earlier plain mistakes.
        batch: poles in a step, for each process.
        learning_rate: by default 0.012, and 0.001 to fine-tune a model on its own classes.
        keep: in fine-tuning, the weight of the labels against the model's earlier answers, on views that stand in for
            other patients. By default the new scans' share of all behind the model. With 1, nothing is rehearsed.
        fill_in: label what lies between and beyond painted slices. By default unless a class comes in many pieces.
        optimizer: from the network, the learning rate and the weight decay.
        schedule: the share of the learning rate, from the share of the budget that is spent.
        epoch_steps: None for one pass over the poles in the pools.
        validate_every: in epochs, and always at the end. By default, so that it takes a few percent of the time.
        patience: stop after this many validations in a row without a better model.
        validation_poles: validate by the accuracy on this many poles of each class in each scan, and not by Dice.
        initialize: gives a new network its first weights, in place.
    """

    nest: Annotated[Nest | None, made_by(Nest)] = None
    network: Annotated[dict[str, Any] | None, check_by_name] = None
    window: Annotated[AnyWindow | None, check_window] = None
    search: Annotated[Search | Mapping[str, Any] | None, changes_to(Search())] = None
    cleanup: Annotated[Cleanup | Mapping[str, Any] | None, changes_to(Cleanup())] = None
    poles: Annotated[PoleSampler, _check_sampler] = field(default_factory=BoundaryPoles)
    augmentation: Augmenter | Mapping[str, Any] | None = None
    context: Annotated[Context | bool | None, _check_context] = None
    mirror: Annotated[bool | None, check_flag] = None
    mistakes: Annotated[float, between(0, 0.9)] = 0.15
    batch: Annotated[int, whole(2, 2**16)] = 1024
    learning_rate: Annotated[float | None, between(0, 10)] = None
    keep: Annotated[float | None, between(0.001, 1)] = None
    fill_in: Annotated[bool | None, check_flag] = None
    weight_decay: Annotated[float, between(0, 10)] = 0.2
    optimizer: Annotated[Callable[[nn.Module, float, float], Optimizer], check_callable] = MuonAndAdamW
    schedule: Annotated[Callable[[float], float], check_callable] = warm_up_and_decay
    epoch_steps: _Count = 100
    validate_every: _Count = None
    patience: _Count = None
    validation_poles: _Count = None
    initialize: Annotated[Callable[[nn.Module], None] | None, check_callable] = None

    @property
    def given(self) -> set[str]:
        """The fields that differ from their defaults."""
        default = Recipe()
        return {name for name, value in vars(self).items() if value != getattr(default, name)}
