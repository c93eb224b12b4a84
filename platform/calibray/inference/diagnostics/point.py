"""The coverage at one point, from toys that were all simulated there."""

import math

import numpy as np
from pydantic import BaseModel

from calibray.inference.diagnostics.binomial import lower_limit, tail
from calibray.inference.diagnostics.diagnosis import Verdict
from calibray.inference.diagnostics.standard import RISK, Standard


class PointCoverage(BaseModel):
    """Its verdict has a diagnosis's tolerances, and is for this `place` alone.

    Attributes:
        withheld: those of the `misses` that got no set at all.
        simulators: what made the toys, and `calibrated_on`, what made T′.
    """

    level: float
    place: str
    toys: int
    misses: int
    withheld: int
    simulators: list[str]
    calibrated_on: list[str]

    @property
    def coverage(self) -> float:
        return 1 - self.misses / self.toys

    @property
    def coverage_error(self) -> float:
        return math.sqrt(self.coverage * (1 - self.coverage) / self.toys)

    @property
    def assured_coverage(self) -> float:
        """What it reaches, at 95% confidence."""
        return float(lower_limit(self.toys - self.misses, self.toys, RISK))

    @property
    def verdict(self) -> Verdict:
        standard = Standard(self.level)
        if tail(np.array(self.misses), np.array(self.toys), 1 - standard.tolerated) <= RISK:
            return "fail"
        return "pass" if self.assured_coverage > standard.required else "inconclusive"

    def __str__(self) -> str:
        standard, made_by = Standard(self.level), " and ".join(self.simulators)
        found = f"{standard.percent(self.coverage)} ± {standard.percent(self.coverage_error)}"
        why = {
            "fail": f"That is significantly below {standard.percent(standard.tolerated)}.",
            "pass": f"It is at least {standard.at_least(self.assured_coverage)}, at 95% confidence.",
            "inconclusive": f"More toys are needed to rule out {standard.percent(standard.required)}.",
        }[self.verdict]
        lines = [
            f"{self.verdict}: at {self.place}, the {100 * self.level:g}% sets cover {found} of {self.toys:,} "
            f"toys. {why}",
            *[f"{self.withheld:,} toys got no set, and count as misses."] * bool(self.withheld),
            f"The toys are from {made_by}, and say nothing of any other point.",
        ]
        if self.simulators != self.calibrated_on:
            lines.append(
                f"The model is calibrated for other data, that of {' and '.join(self.calibrated_on)}."
            )
        return "\n".join(lines)
