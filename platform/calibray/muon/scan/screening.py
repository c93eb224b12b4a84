"""Screening: a round of designs at random, and then one near the best of those, on events of its own."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, islice
from typing import cast

import numpy as np

from calibray.cluster.executor import Work, execute, for_prediction
from calibray.muon.jobs.campaign import simulate
from calibray.muon.scan.candidates import ONE_CELL, Candidate, Candidates
from calibray.muon.scan.learning import Judge, stored_rows, train
from calibray.muon.scan.shared import Scores, SharedNetwork
from calibray.muon.segmentation.designs import Design
from calibray.muon.segmentation.settings import Scan
from calibray.muon.simulation import Simulation
from calibray.pipeline.sources import Source, stream_seed
from calibray.runs.stages import Run
from calibray.storage.datasets import Dataset

FIRST_SHARE = 2 / 3
# The second round starts from so many of the best within each budget.
PARENTS = 4
# So many candidates are drawn for each new design before the scan does without it.
ATTEMPTS = 50
DESIGNS_IN_STAGE = 10
NETWORK = "scan-network"


@dataclass(frozen=True)
class Screened:
    """`values` are the job's measure in each range, from the shared network."""

    candidate: Candidate
    design: Design
    cost: float
    values: list[float]


def best_within(screened: Iterable[Screened], budget: float) -> list[Screened]:
    """The best first."""
    return sorted((each for each in screened if each.cost <= budget), key=lambda each: each.values[0])


@dataclass(frozen=True)
class Screening:
    """The `simulation` gives exact deposits, and its seed is replaced."""

    scan: Scan
    candidates: Candidates
    budgets: Sequence[float]
    network: SharedNetwork
    simulation: Simulation
    judge: Judge

    def run(self, run: Run) -> list[Screened]:
        scan, network, rng = self.scan, self.network, np.random.default_rng(self.network.seed)
        drawn = chain([ONE_CELL], self.candidates.drawn(self.budgets, rng))
        first = self._new(drawn, round(FIRST_SHARE * scan.designs), [])
        encode = partial(network.rows, self.events("scan", scan.events), list(first.values()))
        rows = stored_rows(run, "scan-inputs", encode, scan.events)
        train(run, NETWORK, {NETWORK: network.learner}, rows, network.seed)
        found = self._scored(run, 1, first)
        second = self._new(self._near(found, rng), scan.designs - len(found), first.values())
        return found + self._scored(run, 2, second)

    def events(self, name: str, events: int) -> Simulation:
        return self.simulation.model_copy(
            update={"events": events, "seed": stream_seed(self.network.seed, name)}
        )

    def _near(self, found: Sequence[Screened], rng: np.random.Generator) -> Iterator[Candidate | None]:
        """Ever worse designs become parents, as the best run out of new neighbours."""
        ranked = {budget: best_within(found, budget) for budget in self.budgets}
        for attempt in count():
            for budget, best in ranked.items():
                parents = best[: PARENTS + attempt // ATTEMPTS]
                yield self.candidates.near(parents[rng.integers(len(parents))].candidate, budget, rng)

    def _new(
        self, offered: Iterator[Candidate | None], wanted: int, known: Iterable[Design]
    ) -> dict[Candidate, Design]:
        """A coarse grid may have fewer designs than are wanted."""
        labels, found = {design.label for design in known}, dict[Candidate, Design]()
        for candidate in filter(None, islice(offered, ATTEMPTS * wanted)):
            if len(found) >= wanted:
                break
            if (design := candidate.design(self.candidates.block.cells)).label not in labels:
                labels.add(design.label)
                found[candidate] = design
        return found

    def _scored(self, run: Run, round: int, designs: dict[Candidate, Design]) -> list[Screened]:
        if not designs:
            return []
        events = self.events("screening", self.scan.scored_events)
        data = Source.simulated("", events.events, "scan-simulate", "scan-data", partial(simulate, events))
        score = partial(
            self.network.scores, run.stage_folder(NETWORK), cast(Dataset, data.open(run)), self.judge
        )
        listed, needs = list(designs.values()), for_prediction(self.scan.training)
        works = [
            Work(f"scan-round-{round}-{at:04d}", needs, partial(score, listed[at : at + DESIGNS_IN_STAGE]))
            for at in range(0, len(listed), DESIGNS_IN_STAGE)
        ]
        values = [
            each for scores in execute(run, f"scan-round-{round}", Scores, works) for each in scores.values
        ]
        return [
            Screened(candidate, design, self.candidates.costs(design), own)
            for (candidate, design), own in zip(designs.items(), values, strict=True)
        ]
