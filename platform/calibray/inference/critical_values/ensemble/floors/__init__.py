"""The safety net: quantiles rise wherever a group of held-out rows shows that the networks fall short."""
