"""From a scan on its working grid to a label map: the search, and the cleanup of what it finds."""
