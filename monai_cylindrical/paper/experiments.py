"""Each experiment as the configs that it lays over `train.yaml`."""

from dataclasses import dataclass
from pathlib import Path

from monai.bundle import ConfigParser

from monai_cylindrical.bundle_support.configs import read_config
from monai_cylindrical.errors import InputError
from monai_cylindrical.model_file.shipped import shipped_bundle
from monai_cylindrical.settings import unknown

_ARCHITECTURES = {"alexnet": "AlexNet", "googlenet": "GoogLeNet", "vgg19": "VGG-19"}


@dataclass(frozen=True)
class Experiment:
    """`layers` are config files, and `architecture` is set last. `name` is also that of its folder."""

    name: str
    title: str
    layers: tuple[Path, ...] = ()
    architecture: str | None = None

    def config(self, *, reduced: bool = False) -> ConfigParser:
        """Not yet resolved, so that it may still be changed. Only the paper's experiments can be reduced."""
        layers = [_shipped("train"), *self.layers]
        if reduced and self.architecture:
            smaller = _shipped("paper_fcn_reduced" if _shipped("paper_fcn") in layers else "paper_reduced")
            layers.insert(len(layers) - (layers[-1] == _shipped("paper_imagenet")), smaller)
        config = read_config(layers)
        if self.architecture:
            config["architecture"] = self.architecture
        return config


def experiments() -> dict[str, Experiment]:
    """Ours, and then the paper's."""
    found = [Experiment("default", "Default")]
    for mined in (False, True):
        for architecture in ("alexnet", "googlenet"):
            name = f"clt-{architecture}{'-mined' * mined}"
            title = f"CLT-{_ARCHITECTURES[architecture]}{' (our poles)' * mined}"
            layers = ["paper", *["paper_mined"] * mined]
            found.append(Experiment(name, title, tuple(map(_shipped, layers)), architecture))
    for augmented in (False, True):
        for architecture, pretrained in [*((each, False) for each in _ARCHITECTURES), ("vgg19", True)]:
            name = f"fcn-{architecture}{'p' * pretrained}{'-augmented' * augmented}"
            title = f"FCN-{_ARCHITECTURES[architecture]}{'P' * pretrained}{' (augmented)' * augmented}"
            layers = ["paper", "paper_fcn", *["paper_augmented"] * augmented, *["paper_imagenet"] * pretrained]
            found.append(Experiment(name, title, tuple(map(_shipped, layers)), architecture))
    return {each.name: each for each in found}


def find_experiment(given: str | Path) -> Experiment:
    """By its name, or from config files of the user's own, joined by commas and named after the last."""
    known, layers = experiments(), tuple(map(Path, str(given).split(",")))
    if str(given) in known:
        return known[str(given)]
    if not all(path.suffix in (".yaml", ".yml", ".json") for path in layers):
        raise InputError(unknown("experiment", str(given), list(known)))
    if missing := [path for path in layers if not path.is_file()]:
        raise InputError(f"{missing[0]}: no such file")
    if layers[-1].stem in known:
        raise InputError(f"{layers[-1]}: an experiment of the bundle has that name, so rename the file")
    return Experiment(layers[-1].stem, layers[-1].stem, layers)


def _shipped(name: str) -> Path:
    return shipped_bundle() / "configs" / f"{name}.yaml"
