# python -m monai.bundle run training --config_file bundle/configs/train.yaml --dataset_dir DATA --output_dir OUT
# Each id up to `recipe` is an option of that command. docs/training.md describes them.
imports: [$import monai_cylindrical.workflows as workflows]

dataset_dir: null # holds images/ and labels/
val_dir: null # without it, val_fraction of the patients are set aside
val_fraction: 0.2
output_dir: null
classes: null # such as "liver, spleen" for the ids 1 and 2; by default the data set's own, or else this bundle's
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

bundle_root: $workflows.own_bundle()
# What MONAI Label's CheckpointLoader refers to. The trainer takes only that handler's path.
network: null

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
    bundle_root: "@bundle_root"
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

# The run repeats this check, because a stray word on the command line takes the place of `initialize`.
initialize: ["$workflows.check_options()"]
training: ["%initialize#0", "$workflows.run_training(@train#trainer)"]
run: "@training"
