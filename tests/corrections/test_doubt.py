import nibabel as nib
import numpy as np
import pytest

from monai_cylindrical.corrections.doubt import doubt_map, suggest_slices
from monai_cylindrical.corrections.overview import Overview
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.prediction import Prediction, Region
from tests.stand_in import blocks, prediction_of
from tests.tiny import ORIENTATIONS, reordered


def test_a_less_sure_prediction_has_more_doubt_and_one_that_finds_nothing_the_most():
    scan, labels = blocks()
    doubts = [suggest_slices(prediction_of(labels, probability=p), scan).doubt for p in (1, 0.9, 0.6)]
    assert doubts == pytest.approx([0, 0.1, 0.4], abs=0.001)
    nothing = suggest_slices(prediction_of(0 * labels), scan)
    assert (nothing.doubt, nothing.slices) == (1, [])


@pytest.mark.parametrize("orientation", ORIENTATIONS[::7])
def test_it_names_one_slice_in_each_doubtful_place_whatever_the_order_of_the_axes(orientation):
    scan, labels = blocks()
    probability = (labels == 2).astype(np.float32)
    probability[26:34, 9:15, 6], probability[26:34, 9:15, 7], probability[5:10, 5:10, 17] = 0.5, 0.7, 0.3
    heights_mm = [nib.affines.apply_affine(scan.ras_from_ijk, (0, 0, k))[2] for k in (6, 17)]
    probability = reordered(Scan(probability, scan.ras_from_ijk), orientation).voxels
    regions = {1: Region(np.s_[:, :, :], probability)}
    prediction = Prediction((probability > 0.5).astype(np.uint8), {1: "bean"}, regions)
    suggestion = suggest_slices(prediction, reordered(scan, orientation), 2)
    assert (suggestion.direction, suggestion.positions_mm) == ("S", heights_mm)
    assert [probability.take(k, suggestion.axis).max() for k in suggestion.slices] == pytest.approx([0.5, 0.3])


@pytest.mark.parametrize(("probability", "doubt"), [(1, 0), (0.75, 0.75), (0.5, 1)])
def test_the_map_of_doubt_peaks_where_a_class_is_as_likely_as_not(probability, doubt):
    scan, labels = blocks()
    overview = Overview.of(prediction_of(labels, probability=probability), scan)
    np.testing.assert_allclose(doubt_map(overview), doubt * (labels > 0))
