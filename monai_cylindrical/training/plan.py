"""A training run's options, checked and settled. The config builds its transforms and network from this."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import nn
from torch.optim import Optimizer

from monai_cylindrical.classes import Names
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.layouts import Source
from monai_cylindrical.datasets.sources import Sources
from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.cylinder import Nest, default_nest
from monai_cylindrical.geometry.poles import PoleSampler
from monai_cylindrical.model import Model, needs_its_bundle
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.model_file.shipped import model_path
from monai_cylindrical.networks import make_network, spelled_out
from monai_cylindrical.runtime.device import choose_device
from monai_cylindrical.runtime.ranks import Ranks
from monai_cylindrical.sampling.augmentation import as_augmentation
from monai_cylindrical.sampling.labelled_scan import Augmenter
from monai_cylindrical.settings import build, check_flag, check_modality, check_range
from monai_cylindrical.training import budget
from monai_cylindrical.training.batches import poles_a_draw
from monai_cylindrical.training.folder import RunFolder
from monai_cylindrical.training.recipe import Recipe
from monai_cylindrical.training.split import split_as_recorded
from monai_cylindrical.training.starting import same_classes
from monai_cylindrical.training.unlabelled import find_unlabelled
from monai_cylindrical.window import AnyWindow, ScanWindow

_LEARNING_RATE, _FINE_TUNING_RATE = 0.012, 0.001
# These fields of the recipe act only through the config, which may have been given other parts.
_THROUGH_CONFIG = {"nest", "window", "poles", "mistakes", "augmentation", "network"}
_THROUGH_CONFIG |= {"optimizer", "learning_rate", "weight_decay"}


class Plan:
    """`bundle/configs/train.yaml` has each option's default, and docs/training.md its meaning. No scan is read yet.

    Attributes:
        start: the model of `start_from`.
        earlier: the model whose cylinders and network the run must keep: the checkpoint's, or else `start`.
        fine_tuning: `start` is already trained for these classes.
        network_settings: those of the network, if `network` has made it.
    """

    def __init__(
        self,
        *,
        dataset_dir: Source | None,
        val_dir: Source | None,
        val_fraction: float | None,
        unlabelled_dir: str | Path | Sequence[str | Path] | None,
        output_dir: str | Path | None,
        classes: Names | None,
        default_model: Path | None,
        modality: str | None,
        labelling: Labelling | Mapping[str, Any],
        minutes: float | None,
        start_from: str | Path | Model | None,
        resume: bool,
        overwrite: bool,
        seed: int,
        device: Any,
        recipe: Recipe | Mapping[str, Any] | None,
    ) -> None:
        self.started, self.minutes, self.ranks = budget.now(), minutes, Ranks()
        self.recipe, self.seed = build(Recipe, recipe, "recipe"), check_range("seed", seed, 0, 2**32, whole=True)
        self.device = choose_device(self.ranks.device(str(device) if device else None))
        self.start_path = None if start_from is None or isinstance(start_from, Model) else model_path(start_from)
        self.start = ModelFile.read(self.start_path) if self.start_path else getattr(start_from, "file", None)
        self.modality = check_modality(modality or (self.start.description.modality if self.start else "CT"))
        if not output_dir:
            raise InputError("nowhere to put the model: pass --output_dir")
        overwrite, resume = check_flag("overwrite", overwrite), check_flag("resume", resume)
        self.folder = RunFolder(output_dir, self.ranks, overwrite=overwrite, resume=resume)
        resumed = self.folder.resumed_model
        self.sources = Sources.find(
            dataset_dir,
            val_dir,
            classes=classes,
            resumed=resumed.description.classes if resumed else None,
            start=self.start,
            default_model=default_model,
            labelling=build(Labelling, labelling, "labelling"),
            val_fraction=val_fraction,
            seed=seed,
            modality=self.modality,
        )
        self.classes, self.labelling = self.sources.classes, self.sources.labelling
        if resumed and val_dir is None and val_fraction is None:
            self.sources = split_as_recorded(self.sources, resumed.record)
        self.unlabelled = find_unlabelled(unlabelled_dir, self.sources, seed) if unlabelled_dir else []
        self.earlier = self.folder.resumed_model or self.start
        self.fine_tuning = bool(self.start and same_classes(self.start.description.classes, self.classes))
        self.network_settings: dict[str, Any] | None = None
        self._network: nn.Module | None = None
        self._taken: set[str] = set()
        self._check()

    @property
    def nest(self) -> Nest:
        return self._take("nest") or (self.earlier.description.nest if self.earlier else default_nest())

    @property
    def window(self) -> AnyWindow | None:
        """None leaves it to the training scans. Other organs than a starting model's may lie outside its window."""
        kept = self.earlier.description.window if self.earlier and self.keeps_description else None
        return self._take("window") or kept or (ScanWindow() if self.modality == "MR" else None)

    @property
    def keeps_description(self) -> bool:
        return self.fine_tuning or bool(self.folder.resumed)

    @property
    def poles(self) -> PoleSampler:
        return self._take("poles")

    @property
    def poles_a_draw(self) -> int:
        return poles_a_draw(self.recipe.nest or default_nest(), self.recipe.batch)

    @property
    def mistakes(self) -> float:
        return self._take("mistakes")

    @property
    def augmentation(self) -> Augmenter:
        return as_augmentation(self._take("augmentation"), self.modality)

    @property
    def learning_rate(self) -> float:
        rate = self._take("learning_rate")
        return rate if rate is not None else _FINE_TUNING_RATE if self.fine_tuning else _LEARNING_RATE

    def network(self, nest: Nest) -> nn.Module:
        """The recipe's or the earlier model's, with random weights."""
        given = self._take("network") or {}
        if self.earlier and self.earlier.description.has_own_network:
            raise InputError(needs_its_bundle(self.earlier.description, self.start_path or self.folder.model_path))
        settings = self.earlier.description.network if self.earlier else spelled_out(given)
        if settings | given != settings:
            raise InputError(f"recipe#network differs from that of {self.earlier_name}: leave it out")
        self.network_settings, self._network = settings, make_network(settings, nest.patch_shape, len(self.classes) + 1)
        return self._network

    def optimizer(self, network: nn.Module) -> Optimizer:
        return self._take("optimizer")(network, self.learning_rate, self._take("weight_decay"))

    def has_made(self, network: nn.Module) -> bool:
        return network is self._network

    @property
    def earlier_name(self) -> str:
        return "the run to resume" if self.folder.resumed else "the model to start from"

    def check_recipe_is_used(self) -> None:
        if ignored := sorted(self.recipe.given & _THROUGH_CONFIG - self._taken):
            raise InputError(f"recipe#{ignored[0]} would have no effect, since the config has a part of its own there")

    def _take(self, field: str) -> Any:
        self._taken.add(field)
        return getattr(self.recipe, field)

    def _check(self) -> None:
        if self.earlier and (own := self.earlier.description.modality) != self.modality:
            raise InputError(f"{self.earlier_name} is for {own}, not {self.modality}")
        if self.recipe.keep is not None and not self.fine_tuning:
            raise InputError("recipe#keep is for fine-tuning: start from a model of the same classes")
        if self.recipe.initialize and self.start:
            raise InputError("give recipe#initialize or start_from, not both")
        self.folder.check_resumed("seed", self.seed, "the seed {}: resume it with the same")
        started = f"{'no' if self.start else 'a'} start_from: resume it with the same"
        self.folder.check_resumed("fine_tuned", bool(self.start), started)
