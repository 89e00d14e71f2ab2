import numpy as np
import pytest
import torch

from monai_cylindrical.bundle_support.training import train
from monai_cylindrical.model import Model
from monai_cylindrical.phantom import CLASSES
from tests.tiny import RECIPE, phantom, worst_dice

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_a_gpu_is_the_default_and_gives_the_cpu_s_labels(tiny_model_path):
    on_gpu, (scan, _) = Model.load(tiny_model_path), phantom(100)
    assert on_gpu.prepare(scan).sampler.pyramid.device.type == "cuda"
    assert worst_dice(on_gpu.predict(scan).labels, Model.load(tiny_model_path, "cpu").predict(scan).labels) > 0.995


def test_a_model_trained_on_a_gpu_segments_on_a_cpu(phantom_data, tmp_path):
    assert train(phantom_data, tmp_path, classes=CLASSES, epochs=40, recipe=RECIPE).device.type == "cuda"
    scan, truth = phantom(100)
    labels = Model.load(tmp_path / "model.pt", "cpu").predict(scan).labels
    assert labels.dtype == np.uint8
    assert worst_dice(labels, truth) > 0.8
