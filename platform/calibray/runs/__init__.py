"""Job files, run folders, resumable stages and the frame of a report."""
