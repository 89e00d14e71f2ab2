# python -m monai.bundle run evaluation --config_file bundle/configs/evaluate.yaml --dataset_dir DATA --output_dir REPORT
# It scores what this bundle's inference.yaml segments.
workflows: $import monai_cylindrical.bundle_support.workflows as workflows
python: $import sys
imports: [] # your own, such as "$import glob"

dataset_dir: null # holds images/ and labels/
output_dir: null
other_labels: null # "background", for ids that the model does not have
dataset: {data: []} # cases listed here take the place of dataset_dir

# Each of these is as in inference.yaml, unless you set it.
checkpoint: null
device: null
classes: null
scan_transforms: null
patch_transforms: null
own_network: null
inferer: null
postprocessing: null

command_line: $workflows.command_line()
bundle_root: $workflows.started_bundle(sys.path[1], @_meta_)
bundle_dir: $@command_line.restore("bundle_root", @bundle_root)
model_file: $workflows.model_file(@command_line.restore("checkpoint", @checkpoint), None)
code: $workflows.own_code(@bundle_dir, @_meta_, @model_file)
evaluator:
  _target_: monai_cylindrical.bundle_support.workflows.Evaluation
  _requires_: "@code"
  inference:
    _target_: monai_cylindrical.bundle_support.workflows.load_bundle
    bundle: "@bundle_dir"
    cases: "@dataset#data"
    checkpoint: "@model_file"
    output_dir: $@command_line.restore("output_dir", @output_dir)
    device: "@device"
    classes: $@command_line.restore_names("classes", @classes)
    scan_transforms: "@scan_transforms"
    patch_transforms: "@patch_transforms"
    own_network: "@own_network"
    inferer: "@inferer"
    postprocessing: "@postprocessing"
  dataset_dir: $@command_line.restore("dataset_dir", @dataset_dir)
  output_dir: $@command_line.restore("output_dir", @output_dir)
  other_labels: "@other_labels"
  scan_transforms: "@scan_transforms"

initialize: ["@command_line"]
evaluation: [$workflows.run(@evaluator)]
run: "@evaluation"
