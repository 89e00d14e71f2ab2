"""DICOM: series read as scans, and structure sets and segmentations read and written."""
