"""Running MONAI's bundle commands in the test's own process."""

import logging
import runpy
import sys
import warnings
from contextlib import contextmanager
from unittest.mock import patch

import nibabel as nib
import numpy as np

CONFIGS = {"training": "train.yaml", "inference": "inference.yaml", "evaluation": "evaluate.yaml"}


@contextmanager
def contained():
    """MONAI applies the bundle's logging.conf and extends `sys.path`, which other tests must not inherit."""
    loggers = [logging.getLogger(name) for name in (None, "monai_cylindrical")]
    before = [(logger.level, logger.handlers[:]) for logger in loggers]
    try:
        with patch.object(sys, "path", sys.path[:]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "parsing config_file")
            yield
    finally:
        for logger, (level, handlers) in zip(loggers, before, strict=True):
            logger.setLevel(level)
            logger.handlers = handlers


def monai_bundle(*words):
    """`python -m monai.bundle WORDS`, through Fire."""
    with contained(), patch.object(sys, "argv", ["", *map(str, words)]):
        runpy.run_module("monai.bundle", run_name="__main__", alter_sys=True)


def run(bundle, run_id, *words):
    monai_bundle("run", run_id, "--config_file", bundle / "configs" / CONFIGS[run_id], *words)


def voxels(path):
    return np.asarray(nib.load(path).dataobj)
