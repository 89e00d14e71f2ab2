import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_cylindrical.datasets.layouts import find_dataset
from monai_cylindrical.datasets.load_cases import load_cases
from monai_cylindrical.datasets.patients import (
    group_patients,
    keep_patients_together,
    of_other_patients,
    split_patients,
)
from monai_cylindrical.errors import InputError
from monai_cylindrical.phantom import CLASSES
from tests.io.scan_files import assert_refused, dicom_slices, like, phantom, stored_as, write_dicom, write_nifti


def write_case(root, image, label, seed=0, relabel=(0, 1, 2)):
    scan, labels = phantom(seed)
    write_nifti(root / image, scan)
    if label.endswith("/"):
        for name, mask in {"kidney_left": labels == 1, "kidney_right": labels == 2}.items():
            write_nifti(root / label / f"{name}.nii.gz", like(scan, mask.astype(np.uint8)))
    else:
        write_nifti(root / label, like(scan, np.array(relabel, np.uint8)[labels]))
    return {"image": str(root / image), "label": str(root / label)}


def load(train, val=(), classes=CLASSES):
    return load_cases(train, val, classes, lambda scan, labels: labels)


def problems(*arguments):
    with pytest.raises(InputError) as caught:
        load(*arguments)
    return str(caught.value).splitlines()


LAYOUTS = {
    "plain": ("images/c{}.nii.gz", "labels/c{}.nii"),
    "BTCV": ("img/img000{}.nii", "label/label000{}.nii"),
    "capitals": ("Images/c{}.nii", "LABELS/c{}.nii"),
    "named by role": ("images/volume-{}.nii", "labels/segmentation-{}.nii"),
    "nested": ("images/site{}/a.nii", "labels/site{}/a_seg.nii"),
    "Decathlon": ("imagesTr/k_{}.nii.gz", "labelsTr/k_{}.nii.gz"),
    "nnU-Net": ("imagesTr/k_000{}_0000.nii.gz", "labelsTr/k_000{}.nii.gz"),
    "KiTS": ("case_0000{}/imaging.nii.gz", "case_0000{}/segmentation.nii.gz"),
    "TotalSegmentator": ("s000{}/ct.nii.gz", "s000{}/segmentations/"),
    "masks under labels": ("images/c{}.nii.gz", "labels/c{}/"),
    "MONAI Label": ("c{}.nii.gz", "labels/final/c{}.nii.gz"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_pairs_every_scan_with_its_own_label(tmp_path, layout):
    image, label = LAYOUTS[layout]
    written = [write_case(tmp_path, image.format(seed), label.format(seed), seed) for seed in range(3)]
    if layout == "MONAI Label":
        write_case(tmp_path, "waiting.nii.gz", "labels/original/waiting.nii.gz")
    found = find_dataset(tmp_path)
    assert found.cases == written
    assert found.classes == ({1: "kidney_left", 2: "kidney_right"} if label.endswith("/") else None)
    train, val = load(found.cases[:2], found.cases[2:])
    np.testing.assert_array_equal(train + val, [phantom(seed)[1] for seed in range(3)])


@pytest.mark.parametrize(
    ("labels", "ignore"),
    [
        ({"0": "background", "1": "left kidney", "2": "right kidney"}, None),
        ({"background": 0, "right kidney": 2, "left kidney": 1, "ignore": 3}, 3),
    ],
)
def test_class_names_come_from_dataset_json(tmp_path, labels, ignore):
    write_case(tmp_path, "imagesTr/a_0000.nii", "labelsTr/a.nii")
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels}))
    assert (find_dataset(tmp_path).classes, find_dataset(tmp_path).ignore) == (CLASSES, ignore)


def test_a_datalist_is_read_relative_to_itself_with_its_validation(tmp_path):
    listed = {
        "training": [{"image": ["./a.nii"], "label": {"liver": "m.nii"}}, "b.nii"],
        "validation": [{"image": "/data/c.nii", "label": "d.nii"}],
    }
    (tmp_path / "list.json").write_text(json.dumps(listed))
    found = find_dataset(tmp_path / "list.json")
    assert found.cases == [
        {"image": f"{tmp_path}/a.nii", "label": {"liver": f"{tmp_path}/m.nii"}},
        {"image": f"{tmp_path}/b.nii"},
    ]
    assert found.validation == [{"image": "/data/c.nii", "label": f"{tmp_path}/d.nii"}]
    assert found.classes is None


@pytest.mark.parametrize("text", ["{", "3", "{}", '{"training": 3}', '[{"image": ["a", "b"]}]', '[{"label": "a"}]'])
def test_a_malformed_datalist_is_refused(tmp_path, text):
    (tmp_path / "list.json").write_text(text)
    assert_refused(find_dataset, tmp_path / "list.json", "")


def test_a_folder_without_labels_is_told_what_would_work(tmp_path):
    write_nifti(tmp_path / "images/a.nii", phantom()[0])
    assert_refused(find_dataset, tmp_path, "expected images/ and labels/")


def test_all_problems_are_listed_at_once(tmp_path):
    write_case(tmp_path, "images/a_0000.nii", "labels/a.nii")
    write_nifti(tmp_path / "images/a_0001.nii", phantom()[0])
    write_nifti(tmp_path / "images/b.nii", phantom()[0])
    Path(write_case(tmp_path, "images/c.nii", "labels/c.nii")["image"]).write_text("expired")
    write_case(tmp_path, "images/d.nii", "labels/d.nii", relabel=(0, 1, 9))
    write_case(tmp_path, "images/e.nii", "labels/e.nii", relabel=(0, 2, 1))
    write_case(tmp_path, "images/f.nii", "labels/f.nii")
    write_case(tmp_path, "images/f.nii", "labels/f.nii.gz")
    val = [write_case(tmp_path, "val/g.nii", "val/g_seg.nii")]
    lines = problems(find_dataset(tmp_path).cases, val, CLASSES | {3: "liver"})
    expected = [
        *("a_0001.nii: it is a further channel", "b.nii: it has no label", "c.nii: not an image"),
        *("d.nii: unknown label id 9", "e.nii: left and right", "f.nii: it has several labels"),
        *("g.nii: the same patient", "holds class 3, 'liver'"),
    ]
    assert [part for part, line in zip(expected, lines, strict=True) if part not in line] == []


ONE_PATIENT = [
    *(("001_art", "001_ven"), ("7-NC", "7-PV"), ("001", "001_kernel_soft"), ("liver_012a", "liver_012b")),
    *(("art_3", "ven_3"), ("art/001", "ven/001"), ("001_art/ct", "001_ven/ct"), ("k_4_art_0000", "k_4_ven_0000")),
]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("t/patient07_arterial.nii", "v/Patient07_venous.nii", True),
        ("t/sub-ab_ses-1_ct.nii", "v/sub-ab_ses-2_ct.nii", True),
        ("train/smith_pre.nii", "val/smith_post.nii", True),
        ("smith/abdomen_5mm.nii", "jones/abdomen_5mm.nii", False),
        ("t/btcv_0001.nii", "v/btcv_0001.nii", True),
        ("t/case_1/imaging.nii", "v/case_1/ct.nii", True),
        ("t/case_1/imaging.nii", "t/case_11/imaging.nii", False),
        ("t/images/imaging.nii", "v/images/imaging.nii", False),
        ("t/images/001.nii", "v/images/001.nii", False),
        ("t/case_2021_01.nii", "v/case_2021_02.nii", False),
        *((f"t/{one}.nii", f"t/{other}.nii", True) for one, other in ONE_PATIENT),
        ("t/001_art.nii", "t/002_art.nii", False),
        ("t/2021-03-04_smith.nii", "t/2021-03-04_jones.nii", False),
        ("t/site01_smith.nii", "t/site01_jones.nii", False),
        ("t/study_p1_case_001.nii", "t/study_p1_case_002.nii", False),
        ("t/pt2_liver_001.nii", "t/pt2_liver_002.nii", False),
        ("t/p1_case7/ct.nii", "t/p1_case8/ct.nii", False),
        ("t/study_p1_case_001_art.nii", "t/study_p1_case_001_ven.nii", True),
        ("t/case12_day01.nii", "t/case12_day02.nii", True),
        ("t/case12_soft_120kv.nii", "t/case12_bone_100kv.nii", True),
        ("t/patient01_frame01.nii", "t/patient01_frame12.nii", True),
        ("t/venous_1.nii", "v/venous_2.nii", False),
        ("smith/Abdomen 5.0 B30.nii", "jones/Abdomen 5.0 B30.nii", False),
        ("patient1/abdomen_3.nii", "patient2/abdomen_3.nii", False),
        ("patient1/abdomen_3.nii", "patient1/abdomen_4.nii", True),
        ("patient1/2020/ct.nii", "patient1/2021/ct.nii", True),
    ],
)
def test_names_tell_whether_a_patient_is_on_both_sides_of_the_split(tmp_path, one, other, same):
    train, val = [write_case(tmp_path, one, "a.nii", 0)], [write_case(tmp_path, other, "b.nii", 1)]
    assert len(split_patients(train + val, 0.5, 0)[1]) == (0 if same else 1)
    if same:
        assert "going by the name" in problems(train, val)[0]
    else:
        load(train, val)


def test_a_copy_in_another_form_is_a_leak_but_may_repeat_within_training(tmp_path):
    first = write_case(tmp_path, "a.nii", "label.nii")
    copy = stored_as(like(phantom()[0], phantom()[0].hounsfield()), (2, 0, 1), (True, False, True))
    second = first | {"image": str(write_nifti(tmp_path / "b.nii.gz", copy))}
    assert "going by the voxels" in problems([first], [second])[0]
    assert split_patients([first, second], 0.5) == ([first, second], [])
    other = write_case(tmp_path, "c.nii", "label.nii", 1)
    assert list(of_other_patients([second, other], than=[first])) == [other]
    assert len(load([first, second, first])[0]) == 3


def test_copies_of_a_file_stay_on_one_side_of_the_split(tmp_path):
    first = write_case(tmp_path, "a.nii.gz", "label.nii")
    second = first | {"image": str(shutil.copy(first["image"], tmp_path / "b.nii.gz"))}
    assert split_patients([first, second], 0.5, 0) == ([first, second], [])


@pytest.mark.parametrize(("identifier", "same"), [("H-1042", True), ("Anonymous", False), ("", False)])
def test_a_dicom_patient_id_counts_unless_everybody_has_it(tmp_path, identifier, same):
    cases = [write_case(tmp_path, "unused.nii", f"{seed}.nii", seed) for seed in range(2)]
    for seed, case in enumerate(cases):
        case["image"] = str(write_dicom(tmp_path / "ab"[seed], dicom_slices(phantom(seed)[0], PatientID=identifier)))
    assert len(split_patients(cases, 0.5, 0)[1]) == (0 if same else 1)
    if same:
        assert "DICOM patient id" in problems(cases[:1], cases[1:])[0]


@given(st.lists(st.integers(0, 9), min_size=1, max_size=20), st.floats(0.01, 0.99), st.integers(0, 99))
def test_a_split_parts_patients_not_scans_and_repeats(patients, fraction, seed):
    cases = [{"image": f"patient{patient}_visit{i}.nii", "of": patient} for i, patient in enumerate(patients)]
    train, val = split_patients(cases, fraction, seed)
    trained, aside = ({case["of"] for case in part} for part in (train, val))
    assert sorted(train + val, key=cases.index) == cases
    assert trained and not trained & aside and bool(aside) == (len(set(patients)) > 1)
    assert abs(len(aside) - fraction * len(set(patients))) <= 1
    assert split_patients(cases, fraction, seed) == (train, val)


def test_a_patient_on_both_sides_of_a_split_goes_to_training():
    first, again, other = ({"image": f"{name}.nii"} for name in ("patient7_arterial", "patient7_venous", "patient8"))
    assert keep_patients_together([first], [again, other]) == ([first, again], [other])


def test_the_reader_s_notes_are_logged(tmp_path, caplog):
    scan, labels = phantom()
    case = {"image": str(tmp_path / "a.nii"), "label": str(tmp_path / "b.nii")}
    for path, voxels in zip(case.values(), (scan.voxels, labels), strict=True):
        write_nifti(Path(path), like(scan, voxels, np.diag([*scan.spacing_mm, 1])))
    load_cases([case], [], {1: "a", 2: "b"}, lambda scan, labels: None)
    assert "a.nii: its transform is the default" in caplog.text


def test_a_patient_key_joins_scans_and_overrules_their_names(tmp_path):
    names = {"001_art": "x", "001_ven": "y", "other": "X"}
    cases = [
        write_case(tmp_path, f"{name}.nii", f"{seed}.nii", seed) | {"patient": patient}
        for seed, (name, patient) in enumerate(names.items())
    ]
    assert group_patients(cases) == [{1}, {0, 2}]
    load(cases[:1], cases[1:2])
    assert "going by the 'patient'" in problems(cases[:1], cases[2:])[0]


def test_two_phases_of_one_number_in_two_folders_are_named(tmp_path, caplog):
    load([write_case(tmp_path, "t/001_art.nii", "a.nii", 0)], [write_case(tmp_path, "v/001_ven.nii", "b.nii", 1)])
    assert "001_ven.nii: it validates, but may be of the same patient" in caplog.text


@pytest.mark.parametrize(
    "form", ["{}/images/{}.nii", "images/{}/{}.nii", "{}/{}/imaging.nii", "{}_set/images/{}.nii", "{}_images/{}.nii"]
)
def test_cases_in_a_folder_named_val_or_test_do_not_train(tmp_path, form):
    images = [form.format(part, name) for part, name in (("train", "a"), ("Val", "b"), ("test", "c"))]
    cases = [write_case(tmp_path, x, x.replace("images", "labels").replace("imaging", "segmentation")) for x in images]
    found = find_dataset(tmp_path)
    assert [found.cases, found.validation, found.test] == [[case] for case in cases]


def test_a_label_without_a_scan_is_named(tmp_path, caplog):
    case = write_case(tmp_path, "images/a.nii", "labels/a/")
    Path(write_case(tmp_path, "images/b.nii", "labels/b.nii")["image"]).unlink()
    write_dicom(tmp_path / "labels", dicom_slices(phantom()[0])[:1])
    assert find_dataset(tmp_path).cases == [case]
    assert "b.nii: left out, as it is a label without a scan" in caplog.text and "kidney" not in caplog.text


def test_nnunet_s_further_folders_are_set_aside(tmp_path, caplog):
    cases = [write_case(tmp_path, f"images{x}/{x}_0000.nii", f"labels{x}/{x}.nii") for x in ("Tr", "Va", "Ts")]
    write_nifti(tmp_path / "imagesTs/d_0000.nii", phantom()[0])
    found = find_dataset(tmp_path)
    assert [found.cases, found.validation, found.test] == [[case] for case in cases]
    assert "d_0000.nii: left out, as it is a test case without a label" in caplog.text


def test_a_label_without_a_scan_is_named_in_a_part_s_folder_too(tmp_path, caplog):
    write_case(tmp_path, "train/images/a.nii", "train/labels/a.nii")
    write_case(tmp_path, "train/images/a.nii", "train/labels/b.nii")
    find_dataset(tmp_path)
    assert "b.nii: left out, as it is a label without a scan" in caplog.text


def test_a_numbered_mask_does_not_pass_for_the_label_of_another_case(tmp_path):
    case = write_case(tmp_path, "images/case11.nii", "labels/case1_mask1.nii")
    assert find_dataset(tmp_path).cases == [{"image": case["image"]}]


def test_masks_lend_no_ids_to_label_maps_beside_them(tmp_path):
    write_case(tmp_path, "images/a.nii", "labels/a/")
    write_case(tmp_path, "images/b.nii", "labels/b.nii")
    assert find_dataset(tmp_path).classes is None


@pytest.mark.parametrize(
    ("image", "label_map", "masks"),
    [
        ("a/ct.nii", "a/combined_labels.nii.gz", "a/segmentations/"),
        ("a/ct.nii", "a/segmentation.nii.gz", "a/masks/"),
        ("images/a.nii", "labels/a.nii", "labels/a/"),
        ("images/a.nii", "labels/a.nii", "labels/a_masks/"),
        ("images/a.nii", "labels/a.nii", "segmentations/a/"),
    ],
)
def test_named_masks_beat_a_label_map_beside_them(tmp_path, image, label_map, masks):
    write_case(tmp_path, image, label_map, relabel=(0, 3, 4))
    assert [write_case(tmp_path, image, masks)] == find_dataset(tmp_path).cases


def test_of_kits21_s_labels_the_majority_s_is_taken_and_others_are_named(tmp_path):
    cases = [write_case(tmp_path, "a/imaging.nii", f"a/aggregated_{rule}_seg.nii") for rule in ("MAJ", "AND", "OR")]
    write_case(tmp_path, "a/imaging.nii", "a/segmentations/kidney_instance-1_annotation-1.nii")
    assert find_dataset(tmp_path).cases == cases[:1]
    shutil.rmtree(tmp_path / "a/segmentations")
    Path(cases[0]["label"]).unlink()
    assert "aggregated_OR_seg" in problems(find_dataset(tmp_path).cases)[0]
