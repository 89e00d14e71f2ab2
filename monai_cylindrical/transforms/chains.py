"""Running a config's transforms, and telling which of them inference needs."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from monai.data import Dataset
from monai.transforms import Compose, LoadImaged, MapTransform, OneOf, RandomizableTrait, RandomOrder, SomeOf
from torch import nn

from monai_cylindrical.errors import InputError, TransformError, cause_of, first_line, is_bug_in_own_code
from monai_cylindrical.transforms.alignment import Landmarks, is_scan
from monai_cylindrical.transforms.images import plain
from monai_cylindrical.transforms.load import LoadLabeld

Step = Callable[[Any], Any]


def as_steps(transform: Any) -> list[Step]:
    """A transform, a list or nested `Compose`s as one flat list."""
    if transform is None:
        return []
    if type(transform) is Compose:
        return as_steps(transform.transforms)
    if isinstance(transform, list | tuple):
        return [step for each in transform for step in as_steps(each)]
    if not callable(transform):
        raise InputError(f"expected a transform, but got {transform!r}")
    return [transform]


def transform_of(dataset: Any) -> Any:
    """Of a config's data set. We run it and keep what can be kept, so another class's own ways would be ignored."""
    if type(dataset) is not Dataset:
        raise InputError(f"expected the data set to be MONAI's plain Dataset, but got {type(dataset).__name__}")
    return dataset.transform


def run_steps(steps: Iterable[Step], data: Mapping[str, Any]) -> dict[str, Any]:
    """A library's failure becomes one line that names the step, and the user's own a `TransformError`."""
    for step in steps:
        name, library = f"the transform {type(step).__name__}", type(step).__module__.partition(".")[0]
        # Ours keep the affine true, and MONAI's random warps are meant to move the anatomy within it.
        trusted = library == "monai_cylindrical" or (library == "monai" and is_random(step))
        landmarks = Landmarks(data["image"]) if not trusted and is_scan(data.get("image")) else None
        image = data.get("image")
        try:
            # Lazy resampling would leave a step pending, which ours do not look for.
            data = step(data, lazy=False) if getattr(step, "lazy", False) else step(data)  # type: ignore[call-arg]
        except Exception as error:
            if isinstance(cause := cause_of(error), InputError):
                raise cause from None
            if is_bug_in_own_code(cause) or library not in ("monai", "monai_cylindrical", "builtins"):
                raise TransformError(f"{name} failed: {first_line(error)}") from cause
            raise InputError(f"{name} failed: {first_line(error)}") from error
        if not isinstance(data, Mapping):
            raise InputError(f"{name} must give one dictionary, not {type(data).__name__}")
        if not trusted and is_for_labels(step) and not is_random(step) and data.get("image") is not image:
            raise InputError(f"{name} changes the image, so inference needs it too: name image among its keys")
        if landmarks and is_scan(data.get("image")) and (fault := landmarks.misplaced_in(data["image"])):
            raise InputError(
                f"{name} {fault} but not the affine, so the label map would be misplaced or its sides swapped:"
                " use MONAI's Orientationd, SpatialCropd or Spacingd"
            )
    return dict(data)


def is_random(step: Step) -> bool:
    """MONAI marks every `Compose` as random, so one of the user's own goes by what it holds."""
    if not isinstance(step, Compose) or isinstance(step, OneOf | RandomOrder | SomeOf):
        return isinstance(step, RandomizableTrait)
    if type(step).randomize is not Compose.randomize:
        return True
    if len(kinds := set(map(is_random, step.transforms))) > 1:
        raise InputError(f"{type(step).__name__} holds random transforms and others, which inference needs: part them")
    return kinds == {True}


def is_for_labels(step: Step) -> bool:
    return set(getattr(step, "keys", None) or ["image"]) <= {"label", "pole_labels"}


def without_random(transform: Any) -> list[Step]:
    """For validation. Random transforms are augmentation, which only training has."""
    return [step for step in as_steps(transform) if not is_random(step)]


def changing_the_image(transform: Any) -> list[Step]:
    """The steps that a model comes to depend on: not the loaders, the random ones, or those for labels alone."""
    steps = (step for step in without_random(transform) if not isinstance(step, LoadImaged | LoadLabeld))
    return [step for step in steps if not is_for_labels(step)]


def for_inference(transform: Any) -> list[Step]:
    """`changing_the_image`, where a step that also names the label does without it."""
    steps = changing_the_image(transform)
    for step in steps:
        if isinstance(step, MapTransform) and "label" in step.keys:
            step.allow_missing_keys = True
        elif isinstance(step, Compose):
            for inner in step.transforms:
                for_inference(inner)
    return steps


class PatchTransform(nn.Module):
    """Dictionary transforms as the first layer of a model, so that inference gives its network what training did."""

    def __init__(self, steps: Iterable[Step]) -> None:
        super().__init__()
        self.steps = list(steps)

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        return plain(run_steps(self.steps, {"image": patches})["image"]).to(patches)

    def check(self, patch_shape: tuple[int, ...]) -> None:
        """Refuse steps under which a pole's class would depend on the other poles of its batch."""
        patches = torch.rand((3, *patch_shape), generator=torch.Generator().manual_seed(0))
        patches[2] = patches[2] / 2 + 1
        alone, among = self(patches[:2].clone()), self(patches)[:2]
        if alone.shape != among.shape or not torch.allclose(alone, among, atol=1e-4):
            raise InputError(
                "a transform on the patches mixes them, which inference cannot repeat: MONAI takes each patch for a"
                " channel, so set channel_wise"
            )
