# The fully convolutional baselines, laid over paper.yaml.
recipe#nest#_target_: monai_cylindrical.geometry.cylinder.whole_slice
recipe#network#name: fcn
recipe#poles: {_target_: monai_cylindrical.paper.SliceCentres}
recipe#batch: 64
recipe#search: {coarsest: 1, step: ["@size", "@size", 1]}
