# The paper's method, laid over train.yaml. docs/paper.md describes it.
# python -m monai.bundle run training --config_file "['bundle/configs/train.yaml','bundle/configs/paper.yaml']" ...
+imports: [$import monai_cylindrical.paper as paper]

architecture: googlenet # or alexnet, or vgg19
width: 1.0 # multiplies the channels of every layer
slice_size: 256 # and so the number of angles and of radii
poles_per_slice: 1000 # of each class
epochs: 120

size: $paper.whole_option('slice_size', @slice_size, 32, 512)
recipe:
  nest: {_target_: monai_cylindrical.geometry.cylinder.algorithm_1, slice_shape: ["@size", "@size"]}
  network: {name: classifier, architecture: "@architecture", width: "@width"}
  window: {low_hu: -125, high_hu: 275}
  poles:
    _target_: monai_cylindrical.geometry.poles.SlicePoles
    count: $paper.whole_option('poles_per_slice', @poles_per_slice, 1, 10**6)
  augmentation: {_target_: monai_cylindrical.training.augmentation.NoAugmentation}
  mistakes: 0
  batch: 4
  optimizer: $paper.adam
  schedule: $paper.sigmoid_decay
  learning_rate: 1.0e-4
  weight_decay: 1.0e-4
  epoch_steps: null
  validation_poles: 1000
  validate_every: 1
  patience: 5
  # The paper has neither. They make its label maps usable, and have no part in training or in its pole accuracy.
  search: {} # derived from the labels, with corrected odds; {coarsest: 1, odds: 1} gives the network's own answers
  cleanup: {} # derived from the labels; {largest: false, min_ml: 0} keeps every piece
