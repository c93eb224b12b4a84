"""The safety net: wherever rows can be grouped, the quantiles are at least that group's tolerance limits."""
