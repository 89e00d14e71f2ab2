"""The two timed stages of a run. Each has a fresh process, and its clock starts after the imports."""

import time
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

from benchmarks.compare.job import Job
from monai_cylindrical.io.read import read_scan
from monai_cylindrical.io.write import write_label_map


def train(module: str, job: Job) -> tuple[int, float]:
    """The steps, and the seconds from the first file read to the model written."""
    import torch

    method = import_module(module)
    import_module("monai_cylindrical.bundle_support.workflows")
    torch.optim.SGD([torch.zeros(1)])  # the first optimiser imports torch's compiler
    started = time.perf_counter()
    return method.train(job), time.perf_counter() - started


def segment(module: str, job: Job, outputs: Mapping[str, Path]) -> list[float]:
    """The seconds from each scan's file to its label map's."""
    labels_of, seconds = import_module(module).load(job), []
    for image, output in outputs.items():
        started = time.perf_counter()
        scan = read_scan(image, job.modality)
        write_label_map(output, labels_of(scan), scan)
        seconds.append(time.perf_counter() - started)
    return seconds
