from itertools import permutations, product

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from monai_cylindrical.io.appearance import colour
from monai_cylindrical.reports.preview import VIEW_PIXELS, draw_preview, write_preview
from monai_cylindrical.scan import Scan
from tests.stand_in import blocks, prediction_of


def outline_centres(picture, label):
    """The (x, y) of a class's outline in the axial and the coronal view, from 0 to 1."""
    views = np.split((np.asarray(picture)[:VIEW_PIXELS] == colour(label)).all(axis=2), 2, axis=1)
    return np.array([np.argwhere(view).mean(axis=0)[::-1] / VIEW_PIXELS for view in views])


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_the_left_kidney_is_on_the_right_of_the_picture_in_any_axis_order(order):
    scan, labels = blocks()
    for flips in product((1, -1), repeat=3):
        orientation = np.transpose([order, flips])
        stored = nib.Nifti1Image(scan.voxels, scan.ras_from_ijk).as_reoriented(orientation)
        prediction = prediction_of(nib.apply_orientation(labels, orientation))
        picture = draw_preview(prediction, Scan(np.asarray(stored.dataobj), stored.affine))
        # In views 240 mm wide, the left block is 66 mm left, 33 mm behind and 28 mm below the centre.
        left, right = 0.5 + np.array([[(66, 33), (66, 28)], [(-60, 24), (-60, 8)]]) / 240
        np.testing.assert_allclose(outline_centres(picture, 1), left, atol=0.01)
        np.testing.assert_allclose(outline_centres(picture, 2), right, atol=0.01)


def test_the_letters_name_the_patients_sides(monkeypatch):
    scan, labels = blocks()
    drawn = []
    monkeypatch.setattr(ImageDraw.ImageDraw, "text", lambda _, xy, text, *args, **options: drawn.append((text, *xy)))
    draw_preview(prediction_of(labels), scan)
    letters = [item for item in drawn if len(item[0]) == 1]
    views = (sorted(view, key=lambda item: item[1:]) for view in (letters[:4], letters[4:8]))
    assert ["".join(text for text, *_ in view) for view in views] == ["RAPL", "RSIL"]


@pytest.mark.parametrize(("name", "kind"), [("x.png", "PNG"), ("x.jpg", "JPEG")])
def test_an_empty_result_with_any_class_name_still_gets_a_picture(tmp_path, name, kind):
    scan, labels = blocks()
    write_preview(tmp_path / name, prediction_of(0 * labels, {1: "肝\n\x00"}), scan)
    with Image.open(tmp_path / name) as picture:
        assert picture.format == kind
        assert np.asarray(picture)[100:280, 100:280].std() > 10


@settings(max_examples=6)
@given(st.integers(0, 999))
def test_each_of_thirteen_scattered_specks_is_visible_in_its_close_up(seed):
    scan, labels = blocks()
    labels[:] = 0
    labels.flat[np.random.default_rng(seed).choice(labels.size, 13, replace=False)] = range(1, 14)
    turned = Scan(scan.voxels, nib.affines.from_matvec(nib.eulerangles.euler2mat(seed, seed / 99) * (0.7, 0.7, 5)))
    prediction = prediction_of(labels, {label: f"organ {label}" for label in range(1, 15)})
    tiles = np.asarray(draw_preview(prediction, turned))[-4 * 192 :].reshape(4, 192, 4, 192, 3)
    for label in range(1, 14):
        row, column = divmod(label - 1, 4)
        assert (tiles[row, 30:, column] == colour(label)).all(axis=2).any()


def test_mr_looks_the_same_in_any_unit():
    scan, labels = blocks()
    dim, bright = (
        np.asarray(
            draw_preview(prediction_of(labels), Scan(scan.voxels + 1000, scan.ras_from_ijk, gain, modality="MR"))
        )
        for gain in (1 / 1024, 16)
    )
    np.testing.assert_array_equal(dim, bright)
    assert 150 < np.median(dim[100:280, 100:280]) < 240
