"""Our method, through the calls that a user makes."""

from collections.abc import Callable

import numpy as np

import monai_cylindrical
from benchmarks.compare.job import Job
from monai_cylindrical.scan import Scan


def train(job: Job) -> int:
    """The steps behind the model that is kept."""
    model = monai_cylindrical.train(
        job.train,
        job.folder,
        val_dir=job.val,
        classes=job.classes,
        labelling={"labelled_slices_only": job.sparse, "other_labels": "background"},
        modality=job.modality,
        minutes=job.minutes,
        recipe=job.settings,
        seed=job.seed,
        device="cpu",
    )
    return model.record["steps"]


def load(job: Job) -> Callable[[Scan], np.ndarray]:
    model = monai_cylindrical.Model.load(job.model_path, "cpu")
    return lambda scan: model.predict(scan).labels
