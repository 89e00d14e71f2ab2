"""nnU-Net v2's own fingerprint, planner, preprocessing, network, loss, augmentation and predictor, against the clock.

It is given scans that are already on an even grid, since its own resampling would take minutes of the budget. This
module is imported only in the environment of `environment.py`.
"""

import json
import multiprocessing.pool
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import nibabel as nib
import numpy as np
import torch
from nnunetv2.experiment_planning.dataset_fingerprint.fingerprint_extractor import DatasetFingerprintExtractor
from nnunetv2.experiment_planning.experiment_planners.default_experiment_planner import ExperimentPlanner
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.preprocessing.normalization.default_normalization_schemes import CTNormalization
from nnunetv2.preprocessing.preprocessors.default_preprocessor import DefaultPreprocessor
from nnunetv2.training.nnUNetTrainer.variants.data_augmentation.nnUNetTrainerNoMirroring import (
    nnUNetTrainerNoMirroring,
)
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

from benchmarks.compare.job import Job
from benchmarks.compare.methods import NnUNetSettings
from benchmarks.compare.volumes import LoadedScan, load_peer, load_volumes, progress_of_steps, save_peer, segmenter
from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.scan import Scan
from monai_cylindrical.training.budget import Budget

_DATASET, _CONFIGURATION = "Dataset001_Comparison", "3d_fullres"
_NORMS = {"batch": "torch.nn.BatchNorm3d", "instance": "torch.nn.InstanceNorm3d"}
_INTENSITY_SAMPLES = 10**6  # it would draw 10**8, far more than there are voxels in the organs


class _Planner(ExperimentPlanner):
    """It starts from a patch of at most the scans' median shape, so a smaller shape stands in for that."""

    def __init__(self, settings: NnUNetSettings) -> None:
        super().__init__(_DATASET, overwrite_target_spacing=[float(settings.voxel_mm)] * 3, suppress_transpose=True)
        self.UNet_base_num_features, self.lowres_creation_threshold, self._settings = settings.features, 0, settings

    def get_plans_for_configuration(self, spacing: Any, median_shape: Any, *others: Any) -> dict:
        plan = super().get_plans_for_configuration(spacing, np.minimum(median_shape, self._settings.patch), *others)
        plan["architecture"]["arch_kwargs"]["norm_op"] = _NORMS[self._settings.norm]
        return plan | {"batch_size": self._settings.batch}


def train(job: Job) -> int:
    budget, settings = Budget(job.minutes), NnUNetSettings(**job.settings)
    np.random.seed(job.seed)
    torch.manual_seed(job.seed)
    os.environ.update({f"nnUNet_{kind}": str(job.folder / kind) for kind in ("raw", "preprocessed", "results")})
    scans = load_volumes(job)
    dataset = _write_dataset(job, scans, job.folder / "raw" / _DATASET)
    plans = _plan_and_preprocess(settings, job.folder / "preprocessed" / _DATASET)

    os.environ.update(nnUNet_n_proc_DA="0")  # workers would take more cores than the other methods have
    trainer = nnUNetTrainerNoMirroring(
        plans | {"continue_training": False}, _CONFIGURATION, "all", dataset, torch.device("cpu")
    )
    trainer.initial_lr, trainer.oversample_foreground_percent = settings.learning_rate, settings.foreground
    trainer.initialize()
    trainer.network.to(memory_format=torch.channels_last_3d).train()
    if settings.optimizer == "adamw":
        trainer.optimizer = torch.optim.AdamW(
            trainer.network.parameters(),
            settings.learning_rate,
            (0.9, 0.98),
            weight_decay=trainer.weight_decay,
            fused=True,
        )
        trainer.lr_scheduler.optimizer = trainer.optimizer
    (batches, _), steps = trainer.get_dataloaders(), 0
    for progress in progress_of_steps(budget):
        trainer.lr_scheduler.step(progress * trainer.num_epochs)
        trainer.train_step(next(batches))
        steps += 1
    save_peer(job, scans, weights=trainer.network.state_dict(), plans=plans, dataset=dataset)
    return steps


def load(job: Job) -> Callable[[Scan], np.ndarray]:
    saved = load_peer(job)
    plans, trainer = PlansManager(saved["plans"]), nnUNetTrainerNoMirroring
    configuration = plans.get_configuration(_CONFIGURATION)
    network = trainer.build_network_architecture(plans, configuration, 1, len(job.classes) + 1, False)
    network.load_state_dict(saved["weights"])
    network.to(memory_format=torch.channels_last_3d)
    predictor = nnUNetPredictor(job.settings["tile_step"], device=torch.device("cpu"), allow_tqdm=False)
    predictor.manual_initialization(network, plans, configuration, None, saved["dataset"], trainer.__name__, None)
    normalisation = CTNormalization(False, plans.foreground_intensity_properties_per_channel["0"])

    def logits(levels: torch.Tensor) -> torch.Tensor:
        image = torch.from_numpy(normalisation.run(_image(levels).T))  # its readers reverse the axes
        return predictor.predict_sliding_window_return_logits(image[None]).permute(0, 3, 2, 1)

    return segmenter(job, saved, logits)


def _image(levels: torch.Tensor) -> np.ndarray:
    """Never 0, which it would crop away in training. It normalises by the data, so the unit does not matter."""
    return levels.numpy().astype(np.float32) + 1


def _write_dataset(job: Job, scans: Sequence[LoadedScan], folder: Path) -> dict[str, Any]:
    ignore, affine = len(job.classes) + 1, np.diag([*[job.settings["voxel_mm"]] * 3, 1])
    for number, scan in enumerate(scans):
        labels = scan.labelled.labels.numpy()
        files = {
            folder / "imagesTr" / f"scan{number}_0000.nii": _image(scan.labelled.prepared.image),
            folder / "labelsTr" / f"scan{number}.nii": np.where(labels == UNLABELLED, ignore * job.sparse, labels),
        }
        for path, voxels in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            nib.save(nib.Nifti1Image(voxels, affine), path)
    ids = {
        name: channel for channel, name in enumerate(["background", *job.classes.values(), *["ignore"] * job.sparse])
    }
    dataset = {"channel_names": {"0": "CT"}, "labels": ids, "numTraining": len(scans), "file_ending": ".nii"}
    dataset["overwrite_image_reader_writer"] = "NibabelIO"
    (folder / "dataset.json").write_text(json.dumps(dataset))
    return dataset


def _plan_and_preprocess(settings: NnUNetSettings, folder: Path) -> dict[str, Any]:
    """On threads, because each process that it would start takes seconds to import it again."""
    threads = torch.get_num_threads()
    with patch("multiprocessing.get_context", lambda _: SimpleNamespace(Pool=multiprocessing.pool.ThreadPool)):
        extractor = DatasetFingerprintExtractor(_DATASET, threads)
        extractor.num_foreground_voxels_for_intensitystats = _INTENSITY_SAMPLES
        extractor.run()
        planner = _Planner(settings)
        planner.plan_experiment()
        DefaultPreprocessor(verbose=False).run(_DATASET, _CONFIGURATION, planner.plans_identifier, threads)
    torch.set_num_threads(threads)
    return json.loads((folder / f"{planner.plans_identifier}.json").read_text())
