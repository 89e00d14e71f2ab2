from itertools import permutations, product

import nibabel as nib
import numpy as np
import pytest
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
    assert "".join(text for text, x, _ in sorted(letters, key=lambda item: item[1:])) == "RAPLRSIL"


@pytest.mark.parametrize(("name", "kind"), [("x.png", "PNG"), ("x.jpg", "JPEG")])
def test_an_empty_result_with_any_class_name_still_gets_a_picture(tmp_path, name, kind):
    scan, labels = blocks()
    write_preview(tmp_path / name, prediction_of(0 * labels, {1: "肝\n\x00"}), scan)
    with Image.open(tmp_path / name) as picture:
        assert picture.format == kind
        assert np.asarray(picture)[100:280, 100:280].std() > 10
