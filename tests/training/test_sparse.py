import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.errors import InputError
from monai_cylindrical.phantom import abdomen
from monai_cylindrical.sampling.labelled_scan import thicken
from monai_cylindrical.training.loss import PoleLoss, pool_with_background
from tests.tiny import phantom, save_case, save_phantoms, worst_dice

SLICES_ONLY = Labelling(labelled_slices_only=True)


def three_slices(labels, elsewhere):
    sparse = np.full_like(labels, elsewhere)
    sparse[:, :, 9:16:3] = labels[:, :, 9:16:3]
    return sparse


@pytest.mark.parametrize(
    ("labelling", "expected"),
    [
        (Labelling(ignore=5), [0, 1, UNLABELLED, 2]),
        (Labelling(scribbled_background=5), [UNLABELLED, 1, 0, 2]),
    ],
)
def test_ids_become_channels(labelling, expected):
    assert labelling.channels(np.uint8([[[0, 3, 5, 255]]]), {3: "a", 255: "b"}).ravel().tolist() == expected


@given(st.integers(0, 2), st.integers(2, 30), st.integers(0, 20))
def test_the_slices_between_drawn_ones_are_unlabelled_even_for_a_long_thin_organ(axis, gap, first):
    labels, expected = np.zeros((40, 12, 12), np.uint8), np.full((40, 12, 12), UNLABELLED, np.uint8)
    labels[first::gap, 4:7, 5:8] = 1
    expected[first::gap] = labels[first::gap]
    found = SLICES_ONLY.channels(np.moveaxis(labels, 0, axis), {1: "aorta"})
    np.testing.assert_array_equal(found, np.moveaxis(expected, 0, axis))


def test_slices_drawn_along_several_axes_leave_the_rest_of_the_organ_unlabelled():
    _, truth = phantom()
    drawn = np.zeros(truth.shape, bool)
    drawn[:, :, [10, 14]] = drawn[:, 16] = True
    np.testing.assert_array_equal(
        SLICES_ONLY.channels(truth * drawn, {1: "a", 2: "b"}), np.where(drawn, truth, UNLABELLED)
    )


@pytest.mark.parametrize("ratio", [1.3, 2, 3.7])
def test_a_thickened_slice_is_as_thick_as_a_step_of_the_working_grid(ratio):
    channels = np.full((1, 1, 20), UNLABELLED, np.uint8)
    channels[0, 0, 9] = 1
    (thick,) = np.nonzero(thicken(channels, [1, 0.5, ratio]).ravel() == 1)
    assert len(thick) == np.ceil(ratio) and abs(thick.mean() - 9) <= 0.5


@pytest.mark.parametrize(
    ("labelling", "relabel"),
    [
        ({"ignore": 9}, lambda scan, labels: three_slices(labels, 9)),
        ({"labelled_slices_only": True}, lambda scan, labels: three_slices(labels, 0)),
        ({"scribbled_background": 9}, lambda scan, labels: three_slices(np.uint8([9, 1, 2])[labels], 0)),
    ],
    ids=["ignore", "slices", "scribbles"],
)
def test_the_organ_between_labelled_slices_is_neither_learnt_nor_scored_as_background(
    trained, tmp_path, labelling, relabel
):
    data = save_phantoms(tmp_path, range(4), relabel)
    model = trained(data, labelling=labelling, epochs=30, recipe={"cleanup": {"largest": False}})
    scan, truth = phantom(100)
    between = np.s_[:, :, [10, 11, 13, 14]]
    assert worst_dice(model.predict(scan).labels[between], truth[between]) > 0.85
    assert model.record["validation"]["dice"] > 0.85


def test_three_slices_of_one_scan_teach_its_whole_kidney_and_not_the_spleen_that_touches_it(trained, tmp_path):
    scan, truth = abdomen(3, shape=(84, 66, 42), spacing_mm=(4, 4, 5))
    save_case(tmp_path, "one", scan, (truth == 1) * np.isin(range(42), [15, 20, 25]).astype(np.uint8))
    model = trained(tmp_path, classes="bean", epochs=30)
    assert worst_dice(model.predict(scan).labels, truth, [1]) > 0.88 and model.record["validation"]["painted_only"]


@pytest.mark.parametrize(
    ("name", "fill_in", "filled"),
    [("bean", None, True), ("bean", False, False), ("liver metastases", None, False), ("tumour", True, True)],
)
def test_a_class_that_is_named_like_a_lesion_is_filled_in_only_if_asked(trainer_for, tmp_path, name, fill_in, filled):
    data = save_phantoms(tmp_path, [0], lambda scan, labels: three_slices(labels * (labels == 1), 0))
    (scan,) = trainer_for(data, classes=name, recipe={"fill_in": fill_in}).batches.scans
    assert scan.labelled.sparse != filled


def test_a_class_that_is_painted_only_in_another_scan_is_neither_learnt_nor_scored_as_background(trained, tmp_path):
    scan, truth = phantom()
    for label in (1, 2):
        save_case(tmp_path, f"only{label}", scan, three_slices(truth * (truth == label), 0))
    model = trained(tmp_path, epochs=30)
    assert worst_dice(model.predict(scan).labels, truth) > 0.8
    assert min(model.record["validation"]["dice_by_class"].values()) > 0.8


def test_correcting_slices_of_one_class_does_not_unteach_another_on_them(trained, tiny_model, tmp_path):
    data = save_phantoms(tmp_path, [0], lambda scan, labels: three_slices(labels * (labels == 1), 0))
    model, (scan, truth) = trained(data, start_from=tiny_model, epochs=10), phantom(0)
    assert worst_dice(model.predict(scan).labels[:, :, 9:16:3], truth[:, :, 9:16:3]) > 0.85
    assert model.record["validation"]["not_scored"] == ["right kidney"]


def test_a_pooled_class_adds_its_probability_to_the_background_s():
    logits = torch.randn(2, 3, 4, generator=torch.Generator().manual_seed(0))
    pooled = pool_with_background(logits, torch.tensor([[False, False, True], [False, False, False]]))
    chances = logits.softmax(dim=1)
    expected = -torch.stack([chances[0, 0] + chances[0, 2], chances[1, 0]]).log().mean()
    assert PoleLoss()(pooled, torch.zeros(2, 4).long()) == pytest.approx(expected)
    torch.testing.assert_close(pooled.softmax(dim=1)[:, 1], chances[:, 1])


def test_a_class_that_cannot_be_filled_in_leaves_that_to_the_others(trainer_for, tmp_path):
    data = save_phantoms(tmp_path, [0], lambda scan, labels: three_slices(labels, 0))
    filled, painted = trainer_for(data, classes="bean, bone").batches.scans
    assert filled.unpainted == [2] and filled.labelled.voxel_counts[1] > 1.5 * painted.labelled.voxel_counts[1]
    assert not painted.unpainted and painted.labelled.sparse and painted.labelled.voxel_counts[2]


def test_an_organ_is_not_filled_in_over_a_class_within_it(trainer_for, tmp_path):
    def with_a_core(scan, labels):
        organ = three_slices(labels * (labels == 1), 0)
        return organ + ndimage.binary_erosion(organ, np.ones((3, 3, 1))).view(np.uint8)

    (scan,) = trainer_for(save_phantoms(tmp_path, [0], with_a_core), classes="bean, stone").batches.scans
    assert scan.labelled.sparse


def test_strokes_inside_the_organs_give_no_background_and_are_refused(trainer_for, tmp_path):
    def strokes(scan, labels):
        return labels * (np.arange(labels.shape[1]) == 16)[:, None]

    with pytest.raises(InputError, match="no training label marks any background"):
        trainer_for(save_phantoms(tmp_path, range(2), strokes), labelling={"scribbled_background": 9})


def test_a_validation_scan_without_any_labelled_voxel_is_refused(trainer_for, tmp_path):
    blank = save_phantoms(tmp_path, [9], lambda scan, labels: 0 * labels)
    with pytest.raises(InputError, match=r"phantom9.*none of its voxels"):
        trainer_for(val_dir=blank, labelling=SLICES_ONLY)


def test_a_larger_look_alike_that_no_labelled_slice_shows_does_not_push_the_organ_out(trained, tmp_path):
    # The slices are below the liver, which is as bright as a kidney and lies above the right one.
    data = save_phantoms(tmp_path, range(2), lambda scan, labels: three_slices(labels * (labels == 2) // 2, 0))
    model = trained(
        data,
        classes="bean",
        labelling={"labelled_slices_only": True},
        val_fraction=0,
        epochs=30,
        recipe={"fill_in": False},
    )
    scan, truth = phantom(0)
    assert np.mean(model.predict(scan).labels[truth == 2] == 1) > 0.8
    assert not model.description.cleanup[1].largest


def test_background_strokes_add_to_labelled_slices():
    labels, expected = np.zeros((8, 8, 6), np.uint8), np.full((8, 8, 6), UNLABELLED, np.uint8)
    labels[2:5, 2:5, 1], labels[2:5, 2:5, 4] = 1, 9
    expected[:, :, 1], expected[2:5, 2:5, 4] = labels[:, :, 1], 0
    found = Labelling(scribbled_background=9, labelled_slices_only=True).channels(labels, {1: "a"})
    np.testing.assert_array_equal(found, expected)
