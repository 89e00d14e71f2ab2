# The baselines' 80-fold augmentation, laid over paper_fcn.yaml.
recipe#augmentation: {_target_: monai_cylindrical.paper.EightyFold}
recipe#poles#repeats: 80
