# The CLT networks at a size for a CPU, laid over paper.yaml and paper_mined.yaml. Results are not a reproduction.
# Rays are about 10 cm long, since with longer ones a brief training learns the patients by heart. AlexNet needs 63
# samples on each, and so finer slices.
slice_size: $256 if @architecture == 'alexnet' else 128
recipe#nest#radii: $@size // 4
recipe#nest#angles: 16
width: 0.25
epochs: $60 if @architecture == 'alexnet' else 120
recipe#epoch_steps: 100
recipe#batch: 32
recipe#learning_rate: $0.002 if @architecture == 'googlenet' else 0.0005 # only GoogLeNet has batch normalisation
# The last weights are kept: so few steps need the whole schedule.
recipe#validate_every: "@epochs"
recipe#patience: null
