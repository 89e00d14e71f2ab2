"""Us beside other methods, on the same scans, threads and clock."""
