# python -m monai.bundle run training --config_file bundle/configs/train.yaml --dataset_dir DATA --output_dir OUT
# Each id up to `recipe` is an option of that command. docs/training.md describes them.
workflows: $import monai_cylindrical.bundle_support.workflows as workflows
python: $import sys
imports: [] # your own, such as "$import glob"

dataset_dir: null # holds images/ and labels/
output_dir: null
val_dir: null # without it, val_fraction of the patients are set aside
val_fraction: null # 0.2, or none of three patients or fewer
unlabelled_dir: null # scans without labels, to learn from too
classes: null # such as "liver, spleen"; by default the data set's own, or else this bundle's
modality: null # CT or MR; by default CT, or that of start_from
other_labels: null # "background", for ids that are not among the classes
empty_labels: null # "background", if a label map without any class is meant so
ignore: null # the id of voxels that nobody looked at
scribbled_background: null # the id of strokes on the background; 0 is then unlabelled
labelled_slices_only: null # slices without a label were not looked at; by default each label shows whether
minutes: null # 10, unless epochs are given
epochs: null # of 100 steps
start_from: null # a model file, "kidneys" or "abdomen"
resume: false # go on from the checkpoint in the output folder
overwrite: false # replace the model there
seed: 0
device: null # a GPU if there is one
recipe: {} # how to train, such as "{batch: 512}"

# Your own dictionary transforms, before the pyramid and on the patches. Random ones act in training only.
scan_transforms: []
patch_transforms: []

command_line: $workflows.command_line() # its words as they were typed
bundle_root: $workflows.started_bundle(sys.path[1], @_meta_) # where MONAI's `run` puts it
bundle_dir: $@command_line.restore("bundle_root", @bundle_root)
code: $workflows.own_code(@bundle_dir, @_meta_) # this bundle's Python files go before any others
# The options, checked, with what follows from them. It has read no scan yet.
plan:
  _target_: monai_cylindrical.bundle_support.workflows.plan
  _requires_: "@code"
  cases: "@train#dataset#data"
  val_cases: "@validate#dataset#data"
  labelling:
    other_labels: "@other_labels"
    empty_labels: "@empty_labels"
    ignore: "@ignore"
    scribbled_background: "@scribbled_background"
    labelled_slices_only: "@labelled_slices_only"
  dataset_dir: "@dataset_dir"
  val_dir: "@val_dir"
  val_fraction: "@val_fraction"
  unlabelled_dir: "@unlabelled_dir"
  output_dir: "@output_dir"
  classes: "@classes"
  modality: "@modality"
  minutes: "@minutes"
  start_from: "@start_from"
  resume: "@resume"
  overwrite: "@overwrite"
  seed: "@seed"
  device: "@device"
  recipe: "@recipe"
  bundle: "@bundle_dir"
  command_line: "@command_line"
written_config: $workflows.written_config(@plan, @bundle_dir, @command_line) # the run keeps a copy of your own entries

# Both training and validation begin with these.
load:
  _target_: Compose
  transforms:
    - {_target_: monai_cylindrical.transforms.LoadScand, keys: image, modality: $@plan.modality}
    - {_target_: monai_cylindrical.transforms.LoadLabeld, keys: label, classes: $@plan.classes, labelling: $@plan.labelling}
pyramid:
  _target_: monai_cylindrical.transforms.BuildPyramidd
  keys: image
  label_key: label
  nest: $@plan.nest
  window: $@plan.window # if that is null, it is derived from the training scans

network_def: $@plan.network(@pyramid.transform.nest) # or any classifier of patches, by its _target_
network: $@network_def.to(@plan.device)
loss: {_target_: monai_cylindrical.training.loss.PoleLoss}
optimizer: $@plan.optimizer(@network)

train:
  preprocessing:
    _target_: Compose
    transforms:
      # Up to the pyramid, a scan is done once and kept. From a random transform on, it is done afresh.
      - "@load"
      - {_target_: Compose, transforms: "@scan_transforms"}
      - "@pyramid"
      # Each call of these turns one scan into many examples.
      - _target_: monai_cylindrical.transforms.RandPolesd
        label_key: label
        count: $@plan.poles_a_draw
        sampler: $@plan.poles
        mistakes: $@plan.mistakes
      - {_target_: monai_cylindrical.transforms.RandCylindricalTransformd, keys: image, augmentation: $@plan.augmentation}
      - {_target_: Compose, transforms: "@patch_transforms"}
  dataset: {_target_: Dataset, data: [], transform: "@train#preprocessing"} # listed cases take the place of dataset_dir
  inferer: {_target_: SimpleInferer}
  handlers:
    - {_target_: monai_cylindrical.training.handlers.ProgressBar}
    - {_target_: monai_cylindrical.training.handlers.TensorBoard}
  trainer:
    _target_: monai_cylindrical.bundle_support.workflows.trainer
    plan: "@plan"
    config: "@written_config"
    dataset: "@train#dataset"
    val_dataset: "@validate#dataset"
    network: "@network"
    loss_function: "@loss"
    optimizer: "@optimizer"
    max_epochs: "@epochs"
    inferer: "@train#inferer"
    train_handlers: "@train#handlers"
validate:
  preprocessing:
    _target_: Compose
    transforms:
      - "@load"
      - {_target_: Compose, transforms: $workflows.without_random(@scan_transforms)}
      - "@pyramid"
  dataset: {_target_: Dataset, data: [], transform: "@validate#preprocessing"} # and here of val_dir

initialize: ["@command_line", $workflows.set_seed(@seed)]
training: [$workflows.run(@train#trainer)]
run: "@training"
