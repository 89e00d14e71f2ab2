# A size that a CPU can run, laid over the other paper configs. Its results are not a reproduction.
slice_size: 64
width: 0.25
poles_per_slice: 10
epochs: 20
minutes: 8
recipe#validation_poles: 200
# Refine only at borders between classes: a briefly trained network is in doubt nearly everywhere.
+recipe#search: {sure: 0.5, hint: 0.5}
