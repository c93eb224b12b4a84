"""A second module of the user's, which only a worker imports."""


def smear(theta, rng):
    return theta + rng.normal(size=(len(theta), 4))
