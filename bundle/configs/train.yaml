# python -m monai.bundle run training --config_file bundle/configs/train.yaml --dataset_dir DATA --output_dir OUT
# Each id up to `recipe` is an option of that command. docs/training.md describes them.
imports: [$import monai_cylindrical.workflows]

dataset_dir: null # holds images/ and labels/
val_dir: null # without it, val_fraction of the patients are set aside
val_fraction: 0.2
output_dir: null
classes: null # such as "liver, spleen" for the ids 1 and 2
default_classes: [left kidney, right kidney] # if neither `classes` nor the data set names any
ignore: null
scribbled_background: null
labelled_slices_only: false
minutes: null # 10, unless epochs are given
epochs: null
start_from: null # a model file, or "shipped"
resume: false
overwrite: false
seed: 0
device: null # a GPU if there is one
recipe: {} # such as --recipe#batch 1024

bundle_root: null
# What MONAI Label's CheckpointLoader refers to.
network:
  _target_: monai_cylindrical.model.Model.load
  path: "$@bundle_root and f'{@bundle_root}/models/model.pt'"
  device: cpu

train:
  dataset: {_target_: Dataset, data: []} # cases listed here take the place of dataset_dir
  inferer: {_target_: SimpleInferer}
  handlers: []
  trainer:
    _target_: monai_cylindrical.workflows.trainer
    dataset: "@train#dataset"
    val_dataset: "@validate#dataset"
    dataset_dir: "@dataset_dir"
    val_dir: "@val_dir"
    val_fraction: "@val_fraction"
    output_dir: "@output_dir"
    classes: "@classes"
    default_classes: "@default_classes"
    labelling:
      ignore: "@ignore"
      scribbled_background: "@scribbled_background"
      labelled_slices_only: "@labelled_slices_only"
    minutes: "@minutes"
    max_epochs: "@epochs"
    start_from: "@start_from"
    resume: "@resume"
    overwrite: "@overwrite"
    seed: "@seed"
    device: "@device"
    recipe: "@recipe"
    inferer: "@train#inferer"
    train_handlers: "@train#handlers"
validate:
  dataset: {_target_: Dataset, data: []} # and here of val_dir

initialize: ["$monai_cylindrical.workflows.check_options()"]
training: ["$monai_cylindrical.workflows.run_training(@train#trainer)"]
run: "%training"
