"""Whether sets cover, judged on T″."""
