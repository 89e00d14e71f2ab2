# The baselines' 80-fold augmentation, laid over paper_fcn.yaml.
plain_slices: 0 # the share that is left as it is
recipe#augmentation: {_target_: monai_cylindrical.paper.EightyFold, plain: "@plain_slices"}
recipe#poles#repeats: 80
