"""A bright ball is found on the screen by eye and painted. Nothing here asks the page where it draws a voxel."""

from io import BytesIO
from zipfile import ZipFile

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from nibabel.eulerangles import euler2mat
from PIL import Image
from scipy import ndimage

from monai_cylindrical.phantom import abdomen
from monai_cylindrical.scan import Scan
from tests.io.scan_files import dicom_slices, stored_as, tilted, write_dicom, write_itk, write_nifti

BALL_RAS_MM, BALL_RADIUS_MM = np.array([-75, 45, 50]), 24  # in the patient's left, front and upper part
BRUSH_MM = 36
# Where radiologists expect it: to the right or left of the view's middle, and the letters at its right and top.
EXPECTED = {"axial": (1, "L", "A"), "coronal": (1, "L", "S"), "sagittal": (-1, "P", "S")}


def with_ball(scan):
    ras = apply_affine(scan.ras_from_ijk, np.moveaxis(np.indices(scan.voxels.shape), 0, -1))
    ball = np.linalg.norm(ras - BALL_RAS_MM, axis=-1) < BALL_RADIUS_MM
    return Scan(np.where(ball, 2000, scan.voxels).astype(np.int16), scan.ras_from_ijk)


def write_scans(folder):
    scan, _ = abdomen(shape=(112, 120, 48), spacing_mm=(3.0, 2.0, 5.0))
    oblique = Scan(scan.voxels, from_matvec(euler2mat(0.25, -0.15, 0.2)) @ scan.ras_from_ijk)
    write_nifti(folder / "ras.nii", with_ball(scan))
    write_nifti(folder / "las.nii", with_ball(stored_as(scan, flips=(True, False, False))))
    write_nifti(folder / "ipr.nii", with_ball(stored_as(scan, (2, 1, 0), (True, True, False))))
    write_itk(folder / "asl.nrrd", with_ball(stored_as(scan, (1, 2, 0), (False, False, True))))
    write_nifti(folder / "oblique.nii", with_ball(stored_as(oblique, (0, 2, 1), (True, False, True))))
    write_dicom(folder / "series", dicom_slices(with_ball(tilted(stored_as(scan, flips=(True, True, False))))))
    return folder


def seen(person, view):
    """The ball's middle on the screen and from the view's middle, and how much longer than wide it looks."""
    box = person.page.locator(f"#{view} .slice").bounding_box()
    white = np.asarray(Image.open(BytesIO(person.page.screenshot(clip=box))).convert("RGB")).min(axis=2) > 190
    pieces, _ = ndimage.label(ndimage.binary_closing(white))
    points = np.argwhere(pieces == 1 + np.bincount(pieces.ravel())[1:].argmax())[:, ::-1] + 0.5
    middle, (narrow, wide) = points.mean(axis=0), np.linalg.eigvalsh(np.cov(points.T)) ** 0.5
    return middle + np.array([box["x"], box["y"]]), middle - np.array(white.shape[::-1]) / 2, wide / narrow


def test_any_scan_is_shown_as_the_patient_lies_and_painted_where_the_mouse_is(tmp_path, serving, new_tab):
    person = new_tab()
    with serving(write_scans(tmp_path / "scans"), classes="ball") as (project, address):
        person.visit(address)
        person.page.select_option("#window", "Bone")
        person.page.fill("#brush", str(BRUSH_MM))
        names = [scan.name for scan in project.overview()]
        assert len(names) == 6
        for name in names:
            person.open(name)
            scan, label = project.scan(name), project.label(name)
            upward = np.abs(scan.ras_from_ijk[2, :3] / scan.spacing_mm).argmax()
            person.go_to(round(apply_affine(np.linalg.inv(scan.ras_from_ijk), BALL_RAS_MM)[upward]))
            person.press("v")
            person.drag([seen(person, "axial")[0]])  # the other views follow
            places = {view: seen(person, view) for view in EXPECTED}
            person.press("b")
            for view, (side, *letters) in EXPECTED.items():
                on_screen, from_middle, elongation = places[view]
                assert np.sign(from_middle).tolist() == [side, -1], (name, view)
                assert [person.page.inner_text(f"#{view} .{edge}") for edge in ("right", "top")] == letters
                assert elongation < 1.15, (name, view)

                person.drag([on_screen])
                person.settle()
                ras = apply_affine(scan.ras_from_ijk, np.argwhere(label.person))
                assert np.linalg.norm(ras.mean(axis=0) - BALL_RAS_MM) < 4, (name, view)
                flat, *spreads = np.linalg.eigvalsh(np.cov(ras.T))
                assert flat < 1e-6
                assert np.sqrt(spreads) == pytest.approx([BRUSH_MM / 4] * 2, rel=0.12), (name, view)  # as a disc's
                if view == "axial" and name == "series":
                    assert_exported_in_place(person, tmp_path, name, ras)
                person.press("Control+z")
                person.settle()
                assert not label.person.any() and not label.slices


def assert_exported_in_place(person, folder, name, ras):
    person.page.get_by_role("button", name="Export").click()
    with person.page.expect_download() as download:
        person.page.get_by_role("button", name="Label maps").click()
    with ZipFile(download.value.path()) as archive:
        exported = nib.load(archive.extract(f"unfinished/{name}.nii.gz", folder))
    np.testing.assert_allclose(apply_affine(exported.affine, np.argwhere(exported.get_fdata())), ras, atol=0.01)
