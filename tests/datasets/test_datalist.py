import json

import pytest

from monai_cylindrical.datasets.layouts import find_dataset
from monai_cylindrical.datasets.sources import Sources
from monai_cylindrical.errors import InputError

NAMES = {1: "spleen", 2: "liver"}


@pytest.fixture
def data(tmp_path):
    """Finding a data set reads no voxels, so its files may be empty."""
    for name in ("images/a", "images/b", "images/c", "labels/a", "labels/b", "labels/c", "more/d", "more/d_seg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.nii").touch()
    return tmp_path


def find(data, content, name="dataset.json"):
    (data / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return find_dataset(data)


def listed(*names):
    return [{"image": f"images/{name}.nii", "label": f"labels/{name}.nii"} for name in names]


def parts(found):
    return ["".join(case["image"][-5] for case in cases) for cases in (found.cases, found.validation, found.test)]


@pytest.mark.parametrize(
    "content",
    [
        {"labels": {"background": 0, "liver": [2], "spleen": [1]}, "regions_class_order": [2, 1]},
        {"labels": ["Background", "spleen", "liver"]},
        {"labels": ["spleen", "liver"], "numTraining": 3, "licence": "CC", "reference": ["a", "b"]},
        {"Labels": {"0": "background", "01": "spleen ", "2": "liver"}},
        {"labels": ["spleen", "liver"], "overwrite_image_reader_writer": "NibabelIO", "authors": [{"lab": "a"}]},
        {"labels": ["spleen", "liver"], "training_date": "1.2.2024", "test_description": "See the paper."},
        {"class_names": {"liver": "2", "spleen": 1.0}},
    ],
)
@pytest.mark.parametrize("name", ["dataset.json", "Dataset.JSON", "dataset_0.json", "names.json"])
def test_names_are_found_in_each_form_and_file(data, content, name):
    (data / "a.json").write_text('{"SliceThickness": 5}')
    assert find(data, content, name).classes == NAMES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"labels": {"kidney": [1, 2], "tumour": [2]}}, "'kidney' is a region"),
        ({"labels": {"0": "spleen", "1": "liver"}}, "id 0 must be the background"),
        ({"labels": ["liver", "background"]}, "id 0 must be the background"),
        ({"labels": {"liver": 1, "spleen": [1]}}, "an id of its own"),
        ({"labels": {"liver": "one"}}, "a whole number"),
        ({"labels": {"background": 0}}, "at least one class"),
        ({"labels": ["left kidney\0"]}, "a control character"),
        ({"labels": {"1": "liver", "note": "x"}}, "an id as each key, but got 'note'"),
        ({"labels": 2}, "expected names by id"),
        ({"labels": ["a"], "Labels": ["b"]}, "mean the same"),
        ('{"labels": {"1": "liver", "1": "spleen"}}', "given twice"),
        ({"lables": ["liver"]}, "'lables' is not understood"),
        ({"targets": {"1": "liver"}}, "'targets' is not understood"),
        ({"1": "liver"}, "'1' is not understood"),
        ({"dataset": {"labels": ["liver"]}}, "'dataset' is not understood"),
        ({"labels": ["liver"], "holdout": listed("a")}, "'holdout' is not understood"),
        ({"labels": ["liver"], "test_cases": ["a"]}, "'test_cases' is not understood"),
        ({"labels": ["liver"], "dataset": {"d": {"images": ["more/d.nii"]}}}, "'dataset' is not understood"),
        ({"training": listed("a"), "test": listed("a")}, "both for training and for testing"),
        ({"train": [listed("a")[0] | {"patient": 1}], "test": [listed("b")[0] | {"patient": "1"}]}, "its patient is"),
        ({"training": [listed("a")[0] | {"split": "later"}]}, "the split 'later'"),
    ],
)
def test_what_is_not_understood_is_refused_with_the_file_s_name(data, content, cause):
    with pytest.raises(InputError, match=rf"dataset\.json: .*{cause}"):
        find(data, content)


def test_a_broken_file_of_names_is_refused_and_other_tools_files_are_passed_over(data):
    assert parts(find(data, [{"train": ["a"], "val": ["b"]}], "splits_final.json")) == ["abc", "", ""]
    assert parts(find(data, "{", "a.json")) == ["abc", "", ""]
    with pytest.raises(InputError, match=r"organs\.json: not a datalist in JSON"):
        find(data, '{"labels": ["liver"],}', "organs.json")


def test_accents_as_macos_stores_them_give_the_same_name(data):
    assert find(data, {"labels": ["\u0153sophage ope\u0301re\u0301"]}).classes == {1: "\u0153sophage op\xe9r\xe9"}


def test_two_descriptions_are_refused(data):
    find(data, {"training": listed("a")}, "fold0.json")
    with pytest.raises(InputError, match="several descriptions"):
        find(data, {"training": listed("b")}, "fold1.json")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({"val": listed("b")}, ["ac", "b", ""]),
        ({"Train": listed("a"), "Validation": listed("b"), "test": listed("c")}, ["a", "b", "c"]),
        ({"val": ["b.nii"], "test": ["c"]}, ["a", "b", "c"]),
        ({"test": ["images/c.nii", "imagesTs/e.nii"]}, ["ab", "", "c"]),
        ({"training": [*listed("a", "c"), listed("b")[0] | {"split": "val"}]}, ["ac", "b", ""]),
        ({"training": [*listed("a", "c"), listed("b")[0] | {"Subset": "test"}]}, ["ac", "", "b"]),
        ({"training": [{"image": "more/d.nii", "label": "more/d_seg.nii"}]}, ["dabc", "", ""]),
    ],
)
def test_listed_cases_go_where_they_are_listed(data, content, expected):
    assert parts(find(data, content)) == expected


def test_a_training_list_chooses_among_the_folder_s_scans_and_the_rest_are_named(data, caplog):
    assert parts(find(data, {"training": listed("a", "c")})) == ["ac", "", ""]
    assert "b.nii: left out" in caplog.text and "without a scan" not in caplog.text


@pytest.mark.parametrize("name", ["labels.json", "dataset.yaml", "class_names.txt"])
def test_neutral_names_do_not_stand_in_for_a_file_of_names_that_is_not_read(data, name):
    find(data, {"val": listed("a")})
    assert Sources.find(data).classes == {1: "label 1"}
    (data / name).write_text('{"1": "liver",}')
    with pytest.raises(InputError, match=f"{name}: it seems to name the classes"):
        Sources.find(data)
    assert Sources.find(data, classes="liver").classes == {1: "liver"}


def test_a_datalist_that_was_typed_on_windows_gives_the_same_cases(data):
    typed = [{"Image": ".\\images\\a.nii", "Label": "labels\\a.nii", "Patient_ID": 7}]
    (data / "list.json").write_text(json.dumps({"training": typed}), encoding="utf-16")
    (case,) = find_dataset(data / "list.json").cases
    assert case == {"image": str(data / "images/a.nii"), "label": str(data / "labels/a.nii"), "patient": "7"}


def test_the_first_nnunet_lists_images_without_their_channel(data):
    (data / "images/a.nii").rename(data / "images/a_0000.nii")
    assert find(data, {"training": listed("a", "b", "c")}).cases[0]["image"] == str(data / "images/a_0000.nii")
