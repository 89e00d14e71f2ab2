# python -m monai.bundle run inference --config_file bundle/configs/inference.yaml --dataset_dir SCANS --output_dir SEG
# Each id up to `dicom_seg` is an option of that command. docs/segmenting.md describes them.
imports: [$import monai_cylindrical.workflows as workflows]

dataset_dir: null # a scan, or a folder to search for scans
output_dir: null
checkpoint: null # this bundle's models/model.pt
device: null # a GPU if there is one
previews: true
masks: false
probabilities: false
seg_nrrd: false
dicom_seg: false

bundle_root: $workflows.own_bundle()
model_file: $workflows.model_file(@checkpoint, @bundle_root)
dataset: {_target_: Dataset, data: [], transform: "@preprocessing"} # images listed here take the place of dataset_dir
evaluator:
  _target_: monai_cylindrical.workflows.Inference
  dataset: "@dataset"
  dataset_dir: "@dataset_dir"
  output_dir: "@output_dir"
  model: "@model_file"
  device: "@device"
  previews: "@previews"
  masks: "@masks"
  probabilities: "@probabilities"
  seg_nrrd: "@seg_nrrd"
  dicom_seg: "@dicom_seg"

# The same steps as parts, for MONAI Label and other programs that put them together themselves.
preprocessing:
  _target_: Compose
  transforms: [{_target_: monai_cylindrical.transforms.LoadScand, keys: image}]
network_def: $workflows.network(@model_file)
inferer: {_target_: monai_cylindrical.inferer.CylinderInferer, output: labels}

# The run repeats this check, because a stray word on the command line takes the place of `initialize`.
initialize: ["$workflows.check_options()"]
inference: ["%initialize#0", "$@evaluator.run()"]
run: "@inference"
