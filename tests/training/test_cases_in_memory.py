import nibabel as nib
import pytest
import SimpleITK
from monai.transforms import LoadImage

from monai_cylindrical import InputError, read_scan, train
from monai_cylindrical.phantom import CLASSES
from tests.tiny import RECIPE

OPENERS = [nib.load, SimpleITK.ReadImage, LoadImage(), lambda path: read_scan(path, None)]
OPTIONS = {"classes": CLASSES, "recipe": RECIPE, "epochs": 1, "device": "cpu"}


def files(folder):
    return [{kind: folder / f"{kind}s/phantom{seed}.nii.gz" for kind in ("image", "label")} for seed in range(4)]


def test_cases_in_memory_train_the_model_that_their_files_do(phantom_data, tmp_path):
    cases = files(phantom_data)
    opened = [{kind: load(path) for kind, path in case.items()} for load, case in zip(OPENERS, cases, strict=True)]
    one, other = (
        train(each[:3], tmp_path / name, val_dir=each[3:], **OPTIONS) for name, each in (("a", cases), ("b", opened))
    )
    assert one.digest == other.digest


def test_cases_in_memory_are_split_and_their_run_is_resumed(phantom_data, tmp_path):
    cases = [{kind: LoadImage()(path) for kind, path in case.items()} for case in files(phantom_data)]
    train(cases, tmp_path, **OPTIONS)
    assert train(cases, tmp_path, resume=True, **OPTIONS | {"epochs": 2}).record["steps"] == 20


def test_an_array_is_refused_with_its_case_and_the_right_types(phantom_data, tmp_path):
    cases = files(phantom_data)
    cases[1]["image"] = nib.load(cases[1]["image"]).get_fdata()
    with pytest.raises(InputError, match=r"case 2.*nibabel"):
        train(cases, tmp_path, **OPTIONS)
