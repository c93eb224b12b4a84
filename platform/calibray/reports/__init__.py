"""The page of a report, and the axes and numbers that every report shares."""
