"""Reading, checking and writing one scan or result at a time."""
