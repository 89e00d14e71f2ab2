"""Labelled scans: their layouts on disk, their labels, their patients, and the checks of all three."""
