import pickle

import numpy as np
import pytest
import torch
from monai.data import CacheDataset, DataLoader, Dataset, MetaTensor
from monai.transforms import Compose, Flipd, SelectItemsd
from monai.utils import set_determinism

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.cylinder import algorithm_1
from monai_cylindrical.geometry.poles import Pool, SlicePoles
from monai_cylindrical.sampling.augmentation import Augmentation
from monai_cylindrical.transforms import (
    BuildPyramid,
    BuildPyramidd,
    CylindricalTransform,
    CylindricalTransformd,
    RandCylindricalTransform,
    RandCylindricalTransformd,
    RandPoles,
    RandPolesd,
)
from tests.tiny import NEST, ORIENTATIONS, WINDOW, phantom, reordered

POLES = torch.tensor([[17, 16, 13], [0, 0, 0], [39, 16, 11]])


@pytest.fixture(autouse=True)
def determinism_is_put_back():
    yield
    set_determinism(None)


def case(seed=0):
    scan, labels = phantom(seed)
    affine = torch.from_numpy(scan.ras_from_ijk)
    image = MetaTensor(scan.hounsfield()[None], affine, meta={"patient": f"p{seed}"})
    return {"image": image, "label": MetaTensor(labels[None], affine)}


def pipeline():
    return Compose(
        [
            BuildPyramidd("image", NEST, WINDOW),
            RandPolesd("label", 12),
            RandCylindricalTransformd("image", NEST, WINDOW, block=3, mirror_pairs=[(1, 2)]),
            SelectItemsd(["image", "pole_labels", "poles"]),
        ]
    )


def test_the_pole_s_own_sample_is_its_value_in_the_window():
    image = MetaTensor(torch.linspace(-300, 400, 512).view(1, 8, 8, 8), torch.diag(torch.tensor([6.0, 6, 6, 1])))
    poles = torch.tensor([[0, 0, 0], [3, 5, 1], [7, 7, 7]])
    own = CylindricalTransform(NEST, WINDOW)(image, poles).as_tensor()[:, 0, 0, 3]
    expected = ((image.as_tensor()[0][poles.unbind(1)] + 125) / 400).clamp(0, 1)
    torch.testing.assert_close(own, expected, atol=0.5 / 255, rtol=0)


@pytest.mark.parametrize("orientation", ORIENTATIONS[5::11])
def test_the_same_place_gives_the_same_patch_in_another_axis_order(orientation):
    scan, transform = phantom()[0], CylindricalTransform(NEST, WINDOW)
    other = reordered(scan, orientation)
    other_from_own = np.linalg.solve(other.ras_from_ijk, scan.ras_from_ijk)
    poles = np.rint(POLES.numpy() @ other_from_own[:3, :3].T + other_from_own[:3, 3])
    patches = transform(MetaTensor(other.voxels[None], torch.from_numpy(other.ras_from_ijk)), poles)
    assert torch.equal(patches, transform(case()["image"], POLES))


@pytest.mark.parametrize(
    "last", [CylindricalTransformd("image", NEST, WINDOW), RandCylindricalTransformd("image", NEST, WINDOW)]
)
def test_patches_keep_the_metadata_and_the_input_is_left_alone(last):
    given = Flipd(["image", "label"], 0)(case())
    before = given["image"].clone()
    patches = Compose([RandPolesd("label", 4), last])(given)["image"]
    assert patches.shape == (4, 2, 8, 9) and patches.meta["patient"] == "p0"
    assert torch.equal(patches.affine, before.affine)
    assert [step["class"] for step in patches.applied_operations] == ["Flip"]
    assert torch.equal(given["image"], before) and set(given) == {"image", "label"}


def test_a_pyramid_gives_the_patches_of_its_image():
    image, transform = case()["image"], CylindricalTransform(NEST, WINDOW)
    assert torch.equal(transform(BuildPyramid(NEST, WINDOW)(image), POLES), transform(image, POLES))


def test_random_poles_come_with_their_labels_in_equal_numbers():
    given = case()
    result = RandPolesd("label", 30).set_random_state(0)(given)
    assert result["pole_labels"].tolist() == [given["label"][0, i, j, k].item() for i, j, k in result["poles"]]
    assert result["pole_labels"].bincount().tolist() == [10, 10, 10]


def test_without_a_count_all_of_the_paper_s_poles_come_once():
    label = np.zeros((1, 8, 8, 5), np.float32)
    label[0, :4, :, 1:3] = 1
    assert len(RandPoles(None, SlicePoles(6))(label).unique(dim=0)) == 6 * 2 * 2


def test_a_mirrored_pole_has_the_other_side_s_label():
    mirror = dict.fromkeys(vars(Augmentation()), 0) | {"mirror": 1}
    for pairs, expected in ((None, [1, 0, 2]), ([(1, 2)], [2, 0, 1])):
        transform = RandCylindricalTransform(NEST, WINDOW, mirror, mirror_pairs=pairs)
        assert transform(*case().values(), POLES)[1].tolist() == expected


def test_the_random_transform_stands_in_for_the_plain_one_and_writes_the_labels_afresh():
    drawn, off = RandPolesd("label", 30).set_random_state(0)(case()), dict.fromkeys(vars(Augmentation()), 0)
    plain, same = (
        CylindricalTransformd("image", NEST, WINDOW)(drawn),
        RandCylindricalTransformd("image", NEST, WINDOW, off)(drawn),
    )
    assert plain.keys() == same.keys()
    for key in plain:
        torch.testing.assert_close(same[key], plain[key])
    mirrored = RandCylindricalTransformd("image", NEST, WINDOW, off | {"mirror": 1}, mirror_pairs=[(1, 2)])(drawn)
    assert mirrored["pole_labels"].tolist() == [[0, 2, 1][label] for label in same["pole_labels"]]


def test_a_pipeline_repeats_under_set_determinism():
    def draw(seed):
        set_determinism(seed)
        return pipeline()(case())["image"]

    assert torch.equal(draw(1), draw(1)) and not torch.equal(draw(1), draw(2))


def test_compose_can_ask_each_transform_for_new_random_numbers():
    first, second = (pipeline().set_random_state(0) for _ in range(2))
    second.randomize()
    assert not torch.equal(first(case())["poles"], second(case())["poles"])


def test_a_cache_keeps_the_pyramid_and_draws_afresh_as_an_uncached_data_set_does():
    cached = CacheDataset([case()], pipeline().set_random_state(0), progress=False)
    uncached = Dataset([case()], pipeline().set_random_state(0))
    draws = [cached[0]["image"] for _ in range(2)]
    assert not torch.equal(*draws)
    assert all(torch.equal(draw, uncached[0]["image"]) for draw in draws)


def test_workers_draw_different_poles_and_repeat_with_the_seed():
    def epoch():
        set_determinism(3)
        dataset = CacheDataset([case()] * 4, pipeline(), progress=False)
        return list(DataLoader(dataset, batch_size=2, num_workers=2))

    first, again = epoch(), epoch()
    assert first[0]["image"].shape == (2, 12, 2, 8, 9) and first[0]["pole_labels"].shape == (2, 12, 3, 3, 3)
    assert first[0]["image"].meta["patient"] == ["p0", "p0"]
    assert not torch.equal(first[0]["poles"], first[1]["poles"])
    assert all(torch.equal(one["image"], other["image"]) for one, other in zip(first, again, strict=True))


def built():
    return BuildPyramidd("image", NEST, WINDOW, label_key="label")(case())


def test_poles_follow_their_seed_whatever_was_drawn_from_the_cached_scan_before():
    cached, transform = built(), RandPolesd("label", 12)
    first, other, again = (transform.set_random_state(seed)(cached)["poles"] for seed in (1, 2, 1))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(other, RandPolesd("label", 12).set_random_state(2)(built())["poles"])
    assert torch.equal(other, pickle.loads(pickle.dumps(transform)).set_random_state(2)(cached)["poles"])


def test_each_transform_follows_its_own_sampler_on_a_cached_scan_and_calls_it_once():
    cached, calls = built(), []

    def only(label):
        def sampler(labels, image, random):
            calls.append(label)
            return [Pool((labels == label).nonzero(), 1)]

        return RandPolesd("label", 5, sampler)

    transforms = [only(1), only(2)]
    assert [set(each(cached)["pole_labels"].tolist()) for each in transforms * 2] == [{1}, {2}, {1}, {2}]
    assert calls == [1, 2]


def test_workers_draw_different_poles_from_pools_that_were_made_before_them():
    transform = Compose([RandPolesd("label", 12), CylindricalTransformd("image")])
    dataset = Dataset([built()] * 2, transform)
    dataset[0]
    loader = DataLoader(dataset, num_workers=2)
    assert len({str(batch["poles"].tolist()) for _ in range(2) for batch in loader}) == 4


def test_one_transform_s_mirroring_does_not_reach_another_through_the_cache():
    cached, mirror = built(), dict.fromkeys(vars(Augmentation()), 0) | {"mirror": 1}
    cached["poles"] = (cached["label"].labels == 1).nonzero()[:1]
    for pairs, expected in (([(1, 2)], [2]), (None, [1])):
        transform = RandCylindricalTransformd("image", augmentation=mirror, mirror_pairs=pairs)
        assert transform(cached)["pole_labels"].tolist() == expected


def test_poles_from_a_label_map_in_another_axis_order_are_refused():
    drawn = RandPolesd("label", 4)(Flipd("label", 0)(case()))
    with pytest.raises(InputError, match="affine differs: load it with LoadLabeld"):
        CylindricalTransformd("image", NEST, WINDOW)(drawn)


def test_a_label_map_in_another_space_is_compared_by_its_place_in_the_patient():
    image, label = case().values()
    label.meta["space"] = "LPS"
    with pytest.raises(InputError, match="affine differs"):
        RandCylindricalTransform(NEST, WINDOW)(image, label, POLES)


def test_input_that_would_be_misread_is_refused():
    image, label = case().values()
    transform, augment = CylindricalTransform(NEST, WINDOW), RandCylindricalTransform(NEST, WINDOW)
    for words, call in {
        "outside the image": lambda: transform(image, np.array([56, 0, 0])),
        r"\[0, -1, 0\]": lambda: transform(image, np.array([0, -1, 0])),
        "whole voxel": lambda: transform(image, np.array([0.5, 0, 0])),
        "1 x I x J x K": lambda: transform(image[0], POLES),
        "need a MetaTensor": lambda: transform(image.as_tensor(), POLES),
        "invertible": lambda: transform(MetaTensor(image.as_tensor(), torch.zeros(4, 4)), POLES),
        "not finite": lambda: transform(image * torch.nan, POLES),
        "another nest": lambda: transform(BuildPyramid(algorithm_1((8, 8)))(image), POLES),
        "affine differs": lambda: augment(image, Flipd("label", 0)({"label": label})["label"], POLES),
        "its shape is": lambda: augment(image, label[:, 1:], POLES),
        "whole numbers": lambda: RandPoles(3)(label * 0.5),
        "no poles": lambda: RandPoles(3)(np.full((1, 4, 4, 4), 255)),
    }.items():
        with pytest.raises(InputError, match=words):
            call()
