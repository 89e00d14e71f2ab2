import subprocess
import sys
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

import monai_cylindrical
from monai_cylindrical.cli import main
from monai_cylindrical.errors import InputError
from monai_cylindrical.inferer import CylinderInferer
from monai_cylindrical.model import Model
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.transforms import LoadScan
from monai_cylindrical.window import Window
from tests.fixtures import format_1
from tests.tiny import ORIENTATIONS, phantom, reordered, worst_dice

SCAN, TRUTH = phantom(100)


def test_all_48_axis_orders_give_the_same_kidneys_on_the_same_sides(tiny_model):
    expected = Scan(tiny_model.predict(SCAN).labels, SCAN.ras_from_ijk)
    assert expected.voxels.dtype == np.uint8 and worst_dice(expected.voxels, TRUTH) > 0.9
    for orientation in ORIENTATIONS:
        found = tiny_model.predict(reordered(SCAN, orientation)).labels
        assert worst_dice(found, reordered(expected, orientation).voxels) > 0.998


def test_an_oblique_scan_of_the_same_patient_gives_the_same_kidneys(tiny_model):
    axes = Rotation.from_euler("xyz", (25, -20, 35), degrees=True).as_matrix() * 5
    ras_from_ijk = nib.affines.from_matvec(axes, -axes @ (35, 35, 35))
    voxels, truth = (
        ndimage.affine_transform(values, np.linalg.solve(SCAN.ras_from_ijk, ras_from_ijk), 0, (70,) * 3, **how)
        for values, how in ((SCAN.voxels, {"order": 1, "cval": -1000}), (TRUTH, {"order": 0}))
    )
    assert worst_dice(tiny_model.predict(Scan(voxels, ras_from_ijk)).labels, truth) > 0.85


def test_stored_values_with_a_slope_give_the_same_voxels(tiny_model):
    stored = Scan((2 * (SCAN.voxels + 1024)).astype(np.uint16), SCAN.ras_from_ijk, 0.5, -1024)
    np.testing.assert_array_equal(tiny_model.predict(stored).labels, tiny_model.predict(SCAN).labels)


@pytest.mark.parametrize("seed", range(100, 105))
def test_the_search_agrees_with_classifying_every_voxel(seed):
    """With stored weights, since how far the two differ depends on how a training run happened to end.

    These kidneys have 600 voxels, so a few weigh much. test_shipped.py does the same for a real one.
    """
    model, scan = Model.load(format_1.FOLDER / "model.pt", "cpu"), phantom(seed)[0]
    every_voxel = replace(model.description.search, coarsest=1)
    assert worst_dice(model.predict(scan).labels, model.predict(scan, every_voxel).labels) >= 0.98


def test_chosen_classes_keep_their_ids_and_the_others_are_background(tiny_model):
    right = tiny_model.only(["kidney_R"])
    assert right.classes == {2: "right kidney"} and len(tiny_model.classes) == 2
    assert right.digest != tiny_model.digest
    labels = right.predict(SCAN).labels
    assert set(np.unique(labels)) == {0, 2} and worst_dice(labels, tiny_model.predict(SCAN).labels, [2]) > 0.98
    with pytest.raises(InputError, match="no class is named 'liver'"):
        tiny_model.only(["liver"])


def test_a_body_without_kidneys_but_with_a_speck_gives_an_empty_map(tiny_model):
    voxels = np.where(TRUTH > 0, -90, SCAN.voxels)[:, :, :18]  # below the spleen, which can fool so small a network
    voxels[16:18, 15:17, 13:15] = 170
    assert not tiny_model.predict(Scan(voxels, SCAN.ras_from_ijk)).labels.any()


def test_a_scan_of_air_gives_an_empty_map(tiny_model):
    assert not tiny_model.predict(Scan(np.full_like(SCAN.voxels, -1000), SCAN.ras_from_ijk)).labels.any()


def test_the_sliver_of_an_organ_in_a_mask_is_not_dropped_as_a_speck(tiny_model):
    mask = np.zeros(TRUTH.shape, bool)
    mask[tuple(np.argwhere(TRUTH == 2).mean(axis=0).astype(int))] = True
    rules = {label: replace(rule, min_ml=50) for label, rule in tiny_model.description.cleanup.items()}
    tiny_model.description = replace(tiny_model.description, cleanup=rules)
    prediction = tiny_model.predict(SCAN, mask=mask)
    np.testing.assert_array_equal(prediction.labels, 2 * mask)
    np.testing.assert_array_equal(prediction.probability(2) > 0, mask)


def test_a_scan_prepared_for_another_window_is_refused(tiny_model):
    with pytest.raises(InputError, match="another nest or window"):
        tiny_model.predict(PreparedScan.of(SCAN, tiny_model.description.nest, Window(0, 100)))


def test_predicting_in_training_mode_changes_neither_the_mode_nor_the_weights(tiny_model):
    digest = tiny_model.train().digest
    tiny_model.predict(SCAN)
    assert tiny_model.training and tiny_model.digest == digest


def test_the_command_line_python_and_the_inferer_give_identical_voxels(tiny_model, tiny_model_path, tmp_path):
    scan, path = reordered(SCAN, ORIENTATIONS[37]), tmp_path / "x.nii.gz"
    nib.save(nib.Nifti1Image(scan.voxels, scan.ras_from_ijk), path)
    main(["segment", str(path), "-o", str(tmp_path / "cli"), "--model", str(tiny_model_path), "--no-previews"])
    monai_cylindrical.segment(path, tmp_path / "python", model=tiny_model_path, previews=False)
    inferred = CylinderInferer(output="labels")(LoadScan()(path)[None], tiny_model).numpy()[0, 0]
    assert set(np.unique(inferred)) == {0, 1, 2}
    for way in ("cli", "python"):
        np.testing.assert_array_equal(nib.load(tmp_path / way / "x_seg.nii.gz").dataobj, inferred)


def test_loading_a_model_does_not_import_monai(tiny_model_path):
    code = "import sys, monai_cylindrical as m; m.Model.load(sys.argv[1]); sys.exit('monai' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, tiny_model_path]).returncode == 0


def test_a_saved_model_is_plain_data_and_comes_back_the_same(tiny_model, tmp_path):
    tiny_model.save(tmp_path / "copy.pt")
    described = torch.load(tmp_path / "copy.pt", weights_only=True)["description"]
    assert described["classes"] == {"1": "left kidney", "2": "right kidney"}
    copy = Model.load(tmp_path / "copy.pt", "cpu")
    assert (copy.description, copy.record, copy.training) == (tiny_model.description, tiny_model.record, False)
    torch.testing.assert_close(copy.state_dict(), tiny_model.state_dict(), atol=0, rtol=0)


def test_the_digest_changes_with_the_weights_and_with_the_cleanup(tiny_model):
    digests = {tiny_model.digest}
    next(tiny_model.parameters()).data[0] += 1
    digests.add(tiny_model.digest)
    tiny_model.description = replace(tiny_model.description, cleanup={})
    assert len(digests | {tiny_model.digest}) == 3


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda file: file["description"].update(classes=["right kidney", "left kidney"]), "other classes"),
        (lambda file: file["description"]["window"].update(low_hu=0), "another window"),
        (lambda file: file["description"]["nest"].update(voxel_mm=3), "cylinders"),
        (lambda file: file["description"]["network"].update(width=7), "do not fit"),
        (lambda file: file["description"]["network"].update(name="other"), "unknown network"),
        (lambda file: file["description"].pop("window"), "window"),
        (lambda file: file["model"].popitem(), "do not fit"),
        (lambda file: list(file["model"].values())[1].fill_(torch.nan), "not finite"),
        (lambda file: file.pop("model"), "lacks"),
        (lambda file: file.update(format_version=99), "upgrade"),
        (lambda file: file.update(kind="checkpoint"), "but a checkpoint"),
        (lambda file: file.pop("kind"), "not a model file"),
    ],
)
def test_a_file_that_does_not_match_is_refused_by_name(tiny_model, tmp_path, change, words):
    content = tiny_model.file.content()
    change(content)
    torch.save(content, tmp_path / "odd.pt")
    with pytest.raises(InputError, match=rf"odd\.pt: .*{words}"):
        Model.load(tmp_path / "odd.pt")


def test_partial_weights_are_refused_even_when_strictness_is_waived(tiny_model):
    with pytest.raises(InputError, match="do not fit"):
        tiny_model.load_state_dict(tiny_model.network.state_dict(), strict=False)


def test_an_empty_path_does_not_stand_for_the_shipped_model():
    with pytest.raises(InputError, match="expected a model file"):
        Model.load("")


def test_a_device_that_does_not_exist_is_refused(tiny_model_path):
    for device in ("cuda:99", "gpu"):
        with pytest.raises(InputError, match="cannot be used"):
            Model.load(tiny_model_path, device)
