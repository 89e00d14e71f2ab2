"""Sorting the DICOM files of a folder or zip into scans, and what is no part of one, by their headers alone."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path, PurePosixPath

import numpy as np
from pydicom.datadict import tag_for_keyword
from pydicom.filereader import read_partial
from pydicom.tag import Tag

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.dicom.headers import (
    NUMBERED_PASSES,
    PASSES,
    TIMED_PASSES,
    Frame,
    parsing,
    read_frames,
    read_header,
    text,
)
from monai_cylindrical.io.paths import Opener, dicom_files, extension, is_zip, may_be_scan, visible, zipped_files

SAME_PLACE_MM = 0.01
_SCAN_MODALITIES = ("CT", "MR", "OT", "")
_FEWEST_SLICES = 8  # for a second stack within one series; fewer are pictures
_HALF_A_DAY = 120000  # as DICOM writes a time; those further apart lie on two sides of midnight
_MOST_STACKS = 64  # a series of projections has a plane for each image, and all are compared
_GROUPING = (
    *("StudyInstanceUID", "SeriesInstanceUID", "SeriesNumber", "Modality", "SOPClassUID", "ImageType"),
    *("ImageOrientationPatient", "PixelSpacing", "Rows", "Columns", *(each[2] for each in PASSES[:NUMBERED_PASSES])),
)
_GROUPING_TAGS = [Tag(tag_for_keyword(keyword) or 0) for keyword in (*_GROUPING, "ImagePositionPatient")]


@dataclass(frozen=True)
class Stack:
    """The frames of one scan, in any order.

    Attributes:
        name: what tells it from the other scans of its folder, such as `series-3`.
        problem: why it cannot be read, if that shows in the headers.
    """

    name: str
    frames: list[Frame]
    problem: str | None = None

    def __str__(self) -> str:
        """For messages, which can reach the table: the series' description may name its patient, so it is left out."""
        about = filter(None, (self.frames[0].image.modality, f"{len(self.frames)} slices"))
        return f"{self.name} ({', '.join(about)})"


@dataclass
class Survey:
    """What a folder, zip or file holds.

    Attributes:
        scans: the CT and MR scans, by name.
        other_scans: volumes of other modalities, such as PET. They are counted in `left_out` too.
        left_out: how many files or frames of each kind belong to no scan.
        damage: for each file that cannot be read, the UID of its series if that is known, and the cause.
    """

    scans: dict[str, Stack] = field(default_factory=dict)
    other_scans: list[Stack] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    damage: list[tuple[str, str]] = field(default_factory=list)

    @property
    def others(self) -> str:
        return ", ".join(f"{count} {kind}{'s' * (count > 1)}" for kind, count in self.left_out.items())

    def named(self, name: str) -> Stack:
        if name not in self.scans:
            held = f"; there are {', '.join(map(str, self.scans.values()))}" if self.scans else ""
            raise InputError(f"no such file, folder or series{held}")
        return self.scans[name]

    def check_undamaged(self, stack: Stack | None) -> None:
        """Refuse if a file that cannot be read may be one of this scan's slices."""
        for series_uid, cause in self.damage:
            if not stack or stack.frames[0].image.series_uid.startswith(series_uid):  # the UID may be cut short too
                raise InputError(cause)


def is_one_series(files: Mapping[str, Opener]) -> bool:
    """A quick test that spares most folders a `survey`: whether the files differ in position alone."""
    last, kinds, positions = int(max(_GROUPING_TAGS)), set(), set()
    for name, opener in files.items():
        with parsing(name), opener() as file:
            raw = read_partial(file, lambda tag, *_: int(tag) > last, force=True, specific_tags=_GROUPING_TAGS)  # type: ignore[arg-type]
        kinds.add((_folder(name), *(repr(getattr(raw.get_item(tag), "value", None)) for tag in _GROUPING_TAGS[:-1])))
        with parsing(name):
            position_mm = tuple(np.ravel(raw.get("ImagePositionPatient") or ()).round(1))
        if len(kinds) > 1 or not position_mm or position_mm in positions:
            return False
        positions.add(position_mm)
    return True


def starts_with_slices(place: Path) -> bool:
    """A quick test that there is a scan: whether the first two files are slices of one."""
    with dicom_files(place) as files:
        found = [read_frames(name, opener) for name, opener in islice(files.items(), 2)]
    frames = [frame for each in found if not isinstance(each, str) for frame in each]
    return bool(_sort(frames, Survey()).scans)


def survey(place: Path) -> Survey:
    """Do not change the result: it is kept, since each scan of a folder asks for it again."""
    stats = ((file.name, file.stat()) for file in (visible(place) if place.is_dir() else [place]) if file.is_file())
    state = tuple((name, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats)
    return _survey(place.absolute(), state)


@lru_cache(maxsize=4)
def _survey(place: Path, _state: Hashable) -> Survey:
    found, frames = Survey(), []
    with dicom_files(place) as files:
        for name, opener in files.items():
            try:
                read = read_frames(name, opener)
            except InputError as error:
                found.damage.append((_series_uid(name, opener), str(error)))
                continue
            if isinstance(read, str):
                found.left_out[read] += 1
            else:
                frames += read
    if files and place.is_dir():  # a slice that was cut short may no longer look like DICOM
        nameless = (file for file in visible(place) if file.name not in files and not file.suffix[1:2].isalpha())
        found.left_out.update("unreadable file" for file in nameless if may_be_scan(file))
    elif files and is_zip(place):
        with zipped_files(place) as members:
            found.left_out.update(
                "zipped non-DICOM scan" for name in members if name not in files and extension(Path(name))
            )
    return _sort(frames, found)


def _series_uid(name: str, opener: Opener) -> str:
    try:
        with parsing(name):
            return text(read_header(opener)[0], "SeriesInstanceUID")
    except InputError:
        return ""


def _sort(frames: list[Frame], found: Survey) -> Survey:
    readable = {frame.image.series_uid for frame in frames}
    found.left_out.update("damaged file" for series_uid, _ in found.damage if series_uid and series_uid not in readable)
    stacks = []
    for members in _series(frames):
        if (modality := members[0].image.modality) in _SCAN_MODALITIES:
            stacks.append((_identity(members[0]), list(_stacks(members, found.left_out))))
        else:
            found.other_scans += _stacks(members, Counter())
            found.left_out[f"{modality} image"] += len(members)
    numbers = Counter(identity[0] for identity, parts in stacks if parts)
    for identity, parts in sorted(stacks, key=lambda each: (each[0][0].zfill(12), each[0])):
        number = identity[0]
        name = f"series-{number}" if number.isdecimal() else "series"
        if numbers[number] > 1 or name == "series":  # a digest, as a UID may identify the patient
            name += f"-{hashlib.sha256(repr(identity).encode()).hexdigest()[:8]}"
        found.scans |= {name + part.name: replace(part, name=name + part.name) for part in parts}
    return found


def _folder(file: str) -> str:
    """Within a zip."""
    return str(PurePosixPath(file).parent)


def _identity(frame: Frame) -> tuple[str, ...]:
    """What the frames of one series share, with its number first. Anonymisers may empty a UID or give it to all."""
    image = frame.image
    return image.series_number, image.modality, image.study_uid, image.series_uid or _folder(frame.file)


def _series(frames: list[Frame]) -> list[list[Frame]]:
    """The frames of each series. Some anonymisers give each slice UIDs of its own: those go by their number."""
    series = _grouped(frames, _identity)
    alone = [members[0] for members in series if len(members) == 1]
    series = [members for members in series if len(members) > 1]
    for members in _grouped(
        alone, lambda frame: (frame.image.series_number, frame.image.modality, _folder(frame.file))
    ):
        series += [members] if len(members) >= _FEWEST_SLICES else [[frame] for frame in members]
    return series


def _stacks(series: list[Frame], left_out: Counter[str]) -> Iterator[Stack]:
    """The scans of one series, each named by what is added to the series' name."""
    main, *others = sorted(_alike(series), key=lambda frames: -len(_heights_mm(frames)))
    heights_mm = _heights_mm(main)
    if len(heights_mm) < 2:
        left_out["lone image"] += len(series)
        return
    further = [frames for frames in others if len(_heights_mm(frames)) >= _FEWEST_SLICES]
    problem = None
    for odd, *rest in (frames for frames in others if frames not in further):
        is_parallel = abs(odd.normal @ main[0].normal) > 0.999
        beside_mm = np.abs(heights_mm - odd.position_mm @ main[0].normal).min()
        is_due = SAME_PLACE_MM < beside_mm < 1.5 * np.diff(heights_mm).max()
        if is_parallel and is_due and _origin(odd) == _origin(main[0]):
            problem = f"{odd.file} and {main[0].file} differ in size, orientation or pixel spacing"
        left_out["picture" if is_parallel else "cross-plane image"] += 1 + len(rest)
    for number, frames in enumerate([main, *further], start=1):
        for name, one_pass in _passes(frames).items():
            yield Stack(f"-part-{number}{name}" if further else name, one_pass, problem if frames is main else None)


def _origin(frame: Frame) -> tuple[str, tuple[str, ...]]:
    """Whether the scanner or later processing made it, and as what."""
    return frame.image.kind, frame.image.image_type[:2]


def _alike(series: list[Frame]) -> list[list[Frame]]:
    """Groups of frames that can be stacked."""
    groups: list[list[Frame]] = []
    for frames in _grouped(series, lambda frame: (_origin(frame), frame.image.size, frame.steps_mm.tobytes())):
        one = frames[0]
        for group in groups[:_MOST_STACKS]:
            is_alike = (_origin(one), one.image.size) == (_origin(group[0]), group[0].image.size)
            if is_alike and np.abs(one.steps_mm - group[0].steps_mm).max() <= 1e-3 * np.abs(one.steps_mm).max():
                group += frames
                break
        else:
            groups.append(frames)
    return groups


def _passes(frames: list[Frame]) -> dict[str, list[Frame]]:
    """Split frames that cover the same part of the body several times, if their headers tell the passes apart."""
    count = len(_heights_mm(frames))
    for index, (word, *_) in enumerate(PASSES):
        passes = {part[0].passes[index]: part for part in _grouped(frames, lambda frame: frame.passes[index])}  # noqa: B023
        if len(passes) < 2 or not _repeat_a_region(list(passes.values())):
            continue
        is_numbered = index < NUMBERED_PASSES and all(map(str.isdecimal, passes))
        # The odd and the even slices of one scan can differ in all else, and in MR in their acquisition too.
        may_alternate = not is_numbered or (word, frames[0].image.modality) == ("acquisition", "MR")
        counts = [len(_heights_mm(part)) for part in passes.values()]
        if may_alternate and sum(counts) - count <= min(counts) / 2:
            continue
        values = sorted(passes, key=lambda value: (float(value) if re.fullmatch(r"\d+\.?\d*", value) else 0, value))
        names = values if is_numbered else _pass_names(values, word)
        return {
            f"-{word}-{name}{further}": part
            for name, value in zip(names, values, strict=True)
            for further, part in _passes(passes[value]).items()
        }
    return _phases_in_turn(frames) or {"": frames}


def _phases_in_turn(frames: list[Frame]) -> dict[str, list[Frame]]:
    """Where each slice has a time of its own, the first at each position is phase 1. Every position must have all."""
    places = _grouped(frames, lambda frame: frame.position_mm.round(1).tobytes())
    for index in range(-TIMED_PASSES, 0) if len(places) < len(frames) else ():
        if not all(re.fullmatch(r"\d+\.?\d*", frame.passes[index]) for frame in frames):
            continue
        by_time = [{float(frame.passes[index]): frame for frame in place} for place in places]
        is_whole = all(len(each) * len(places) == len(frames) for each in by_time)
        if is_whole and np.ptp([list(each) for each in by_time]) < _HALF_A_DAY:
            phases = zip(*([each[time] for time in sorted(each)] for each in by_time), strict=True)
            return {f"-phase-{number}": list(phase) for number, phase in enumerate(phases, start=1)}
    return {}


def _pass_names(values: list[str], word: str) -> list[str]:
    """Types go by the words in which they differ, such as `water` and `fat`. All else is counted from 1."""
    terms = [re.findall(r"[a-z0-9]+", value.lower()) for value in values]
    names = [
        "_".join(dict.fromkeys(term for term in own if any(term not in other for other in terms))) for own in terms
    ]
    are_distinct = word == "type" and len({*names} - {""}) == len(names)
    return names if are_distinct else [str(number + 1) for number in range(len(values))]


def _repeat_a_region(passes: list[list[Frame]]) -> bool:
    """Whether each pass lies mostly within the longest, as phases do. Steps along the body follow one another."""
    low_mm, high_mm = np.array([_heights_mm(one_pass, passes[0][0])[[0, -1]] for one_pass in passes]).T
    longest = (high_mm - low_mm).argmax()
    within_mm = np.minimum(high_mm, high_mm[longest]) - np.maximum(low_mm, low_mm[longest])
    return bool((within_mm > 0.5 * (high_mm - low_mm)).all())


def _heights_mm(frames: list[Frame], like: Frame | None = None) -> np.ndarray:
    """The different positions of parallel frames along their normal, in rising order."""
    heights_mm = np.sort(np.array([frame.position_mm for frame in frames]) @ (like or frames[0]).normal)
    return heights_mm[np.diff(heights_mm, prepend=-np.inf) >= SAME_PLACE_MM]


def _grouped(frames: list[Frame], key: Callable[[Frame], Hashable]) -> list[list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())
