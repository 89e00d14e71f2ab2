from itertools import product

import numpy as np
import pytest

from benchmarks import paper_steps
from benchmarks.cubic_grids import nested_grids, plain_grid
from monai_cylindrical.datasets.layouts import find_dataset
from monai_cylindrical.geometry.cylinder import default_nest


def test_the_plain_grid_is_one_even_lattice_with_the_default_s_patch():
    nest = plain_grid(6)
    samples_mm = nest.offsets_ijk.reshape(-1, 3) * nest.voxel_mm
    assert set(map(tuple, samples_mm)) == set(product(range(-36, 36, 6), range(-30, 30, 6), range(-30, 30, 6)))
    assert nest.patch_shape == default_nest().patch_shape


def test_each_nested_grid_reaches_about_as_far_as_its_cylinder():
    grids, cylinders = (np.abs(nest.offsets_ijk).max(axis=1) for nest in (nested_grids(), default_nest()))
    np.testing.assert_allclose(grids, cylinders, rtol=0.25)


@pytest.mark.parametrize("name", ["nested", "grids"])
def test_a_step_s_model_samples_what_it_was_trained_on(phantom_data, monkeypatch, name):
    step = paper_steps.steps(6)[name]
    monkeypatch.setitem(paper_steps._STEPS, step.experiment, 2)
    model, _ = paper_steps.trained(step, find_dataset(phantom_data).cases[:1], "kidneys", 0)
    assert model.record["steps"] == 2
    np.testing.assert_array_equal(model.description.nest.offsets_ijk, step.recipe["nest"].offsets_ijk)
