# python -m monai.bundle run evaluation --config_file bundle/configs/evaluate.yaml --dataset_dir DATA --output_dir REPORT
# An id that you change in inference.yaml changes here too, unless you also set it here.
workflows: $import monai_cylindrical.workflows as workflows
imports: [] # your own, such as "$import glob"

dataset_dir: null # holds images/ and labels/
output_dir: null
checkpoint: null # this bundle's models/model.pt
device: null # a GPU if there is one
classes: null # only these, such as "liver, spleen"
other_labels: null # "background", for ids that the model does not have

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
  _target_: monai_cylindrical.workflows.Evaluation
  model: "@segmenter"
  dataset: "@dataset"
  dataset_dir: "@dataset_dir"
  output_dir: "@output_dir"
  classes: "@classes"
  other_labels: "@other_labels"

initialize: [$workflows.check_options()]
evaluation: [$workflows.run_evaluation()] # builds `evaluator` and runs it
run: "@evaluation"
