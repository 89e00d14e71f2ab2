import numpy as np
import pytest
from PIL import Image

from monai_cylindrical.cli import main
from monai_cylindrical.geometry.cylinder import algorithm_1, as_nest
from monai_cylindrical.reports.cylinders import cylinder_figure
from monai_cylindrical.scan import Scan
from monai_cylindrical.window import Window
from tests.tiny import NEST, ORIENTATIONS, phantom, reordered


@pytest.mark.parametrize("orientation", [ORIENTATIONS[0], ORIENTATIONS[29]])
def test_a_pole_in_the_left_kidney_is_drawn_on_the_side_marked_l(orientation):
    scan, labels = phantom()
    labels = reordered(Scan(labels, scan.ras_from_ijk), orientation).voxels
    pole = np.argwhere(labels == 1).mean(axis=0).astype(int)
    axial, coronal, *patches = cylinder_figure(reordered(scan, orientation), as_nest(NEST), Window(), pole).axes
    for view in (axial, coronal):
        across = view.transLimits.transform(view.lines[0].get_xydata())[0, 0]
        assert min(view.texts, key=lambda text: abs(text.get_position()[0] - across)).get_text() == "L"
        assert np.abs(view.collections[-1].get_offsets().mean(axis=0) - view.lines[0].get_xydata()).max() < 0.5
    assert patches[0].images[0].get_array().mean() > Window().unit(100)


def test_the_paper_s_cylinder_can_be_drawn():
    assert cylinder_figure(phantom()[0], algorithm_1((32, 32)), Window()).axes[2].images[0].get_size() == (160, 32)


def test_the_command_writes_a_picture_and_refuses_a_pole_outside(phantom_data, tmp_path):
    command = ["draw", str(phantom_data / "images/phantom0.nii.gz"), "-o", str(tmp_path / "a.png")]
    main(command)
    assert Image.open(tmp_path / "a.png").format == "PNG"
    with pytest.raises(SystemExit, match="outside"):
        main([*command, "--pole", "0", "0", "28"])
