import numpy as np
import pytest
import torch

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.geometry.cylinder import as_nest
from monai_cylindrical.sampling.labelled_scan import LabelledScan
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.cleanup import to_prediction
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.training.mirroring import look_mirrored
from monai_cylindrical.training.survey import (
    Pieces,
    derive_cleanup,
    derive_search,
    derive_window,
    find_pieces,
    lesion_hosts,
    value_ranges,
)
from monai_cylindrical.window import Window
from tests.tiny import NEST


def window_for(organ_hu, lowest_hu=-1024, highest_hu=2000):
    voxels = np.full((4, 4, 4), organ_hu)
    voxels[0, 0, :2] = lowest_hu, highest_hu
    return derive_window([value_ranges(voxels, (voxels == organ_hu).astype(int))])


@pytest.mark.parametrize("organ_hu", [-850, 60, 900])
def test_the_window_holds_the_organ_and_soft_tissue(organ_hu):
    window = window_for(organ_hu)
    assert window.low_hu < min(organ_hu, -100) and window.high_hu > max(organ_hu, 200)


def test_the_window_ends_where_the_scans_were_clipped():
    window = window_for(60, -20, 90)
    assert (window.low_hu, window.high_hu) == (-20, 90)


def test_cleanup_keeps_every_piece_that_the_labels_have():
    scan = {1: Pieces([1000, 20], 0.1, False), 2: Pieces([300, 200, 40], 0.1, False)}
    whole, scattered = derive_cleanup([scan] * 3, {4: "liver", 8: "ribs"}).values()
    assert whole.largest and 0 < whole.min_ml < 50
    assert not scattered.largest and 0 < scattered.min_ml < 2


def test_the_derived_cleanup_keeps_a_thin_slanting_structure_that_is_predicted_perfectly():
    labels, classes = np.zeros((12, 12, 12), np.uint8), {1: "ureter"}
    labels[range(2, 10), range(2, 10), 5:7] = 1
    prepared = PreparedScan.of(Scan(labels, np.diag([6.0, 6, 6, 1])), as_nest(NEST), None)
    on_grid = torch.from_numpy(labels)
    rules = derive_cleanup([find_pieces(LabelledScan(prepared, on_grid, (1, 1, 1)))], classes)
    found = [(np.s_[0:12, 0:12, 0:12], torch.stack([1 - on_grid, on_grid]).float())]
    np.testing.assert_array_equal(to_prediction(found, prepared.grid, classes, rules, 0 * labels).labels, labels)


def test_a_ball_is_compact_and_a_tube_of_the_same_width_is_not():
    i, j, k = np.ogrid[:30, :30, :70]
    ball, tube = (i - 8) ** 2 + (j - 8) ** 2 + (k - 30) ** 2 < 36, (i - 21) ** 2 + (j - 21) ** 2 + 0 * k < 36
    labels = (ball + 2 * tube).astype(np.uint8)
    prepared = PreparedScan.of(Scan(labels, np.diag([6.0, 6, 6, 1])), as_nest(NEST), None)
    pieces = find_pieces(LabelledScan(prepared, torch.from_numpy(labels), (1, 1, 1)))
    assert pieces[1].compactness == pytest.approx(1, abs=0.1)
    assert [rule.compact for rule in derive_cleanup([pieces], {1: "ball", 2: "tube"}).values()] == [True, False]
    labels[:, :, :30] = labels[:, :, 31:] = UNLABELLED
    one_slice = find_pieces(LabelledScan(prepared, torch.from_numpy(labels), (1, 1, 1)))
    assert not derive_cleanup([one_slice], {1: "ball", 2: "tube"})[2].compact


def test_the_first_lattice_is_checkered_only_if_every_organ_is_large():
    large, small = ({1: Pieces([voxels], 0.003, False)} for voxels in (50_000, 5_000))
    assert derive_search([large], (5, 5, 5)).checkered
    assert not derive_search([large, small], (5, 5, 5)).checkered


def test_the_first_lattice_is_finer_for_a_smaller_organ():
    large, small = ({1: Pieces([voxels], 0.003, False)} for voxels in (50_000, 100))
    assert (
        derive_search([large, small], (1, 1, 1)).coarsest ** 3 < 100 < derive_search([large], (1, 1, 1)).coarsest ** 3
    )


@pytest.mark.parametrize(
    ("voxels", "centre_mm", "mirrored"),
    [(900, (130, 5, -20), True), (900, (40, 35, 0), False), (2500, (90, 0, 0), False)],
)
def test_twins_by_name_are_mirrored_only_if_they_are_alike_and_side_by_side(voxels, centre_mm, mirrored):
    scan = {1: Pieces([1000], 1, False), 2: Pieces([voxels], 1, False, centre_mm=centre_mm)}
    assert look_mirrored([scan], [(1, 2)]) == mirrored


def test_the_first_lattice_skips_fat_unless_an_organ_is_as_dark():
    bright, dark = ({1: Pieces([10**5], 1, False, darkest)} for darkest in (0.7, 0.05))
    assert derive_search([bright, dark], (5, 5, 5)).floor < 0.05
    assert Window().unit(-90) < derive_search([bright], (5, 5, 5)).floor < Window().unit(-50)


@pytest.mark.parametrize(
    ("names", "inner", "hosts"),
    [("ball, tube", False, [1]), ("ball, tube, core", True, []), ("ball, tube, kidney tumour", False, [])],
)
def test_lesions_are_painted_only_into_round_organs_that_hold_no_other_class(names, inner, hosts):
    i, j, k = np.ogrid[:30, :30, :70]
    squared = (i - 8) ** 2 + (j - 8) ** 2 + (k - 30) ** 2
    labels = ((squared < 49) + 2 * ((i - 22) ** 2 + (j - 22) ** 2 + 0 * k < 25) + 2 * inner * (squared < 9)).astype(
        np.uint8
    )
    prepared = PreparedScan.of(Scan(labels, np.diag([6.0, 6, 6, 1])), as_nest(NEST), None)
    pieces = find_pieces(LabelledScan(prepared, torch.from_numpy(labels), (1, 1, 1)))
    assert lesion_hosts([pieces], dict(enumerate(names.split(", "), start=1))) == hosts
