"""Jobs that learn Hodge numbers: their settings, splits, scores and report."""
