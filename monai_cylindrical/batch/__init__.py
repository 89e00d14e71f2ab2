"""Segmenting many scans into one folder: safely, resumably, and in as many processes as `torchrun` starts."""
