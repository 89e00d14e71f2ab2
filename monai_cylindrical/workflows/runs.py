"""Training, inference and evaluation as the objects that a bundle is expected to have."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai.data import Dataset
from monai.handlers import CheckpointLoader

from monai_cylindrical.batch.evaluation import evaluate
from monai_cylindrical.batch.run import segment
from monai_cylindrical.datasets.patients import keep_patients_together
from monai_cylindrical.errors import InputError, exit_on_input_error
from monai_cylindrical.model import Model
from monai_cylindrical.model_file.shipped import shipped_bundle
from monai_cylindrical.packing.metadata import bundle_classes
from monai_cylindrical.settings import check_flag
from monai_cylindrical.training.run import make_trainer
from monai_cylindrical.training.trainer import PoleTrainer
from monai_cylindrical.workflows.options import text, typed_options


@exit_on_input_error()
def network(path: Path) -> Model:
    """On the CPU. Whoever asks for it moves it."""
    return Model.load(path, "cpu")


@exit_on_input_error()
def trainer(
    dataset: Dataset,
    val_dataset: Dataset,
    bundle_root: Any,
    max_epochs: int | None,
    train_handlers: Sequence[Any],
    **settings: Any,
) -> PoleTrainer:
    """`make_trainer`, where cases that are listed in the two data sets take the place of the folders.

    MONAI Label lists the cases and names no output folder: it expects the bundle's own model to change. If there is
    one already, it adds a `CheckpointLoader` for it.
    """
    for name in ("dataset_dir", "val_dir", "output_dir", "start_from"):
        settings[name] = text(name, settings[name])
    if (typed := typed_options().get("classes")) is not None and not typed.startswith(("[", "{")):
        settings["classes"] = text("classes", settings["classes"])
    if len(dataset):
        settings["dataset_dir"] = list(dataset.data)
    if len(val_dataset) or (len(dataset) and not settings["val_dir"]):
        settings["val_dir"] = list(val_dataset.data)
    if len(dataset) and len(val_dataset) and not settings["output_dir"]:
        settings["dataset_dir"], settings["val_dir"] = keep_patients_together(dataset.data, val_dataset.data)
    handlers = [handler for handler in train_handlers if not isinstance(handler, CheckpointLoader)]
    if loaders := [handler for handler in train_handlers if isinstance(handler, CheckpointLoader)]:
        settings["start_from"] = loaders[0].load_path
    if bundle_root := text("bundle_root", bundle_root):
        settings["default_classes"] = bundle_classes(Path(bundle_root))
        models = Path(bundle_root) / "models"
        if len(dataset) and not settings["output_dir"] and (loaders or not (models / "model.pt").exists()):
            if models.resolve() == (shipped_bundle() / "models").resolve():
                raise InputError("this would replace the shipped model: train a copy (monai-cylindrical copy-bundle)")
            settings |= {"output_dir": models, "overwrite": True}
    return make_trainer(epochs=max_epochs, train_handlers=handlers, **settings)


@exit_on_input_error()
def run_training(trainer: PoleTrainer) -> None:
    try:
        trainer.run()
    except KeyboardInterrupt:
        raise SystemExit(130) from None


class Inference:
    """`segment` on the images that `dataset` lists, or else on `dataset_dir`."""

    @exit_on_input_error()
    def __init__(
        self, dataset: Dataset, dataset_dir: Any, output_dir: Any, model: Path, device: Any, **outputs: Any
    ) -> None:
        self.inputs = [case["image"] for case in dataset.data] or text("dataset_dir", dataset_dir)
        self.output_dir, self.model = text("output_dir", output_dir), model
        self.device, self.outputs = device, outputs

    @exit_on_input_error()
    def run(self) -> None:
        _require(dataset_dir=self.inputs, output_dir=self.output_dir)
        outputs = {name: check_flag(name, wanted) for name, wanted in self.outputs.items()}
        segment(self.inputs, self.output_dir, model=self.model, device=self.device and str(self.device), **outputs)


class Evaluation:
    """`evaluate` on a labelled data set."""

    @exit_on_input_error()
    def __init__(self, dataset_dir: Any, output_dir: Any, model: Path, device: Any) -> None:
        self.dataset_dir, self.output_dir = text("dataset_dir", dataset_dir), text("output_dir", output_dir)
        self.model, self.device = model, device

    @exit_on_input_error()
    def run(self) -> None:
        _require(dataset_dir=self.dataset_dir, output_dir=self.output_dir)
        evaluate(self.dataset_dir, self.output_dir, model=self.model, device=self.device and str(self.device))


def _require(**options: Any) -> None:
    if missing := [f"--{name}" for name, value in options.items() if not value]:
        raise InputError(f"pass {' and '.join(missing)}")
