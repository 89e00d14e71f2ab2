"""Ids without names get a model's only where they are of its organs."""

import nibabel as nib
import numpy as np
import pytest

from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.load_cases import load_cases
from monai_cylindrical.datasets.sources import Sources
from monai_cylindrical.datasets.unnamed import check_ids_agree
from monai_cylindrical.errors import InputError
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.model_file.shipped import model_path
from monai_cylindrical.phantom import CLASSES
from monai_cylindrical.scan import Scan
from tests.tiny import phantom, save_case, save_phantoms

NEUTRAL = {1: "label 1", 2: "label 2"}


def three_slices(scan, labels):
    held = np.flatnonzero(labels.any(axis=(0, 1)))
    return labels * np.isin(np.arange(labels.shape[2]), held[[3, len(held) // 2, -4]])


@pytest.mark.parametrize(
    ("relabel", "expected"),
    [
        (lambda scan, labels: labels, CLASSES),
        (three_slices, CLASSES),
        (lambda scan, labels: np.uint8([0, 7, 3])[labels], {3: "right kidney", 7: "left kidney"}),
        (lambda scan, labels: np.uint8([0, 2, 1])[labels], {1: "right kidney", 2: "left kidney"}),
        (lambda scan, labels: np.roll(labels, 14, axis=1), NEUTRAL),
        (lambda scan, labels: labels.clip(0, 1), {1: "label 1"}),
        (lambda scan, labels: np.uint8((labels == 1) + 2 * (scan.voxels > 300)), {1: "left kidney", 2: "label 2"}),
    ],
    ids=["kidneys", "three slices", "other ids", "other way round", "other organs", "both as one", "kidney and bone"],
)
@pytest.mark.parametrize("role", ["default_model", "start"])
def test_ids_get_the_names_of_the_organs_that_they_are(tmp_path, tiny_model_path, role, relabel, expected):
    model = ModelFile.read(tiny_model_path) if role == "start" else tiny_model_path
    assert Sources.find(save_phantoms(tmp_path, range(3), relabel), **{role: model}).classes == expected


def test_without_a_model_all_names_are_neutral(phantom_data):
    assert Sources.find(phantom_data).classes == NEUTRAL


def test_a_scan_with_one_kidney_keeps_both_classes_of_the_model_that_it_fine_tunes(tmp_path, tiny_model_path):
    data = save_phantoms(tmp_path, [0], lambda scan, labels: labels * (labels == 2))
    assert Sources.find(data, start=ModelFile.read(tiny_model_path)).classes == CLASSES
    assert Sources.find(data, default_model=tiny_model_path).classes == {2: "right kidney"}


@pytest.mark.parametrize(("relabel", "cause"), [((0, 2, 1), "wrong sides"), ((0, 1, 9), "unknown label id 9")])
def test_one_wrong_label_among_unnamed_kidneys_is_refused(tmp_path, tiny_model_path, relabel, cause):
    scan, labels = phantom(5)
    save_case(save_phantoms(tmp_path, range(2)), "first", scan, np.uint8(relabel)[labels])
    sources = Sources.find(tmp_path, default_model=tiny_model_path)
    with pytest.raises(InputError, match=rf"^[^\n]*first\.nii\.gz: [^\n]*{cause}[^\n]*$"):
        load_cases(sources.train, [], sources.classes, lambda *_: None)


def test_ids_beside_known_organs_may_be_background(tmp_path, tiny_model_path):
    data = save_phantoms(tmp_path, range(2), lambda scan, labels: labels + np.uint8(3) * (scan.voxels > 300))
    labelling = Labelling(other_labels="background")
    assert Sources.find(data, default_model=tiny_model_path, labelling=labelling).classes == CLASSES


@pytest.mark.parametrize(
    ("organs", "expected"),
    [((3, 4), CLASSES), ((4, 3), {1: "right kidney", 2: "left kidney"}), ((5, 7), NEUTRAL), ((1, 2), NEUTRAL)],
    ids=["kidneys", "other way round", "liver and spleen", "aorta and gallbladder"],
)
def test_real_organs_are_called_kidneys_only_if_they_are(real_data, organs, expected):
    stored = nib.load(real_data / "btcv/train/organs/btcv_0005.nii.gz")
    table = np.zeros(9, np.uint8)
    table[list(organs)] = 1, 2
    label = Scan(table[np.asarray(stored.dataobj)], stored.affine)
    case = {"image": real_data / "btcv/train/images/btcv_0005.nii.gz", "label": label}
    assert Sources.find([case], default_model=model_path("kidneys")).classes == expected


def test_scores_by_id_are_refused_where_the_ids_never_meet(caplog):
    check_ids_agree({"a": [0.0, 0.4], "b": []}, "data")
    assert not caplog.text
    with pytest.raises(InputError, match="data: nothing names its ids"):
        check_ids_agree({"a": [0.0, 0.01], "b": [0.9]}, "data")
    check_ids_agree({"a": [0.0], "b": [0.9], "c": [0.8]}, "data")
    assert "the id of 'a' lies elsewhere" in caplog.text
