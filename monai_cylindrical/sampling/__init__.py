"""Training examples from a labelled scan. Augmentation moves the offsets and changes the samples, never the scan."""
