"""A scan: screen the designs, compare the finalists in full, and vary the winner."""

import json
from collections.abc import Iterable
from typing import cast

import numpy as np

from calibray.errors import InputError
from calibray.muon.jobs.setup import MuonSetup
from calibray.muon.scan.candidates import ONE_CELL, Candidates
from calibray.muon.scan.learning import Judge
from calibray.muon.scan.perfect import perfect_cells
from calibray.muon.scan.report import ScanResults
from calibray.muon.scan.screening import Screening, best_within
from calibray.muon.scan.shared import SharedNetwork
from calibray.muon.scan.variations import variations
from calibray.muon.segmentation.designs import OF_SOURCE, Design
from calibray.muon.segmentation.settings import FINALISTS, SegmentationJob
from calibray.muon.segmentation.setup import SegmentationSetup
from calibray.muon.segmentation.study import SegmentationStudy
from calibray.pipeline.assessment import CalibrationPlan
from calibray.pipeline.setups import Setup
from calibray.runs.stages import Run
from calibray.studies.compare.repeats import Scoring
from calibray.studies.findings import Findings

# Without a budget, finalists come from these places on the logarithmic way from one cell to the finest.
SPAN = (0.45, 0.6, 0.75, 1)


class ScanStudy:
    """`comparison` is the latest of those that it makes. Making this checks the job."""

    def __init__(self, job: SegmentationJob) -> None:
        assert job.scan is not None
        self.job, self.scan = job, job.scan
        self.comparison = self._compared([one := Design(name="one-cell", cells=(1, 1, 1))])
        self.setup = cast(SegmentationSetup, self.comparison.setup_of(one.label))
        self.block, self.costs = self.comparison.costs.block, self.comparison.costs
        least, most = (
            self.costs(ONE_CELL.design(self.block.cells)),
            self.costs(Design(cells=self.block.cells)),
        )
        if self.scan.budget and min(self.scan.budget) < least:
            raise InputError(f"scan.budget: {min(self.scan.budget):g} buys nothing: one cell costs {least:g}")
        self.budgets = (
            self.scan.budget or (least * np.maximum(most / least, 1) ** np.array(SPAN) * 1.001).tolist()
        )
        self.screening = self._screening()
        self.screening.simulation.check()

    def run(self, run: Run) -> Findings:
        job, scan, screening = self.job, self.scan, self.screening
        screened = screening.run(run)
        finalists = [
            it.design for each in self.budgets for it in best_within(screened, each)[: scan.finalists]
        ]
        self.comparison = study = self._compared(finalists)
        reusable = [each.model_dump(mode="json") for each in study.job.designs if not each.stated(OF_SOURCE)]
        (run.folder / FINALISTS).write_text(json.dumps({"designs": reusable}) + "\n")
        answer = study.answer(found := study.results(run), scan.budget)
        varied = {}
        if scan.variations and answer.chosen is not None:
            varied = variations(answer.designs[answer.chosen], job, self.block.cells)
            self.comparison = self._compared([*finalists, *varied.values()])
            found = self.comparison.results(run)
        names = {words: design.label for words, design in varied.items()}
        perfect = perfect_cells(
            run, screening.events("perfect", scan.events), scan.scored_events, screening.judge
        )
        return ScanResults(answer, screened, perfect, names, found).findings()

    def setup_of(self, name: str) -> Setup:
        return self.comparison.setup_of(name)

    def _compared(self, designs: Iterable[Design]) -> SegmentationStudy:
        """Those that the job lists are always among them."""
        named = {design.label: design for design in (*designs, *self.job.designs)}
        return SegmentationStudy(self.job.model_copy(update={"designs": list(named.values())}))

    def _screening(self) -> Screening:
        job, setup, data = self.job, self.setup, self.setup.task.data
        assert data.models.track is not None
        track = data.models.track.model_copy(update={"training": self.scan.training, "variance": "density"})
        task = data.model_copy(
            update={"detector": self.block, "models": data.models.model_copy(update={"track": track})}
        )
        simulation = MuonSetup.likeness(setup, 1).model_copy(update={"spectrum": job.simulation.spectrum})
        scoring = Scoring(self.comparison.measure, job.ranges, 0, job.seed)
        return Screening(
            self.scan,
            Candidates(self.block, simulation.beam_half_width_mm, self.costs),
            self.budgets,
            SharedNetwork(task, job.readout, job.seed),
            simulation,
            Judge(scoring, CalibrationPlan(job.level, "adaptive", job.seed)),
        )
