"""Seeds that follow from other seeds."""

import numpy as np


def derived_seed(*keys: int) -> int:
    """A seed whose stream is independent of that of any other keys, neighbouring ones included."""
    return int(np.random.SeedSequence(keys).generate_state(1)[0])
