"""Running MONAI's bundle commands in the test's own process."""

import io
import logging
import runpy
import sys
import warnings
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from unittest.mock import patch

import nibabel as nib
import numpy as np
import pytest
import yaml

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
    """`python -m monai.bundle WORDS`, through Fire. What that would print of an error is given as a `SystemExit`."""
    with contained(), patch.object(sys, "argv", ["", *map(str, words)]), patch.object(sys, "excepthook", None):
        try:
            runpy.run_module("monai.bundle", run_name="__main__", alter_sys=True)
        except Exception as error:
            if sys.excepthook is None:
                raise
            # The frames of the test, and of this function, are not those of a user's file.
            error.__traceback__ = error.__traceback__.tb_next
            with redirect_stderr(printed := io.StringIO()):
                sys.excepthook(type(error), error, error.__traceback__)
            raise SystemExit(printed.getvalue().rstrip()) from error


def run(bundle, run_id, *words, overlay=None):
    """`overlay` is written to the working folder, and laid over the command's config."""
    configs = str(bundle / "configs" / CONFIGS[run_id])
    if overlay is not None:
        Path("overlay.yaml").write_text(yaml.safe_dump(overlay))
        configs = [configs, "overlay.yaml"]
    monai_bundle("run", run_id, "--config_file", configs, *words)


def refusal(*arguments, **options):
    """The one line with which `run` ends."""
    with pytest.raises(SystemExit) as stop:
        run(*arguments, **options)
    assert stop.value.code.startswith("error: ")
    assert "\n" not in stop.value.code
    return stop.value.code


def voxels(path):
    return np.asarray(nib.load(path).dataobj)
