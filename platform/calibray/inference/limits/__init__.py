"""One-sided results for one parameter: upper limits, their expected bands, and significances."""
