"""MONAI Label's own module for 3D Slicer, run against a stand-in for Slicer.

Its source builds the requests and reads the answers. What stands in for Slicer numbers segments as
`vtkSlicerSegmentationsModuleLogic` does: by their positions in the list that it is given.
"""

import importlib.util
import sys
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from types import ModuleType, SimpleNamespace
from unittest.mock import MagicMock, patch

import numpy as np
import SimpleITK as sitk

SOURCE = Path(sys.prefix, "monailabel", "plugins", "slicer", "MONAILabel")


class Strings(list):
    InsertNextValue = list.append


class Mutable:
    def __init__(self, text):
        self.text = text

    def __str__(self):
        return self.text


@dataclass
class Segment:
    name: str
    mask: np.ndarray
    tags: dict = field(default_factory=dict)
    points: list = field(default_factory=list)

    def GetName(self):
        return self.name

    def SetTag(self, tag, text):
        self.tags[tag] = text

    def GetTag(self, tag, into):
        into.text = self.tags.get(tag, "")


class Slicer:
    """One user's session. `segments` are by id, which is the name that they were made with.

    Args:
        reverses: as newer versions do, it reverses the slices of a volume whose axes are left-handed.
    """

    def __init__(self, address, folder, *, reverses=True):
        self.segments, self.image, self._reverses = {}, None, reverses
        self._slicer = slicer = MagicMock()
        slicer.util.settingsValue = lambda key, default, **_: False if "autoRun" in key else default
        slicer.util.getNodesByClass.return_value = []
        slicer.util.loadVolume = self._load_volume
        slicer.util.saveNode = lambda node, path: sitk.WriteImage(node.image, path)
        slicer.modules.segmentations.logic().ExportSegmentsToLabelmapNode = self._export
        slicer.modules.segmentations.logic().ImportLabelmapToSegmentationNode = self._import
        module = _load_module(slicer)

        self._widget = widget = module.MONAILabelWidget()
        widget.ui, widget.tmpdir = MagicMock(), mkdtemp(dir=folder)  # the module removes it whenever it is collected
        widget.logic = module.MONAILabelLogic(widget.tmpdir)
        widget.ui.serverComboBox.currentText = address
        widget.ui.configTable.rowCount, widget.ui.freezeUpdateCheckBox.checked = 0, False
        widget.ui.sam2PlaceWidget.currentNode.return_value = None
        widget.ui.scribblesPlaceWidget.currentNode.return_value = None
        for drawing in ("updateGUIFromParameterNode", "saveServerUrl", "invalidateConfigTable", "onResetScribbles"):
            setattr(widget, drawing, MagicMock())
        widget._segmentNode = MagicMock(GetSegmentation=self._segmentation)
        self._press(widget.fetchInfo)

    @property
    def info(self):
        return self._widget.info

    def on_its_grid(self, scan):
        """A `Scan` of labels as Slicer would hold it."""
        lps_from_ijk = np.diag([-1.0, -1, 1, 1]) @ scan.ras_from_ijk
        image = sitk.GetImageFromArray(scan.voxels.T)
        image.SetOrigin(lps_from_ijk[:3, 3].tolist())
        image.SetSpacing(scan.spacing_mm.tolist())
        image.SetDirection((lps_from_ijk[:3, :3] / scan.spacing_mm).ravel().tolist())
        return self._resampled(image)

    def next_sample(self, strategy):
        """The name that the volume is shown under."""
        self.segments.clear()
        self._widget.samples.clear()
        self._widget.ui.strategyBox.currentText = strategy
        self._press(self._widget.onNextSampleButton)
        return self._widget._volumeNode.SetName.call_args[0][0]

    def open_from_disk(self, path, name):
        """As after closing the scene and loading a volume: the module takes its name for the scan's id."""
        self.segments.clear()
        self._widget._volumeNode = node = self._load_volume(str(path))
        self._slicer.mrmlScene.GetFirstNodeByClass.return_value = node
        self.rename(name)
        self._widget.initSample({"id": name, "session": True}, autosegment=False)

    def rename(self, name):
        self._widget._volumeNode.GetName.return_value = name

    def draw_roi(self, mask):
        where = np.argwhere(mask)
        self._widget.ui.sam2PlaceWidget.currentNode.return_value = MagicMock()
        self._widget.getROIPointsXYZ = lambda node: np.c_[where.min(axis=0), where.max(axis=0)].ravel().tolist()

    def segment(self):
        self._widget.ui.segmentationModelSelector.currentText = self._model("segmentation")
        self._press(self._widget.onClickSegmentation)

    def click(self, name, voxel):
        widget, points = self._widget, self.segments[name].points
        points.append([int(index) for index in voxel])
        widget.ui.deepgrowModelSelector.currentText, widget.ui.labelComboBox.currentText = self._model("deepedit"), name
        widget.deepedit_multi_label = len(widget.models[self._model("deepedit")]["labels"]) > 0
        widget.getControlPointsXYZ = lambda node, kind: points if kind == "foreground" else []
        self._press(lambda: widget.onClickDeepgrow(points[-1]))

    def scribble(self, name, on, off):
        widget = self._widget
        widget.ensureScribblesLayersPresent()
        self.segments["foreground_scribbles"].mask, self.segments["background_scribbles"].mask = on, off
        widget.ui.scribblesMethodSelector.currentText = self._model("scribbles")
        widget.ui.scribLabelComboBox.currentText = name
        self._press(widget.onUpdateScribbles)

    def submit(self):
        self._widget.ui.segmentationModelSelector.currentText = ""
        self._press(self._widget.onSaveLabel)

    def train(self, **options):
        """With these typed into its table of options."""
        self._widget.ui.trainerBox.currentText = name = next(iter(self.info["trainers"]))
        self.info["trainers"][name]["config"] |= options
        self._press(self._widget.onTraining)

    def watch_training(self):
        """What its timer does. The percentage on the progress bar."""
        self._widget.timer = MagicMock()
        self._press(self._widget.monitorTraining)
        return self._widget.ui.trainingProgressBar.setValue.call_args[0][0]

    def _press(self, button):
        """An error dialog becomes an exception."""
        dialog = self._slicer.util.errorDisplay
        dialog.reset_mock()
        button()
        if dialog.called:
            raise RuntimeError(f"{dialog.call_args[0][0]}\n{dialog.call_args[1].get('detailedText')}")

    def _model(self, kind):
        return next(name for name, model in self._widget.models.items() if model["type"] == kind)

    def _segmentation(self):
        def add(key, name, colour):
            self.segments[key] = Segment(name, np.zeros(self.image.GetSize(), bool))

        return SimpleNamespace(
            AddEmptySegment=add,
            GetSegment=self.segments.get,
            GetNumberOfSegments=lambda: len(self.segments),
            GetNthSegmentID=lambda place: list(self.segments)[place],
            GetSegmentIDs=lambda into: into.extend(self.segments),
            GetSegmentIdBySegmentName=lambda name: next((k for k, s in self.segments.items() if s.name == name), ""),
        )

    def _load_volume(self, path):
        self.image = sitk.ReadImage(path)
        if self._reverses and np.linalg.det(np.reshape(self.image.GetDirection(), (3, 3))) < 0:
            self.image = self.image[:, :, ::-1]
        return MagicMock(image=self.image)

    def _export(self, segmentation, keys, node, reference):
        labels = np.zeros(self.image.GetSize(), np.int16)
        for number, key in enumerate(keys, start=1):
            labels[self.segments[key].mask] = number
        node.image = sitk.GetImageFromArray(labels.T)
        node.image.CopyInformation(self.image)

    def _import(self, image, segmentation, keys):
        labels = self._resampled(image)
        for number, key in enumerate(keys, start=1):
            self.segments.setdefault(key, Segment(key, labels)).mask = labels == number

    def _resampled(self, image):
        return sitk.GetArrayFromImage(sitk.Resample(image, self.image, sitk.Transform(), sitk.sitkNearestNeighbor)).T


def _load_module(slicer):
    bases = ModuleType("bases")
    for name in ("ScriptedLoadableModule", *(f"ScriptedLoadableModule{part}" for part in ("Widget", "Logic", "Test"))):
        setattr(bases, name, type(name, (), {"__init__": lambda *_: None}))
    slicer.util.VTKObservationMixin = type("VTKObservationMixin", (), {})
    stand_ins = {
        **{name: MagicMock() for name in ("SampleData", "vtkSegmentationCore")},
        "qt": MagicMock(QDialog=object),
        "ctk": MagicMock(ctkSettingsPanel=object),
        "vtk": MagicMock(vtkStringArray=Strings, mutable=Mutable),
        "sitkUtils": MagicMock(PushVolumeToSlicer=lambda image, *_, **__: image),
        "slicer": slicer,
        "slicer.util": slicer.util,
        "slicer.i18n": MagicMock(tr=str),
        "slicer.ScriptedLoadableModule": bases,
    }
    spec = importlib.util.spec_from_file_location("MONAILabel", SOURCE / "MONAILabel.py")
    module = importlib.util.module_from_spec(spec)
    with patch.dict(sys.modules, stand_ins), patch.object(sys, "path", [*sys.path, str(SOURCE)]):
        spec.loader.exec_module(module)
    return module
