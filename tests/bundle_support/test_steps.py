"""Inference and evaluation run what their configs list."""

import json
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from monai_cylindrical import segment
from monai_cylindrical.bundle_support.editing import set_entries
from tests.bundles import refusal, run, voxels
from tests.tiny import ORIENTATIONS, phantom, reordered, worst_dice

ERASE_LEFT = {"_target_": "LabelFilterd", "keys": "pred", "applied_labels": [2]}
AS_ARRAY = {"_target_": "ToNumpyd", "keys": "pred"}
SPATIAL = {
    "turned": {"_target_": "Orientationd", "keys": "image", "axcodes": "RAS", "labels": None},
    "resampled": {"_target_": "Spacingd", "keys": ["image", "label"], "pixdim": [4, 4, 4]},
    "cropped": {"_target_": "SpatialCropd", "keys": "image", "roi_start": [2, 2, 2], "roi_end": [26, 50, 40]},
    "flipped": {"_target_": "Flipd", "keys": "image"},
}


@pytest.fixture
def stored_otherwise():
    """The path of a scan in another axis order, and the expected labels in that order."""
    scan, labels = phantom(100)
    orientation = np.array([[1, -1], [2, 1], [0, -1]])
    assert any(np.array_equal(orientation, each) for each in ORIENTATIONS)
    other = reordered(scan, orientation)
    return other, reordered(type(scan)(labels, scan.ras_from_ijk), orientation).voxels


def segmented(bundle, scan, overlay, *words):
    nib.save(nib.Nifti1Image(scan.voxels, scan.ras_from_ijk), "x.nii.gz")
    run(bundle, "inference", "--dataset_dir", "x.nii.gz", "--output_dir", "out", *words, overlay=overlay)
    return voxels("out/x_seg.nii.gz")


@pytest.mark.parametrize("kinds", [*([kind] for kind in SPATIAL), ["cropped", "turned", "resampled"]], ids=str)
@pytest.mark.parametrize("own_postprocessing", [False, True])
def test_the_label_map_and_its_probabilities_land_on_the_file_s_grid(
    bundle, stored_otherwise, kinds, own_postprocessing
):
    scan, truth = stored_otherwise
    overlay = {"scan_transforms": [SPATIAL[kind] for kind in kinds]}
    overlay |= {"postprocessing": {"_target_": "Identityd", "keys": "pred"}} if own_postprocessing else {}
    found = segmented(bundle, scan, overlay, "--probabilities", True)
    assert worst_dice(found, truth) > 0.8
    np.testing.assert_allclose(nib.load("out/x_seg.nii.gz").affine, scan.ras_from_ijk)
    assert worst_dice(voxels("out/probabilities/x/left_kidney.nii.gz") > 0.5, found, [1]) > 0.9


def test_a_zoo_bundle_s_postprocessing_works_on_probabilities(bundle, stored_otherwise):
    inverted = {"_target_": "Invertd", "keys": "pred", "transform": "@preprocessing", "orig_keys": "image"}
    overlay = {
        "scan_transforms": [SPATIAL["turned"]],
        "inferer#output": "probabilities",
        "postprocessing#transforms": [
            inverted,
            {"_target_": "AsDiscreted", "keys": "pred", "argmax": True},
            {"_target_": "KeepLargestConnectedComponentd", "keys": "pred"},
        ],
    }
    assert worst_dice(segmented(bundle, stored_otherwise[0], overlay), stored_otherwise[1]) > 0.8


def test_an_overlay_may_replace_the_imports_and_end_in_a_bare_array(bundle):
    overlay = {"imports": ["$import math"], "inferer#search": {"coarsest": "$math.isqrt(4)"}}
    overlay["+postprocessing#transforms"] = [AS_ARRAY]
    assert worst_dice(segmented(bundle, phantom(100)[0], overlay), phantom(100)[1]) > 0.8


def test_evaluation_says_that_it_leaves_out_a_transform_of_the_labels(bundle, phantom_data, capsys):
    overlay = {"scan_transforms": [ERASE_LEFT | {"keys": "label"}]}
    run(bundle, "evaluation", "--dataset_dir", phantom_data, "--output_dir", "report", overlay=overlay)
    assert "LabelFilterd is left out" in capsys.readouterr().err


def test_a_changed_config_or_transform_redoes_what_a_rerun_skips(bundle, capsys):
    def outcome(overlay):
        labels = segmented(bundle, phantom(100)[0], overlay)
        return set(np.unique(labels)), "already finished" in capsys.readouterr().err

    assert [outcome(overlay) for overlay in ({}, {})] == [({0, 1, 2}, False), ({0, 1, 2}, True)]
    erasing = {"postprocessing": ERASE_LEFT}
    assert [outcome(overlay) for overlay in (erasing, erasing)] == [({0, 2}, False), ({0, 2}, True)]
    assert [each["absent"] for each in json.loads(Path("out/volumes.json").read_text())["scans"][0]["classes"]] == [
        True,
        False,
    ]
    own = {"postprocessing": {"_target_": "own_steps.same", "_mode_": "callable"}}
    for code in ("def same(data): return data", "def same(data): return dict(data)"):
        Path("own_steps.py").write_text(code)
        sys.modules.pop("own_steps", None)
        assert [outcome(own)[1] for _ in range(2)] == [False, True]


def test_an_edited_inference_config_also_holds_for_evaluation_and_for_segment(bundle, phantom_data, scan):
    set_entries(
        bundle / "configs" / "inference.yaml",
        {"patch_transforms": [{"_target_": "ShiftIntensityd", "keys": "image", "offset": -9}]},
    )
    run(bundle, "evaluation", "--dataset_dir", phantom_data, "--output_dir", "report")
    assert json.loads(Path("report/metrics.json").read_text())["mean"]["dice"] < 0.3
    run(bundle, "inference", "--dataset_dir", scan, "--output_dir", "bundle")
    [result] = segment(scan, "python", model=bundle).scans
    np.testing.assert_array_equal(voxels(result.label_map), voxels("bundle/phantom0_seg.nii.gz"))
    assert worst_dice(voxels(result.label_map), phantom(0)[1]) < 0.3


@pytest.mark.parametrize(
    ("overlay", "words"),
    [
        ({"scan_transforms": [{"_target_": "ScaleIntensityd", "keys": "image"}]}, "not in Hounsfield units"),
        (
            {"scan_transforms": ["$lambda data: {'image': monai.data.MetaTensor(data['image'].numpy())}"]},
            "lost the image's affine",
        ),
        ({"scan_transforms": [{"_target_": "Transposed", "keys": "image", "indices": [0, 2, 1, 3]}]}, "not the affine"),
        ({"scan_transforms": [{"_target_": "Lambdad", "keys": "image", "func": "$lambda x: x.flip(1)"}]}, "the affine"),
        ({"scan_transforms": [SPATIAL["flipped"]], "+postprocessing#transforms": [AS_ARRAY]}, "label map's affine"),
        ({"postprocessing": {"_target_": "AsDiscreted", "keys": "pred", "argmax": True}}, "inferer#output"),
        ({"postprocessing": {"_target_": "AsDiscreted", "keys": "pred", "threshold": 0.5}}, "inferer#output"),
        ({"postprocessing": {"_target_": "Activationsd", "keys": "pred", "softmax": True}}, "inferer#output"),
        ({"scan_transforms": [{"_target_": "Lambdad", "keys": "image", "func": "$lambda x: x[:, 4:]"}]}, "the shape"),
        ({"evaluator#val_handlers": []}, "val_handlers"),
        ({"inferer#output": "probabilities"}, "add AsDiscreted"),
        ({"postprocessing": {"_target_": "Lambdad", "keys": "pred", "func": "$lambda x: 3 * x"}}, "gave the id 3"),
    ],
)
def test_steps_that_would_give_a_wrong_label_map_are_refused(bundle, scan, overlay, words):
    assert words in refusal(bundle, "inference", "--dataset_dir", scan, "--output_dir", "out", overlay=overlay)


@pytest.mark.parametrize("kinds", [[], ["turned", "resampled"]], ids=str)
def test_a_crop_through_one_kidney_flags_that_one_as_cut_off(bundle, kinds):
    scan, truth = phantom(100)
    middle = int(np.argwhere(truth == 1)[:, 0].mean())
    crop = {"_target_": "SpatialCropd", "keys": "image", "roi_start": [middle, 0, 0], "roi_end": list(truth.shape)}
    segmented(bundle, scan, {"scan_transforms": [crop, *(SPATIAL[kind] for kind in kinds)]})
    (result,) = json.loads(Path("out/volumes.json").read_text())["scans"]
    assert [(each["absent"], each["cut_off"]) for each in result["classes"]] == [(False, True), (False, False)]
