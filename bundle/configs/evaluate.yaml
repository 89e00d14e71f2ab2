# python -m monai.bundle run evaluation --config_file bundle/configs/evaluate.yaml --dataset_dir DATA --output_dir REPORT
imports: [$import monai_cylindrical.workflows]

dataset_dir: null # holds images/ and labels/
output_dir: null
checkpoint: "$@bundle_root and f'{@bundle_root}/models/model.pt'"
device: null # a GPU if there is one

bundle_root: null
evaluator:
  _target_: monai_cylindrical.workflows.Evaluation
  dataset_dir: "@dataset_dir"
  output_dir: "@output_dir"
  checkpoint: "@checkpoint"
  device: "@device"

initialize: ["$monai_cylindrical.workflows.check_options()"]
evaluation: ["$@evaluator.run()"]
run: "%evaluation"
