"""One series that holds several scans."""

import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from pydicom import uid

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.discover import find_scans, scan_name, source_files
from monai_cylindrical.io.read import read_scan
from tests.io.dicom.label_files import item
from tests.io.scan_files import assert_same_anatomy, dicom_slices, like, multi_frame, phantom, write_dicom

SCANS = [like(phantom()[0], phantom()[0].voxels + 9 * number) for number in range(4)]
MR = dict(Modality="MR", SOPClassUID=uid.MRImageStorage, SliceThickness=12)


def dixon(word):
    return ["DERIVED", "PRIMARY", "DIXON", word]


def passes(tags):
    slices = [one for scan, own in zip(SCANS, tags, strict=False) for one in dicom_slices(scan, **MR | own)]
    for number, one in enumerate(slices, start=1):
        one.InstanceNumber, one.SOPInstanceUID = number, f"1.9.{number}"
    return slices


def assert_scans(place, names):
    found = {scan.name: scan for scan in find_scans([place])}
    assert set(found) == {f"series-1-{name}" for name in names}
    for name, expected in zip(names, SCANS, strict=False):
        assert_same_anatomy(read_scan(found[f"series-1-{name}"], None), expected)


IN_FILES = {
    "echo-1 echo-2": [{"EchoTime": 4.6}, {"EchoTime": 11}],
    "echo-2 echo-3": [{"EchoNumbers": 2, "EchoTime": 2}, {"EchoNumbers": 3, "EchoTime": 4}],
    "type-water type-fat type-in_phase": [{"ImageType": dixon(word)} for word in ("WATER", "FAT", "IN_PHASE")],
    "phase-1 phase-2": [{"TriggerTime": 0}, {"TriggerTime": 400}],
    "phase-2 phase-1": [{"AcquisitionTime": "120100"}, {"AcquisitionTime": "120030"}],
    "inversion-1 inversion-2": [{"InversionTime": 100}, {"InversionTime": 800}],
    "flip-1 flip-2": [{"FlipAngle": 2}, {"FlipAngle": 15}],
    "echo-1-type-m echo-1-type-p echo-2-type-m echo-2-type-p": [
        {"EchoTime": time_ms, "ImageType": ["ORIGINAL", "PRIMARY", part]} for time_ms in (2, 4) for part in "MP"
    ],
}


@pytest.mark.parametrize("names", IN_FILES)
def test_each_echo_type_or_phase_is_a_scan(tmp_path, names):
    assert_scans(write_dicom(tmp_path, passes(IN_FILES[names])), names.split())


@pytest.mark.parametrize("names", [names for names in IN_FILES if "water" not in names])
def test_dcm2niix_finds_the_same_volumes(tmp_path, names):
    if not (program := shutil.which("dcm2niix", path=Path(sys.executable).parent)):
        pytest.skip("needs dcm2niix")
    folder = write_dicom(tmp_path / "dicom", passes(IN_FILES[names]))
    subprocess.run([program, "-b", "n", "-o", tmp_path, folder], capture_output=True)
    images = [nib.load(file) for file in tmp_path.glob("*.nii")]
    volumes = [one for image in images for one in (nib.four_to_three(image) if image.ndim == 4 else [image])]
    theirs = sorted((like(SCANS[0], one.get_fdata(), one.affine) for one in volumes), key=lambda one: one.voxels.mean())
    ours = sorted((read_scan(scan, None) for scan in find_scans([folder])), key=lambda scan: scan.hounsfield().mean())
    for found, expected in zip(ours, theirs, strict=True):
        assert_same_anatomy(found, expected)


@pytest.mark.parametrize(
    ("names", "macro", "keyword", "values"),
    [
        ("echo-1 echo-2", "MREchoSequence", "EffectiveEchoTime", (2.3, 4.6)),
        ("type-water type-fat", "MRImageFrameTypeSequence", "FrameType", (dixon("WATER"), dixon("FAT"))),
        ("type-magnitude type-phase", "MRImageFrameTypeSequence", "ComplexImageComponent", ("MAGNITUDE", "PHASE")),
        ("phase-1 phase-2", "FrameContentSequence", "TemporalPositionIndex", (1, 2)),
        ("phase-1 phase-2", "RespiratorySynchronizationSequence", "NominalPercentageOfRespiratoryPhase", (0, 50)),
        ("diffusion-1 diffusion-2", "MRDiffusionSequence", "DiffusionBValue", (50, 800)),
    ],
)
def test_one_file_may_hold_several_scans_and_be_given_alone(tmp_path, names, macro, keyword, values):
    whole = multi_frame(passes([{}, {}]))
    for index, groups in enumerate(whole.PerFrameFunctionalGroupsSequence):
        setattr(groups, macro, [item(**{keyword: values[index // 14]})])
    file = write_dicom(tmp_path, [whole]) / "IM000"
    for place in (tmp_path, file):
        assert_scans(place, names.split())
    scan = find_scans([file])[0]
    assert source_files(scan) == [file] and scan_name(scan).startswith("IM000_series-1-")


@pytest.mark.parametrize("keyword", ["AcquisitionNumber", "TriggerTime", "AcquisitionTime"])
def test_odd_and_even_slices_stay_one_scan_beside_a_copy_of_one(tmp_path, keyword):
    slices = passes([{}])
    for k, one in enumerate(slices):
        setattr(one, keyword, f"12000{k % 2}")
    assert find_scans([write_dicom(tmp_path, slices + slices[:1])]) == [tmp_path]
    assert_same_anatomy(read_scan(tmp_path, None), SCANS[0])


@pytest.mark.parametrize("changed", [slice(0, 1), slice(5, 6), slice(None, None, 2), slice(7, None)])
@pytest.mark.parametrize(("dtype", "intercept"), [("<i2", 0), ("<i2", -1024), ("<i4", -40000)])
def test_slices_that_differ_only_in_how_their_pixels_are_stored_are_one_scan(tmp_path, changed, dtype, intercept):
    slices, bits = dicom_slices(SCANS[0]), 8 * np.dtype(dtype).itemsize
    for one in slices[changed]:
        one.PixelData = (np.frombuffer(one.PixelData, "<u2").astype(int) - 1024 - intercept).astype(dtype).tobytes()
        one.update(dict(PixelRepresentation=1, BitsAllocated=bits, BitsStored=bits, RescaleIntercept=intercept))
    scan = read_scan(write_dicom(tmp_path, slices))
    assert_same_anatomy(scan, SCANS[0])
    assert not scan.notes


@pytest.mark.parametrize("keyword", ["TriggerTime", "AcquisitionTime"])
def test_phases_whose_slices_each_have_a_time_are_sorted_by_it_unless_one_lacks_a_slice(tmp_path, keyword):
    slices = passes([{}, {}])
    for number, one in enumerate(slices):
        setattr(one, keyword, str(100000 + number))
    assert_scans(write_dicom(tmp_path / "whole", slices[::-1]), ["phase-1", "phase-2"])
    with pytest.raises(InputError, match="positions are repeated"):
        read_scan(write_dicom(tmp_path / "short", slices[1:]), None)
