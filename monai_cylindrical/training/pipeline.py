"""A config's `train#preprocessing` and `validate#preprocessing`, divided by how often each step runs."""

from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import RandAxisFlipd, RandFlipd, Randomizable

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.cylinder import Nest
from monai_cylindrical.sampling.labelled_scan import Augmenter, NoAugmentation
from monai_cylindrical.transforms import (
    BuildPyramidd,
    CylindricalTransformd,
    LoadLabeld,
    RandCylindricalTransformd,
    RandPolesd,
)
from monai_cylindrical.transforms.chains import Step, as_steps, changing_the_image, is_random, run_steps
from monai_cylindrical.transforms.images import check_place_is_known, check_shows_in
from monai_cylindrical.window import AnyWindow

Data = dict[str, Any]

_MIRRORS = "{} mirrors the patient, but a left organ would keep its label: leave it out, and see recipe#mirror"


class ScanSteps:
    """From a case to its pyramid.

    Attributes:
        once, afresh: the steps before the pyramid, up to the first random one and from it on.
        after: the steps after the pyramid.
    """

    def __init__(self, transform: Any, name: str) -> None:
        steps = as_steps(transform)
        _refuse_random_flips(steps)
        loader, at = _place(steps, LoadLabeld, name), _place(steps, BuildPyramidd, name)
        self.pyramid: BuildPyramidd = steps[at]  # type: ignore[assignment]
        if loader > at or (self.pyramid.keys, self.pyramid.label_key) != (("image",), "label"):
            raise InputError(f"{name}: expected LoadLabeld, and then BuildPyramidd with keys: image, label_key: label")
        self.once = list(takewhile(lambda step: not is_random(step), steps[:at]))
        self.afresh, self.after = steps[len(self.once) : at], steps[at + 1 :]

    @property
    def nest(self) -> Nest:
        return self.pyramid.transform.nest

    @property
    def window(self) -> AnyWindow | None:
        return self.pyramid.transform.window

    def settle(self, window: AnyWindow, block: tuple[int, ...], augmentation: Augmenter, device: torch.device) -> None:
        """Tell the pyramid what follows from the data, the network and the later steps."""
        build = self.pyramid.transform
        if build.block not in (block, (1, 1, 1)):
            raise InputError(f"BuildPyramidd: the network names a block of {block}, so leave block out")
        build.window, build.block = window, block
        build.augmentation, build.device = build.augmentation or augmentation, build.device or device

    def load(self, case: Mapping[str, Any]) -> Data:
        """As far as every epoch would get the same."""
        return run_steps(self.once, case)

    def build(self, loaded: Data) -> Data:
        """What `load` gave, as a pyramid. Random steps work on a copy."""
        if self.afresh:
            loaded = loaded | {key: loaded[key].clone() for key in ("image", "label")}
        for step in self.afresh:
            loaded = _augmented(step, loaded) if is_random(step) else run_steps([step], loaded)
        check_place_is_known(loaded["image"])
        if changing_the_image([self.once, self.afresh]):
            check_shows_in(self.window, loaded["image"])
        return run_steps([self.pyramid], loaded)


class TrainingSteps(ScanSteps):
    """And from the pyramid to examples, many at a time.

    Attributes:
        on_patches: the steps after the cylindrical transform.
    """

    def __init__(self, transform: Any, name: str) -> None:
        super().__init__(transform, name)
        cylinders = _place(self.after, (RandCylindricalTransformd, CylindricalTransformd), f"{name} after the pyramid")
        poles = _place(self.after[:cylinders], RandPolesd, f"{name} between the pyramid and the cylinders")
        self.poles = self.after[poles].transform  # type: ignore[attr-defined]
        self.augmentation = getattr(self.after[cylinders].transform, "augmentation", NoAugmentation())  # type: ignore[attr-defined]
        self.on_patches = self.after[cylinders + 1 :]

    def seed(self, seed: int) -> None:
        steps: list[Any] = [step for step in (*self.afresh, *self.after) if isinstance(step, Randomizable)]
        for step, own in zip(steps, np.random.SeedSequence(seed).generate_state(len(steps)), strict=True):
            step.set_random_state(int(own))

    def examples(self, built: Data) -> Data:
        return run_steps(self.after, built)


def _augmented(step: Step, data: Data) -> Data:
    """MONAI notes a random turn or zoom in the affine, by which the pyramid would undo it. So that is put back."""
    check_place_is_known(data["image"])
    before = data["image"].affine.clone()
    data = run_steps([step], data)
    image, label = data["image"], data["label"]
    check_place_is_known(image)
    if torch.det(image.affine) * torch.det(before) < 0:
        raise InputError(_MIRRORS.format(type(step).__name__))
    # Otherwise only one of the two was moved, which the pyramid refuses.
    if isinstance(label, MetaTensor) and torch.allclose(image.affine, label.affine, atol=0.01):
        image.affine, label.affine = before, before.clone()
    return data


def _refuse_random_flips(steps: Iterable[Step]) -> None:
    """Before the first step of training, and also within a `OneOf` or its kin."""
    for step in steps:
        if isinstance(step, RandFlipd | RandAxisFlipd):
            raise InputError(_MIRRORS.format(type(step).__name__))
        _refuse_random_flips(getattr(step, "transforms", ()))


def _place(steps: list[Step], kinds: type | tuple[type, ...], where: str) -> int:
    places = [index for index, step in enumerate(steps) if isinstance(step, kinds)]
    if len(places) != 1:
        names = " or ".join(kind.__name__ for kind in (kinds if isinstance(kinds, tuple) else [kinds]))
        raise InputError(f"{where}: expected one {names}, but found {len(places)}")
    return places[0]
