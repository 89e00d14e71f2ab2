import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from monai_cylindrical.errors import InputError
from monai_cylindrical.scan import Scan
from monai_cylindrical.serving.page.display import Levels, header
from monai_cylindrical.serving.page.runs import nonzero_runs, runs_in, voxels_of

volumes = arrays(np.uint8, array_shapes(min_dims=3, max_dims=3, max_side=6), elements=st.sampled_from([0, 0, 1, 255]))


def written(runs, shape, elsewhere=0):
    flat = np.full(np.prod(shape), elsewhere)
    for start, length, value in runs:
        flat[start : start + length] = value
    return flat.reshape(shape, order="F")


@given(volumes, st.data())
def test_runs_cover_just_their_box(volume, data):
    np.testing.assert_array_equal(written(nonzero_runs(volume), volume.shape), volume)
    box = tuple(
        slice(first := data.draw(st.integers(0, n - 1)), data.draw(st.integers(first + 1, n))) for n in volume.shape
    )
    expected = np.full(volume.shape, -1)
    expected[box] = volume[box]
    np.testing.assert_array_equal(written(runs_in(volume, box), volume.shape, -1), expected)


def test_a_run_goes_on_into_the_next_row():
    voxels, values = voxels_of([2, 2, 7, 23, 1, 0], (3, 4, 2))
    assert (voxels.tolist(), values.tolist()) == ([[2, 0, 0], [0, 1, 0], [2, 3, 1]], [7, 7, 0])


@pytest.mark.parametrize("runs", [[0, 1], [-1, 1, 1], [0, 1, 256], [23, 2, 1], [0, 13, 1], [0, 10**30, 1]])
def test_a_stroke_that_is_no_part_of_a_slice_is_refused(runs):
    with pytest.raises(InputError, match="stroke"):
        voxels_of(runs, (3, 4, 2))


@pytest.mark.parametrize(
    ("dtype", "high", "error"), [("u1", 255, 0), ("i2", 3000, 0), ("u2", 65535, 2), ("i4", 3000, 0), ("f4", 0.01, 1e-6)]
)
def test_the_page_gets_a_scan_s_values_whatever_their_type(dtype, high, error):
    scan = Scan(np.linspace(0, high, 60).reshape(3, 4, 5).astype(dtype), np.eye(4), slope=2, intercept=-7)
    told = header(scan, levels := Levels.of(scan))
    sent = np.frombuffer(levels.slab(scan, 0, 3) + levels.slab(scan, 3, 3), "<i2").reshape(3, 4, 5, order="F")
    np.testing.assert_allclose(sent * told["slope"] + told["intercept"], scan.hounsfield(), atol=error, rtol=0)
