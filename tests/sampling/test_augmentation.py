import numpy as np
import pytest
import torch

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.cylinder import Cylinder, Nest
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.sampling.augmentation import Augmentation, MrAugmentation
from monai_cylindrical.sampling.labelled_scan import LabelledScan, NoAugmentation
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.window import Window

# Its rays point right, back, left and forwards, and its samples are all voxels of the block.
NEST = Nest((Cylinder((0, 2, 4), (-4, 0, 4), 4),), voxel_mm=(2, 2, 2), by_ray=True)
BLOCK = (5, 5, 5)
SAMPLES_IN_BLOCK = np.ravel_multi_index(tuple((NEST.offsets_ijk[0] + 2).T), BLOCK)
PAIRS = [(1, 2)]


def only(**strengths):
    return Augmentation(**dict.fromkeys(vars(Augmentation()), 0) | strengths)


def organs():
    labels = np.zeros((64, 40, 40), np.uint8)
    labels[6:28, 8:32, 8:32], labels[36:58, 8:32, 8:32] = 1, 2
    return labels


def examples(augmentation, labels=None, *, mirror_pairs=None, outside_hu=-100, seed=0):
    """Patches and labels at the same 512 poles, of organs at 250 HU."""
    scan = Scan(np.where(organs() > 0, 250, outside_hu).astype(np.int16), np.diag([2.0, 2, 2, 1]))
    reach_ijk, block_reach_ijk = augmentation.reach_ijk(NEST, BLOCK)
    prepared = PreparedScan.of(scan, NEST, Window(-125, 275), reach_ijk=reach_ijk)
    labels = torch.from_numpy(organs() if labels is None else labels)
    labelled = LabelledScan(prepared, labels, BLOCK, reach_ijk=block_reach_ijk, mirror_pairs=mirror_pairs)
    poles = torch.from_numpy(np.random.default_rng(0).integers(6, (58, 34, 34), (512, 3)))
    return augmentation(labelled, poles, Random(seed))


def test_with_all_strengths_at_zero_nothing_changes():
    torch.testing.assert_close(examples(only(), mirror_pairs=PAIRS), examples(NoAugmentation()))


def test_a_mirror_image_swaps_the_sides_in_samples_and_labels():
    patches, labels = examples(NoAugmentation())
    mirrored, swapped = examples(only(mirror=1), mirror_pairs=PAIRS)
    torch.testing.assert_close(mirrored, patches[:, :, [2, 1, 0, 3]])
    assert torch.equal(swapped, torch.tensor([0, 2, 1])[labels.view(-1, *BLOCK).flip(1).flatten(1).long()].byte())


def test_ids_are_swapped_for_exactly_the_poles_that_are_mirrored():
    plain, flipped = examples(NoAugmentation()), examples(only(mirror=1), mirror_pairs=PAIRS)
    mixed = examples(only(mirror=0.5), mirror_pairs=PAIRS)
    as_plain, as_flipped = (
        ((mixed[0] - patches).abs() < 1e-5).flatten(1).all(dim=1) & (mixed[1] == labels).all(dim=1)
        for patches, labels in (plain, flipped)
    )
    assert (as_plain | as_flipped).all() and not as_plain.all() and not as_flipped.all()


def test_a_scan_that_must_not_be_mirrored_never_is():
    torch.testing.assert_close(examples(only(mirror=1)), examples(NoAugmentation()))


def test_labels_turn_and_stretch_with_the_samples():
    patches, labels = examples(only(turn_degrees=60, tilt_degrees=30, scale=0.2))
    assert ((patches.flatten(1) > 0.5) == (labels[:, SAMPLES_IN_BLOCK] > 0)).float().mean() > 0.999
    assert not torch.equal(labels, examples(NoAugmentation())[1])


def test_a_lesion_is_labelled_as_its_organ_just_where_it_is_painted():
    before, labels_before = examples(NoAugmentation(), outside_hu=-1000)
    patches, labels = examples(only(lesions=1), outside_hu=-1000)
    was_air = labels_before[:, SAMPLES_IN_BLOCK] == 0
    painted, labelled = patches.flatten(1) > 0, labels[:, SAMPLES_IN_BLOCK] > 0
    assert (was_air & labelled).sum() > 100
    assert painted[was_air & labelled].float().mean() > 0.99
    assert (patches.flatten(1)[was_air & ~labelled] < 0.35).float().mean() > 0.995
    assert (patches < before - 0.2).any()


def test_beyond_a_cut_samples_are_empty_and_voxels_unlabelled():
    patches, labels = examples(only(cuts=1), outside_hu=250)
    beyond = labels[:, SAMPLES_IN_BLOCK] == UNLABELLED
    assert beyond.any()
    assert patches.flatten(1)[beyond].max() <= 0.47 <= patches.flatten(1)[~beyond].min()


def test_unlabelled_voxels_never_become_background():
    labels = np.where(organs() > 0, organs(), UNLABELLED).astype(np.uint8)
    assert set(examples(Augmentation(), labels, mirror_pairs=PAIRS)[1].unique().tolist()) == {1, 2, UNLABELLED}


def test_patches_stay_in_the_window_and_follow_the_seed():
    first, again, other = (examples(Augmentation(), mirror_pairs=PAIRS, seed=seed)[0] for seed in (1, 1, 2))
    assert first.min() >= 0 and first.max() <= 1
    assert torch.equal(first, again) and not torch.equal(first, other)


def test_a_share_above_one_is_refused():
    with pytest.raises(InputError, match="mirror"):
        Augmentation(mirror=50)


def test_a_lesion_never_takes_a_voxel_of_another_class():
    labels = organs()
    labels[28:36, 8:32, 8:32] = 2
    before, after = examples(NoAugmentation(), labels)[1], examples(only(lesions=1), labels)[1]
    assert torch.equal(after[before > 0], before[before > 0]) and not torch.equal(after, before)


def test_by_default_no_lesion_is_painted_where_the_labels_have_not_allowed_it():
    torch.testing.assert_close(examples(only(lesions=None)), examples(NoAugmentation()))


def test_mr_s_gamma_keeps_the_order_of_values_and_its_bias_does_not():
    before, off = examples(NoAugmentation())[0].flatten(1), dict.fromkeys(vars(MrAugmentation()), 0)
    curved, biased = (examples(MrAugmentation(**off | {name: 0.5}))[0].flatten(1) for name in ("gamma", "bias"))
    exponents = curved.log() / before.log()
    torch.testing.assert_close(exponents, exponents[:, :1].expand_as(exponents), atol=1e-2, rtol=1e-2)
    assert exponents[:, 0].log().std() == pytest.approx(0.5, abs=0.1)
    assert (biased / before).std(dim=1).mean() > 0.005


def test_mr_s_darkening_takes_signal_from_organs_alone():
    darkened = MrAugmentation(**dict.fromkeys(vars(MrAugmentation()), 0) | {"darkened": 1})
    before, labels = examples(NoAugmentation(), outside_hu=100)
    kept = (examples(darkened, outside_hu=100)[0] / before).flatten(1)
    in_organ = labels[:, SAMPLES_IN_BLOCK] > 0
    torch.testing.assert_close(kept[~in_organ], torch.ones_like(kept[~in_organ]), atol=1e-3, rtol=0)
    assert 0.09 < kept[in_organ].min() < 0.2
    assert kept[in_organ].max() == pytest.approx(1, abs=1e-3)


def test_mr_s_darkening_does_not_show_which_slices_were_labelled():
    darkened = MrAugmentation(**dict.fromkeys(vars(MrAugmentation()), 0) | {"darkened": 1})
    sparse = organs()
    sparse[:, :, 1::2] = sparse[:, :, 2::4] = UNLABELLED
    torch.testing.assert_close(examples(darkened, sparse)[0], examples(NoAugmentation(), sparse)[0], atol=1e-3, rtol=0)
