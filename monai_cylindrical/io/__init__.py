"""Reading, checking and writing scans, label maps and data sets."""
