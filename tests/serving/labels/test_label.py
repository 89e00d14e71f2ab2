import errno
import os
import shutil
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_cylindrical import InputError
from monai_cylindrical.scan import Scan
from monai_cylindrical.serving.class_list import ClassList
from monai_cylindrical.serving.labels import label as label_module
from monai_cylindrical.serving.labels.files import LabelFolder
from monai_cylindrical.serving.labels.label import Label, StaleLabel
from tests.stand_in import KIDNEYS, SHAPE, blocks
from tests.tiny import ORIENTATIONS, reordered

SCAN, BLOCKS = blocks()
OUT = 254


def opened(folder, scan=SCAN, classes=KIDNEYS):
    return Label(LabelFolder(Path(folder, "labels/a")), "a", scan, ClassList(Path(folder, "classes.json"), classes))


def stroke(label, value, box=np.s_[2:9, 3:7, 5:6], **options):
    return label.paint(box, np.full(label.person[box].shape, value, np.uint8), **options)


def all_of(label):
    layers = (label.person, label.model, label.clicked, label.shown())
    return [each.tobytes() for each in layers], label.slices, label.clicks, label.done, label.revision


@given(st.integers(0, 10**6))
def test_any_work_gives_the_plain_rules_label_map_and_is_the_same_after_a_restart(seed):
    random = np.random.default_rng(seed)
    person, model, slices = np.zeros(SHAPE, np.uint8), np.zeros(SHAPE, np.uint8), set()
    with TemporaryDirectory() as folder:
        label = opened(folder)
        for action in random.choice(["paint", "paint", "unpaint", "propose", "done", "submit"], 6):
            box = tuple(slice(*sorted(random.integers(0, n + 1, 2))) for n in SHAPE)
            plane = int(random.integers(1, 3)), int(random.integers(3)), int(random.integers(5, 12))
            if action in ("paint", "unpaint"):
                person[box] = random.choice([0, 1, 2, OUT], person[box].shape)
                added, dropped = ({plane}, set()) if action == "paint" else (set(), set(sorted(slices)[:1]))
                label.paint(box, person[box], painted=added, unpainted=dropped)
                slices = (slices | added) - dropped
            elif action == "propose":
                label.propose(model := np.roll(BLOCKS, random.integers(5), 0), [(1, 2, 3, 4)], BLOCKS == 1)
            elif action == "submit":
                label.submit(person := BLOCKS.copy())
                model, slices = 0 * model, set()
            else:
                label.set_done(True)
            expected = model.copy()
            for each, axis, index in slices:
                expected[(expected == each) & (np.indices(SHAPE)[axis] == index)] = 0
            expected = np.where(person == OUT, 0, np.where(person, person, expected))
            assert np.array_equal(label.shown(), expected)
            assert label.state.voxels == {i: n for i in KIDNEYS if (n := np.count_nonzero(expected == i))}
        assert all_of(opened(folder)) == all_of(label)


@pytest.mark.parametrize("orientation", ORIENTATIONS[::5])
def test_a_label_follows_its_scan_into_another_axis_order(tmp_path, orientation):
    def turn(volume):
        return reordered(Scan(volume, SCAN.ras_from_ijk), orientation).voxels

    first = opened(tmp_path)
    first.propose(BLOCKS, [(1, 7, 9, 5)])
    first.set_done(True)
    stroke(first, 2, painted=[(1, 2, 5), (2, 0, 27)])
    second = opened(tmp_path, reordered(SCAN, orientation))
    assert np.array_equal(second.shown(), turn(first.shown()))
    assert turn(SCAN.voxels)[second.clicks[0][1:]] == SCAN.voxels[7, 9, 5] == 200
    stroke(second, 1, np.s_[1:3, 2:5, 0:1])
    assert np.array_equal(turn(opened(tmp_path).shown()), second.shown())


def test_each_replaced_version_is_kept_as_a_plain_file(tmp_path):
    label = opened(tmp_path)
    stroke(label, 2)
    painted = label.shown()
    label.submit(BLOCKS)
    label.submit(BLOCKS * (BLOCKS == 1))
    files = sorted(tmp_path.glob("labels/a/*/label.nii.gz"))
    for file, expected in zip(files, (painted, BLOCKS, BLOCKS == 1), strict=True):
        assert np.array_equal(nib.load(file).dataobj, expected)


def test_strokes_do_not_pile_up(tmp_path, monkeypatch):
    monkeypatch.setattr(label_module, "EDITS_A_VERSION", 4)
    label = opened(tmp_path)
    label.submit(BLOCKS)
    for k in range(SHAPE[2] - 1):
        stroke(label, 1, np.s_[0:2, 0:2, k : k + 1])
    assert [version.reason for version in label.versions()] in (
        ["painted", "submitted"],
        ["painted", "painted", "submitted"],  # the hour has just turned
    )
    assert len(label.folder.edits()) == 3
    assert all_of(opened(tmp_path)) == all_of(label)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), Killed()])
def test_a_full_disk_or_a_kill_at_any_step_leaves_the_old_label_or_the_new(tmp_path, monkeypatch, failure):
    stroke(opened(tmp_path / "start"), 2)
    before = opened(tmp_path / "start").shown()
    for steps in count():
        label, calls = opened(shutil.copytree(tmp_path / "start", tmp_path / str(steps))), count()

        def failing(real, calls=calls, steps=steps):
            def call(*arguments, **options):
                if next(calls) >= steps:  # from then on nothing works, so a kill tidies nothing up either
                    raise failure
                return real(*arguments, **options)

            return call

        with monkeypatch.context() as patch:
            for name in ("fsync", "rename", "replace", *["unlink", "rmdir"] * isinstance(failure, Killed)):
                patch.setattr(os, name, failing(getattr(os, name)))
            try:
                was_saved = bool(label.submit(BLOCKS))
            except (OSError, Killed):
                was_saved = False
        after = opened(tmp_path / str(steps))
        is_new = np.array_equal(after.shown(), BLOCKS)
        assert is_new or (not was_saved and np.array_equal(after.shown(), before))
        assert isinstance(failure, Killed) or all_of(after) == all_of(label)
        after.submit(BLOCKS)
        assert np.array_equal(nib.load(after.folder.path / "000001/label.nii.gz").dataobj, before)
        if next(calls) <= steps:
            break
    assert steps > 10


def test_a_change_to_the_files_from_elsewhere_is_not_written_over(tmp_path):
    outdated, label = opened(tmp_path), opened(tmp_path)
    stroke(label, 2)
    with pytest.raises(StaleLabel):
        stroke(outdated, 1)
    assert opened(tmp_path).state.voxels == {2: 28}


def test_nothing_is_written_through_a_link(tmp_path):
    opened(tmp_path / "other").submit(BLOCKS)
    (tmp_path / "mine/labels").mkdir(parents=True)
    (tmp_path / "mine/labels/a").symlink_to(tmp_path / "other/labels/a")
    with pytest.raises(InputError, match="is a link"):
        stroke(opened(tmp_path / "mine"), 1)
    assert opened(tmp_path / "other").revision == 1


def test_a_label_goes_by_its_own_names_in_another_project(tmp_path):
    opened(tmp_path).submit(BLOCKS)
    other = opened(tmp_path, classes={1: "liver", 4: "kidney_right", 7: "Left kidney"})
    assert np.array_equal(other.shown(), np.choose(BLOCKS, [0, 7, 4]))
    with pytest.raises(InputError, match="holds left kidney, right kidney, which this project lacks"):
        opened(tmp_path, classes={1: "liver", 2: "spleen"})


@pytest.mark.parametrize(
    ("value", "box", "options", "message"),
    [
        (3, np.s_[0:2, 0:2, 0:1], {}, "no class has the id 3"),
        (1, np.s_[0:2, 0:2, 19:21], {}, "outside the scan"),
        (1, np.s_[0:2, 0:2, 0:1], {"painted": [(1, 2, 20)]}, "one of the scan's"),
    ],
)
def test_a_bad_stroke_changes_nothing(tmp_path, value, box, options, message):
    with pytest.raises(InputError, match=message):
        stroke(opened(tmp_path), value, box, **options)
    assert not any(tmp_path.iterdir())
