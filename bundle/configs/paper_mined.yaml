# Our poles for the paper's CLT networks, laid over paper.yaml: from the whole scan, and near boundaries and mistakes.
recipe#poles: {_target_: monai_cylindrical.geometry.poles.BoundaryPoles}
recipe#mistakes: 0.15
# These poles are too many for an epoch to be a pass over them. This is about as long as one of the paper's.
recipe#epoch_steps: 100000
# Accuracy on balanced poles would favour a model that finds too much.
recipe#validation_poles: null
