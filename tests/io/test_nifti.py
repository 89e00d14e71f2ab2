import gzip

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.read import read_scan
from tests.io.scan_files import assert_refused, assert_same_anatomy, like, phantom, stored_as, tilted, write_nifti

SCAN = stored_as(phantom()[0], flips=(True, True, False))
VOXELS, AFFINE = SCAN.voxels, SCAN.ras_from_ijk


def in_unit(per_mm):
    return like(SCAN, affine=np.diag([per_mm] * 3 + [1]) @ AFFINE)


@given(st.permutations(range(3)), st.tuples(*[st.booleans()] * 3), st.sampled_from(["sform_code", "qform_code"]))
def test_any_axis_order_under_either_transform_gives_the_same_anatomy(tmp_path_factory, order, flips, unset):
    path = write_nifti(tmp_path_factory.mktemp("order") / "x.nii.gz", stored_as(SCAN, order, flips), **{unset: 0})
    assert_same_anatomy(read_scan(path), SCAN)


SOUND = {
    "big endian": (SCAN, {"endianness": ">"}),
    "NIfTI-2": (SCAN, {"kind": nib.Nifti2Header}),
    "float64": (like(SCAN, VOXELS.astype(float)), {}),
    "trailing axes": (like(SCAN, VOXELS[..., None, None]), {}),
    "metres": (in_unit(1e-3), {"xyzt_units": 1 + 8}),
    "microns": (in_unit(1e3), {"xyzt_units": 3}),
    "stale pixdim": (SCAN, {"qform_code": 0, "pixdim": 1}),
    "qfac 0": (SCAN, {"sform_code": 0, "pixdim": [0, 7.5, 8, 12, 1, 1, 1, 1]}),
    "scaled": (like(SCAN, 4 * VOXELS + 40), {"scl_slope": 0.25, "scl_inter": -10}),
    "offset 0": (SCAN, {"vox_offset": 0}),
    "offset 348": (SCAN, {"vox_offset": 348}),
    "slope 0": (SCAN, {"scl_slope": 0, "scl_inter": -1024}),
}


@pytest.mark.parametrize("form", SOUND)
def test_sound_headers_give_the_same_anatomy(tmp_path, form):
    scan, fields = SOUND[form]
    found = read_scan(write_nifti(tmp_path / "größe 1.2.NII.GZ", scan, **fields))
    assert_same_anatomy(found, SCAN)
    assert found.voxels.dtype == scan.voxels.dtype and not found.notes


@pytest.mark.parametrize("name", ["x.hdr", "x.img", "x.img.gz"])
def test_a_pair_opens_by_either_file(tmp_path, name):
    nib.save(nib.Nifti1Pair(VOXELS, AFFINE), tmp_path / name)
    assert_same_anatomy(read_scan(tmp_path / name), SCAN)


def test_header_extensions_and_several_gzip_members_are_read_through(tmp_path):
    image = nib.Nifti1Image(VOXELS, AFFINE)
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"a remark" * 99))
    content = image.to_bytes()
    (tmp_path / "x.nii.gz").write_bytes(gzip.compress(content[:9000]) + gzip.compress(content[9000:]))
    assert_same_anatomy(read_scan(tmp_path / "x.nii.gz"), SCAN)


@pytest.mark.parametrize("degrees", [1, 15, 30])
def test_a_gantry_tilt_is_kept_and_is_no_conflict_with_the_qform(tmp_path, degrees):
    found = read_scan(write_nifti(tmp_path / "x.nii", tilted(SCAN, degrees)))
    assert_same_anatomy(found, tilted(SCAN, degrees))
    assert not found.notes


def test_a_shifted_qform_is_noted_and_the_header_is_kept_as_written(tmp_path):
    found = read_scan(write_nifti(tmp_path / "x.nii", SCAN, qoffset_z=500))
    assert_same_anatomy(found, SCAN)
    assert "sform was used" in found.notes[0]
    assert found.header.binaryblock == (tmp_path / "x.nii").read_bytes()[:348]


DOUBTFUL = [
    (SCAN, {"qform": stored_as(SCAN, flips=(True, False, False)).ras_from_ijk}, "sides are in doubt"),
    (SCAN, {"pixdim": 1}, "voxels of 7.5 x 8 x 12 mm against 1 x 1 x 1"),
    (SCAN, {"qform_code": 0, "sform_code": 0}, "no orientation"),
    (SCAN, {"magic": b""}, "Analyze"),
    (SCAN, {"sform_code": 0, "pixdim": [1, 1, 0, 1, 1, 1, 1, 1]}, "1 x 0 x 1"),
    (SCAN, {"srow_y": 0}, "unusable transform"),
    (SCAN, {"srow_y": np.nan}, "unusable transform"),
    (in_unit(1e-3), {}, "implausible field of view"),
    (SCAN, {"xyzt_units": 1}, "implausible field of view"),
    (like(SCAN, VOXELS[..., 0]), {}, "44 x 32"),
    (like(SCAN, VOXELS[..., :1]), {}, "44 x 32 x 1"),
    (like(SCAN, np.stack([VOXELS] * 2, -1)), {}, "44 x 32 x 14 x 2"),
    (like(SCAN, VOXELS.astype(np.complex64)), {}, "real number"),
    (SCAN, {"dim": [3, 9000, 9000, 9000, 1, 1, 1, 1]}, "too large"),
    (SCAN, {"dim": [3, 900, 900, 900, 1, 1, 1, 1]}, "its header declares 1,458,000,352 bytes"),
    (SCAN, {"dim": [3, 40, 32, 12, 1, 1, 1, 1]}, "holds more"),
    (SCAN, {"vox_offset": np.nan}, "damaged header"),
]


@pytest.mark.parametrize(("scan", "fields", "cause"), DOUBTFUL, ids=[row[2] for row in DOUBTFUL])
def test_doubtful_headers_are_refused(tmp_path, scan, fields, cause):
    assert_refused(read_scan, write_nifti(tmp_path / "x.nii.gz", scan, **fields), cause)


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("x.nii", lambda content: content[:-1], "incomplete"),
        ("x.nii.gz", lambda content: content[:9000], "incomplete"),
        ("x.nii.gz", lambda content: content[:-4], "incomplete"),
        ("x.nii.gz", lambda content: content[:-8] + bytes(4) + content[-4:], "damaged"),
        ("x.nii.gz", lambda content: b"", "empty"),
        ("x.nii.gz", lambda content: b"Not found" * 99, "not an image"),
    ],
)
def test_damaged_files_are_refused(tmp_path, name, damage, cause):
    path = write_nifti(tmp_path / name, SCAN)
    path.write_bytes(damage(path.read_bytes()))
    assert_refused(read_scan, path, cause)


@given(st.dictionaries(st.integers(0, 347), st.integers(0, 255), min_size=4, max_size=12))
def test_noise_in_a_header_raises_nothing_but_an_input_error(tmp_path_factory, noise):
    path = write_nifti(tmp_path_factory.mktemp("noise") / "x.nii", SCAN)
    path.write_bytes(bytes(noise.get(at, byte) for at, byte in enumerate(path.read_bytes())))
    try:
        assert np.isfinite(read_scan(path).ras_from_ijk).all()
    except InputError as error:
        assert str(error).startswith(str(path))


def test_real_scans_read_as_nibabel_reads_them(real_data):
    for path in (real_data / "btcv/val/images/btcv_0027.nii.gz", real_data / "other/chest_no_kidneys.nii.gz"):
        scan, image = read_scan(path), nib.load(path)
        np.testing.assert_allclose(scan.ras_from_ijk, image.affine)
        np.testing.assert_allclose(scan.hounsfield(np.s_[..., 40]), image.dataobj[..., 40], atol=1e-3)
