"""What a design costs: its stated cost, the job's formula, or its channels."""

import math
from dataclasses import dataclass

from simpleeval import InvalidExpression, simple_eval

from calibray.errors import InputError
from calibray.muon.detector import Detector
from calibray.muon.readout import Readout
from calibray.muon.segmentation.designs import Design

FUNCTIONS = {"sqrt": math.sqrt, "log": math.log, "exp": math.exp, "min": min, "max": max, "abs": abs}


@dataclass(frozen=True)
class Costs:
    """The `block` and the `readout` are those that a design has unless it says otherwise.

    >>> Costs("channels + 100 * layers", Detector(), Readout())(Design(cells=(10, 8, 8)))
    1640.0
    """

    formula: str
    block: Detector
    readout: Readout

    def __call__(self, design: Design) -> float:
        if design.cost is not None:
            return design.cost
        names = {
            "channels": design.channels,
            "layers": design.layers,
            "field_tesla": abs(self.block.field_tesla if design.field_tesla is None else design.field_tesla),
            "length_mm": design.length_mm or self.block.size_mm[0],
            "noise_gev": design.readout(self.readout).noise_gev,
            "tracker": design.tracker_mrad is not None,
        }
        # To Python, ^ is not a power, and a line break outside brackets ends the formula.
        formula = f"({self.formula.replace('^', '**')}\n)"
        try:
            cost = float(simple_eval(formula, names=names, functions=FUNCTIONS))
        except (InvalidExpression, SyntaxError, ArithmeticError, TypeError, ValueError) as error:
            raise InputError(f"cost: {error}; it may use {', '.join([*names, *FUNCTIONS])}") from None
        if not 0 < cost < math.inf:
            raise InputError(f"cost: is {cost:g} for the design {design.label}, but must be above 0")
        # Rounding errors must not take a design over a budget that it just meets.
        return float(f"{cost:.12g}")
