"""Scans, their labels and the model that learns from them. The page and 3D Slicer are two faces on one `Project`."""

import shutil
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from monai_cylindrical.batch.review import ResultFolder
from monai_cylindrical.classes import Classes
from monai_cylindrical.corrections.corrector import Corrector
from monai_cylindrical.datasets.labels import label_ids
from monai_cylindrical.datasets.sides import check_sides
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.write import write_label_map
from monai_cylindrical.runtime.lock import locked
from monai_cylindrical.scan import Modality, Scan
from monai_cylindrical.segmentation.prediction import Prediction
from monai_cylindrical.serving.app_folder import AppFolder, check_folder, lay_out
from monai_cylindrical.serving.labels.adopting import adopt_labels
from monai_cylindrical.serving.labels.files import State
from monai_cylindrical.serving.labels.label import Label
from monai_cylindrical.serving.labels.store import LabelStore
from monai_cylindrical.serving.labels.teaching import taught_by
from monai_cylindrical.serving.models import Models
from monai_cylindrical.serving.next_scan import NextScan
from monai_cylindrical.serving.predictions import CachedPrediction, Predictions
from monai_cylindrical.serving.proposals import Clicks, propose_clicks, propose_result
from monai_cylindrical.serving.review import SHIPPED, Review
from monai_cylindrical.serving.scans import OpenScan, ScanFinder, ScanList
from monai_cylindrical.serving.training import Training
from monai_cylindrical.settings import unknown

DEFAULT_APP, REVIEW_APP = Path("runs/label"), ".review"


@dataclass(frozen=True)
class ScanState:
    """One row of the list of scans.

    `flags` are those of a result that is being reviewed, and `looked_for` the classes that its maker had in mind.
    """

    name: str
    state: Literal["new", "started", "done", "refused"]
    volumes_ml: dict[int, float] = field(default_factory=dict)
    painted_slices: int = 0
    problem: str | None = None
    flags: tuple[str, ...] = ()
    revision: int = 0
    looked_for: tuple[int, ...] = ()


class Project:
    """Any thread may call it. `open_project` makes one."""

    def __init__(self, app: AppFolder, scans: ScanList, review: Review | None = None) -> None:
        self.app, self.scans, self._review, self.reviewing = app, scans, review, review is not None
        self.class_list, self.scratch = app.class_list, app.scratch
        self.add_class, self.rename_class = self.class_list.add, self.class_list.rename
        self.store, self.predictions = LabelStore(app.path / "labels", self.class_list), Predictions(app)
        self.training = Training(app, lambda: bool(self.labelled()), self.write_cases, self.training_loss)
        self._chooser = NextScan(scans, self.predictions)

    @property
    def classes(self) -> Classes:
        return self.class_list.classes

    @property
    def modality(self) -> Modality:
        return self.app.modality

    @property
    def not_an_organ(self) -> int:
        return self.class_list.not_an_organ

    @property
    def has_model(self) -> bool:
        return self.predictions.has_model()

    @property
    def is_fresh(self) -> bool:
        """Nobody has labelled or trained anything yet."""
        touched = any(isinstance(state, str) or state.is_touched for state in self.store.states().values())
        return not (self.reviewing or touched or Models(self.app).were_trained())

    def begin_with(self, model: str | None, modality: Modality | None = None) -> None:
        """Start from a shipped model, which is for CT, or from none and with no classes."""
        if model not in (None, *SHIPPED):
            raise InputError(unknown("model", model, list(SHIPPED)))
        if not self.is_fresh:
            raise InputError("this project has labels or models of its own already: add a class, or use a new --app")
        self.store.discard_untouched()
        with self.predictions.starting_afresh():
            self.app.begin_with(model, "CT" if model else modality or self.modality)
            self.scans.read_as(self.modality)

    def remove_class(self, label: int) -> None:
        name = self.classes[self.class_list.checked(label)]
        if self.training.is_running or label in Models(self.app).class_ids():
            raise InputError(f"the model finds or is learning {name}, so that class must stay")
        for state in self.store.states().values():
            if isinstance(state, str) or label in state.voxels:
                raise InputError(state if isinstance(state, str) else f"{state.scan} holds {name}: erase it first")
        self.class_list.remove(label)

    def overview(self) -> list[ScanState]:
        """It reads no scan."""
        states, rows = self.store.states(), []
        for name, path in self.scans.paths().items():
            key, problem = self.scans.known(path)
            state = states.get(key or "")
            if problem or isinstance(state, str):
                rows.append(ScanState(name, "refused", problem=problem or str(state)))
            elif self._review and name in self._review.results():
                rows.append(self._reviewed_row(self._review, name, state))
            else:
                rows.append(_row(name, state) if state else ScanState(name, "new"))
        return rows

    def labelled(self, stop: threading.Event | None = None) -> dict[str, str]:
        """By key, the name of each scan here whose label a person has worked on. Finding one that moved reads scans."""
        states = self.store.states().items()
        wanted = {key: "" if isinstance(s, str) else s.scan for key, s in states if isinstance(s, str) or s.is_touched}
        return self.scans.find(wanted, (stop or threading.Event()).is_set)

    def scan(self, name: str) -> Scan:
        return self.scans.open(name).scan

    def label(self, name: str, *, keep: bool = True) -> Label:
        opened = self.scans.open(name, keep=keep)
        label = self.store.label(opened.key, name, opened.scan)
        with label.lock:
            result = None if label.state.is_touched else self._result(name)
            if result is not None and not np.array_equal(label.model, result):
                label.propose(result)
        return label

    def prediction(self, name: str) -> CachedPrediction:
        return self.predictions.of(self.scans.open(name), newest=False)

    def segment(self, name: str) -> Label:
        """The served model's result, after the label's clicks, becomes the label's `model`."""
        corrector = self.predictions.of(self.scans.open(name), newest=True).corrector
        with (label := self.label(name)).lock:
            propose_result(label, corrector, label.clicks)
        return label

    def click(self, name: str, clicks: Clicks) -> Label:
        corrector = self.corrector(name)
        with (label := self.label(name)).lock:
            propose_clicks(label, corrector, clicks, self.classes, self._result(name))
        return label

    def corrector(self, name: str) -> Corrector:
        result = self._review.results().get(name) if self._review else None
        wanted = set(self.class_list.ids_for(result.classes).values()) if result else set()
        if self._review and not wanted <= Models(self.app).served_ids():
            return self._review.corrector(name, self.scan(name), self.class_list)
        return self.prediction(name).corrector

    def set_done(self, name: str, done: bool) -> Label:
        label = self.label(name)
        with label.lock:
            label.check_current()
            if done:
                with naming(f"the label of {name}"):
                    check_sides(self.scan(name), shown := label.shown(), self.classes)
            if self._review and name in self._review.results():
                self._review.settle(name, shown, self.class_list) if done else self._review.reopen(name)
            label.set_done(done)
        return label

    def submit(self, name: str, labels: np.ndarray) -> Label:
        """Make a finished label map from another program the scan's label."""
        label = self.label(name)
        with label.lock:
            label.submit(labels)
            if self._review and name in self._review.results():
                self._review.settle(name, label.shown(), self.class_list)
        return label

    def next_scan(self, strategy: str = "doubt", options: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """As `id`, a scan that is not done. In a review, those with flags come first. Nothing if all are done."""
        self.labelled()
        rows = [row for row in self.overview() if row.state != "done"]
        rows = [row for row in rows if row.flags] or [row for row in rows if row.state == "new"] or rows
        return self._chooser.choose("first" if self._review else strategy, [row.name for row in rows], options or {})

    def _result(self, name: str) -> np.ndarray | None:
        return self._review.labels(name, self.class_list) if self._review and name in self._review.results() else None

    def _reviewed_row(self, review: Review, name: str, state: State | None) -> ScanState:
        result = review.results()[name]
        if not result.label_map:
            return ScanState(name, "refused", problem=result.error)
        flags = tuple(result.flags)
        if state and state.is_touched and not state.done and state.reason != "reopened":
            return _row(name, state, flags)
        ids = self.class_list.ids_for(result.classes)
        volumes = {ids[each.label]: each.volume_ml for each in result.measures if each.label in ids}
        is_done = state.done if state and state.is_touched else result.accepted
        revision = state.revision if state else 0
        return ScanState(name, "done" if is_done else "new", volumes, 0, None, flags, revision, tuple(ids.values()))

    def training_loss(self) -> str:
        """Words for what the served model knows and the next would not, or none."""
        states = [state for state in self.store.states().values() if isinstance(state, State)]
        learnt = Models(self.app).served_ids()
        new = {label for state in states for label in state.taught} - learnt
        lost = learnt - {label for state in states for label in state.outlined}
        relearnt = learnt & self.app.first_classes.keys()

        def named(labels: set[int]) -> str:
            return ", ".join(self.classes[label] for label in sorted(labels))

        if not new or not (lost or relearnt):
            return ""
        anew = f"To learn {named(new)}, training starts a new model from your labels alone"
        if lost:
            return f"{anew}, and that loses {named(lost)}. To keep them, mark a scan that shows every class as done."
        return f"{anew}. Until several scans are done, it will find {named(relearnt)} less well in other patients."

    def write_cases(self, folder: Path) -> dict[str, Any]:
        """Write what each label teaches, and describe that as a training's job."""
        cases, labelled, paths, states = [], self.labelled(), self.scans.paths(), self.store.states()
        taught = {label for key in labelled if isinstance(state := states[key], State) for label in state.taught}
        if taught <= (learnt := Models(self.app).served_ids()):
            taught = learnt
        for name in labelled.values():
            opened, labelling = self.scans.open(name, keep=False), self.app.settings.labelling()
            label, predict = self.store.label(opened.key, name, opened.scan), partial(self._predict, opened)
            labels = taught_by(label, opened.scan, self.class_list, labelling, predict, taught)
            if (labels != self.not_an_organ).any():
                write_label_map(path := folder / "training" / f"{name}.nii.gz", labels, opened.scan)
                cases.append(({"image": str(paths[name]), "label": str(path)}, label_ids(labels)))
        known = {path: self.scans.known(path) for path in paths.values()}
        return {
            "cases": [case for case, _ in cases],
            "held": [sorted(ids & set(self.classes)) for _, ids in cases],
            "unlabelled": [str(path) for path, (key, problem) in known.items() if key not in labelled and not problem],
            "classes": self.classes,
            "unseen": self.not_an_organ if any(self.not_an_organ in ids for _, ids in cases) else None,
        }

    def _predict(self, opened: OpenScan) -> Prediction | None:
        return self.predictions.predict(opened)[0] if self.has_model else None


def _row(name: str, state: State, flags: tuple[str, ...] = ()) -> ScanState:
    volumes = {label: round(count * state.voxel_ml, 3) for label, count in sorted(state.voxels.items())}
    progress: Literal["new", "started", "done"] = "done" if state.done else "started" if state.is_touched else "new"
    slices = len({(axis, index) for _, axis, index in state.slices})
    looked_for = tuple(state.names if state.done else volumes)
    return ScanState(name, progress, volumes, slices, None, flags, state.revision, looked_for)


@contextmanager
def open_project(
    scans: str | Path | Iterable[str | Path], app: str | Path | None = None, *, adopt: bool = False, **options: Any
) -> Iterator[Project]:
    """Lay out `app` if it is new, and keep other servers out of it.

    Args:
        scans: what `segment` takes, or one folder of its results.
        adopt: labels in `labels/final` among the scans hold this project's ids, although nothing names their classes.
        options: those of `lay_out`.
    """
    inputs = [Path(path).absolute() for path in ([scans] if isinstance(scans, str | Path) else scans)]
    review = Review(inputs[0]) if len(inputs) == 1 and ResultFolder.is_result_folder(inputs[0]) else None
    folder = Path(app or (inputs[0] / REVIEW_APP if review else DEFAULT_APP)).absolute()
    find = review.sources if review else ScanFinder(inputs, folder)
    find()
    check_folder(folder)
    if review and not (folder / "model").exists() and not (options.get("model") or options.get("classes")):
        options |= review.start()
    with locked(folder):
        folder.chmod(0o700)
        laid_out = lay_out(folder, **options)
        laid_out.save_settings()
        shutil.rmtree(laid_out.temporary, ignore_errors=True)
        project = Project(laid_out, ScanList(find, folder / "uploads", folder / "keys.json", laid_out.modality), review)
        for name in review.class_names() if review else ():
            if not project.class_list.find(name):
                project.add_class(name)
        for path in () if review else inputs:
            adopt_labels(path, project.scans, project.store, project.class_list, unnamed=adopt)
        closing = threading.Event()
        warming = threading.Thread(target=_warm_up, args=[project, closing], daemon=True)
        warming.start()
        try:
            yield project
        finally:
            closing.set()
            project.training.close()
            warming.join()
            shutil.rmtree(laid_out.temporary, ignore_errors=True)


def _warm_up(project: Project, closing: threading.Event) -> None:
    """Find the labelled scans that were renamed or moved. Whoever next needs one that is refused is told why."""
    with suppress(InputError, OSError):
        project.labelled(closing)
