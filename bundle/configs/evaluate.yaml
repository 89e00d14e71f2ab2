# python -m monai.bundle run evaluation --config_file bundle/configs/evaluate.yaml --dataset_dir DATA --output_dir REPORT
imports: [$import monai_cylindrical.workflows as workflows]

dataset_dir: null # holds images/ and labels/
output_dir: null
checkpoint: null # this bundle's models/model.pt
device: null # a GPU if there is one

bundle_root: $workflows.own_bundle()
model_file: $workflows.model_file(@checkpoint, @bundle_root)
evaluator:
  _target_: monai_cylindrical.workflows.Evaluation
  dataset_dir: "@dataset_dir"
  output_dir: "@output_dir"
  model: "@model_file"
  device: "@device"

# The run repeats this check, because a stray word on the command line takes the place of `initialize`.
initialize: ["$workflows.check_options()"]
evaluation: ["%initialize#0", "$@evaluator.run()"]
run: "@evaluation"
