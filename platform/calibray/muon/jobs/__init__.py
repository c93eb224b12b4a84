"""Jobs on muons: their settings, data and report."""
