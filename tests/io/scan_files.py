"""Writers of test input. They use none of the package's own code, and repair nothing."""

import gzip
from functools import cache

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from monai_cylindrical.errors import InputError
from monai_cylindrical.phantom import abdomen
from monai_cylindrical.scan import Scan

LPS = np.diag([-1.0, -1, 1, 1])
ENHANCED_CT = "1.2.840.10008.5.1.4.1.1.2.1"


@cache
def phantom(seed=0):
    scan, labels = abdomen(seed, shape=(44, 32, 14), spacing_mm=(7.5, 8.0, 12.0))
    scan.voxels.flags.writeable = labels.flags.writeable = False
    return scan, labels


def like(scan, voxels=None, affine=None):
    return Scan(scan.voxels if voxels is None else voxels, scan.ras_from_ijk if affine is None else affine)


def stored_as(scan, order=(0, 1, 2), flips=(False, False, False)):
    """The same anatomy in another axis order."""
    voxels, affine = scan.voxels.transpose(order), scan.ras_from_ijk[:, [*order, 3]]
    for axis in np.flatnonzero(flips):
        voxels = np.flip(voxels, axis)
        affine[:, 3] += affine[:, axis] * (voxels.shape[axis] - 1)
        affine[:, axis] *= -1
    return Scan(voxels, affine)


def tilted(scan, degrees=20):
    """The same voxels from a gantry that leans while the table moves straight."""
    affine = scan.ras_from_ijk.copy()
    affine[:3, 1] = nib.eulerangles.euler2mat(x=np.radians(degrees)) @ affine[:3, 1]
    return like(scan, affine=affine)


def assert_same_anatomy(found, expected):
    """Every voxel has its value at its place in the patient, whatever the axis order."""
    assert sorted(found.voxels.shape) == sorted(expected.voxels.shape)
    ijk = np.indices(expected.voxels.shape).reshape(3, -1).T
    there = nib.affines.apply_affine(np.linalg.inv(found.ras_from_ijk) @ expected.ras_from_ijk, ijk)
    np.testing.assert_allclose(there, np.rint(there).clip(0), atol=0.02)
    np.testing.assert_array_equal(
        found.hounsfield()[tuple(np.rint(there).astype(int).T)], expected.hounsfield().ravel()
    )


def assert_refused(read, path, cause):
    with pytest.raises(InputError) as caught:
        read(path)
    name, _, message = str(caught.value).partition(": ")
    assert name == str(path) and cause in message and "\n" not in message


def write_nifti(path, scan, *, qform=None, kind=nib.Nifti1Header, endianness="<", **fields):
    header = kind(endianness=endianness)
    header.set_data_dtype(scan.voxels.dtype)
    header.set_data_shape(scan.voxels.shape)
    header.set_sform(scan.ras_from_ijk, 1)
    header.set_qform(scan.ras_from_ijk if qform is None else qform, 1)
    header["vox_offset"] = kind.single_vox_offset
    for field, value in fields.items():
        header[field] = value
    content = header.binaryblock.ljust(kind.single_vox_offset, b"\0")
    content += scan.voxels.astype(header.get_data_dtype()).T.tobytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content, 1) if path.name.lower().endswith(".gz") else content)
    return path


def write_itk(path, scan, *, compress=False):
    image = SimpleITK.GetImageFromArray(scan.voxels.T)
    lps = LPS @ scan.ras_from_ijk
    image.SetOrigin(lps[:3, 3])
    image.SetSpacing(scan.spacing_mm)
    image.SetDirection((lps[:3, :3] / scan.spacing_mm).ravel())
    SimpleITK.WriteImage(image, str(path), compress)
    return path


def dicom_slices(scan, series=1, **tags):
    """One dataset a slice, as unsigned values with an intercept of -1024."""
    lps, slices = LPS @ scan.ras_from_ijk, []
    for k in range(scan.voxels.shape[2]):
        one = Dataset()
        one.preamble, one.file_meta = bytes(128), FileMetaDataset()
        one.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        one.SOPClassUID = one.file_meta.MediaStorageSOPClassUID = uid.CTImageStorage
        one.SOPInstanceUID = one.file_meta.MediaStorageSOPInstanceUID = f"1.2.{series}.{k}"
        one.Modality, one.SeriesInstanceUID, one.SeriesNumber = "CT", f"1.2.{series}", series
        one.ImagePositionPatient = (lps[:3, 3] + k * lps[:3, 2]).round(5).tolist()
        one.ImageOrientationPatient = (lps[:3, :2] / scan.spacing_mm[:2]).T.ravel().round(7).tolist()
        one.PixelSpacing = scan.spacing_mm[1::-1].round(6).tolist()
        one.Columns, one.Rows = scan.voxels.shape[:2]
        one.BitsAllocated, one.BitsStored, one.HighBit, one.PixelRepresentation = 16, 16, 15, 0
        one.SamplesPerPixel, one.PhotometricInterpretation = 1, "MONOCHROME2"
        one.RescaleSlope, one.RescaleIntercept = 1, -1024
        one.add_new("PixelData", "OW", (scan.voxels[:, :, k].T + 1024).astype("<u2").tobytes())
        one.update(tags)
        slices.append(one)
    return slices


def multi_frame(slices):
    """The slices as one Enhanced CT image, in the order given."""

    def group(source, **macros):
        holder = Dataset()
        for macro, keywords in macros.items():
            item = Dataset()
            item.update({keyword: source[keyword].value for keyword in keywords if keyword in source})
            setattr(holder, macro, [item])
        return holder

    own = {
        "PlanePositionSequence": ["ImagePositionPatient"],
        "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept", "RescaleType"],
    }
    shared = {"PlaneOrientationSequence": ["ImageOrientationPatient"], "PixelMeasuresSequence": ["PixelSpacing"]}
    whole = slices[0]
    whole.PerFrameFunctionalGroupsSequence = [group(one, **own) for one in slices]
    whole.SharedFunctionalGroupsSequence = [group(whole, **shared)]
    whole.PixelData, whole.NumberOfFrames = b"".join(one.PixelData for one in slices), len(slices)
    whole.SOPClassUID = whole.file_meta.MediaStorageSOPClassUID = ENHANCED_CT
    for keywords in (own | shared).values():
        for keyword in keywords:
            whole.pop(keyword, None)
    return whole


def without_preamble(slices, keep_meta=False):
    """The slices as old archives store them."""
    for one in slices:
        one.preamble, one.file_meta.TransferSyntaxUID = None, uid.ImplicitVRLittleEndian
        if not keep_meta:
            one.file_meta = FileMetaDataset()
    return slices


def write_dicom(folder, slices, prefix="IM"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, one in enumerate(slices):
        implicit = one.file_meta.get("TransferSyntaxUID", uid.ImplicitVRLittleEndian) == uid.ImplicitVRLittleEndian
        if pydicom.__version__ < "3":
            one.is_little_endian, one.is_implicit_VR = True, implicit
            one.save_as(folder / f"{prefix}{number:03}")
        else:
            one.save_as(folder / f"{prefix}{number:03}", implicit_vr=implicit)
    return folder
