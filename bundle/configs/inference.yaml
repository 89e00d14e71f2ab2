# python -m monai.bundle run inference --config_file bundle/configs/inference.yaml --dataset_dir SCANS --output_dir SEG
# Each id up to `dicom_tags` is an option of that command. docs/segmenting.md describes them.
workflows: $import monai_cylindrical.bundle_support.workflows as workflows
python: $import sys
imports: [] # your own, such as "$import glob"

dataset_dir: null # a scan, or a folder to search for scans
output_dir: null
checkpoint: null # this bundle's models/model.pt
device: null # a GPU if there is one
classes: null # only these, such as "liver, spleen"
previews: true
masks: false
probabilities: false
seg_nrrd: false
dicom_seg: false
rtstruct: false
dicom_tags: false

# Your own dictionary transforms, before the pyramid and on the patches. Random ones, and those for labels, are left out.
scan_transforms: []
patch_transforms: []
own_network: null # the network_def that the model was trained with, if you gave one

command_line: $workflows.command_line() # its words as they were typed
bundle_root: $workflows.started_bundle(sys.path[1], @_meta_) # where MONAI's `run` puts it
bundle_dir: $@command_line.restore("bundle_root", @bundle_root)
model_file: $workflows.model_file(@command_line.restore("checkpoint", @checkpoint), @bundle_dir)
description: $workflows.description(@model_file, @_meta_)
code: $workflows.own_code(@bundle_dir, @_meta_, @model_file) # this bundle's Python files go before any others
preprocessing:
  _target_: Compose
  _requires_: "@code"
  transforms:
    - {_target_: monai_cylindrical.transforms.LoadScand, keys: image, modality: $@description.modality}
    - {_target_: Compose, transforms: $workflows.for_inference(@scan_transforms)}
network_def: $workflows.network(@model_file, @_meta_, @preprocessing, @patch_transforms, @own_network)
inferer: {_target_: monai_cylindrical.inferer.CylinderInferer, output: labels}
postprocessing:
  _target_: Compose
  transforms:
    - {_target_: monai_cylindrical.transforms.RestoreGridd, keys: pred}
post_transforms: $workflows.restoring(@postprocessing) # MONAI Label runs these in their place

dataset: {_target_: Dataset, data: [], transform: "@preprocessing"} # cases listed here take the place of dataset_dir
segmenter:
  _target_: monai_cylindrical.bundle_support.workflows.BundleSegmenter
  code: "@code"
  dataset: "@dataset"
  network: "@network_def"
  inferer: "@inferer"
  postprocessing: "@postprocessing"
  device: "@device"
evaluator:
  _target_: monai_cylindrical.bundle_support.workflows.Inference
  model: "@segmenter"
  dataset: "@dataset"
  dataset_dir: $@command_line.restore("dataset_dir", @dataset_dir)
  output_dir: $@command_line.restore("output_dir", @output_dir)
  classes: $@command_line.restore_names("classes", @classes)
  previews: "@previews"
  masks: "@masks"
  probabilities: "@probabilities"
  seg_nrrd: "@seg_nrrd"
  dicom_seg: "@dicom_seg"
  rtstruct: "@rtstruct"
  dicom_tags: "@dicom_tags"

initialize: ["@command_line"]
inference: [$workflows.run(@evaluator)]
run: "@inference"
