"""A third problem, as a user would write it: a particle's lifetime from a sample of its decay times."""

from torch import nn

import calibray


class Clock(calibray.Settings):
    """Exponential decay times, each measured with a Gaussian error."""

    decays: int = 16
    resolution: float = 0.0

    def __call__(self, theta, rng):
        shape = len(theta), self.decays
        return rng.exponential(theta, shape) + self.resolution * rng.standard_normal(shape)


class MeanOfFirst(calibray.Settings):
    """All that the first `used` decays say about the lifetime."""

    used: int = 16

    def __call__(self, times):
        return times[:, : self.used].mean(axis=1) / 5 - 1


class Net(calibray.Settings):
    encode: MeanOfFirst = MeanOfFirst()
    width: int = 16

    def model(self):
        return calibray.Module(
            lambda: nn.Sequential(nn.Linear(1, self.width), nn.SiLU()), self.width, components=1
        )


problem = calibray.Problem(
    [calibray.Parameter("lifetime", (1, 10), "ps")], {"net": Net(), "trees": calibray.BoostedTrees()}, Clock()
)
