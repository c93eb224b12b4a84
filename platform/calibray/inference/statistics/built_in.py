"""The statistics that a model folder can hold, since numbers alone describe them."""

from calibray.inference.statistics.likelihood import LikelihoodRatio
from calibray.inference.statistics.posterior import MixtureDensity, TabulatedDensity
from calibray.inference.statistics.waldo import WaldoRoot

BuiltIn = WaldoRoot | MixtureDensity | TabulatedDensity | LikelihoodRatio
