# The FCNs at a size for a CPU, laid over paper_fcn.yaml and paper_augmented.yaml. Results are not a reproduction.
# Slices keep their size, since in smaller ones a kidney is only a cell or two of the finest scores.
width: $0.25 if @architecture == 'googlenet' else 0.125
epochs: 15
recipe#epoch_steps: 100
recipe#batch: 4
recipe#learning_rate: $0.002 if @architecture == 'googlenet' else 0.0005 # only GoogLeNet has batch normalisation
# The last weights are kept: early stopping would end a run while it still answers "background" everywhere.
recipe#validate_every: "@epochs"
recipe#patience: null
# Kidneys fill about 1 % of a slice. With cross-entropy alone, it takes far more steps to leave that answer.
loss#loss: {_target_: DiceCELoss, to_onehot_y: true, softmax: true, include_background: false, batch: true}
# None of the augmentation's 80 variants looks like a plain slice, and so few steps do not bridge the gap.
plain_slices: 0.5
