"""Which design to build."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from calibray.muon.conditions import Conditions
from calibray.muon.detector import Detector
from calibray.muon.segmentation.designs import Design
from calibray.muon.segmentation.settings import SegmentationJob
from calibray.studies.compare.ranking import Result, ranked
from calibray.studies.compare.results import CompareResults


@dataclass(frozen=True)
class Answer:
    """The `block` and the `conditions` are those that the designs share, unless they state their own."""

    job: SegmentationJob
    found: CompareResults
    costs: Mapping[str, float]
    budgets: Sequence[float]
    block: Detector
    conditions: Conditions

    @cached_property
    def designs(self) -> dict[str, Design]:
        return {design.label: design for design in self.job.designs}

    def within(self, budget: float = float("inf")) -> list[str]:
        """The best design that it buys, and then those that are not significantly worse, best first."""
        names = [each.name for each in self.found.ranked if self.costs[each.name] <= budget]
        apart = {frozenset((it.first, it.second)) for it in self.found.differences if it.is_significant[0]}
        return [name for name in names if {name, names[0]} not in apart]

    @property
    def chosen(self) -> str | None:
        """The best for the first budget. Without one, the cheapest that is as good as the best."""
        if self.budgets:
            return next(iter(self.within(self.budgets[0])), None)
        return min(self.within(), key=self.costs.__getitem__, default=None)

    def front(self, energy_range: int = 0) -> list[Result]:
        return pareto_front(list(self.found.results.values()), self.costs, energy_range)


def pareto_front(
    results: Sequence[Result], costs: Mapping[str, float], energy_range: int = 0
) -> list[Result]:
    """The ranked designs that no other matches on both cost and length and beats on one, cheapest first."""
    points = [((costs[result.name], result.mean[energy_range]), result) for result in ranked(results)]
    return [
        result
        for own, result in sorted(points, key=lambda point: point[0])
        if not any(other != own and other[0] <= own[0] and other[1] <= own[1] for other, _ in points)
    ]
