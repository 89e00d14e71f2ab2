# python -m monai.bundle run inference --config_file bundle/configs/inference.yaml --dataset_dir SCANS --output_dir SEG
# Each id up to `dicom_tags` is an option of that command. docs/segmenting.md describes them.
workflows: $import monai_cylindrical.workflows as workflows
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

bundle_root: $workflows.own_bundle()
model_file: $workflows.model_file(@checkpoint, @bundle_root)
preprocessing:
  _target_: Compose
  transforms:
    - {_target_: monai_cylindrical.transforms.LoadScand, keys: image, modality: $workflows.modality(@model_file)}
    - {_target_: Compose, transforms: $workflows.for_inference(@scan_transforms)}
network_def: $workflows.network(@model_file, @own_network, @patch_transforms)
inferer: {_target_: monai_cylindrical.inferer.CylinderInferer, output: labels}
postprocessing:
  _target_: Compose
  transforms:
    - {_target_: monai_cylindrical.transforms.RestoreGridd, keys: pred}

dataset: {_target_: Dataset, data: [], transform: "@preprocessing"} # cases listed here take the place of dataset_dir
segmenter:
  _target_: monai_cylindrical.workflows.Steps
  dataset: "@dataset"
  network: "@network_def"
  inferer: "@inferer"
  postprocessing: "@postprocessing"
  model_file: "@model_file"
  device: "@device"
evaluator:
  _target_: monai_cylindrical.workflows.Inference
  model: "@segmenter"
  dataset: "@dataset"
  dataset_dir: "@dataset_dir"
  output_dir: "@output_dir"
  classes: "@classes"
  previews: "@previews"
  masks: "@masks"
  probabilities: "@probabilities"
  seg_nrrd: "@seg_nrrd"
  dicom_seg: "@dicom_seg"
  rtstruct: "@rtstruct"
  dicom_tags: "@dicom_tags"

initialize: [$workflows.check_options()]
inference: [$workflows.run_inference()] # builds `evaluator` and runs it
run: "@inference"
