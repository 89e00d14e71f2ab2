import json
from contextlib import nullcontext
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from monai_cylindrical.datasets.load_cases import load_cases
from monai_cylindrical.datasets.sources import Sources
from monai_cylindrical.errors import InputError
from monai_cylindrical.phantom import CLASSES
from monai_cylindrical.scan import Scan
from tests.tiny import phantom, save_case, save_phantoms


def named(folder, seeds, names):
    (save_phantoms(folder, seeds) / "dataset.json").write_text(json.dumps({"labels": dict(enumerate(names, start=1))}))
    return folder


def test_both_scans_of_a_patient_are_split_off_together(tmp_path):
    for seed in range(6):
        save_case(tmp_path, f"patient{seed // 2}_{('arterial', 'venous')[seed % 2]}", *phantom(seed))
    held_out = set()
    for seed in range(8):
        sources = Sources.find(tmp_path, classes=CLASSES, val_fraction=0.2, seed=seed)
        train, val = ({Path(case["image"]).name[:8] for case in cases} for cases in (sources.train, sources.val))
        assert (len(train), len(val), len(train | val)) == (2, 1, 3)
        held_out |= val
    assert len(held_out) > 1


def test_names_are_the_user_s_or_the_data_set_s(tmp_path):
    data = named(tmp_path, [0], ["a", "b"])
    assert Sources.find(data, classes={1: "c", 2: "d"}).classes == {1: "c", 2: "d"}
    assert Sources.find(data).classes == {1: "a", 2: "b"}


def test_a_name_under_another_id_than_either_data_set_s_is_refused(tmp_path):
    data, swapped = named(tmp_path / "a", [0], ["liver", "spleen"]), named(tmp_path / "b", [1], ["spleen", "liver"])
    for settings in ({"classes": {1: "spleen", 2: "liver"}}, {"validation": swapped}):
        with pytest.raises(InputError, match="has id"):
            Sources.find(data, **settings)


def test_classes_are_picked_by_name_under_the_data_set_s_ids_and_the_rest_is_background(tmp_path):
    data = named(tmp_path, [0], ["left kidney", "right kidney"])
    sources = Sources.find(data, classes="RightKidney")
    assert sources.classes == {2: "right kidney"} and not sources.labelling.sparse
    (labels,), _ = load_cases(sources.train, [], sources.classes, lambda _, x: x, **sources.labelling.reading)
    np.testing.assert_array_equal(sources.labelling.channels(labels, sources.classes), phantom()[1] == 2)
    with pytest.raises(InputError, match=r"dataset\.json: no class is named 'livr'"):
        Sources.find(data, classes="left kidney, livr")


@pytest.mark.parametrize(
    ("patients", "settings", "held_out"),
    [
        *((3, {}, 0), (4, {}, 1), (10, {}, 2), (10, {"validation": []}, 0), (10, {"val_fraction": 0}, 0)),
        *((2, {"val_fraction": 0.2}, 1), (10, {"val_fraction": 0.5, "validation": []}, 5)),
    ],
)
def test_the_share_for_validation_takes_effect_for_listed_cases(patients, settings, held_out):
    cases = [{"image": f"patient{n}_{phase}.nii"} for n in range(patients) for phase in ("art", "ven")]
    sources = Sources.find(cases, classes="a", **settings)
    assert (len(sources.train), len(sources.val)) == (2 * (patients - held_out), 2 * held_out)


@pytest.mark.parametrize(
    ("said", "modality", "refusal"),
    [
        ({"modality": {"0": "CT"}}, "CT", None),
        ({"channel_names": {"0": "noNorm"}}, "MR", None),
        ({"channel_names": {"0": "T2"}}, "CT", "--modality MR"),
        ({"Modality": "MRI"}, "CT", "are MR"),
        ({"modality": ["ct"]}, "MR", "are CT"),
        ({"modality": {"0": "PET"}}, "CT", "are PET"),
        ({"channel_names": {"0": "CT", "1": "CT"}}, "CT", "2 channels"),
    ],
)
def test_a_modality_that_the_description_contradicts_is_refused(tmp_path, said, modality, refusal):
    (tmp_path / "list.json").write_text(json.dumps(said | {"training": [{"image": "a.nii", "label": "b.nii"}]}))
    with pytest.raises(InputError, match=refusal) if refusal else nullcontext():
        assert Sources.find(tmp_path / "list.json", classes="a", modality=modality).train


def test_a_share_for_validation_that_cannot_take_effect_is_refused():
    first, second = ([{"image": f"patient{n}.nii"}] for n in range(2))
    with pytest.raises(InputError, match="given to validate on"):
        Sources.find(first, second, classes="a", val_fraction=0.2)
    with pytest.raises(InputError, match="one patient"):
        Sources.find(first, classes="a", val_fraction=0.2)


def test_six_cases_of_one_study_validate_and_six_scans_of_one_patient_say_why_not(caplog):
    assert len(Sources.find([{"image": f"study_p1_case_00{n}.nii"} for n in range(6)], classes="a").val) == 1
    assert not caplog.text
    assert not Sources.find([{"image": f"patient1_visit{n}.nii"} for n in range(6)], classes="a").val
    assert "the 6 scans seem to be of 1 patient," in caplog.text


@pytest.mark.parametrize("modality", ["CT", "MR"])
def test_a_data_set_of_ct_and_mr_trains_on_either(tmp_path, caplog, modality):
    for seed in range(4):
        scan, labels = phantom(seed)
        shading = np.linspace(0.5, 1.5, len(labels))[:, None, None]
        save_case(tmp_path, f"CT{seed}", scan, labels)
        save_case(tmp_path, f"MR{seed}", Scan((scan.voxels.clip(-200, 400) + 200) * shading, scan.ras_from_ijk), labels)
    (tmp_path / "dataset.json").write_text(json.dumps({"modality": {"0": "CT"}, "labels": CLASSES}))
    sources = Sources.find(tmp_path, modality=modality)
    assert [Path(case["image"]).name[:2] for case in sources.train + sources.val] == [modality] * 4 and sources.val
    assert caplog.text.count("left out") == 4


def test_cases_in_memory_are_split_checked_and_named_by_their_number():
    cases = [
        {"image": nib.Nifti1Image(scan.voxels, scan.ras_from_ijk), "label": Scan(labels, scan.ras_from_ijk)}
        for scan, labels in map(phantom, range(4))
    ]
    sources = Sources.find(cases, modality="CT")
    train, val = load_cases(sources.train, sources.val, sources.classes, lambda scan, _: scan.path.name)
    assert sorted(train + val) == ["case 1", "case 2", "case 3", "case 4"] and len(val) == 1
    sources = Sources.find(cases, cases[1:2])
    with pytest.raises(InputError, match=r"validation case 1: the same patient .* voxels of case 2"):
        load_cases(sources.train, sources.val, sources.classes, lambda *_: None)
