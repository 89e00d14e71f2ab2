import os

import nrrd
import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.read import read_scan
from tests.io.scan_files import assert_refused, assert_same_anatomy, like, phantom, stored_as, tilted, write_itk

SCAN = stored_as(phantom()[0], (1, 2, 0), (True, False, False))


def write_nrrd(path, scan=SCAN, dtype="<i2", **fields):
    header = {"space": "RAS", "space directions": scan.ras_from_ijk[:3, :3].T, "space origin": scan.ras_from_ijk[:3, 3]}
    nrrd.write(str(path), scan.voxels.astype(dtype), {k: v for k, v in (header | fields).items() if v is not None})
    return path


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("name", ["x.nrrd", "x.nhdr", "x.mha", "x.mhd"])
def test_what_itk_writes_gives_the_same_anatomy(tmp_path, name, compress):
    assert_same_anatomy(read_scan(write_itk(tmp_path / name, tilted(SCAN), compress=compress)), tilted(SCAN))


@pytest.mark.parametrize("name", ["X.NRRD", "X.MHA", "größe 腎.mha", os.fsdecode(b"gr\xf6\xdfe.nrrd")], ids=ascii)
def test_any_spelling_of_a_name_is_read(tmp_path, name):
    path = write_itk(tmp_path / f"x.{name.lower().split('.')[1]}", SCAN)
    try:
        path = path.rename(tmp_path / name)
    except OSError:
        pytest.skip("this file system allows only UTF-8 names")
    assert_same_anatomy(read_scan(path), SCAN)


@pytest.mark.parametrize("options", [{"encoding": "ascii"}, {"dtype": ">i2"}, {"dtype": "<f8", "encoding": "raw"}])
def test_nrrd_in_ras_from_another_library_gives_the_same_anatomy(tmp_path, options):
    assert_same_anatomy(read_scan(write_nrrd(tmp_path / "x.nrrd", **options)), SCAN)


def test_nrrd_units_are_converted(tmp_path):
    in_cm = {"space directions": SCAN.ras_from_ijk[:3, :3].T / 10, "space origin": SCAN.ras_from_ijk[:3, 3] / 10}
    assert_same_anatomy(read_scan(write_nrrd(tmp_path / "x.nrrd", **in_cm, **{"space units": ["cm"] * 3})), SCAN)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"space": None, "space directions": None, "space origin": None}, "no spacing or orientation"),
        ({"space": "scanner-xyz"}, "no spacing or orientation"),
        ({"space directions": np.diag([1, 1, 0])}, "unusable transform"),
        ({"space units": ["in"] * 3}, "unit of length"),
    ],
)
def test_nrrd_without_a_place_in_the_patient_is_refused(tmp_path, fields, cause):
    assert_refused(read_scan, write_nrrd(tmp_path / "x.nrrd", **fields), cause)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"TransformMatrix", b"Comment", "no orientation"),
        (b"ElementSpacing = 8", b"ElementSpacing = 0", "unusable transform"),
        (b"DimSize = 32 14 44", b"DimSize = 3200 1400 4400", "too large"),
        (b"DimSize = 32", b"DimSize = 33", "incomplete"),
        (b"ElementType", b"ElementNumberOfChannels = 3\nElementType", "32 x 14 x 44 x 3"),
        (b"LOCAL", b"gone.raw", "gone.raw"),
    ],
)
def test_doubtful_metaimage_headers_are_refused(tmp_path, old, new, cause):
    path = write_itk(tmp_path / "x.mha", SCAN)
    path.write_bytes(path.read_bytes().replace(old, new))
    assert_refused(read_scan, path, cause)


def test_big_endian_metaimage_after_a_foreign_header_is_read(tmp_path):
    path = write_itk(tmp_path / "x.mhd", SCAN)
    text = path.read_text().replace("MSB = False", "MSB = True")
    (tmp_path / "x.raw").write_bytes(b"foreign" + SCAN.voxels.T.astype(">i2").tobytes())
    for size in (7, -1):
        path.write_text(text.replace("ElementType", f"HeaderSize = {size}\nElementType"))
        assert_same_anatomy(read_scan(path), SCAN)


@pytest.mark.parametrize("name", ["x.nrrd", "x.mha"])
def test_damage_to_compressed_voxels_is_refused(tmp_path, name):
    path = write_itk(tmp_path / name, SCAN, compress=True)
    content = path.read_bytes()
    path.write_bytes(content[:9000])
    assert_refused(read_scan, path, "incomplete")
    for at in range(1000, len(content), 1500):
        path.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        assert_refused(read_scan, path, "file")


def test_nrrd_pairs_are_not_taken_for_fields_and_names_have_any_case(tmp_path):
    path = write_nrrd(tmp_path / "x.nrrd")
    header, voxels = path.read_bytes().split(b"\n\n", 1)
    pairs = b"\nspace:=LPS\nendian:=big\nsizes:=several\ndata file:=x.raw"
    path.write_bytes(
        header.replace(b"space origin", b"SpaceOrigin") + pairs + b"\nDICOM:0010:=a\nDICOM:0020:=b\n\n" + voxels
    )
    assert_same_anatomy(read_scan(path), SCAN)


@pytest.mark.parametrize("skip", [7, -1])
def test_nrrd_after_a_foreign_header_is_read(tmp_path, skip):
    header, voxels = write_nrrd(tmp_path / "x.nrrd", encoding="raw").read_bytes().split(b"\n\n", 1)
    (tmp_path / "x.nrrd").write_bytes(header + b"\nbyte skip: %d\n\nforeign" % skip + voxels)
    assert_same_anatomy(read_scan(tmp_path / "x.nrrd"), SCAN)


@given(st.dictionaries(st.integers(170, 400), st.sampled_from(b"0 9-.,():=e\nx\xff"), min_size=1, max_size=3))
def test_noise_in_a_nrrd_header_raises_nothing_but_an_input_error(tmp_path_factory, noise):
    path = write_nrrd(tmp_path_factory.mktemp("noise") / "x.nrrd", encoding="raw")
    content = path.read_bytes()
    path.write_bytes(bytes(noise.get(at, byte) for at, byte in enumerate(content[:500])) + content[500:])
    try:
        assert np.isfinite(read_scan(path).ras_from_ijk).all()
    except InputError as error:
        assert str(error).startswith(str(path))


@pytest.mark.parametrize(("unit", "per_mm"), [("cm", 0.1), ("um", 1000), ("?", 1)])
def test_metaimage_units_are_converted(tmp_path, unit, per_mm):
    path = write_itk(tmp_path / "x.mha", like(SCAN, affine=np.diag([per_mm] * 3 + [1]) @ SCAN.ras_from_ijk))
    path.write_bytes(path.read_bytes().replace(b"DimSize", f"DistanceUnits = {unit}\nDimSize".encode()))
    assert_same_anatomy(read_scan(path), SCAN)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
@pytest.mark.parametrize(
    "names", [b"TransformMatrix Offset", b"Rotation Origin", b"Orientation Position"], ids=bytes.decode
)
def test_metaimage_of_any_type_and_spelling_is_read_as_itk_reads_it(tmp_path, dtype, names):
    path = write_itk(tmp_path / "x.mha", tilted(like(SCAN, SCAN.voxels.astype(dtype))))
    matrix, origin = names.split()
    path.write_bytes(path.read_bytes().replace(b"TransformMatrix", matrix).replace(b"Offset", origin))
    scan, image = read_scan(path, None), SimpleITK.ReadImage(str(path))
    np.testing.assert_array_equal(scan.voxels.T, SimpleITK.GetArrayFromImage(image), strict=True)
    at_lps = image.TransformIndexToPhysicalPoint((3, 5, 7))
    np.testing.assert_allclose((scan.ras_from_ijk @ (3, 5, 7, 1))[:3] * (-1, -1, 1), at_lps)
