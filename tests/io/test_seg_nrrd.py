import nrrd
import numpy as np
import SimpleITK as sitk

from monai_cylindrical.io.seg_nrrd import write_seg_nrrd
from monai_cylindrical.scan import Scan
from tests.stand_in import blocks, prediction_of

TILTED = np.array([[0, -2, 0, 9], [1.5, 0, 0.75, 8], [0, 0, 3, 7], [0, 0, 0, 1.0]])


def test_pynrrd_reads_the_voxels_the_grid_and_the_segments(tmp_path):
    _, labels = blocks()
    prediction = prediction_of(labels, {1: "left kidney", 2: "right kidney", 5: "cyst"})
    write_seg_nrrd(tmp_path / "x.seg.nrrd", prediction, Scan(labels, TILTED))
    voxels, header = nrrd.read(str(tmp_path / "x.seg.nrrd"))
    np.testing.assert_array_equal(voxels, labels)
    assert header["space"] == "left-posterior-superior"
    np.testing.assert_array_equal(header["space directions"], [[0, -1.5, 0], [2, 0, 0], [0, -0.75, 3]])
    np.testing.assert_array_equal(header["space origin"], [-9, -8, 7])
    segments = [[header[f"Segment{i}_{key}"] for key in ("Name", "LabelValue", "Extent")] for i in range(3)]
    assert segments == [
        ["left kidney", "1", "6 11 8 12 4 8"],
        ["right kidney", "2", "26 33 9 14 6 11"],
        ["cyst", "5", "0 -1 0 -1 0 -1"],
    ]
    colours = np.array([header[f"Segment{i}_Color"].split() for i in range(3)], float)
    assert len(np.unique(colours, axis=0)) == 3 and colours.max() <= 1


def test_itk_reads_awkward_names_back_and_they_cannot_break_the_header(tmp_path):
    scan, labels = blocks()
    write_seg_nrrd(tmp_path / "x.seg.nrrd", prediction_of(labels, {1: "a\n\nsizes: 1", 2: "rein\\n:=é"}), scan)
    image = sitk.ReadImage(tmp_path / "x.seg.nrrd")
    assert [image.GetMetaData(f"Segment{i}_Name") for i in range(2)] == ["a  sizes: 1", "rein\\n:=é"]
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image).T, labels)
