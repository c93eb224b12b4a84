"""A scan: screen the designs, compare the finalists in full, and vary the winner."""

import json
from collections.abc import Iterable
from typing import cast

from calibray.errors import InputError
from calibray.muon.jobs.setup import MuonSetup
from calibray.muon.scan.candidates import Candidates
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

# Without a budget, finalists come from the finest design's cost, and these shares of its logarithm.
SPAN = (0.45, 0.6, 0.75)


class ScanStudy:
    """`comparison` is the latest of those that it makes. Making this checks the job."""

    def __init__(self, job: SegmentationJob) -> None:
        assert job.scan is not None
        self.job, self.scan = job, job.scan
        self.comparison = self._compared([one := Design(name="one-cell", cells=(1, 1, 1))])
        self.setup = cast(SegmentationSetup, self.comparison.setup_of(one.label))
        self.block, self.simulation = self.comparison.costs.block, MuonSetup.likeness(self.setup, 1)
        self.candidates = Candidates(self.block, self.simulation.beam_half_width_mm, self.comparison.costs)
        least, most = self.candidates.span
        if self.scan.budget and min(self.scan.budget) < least:
            raise InputError(f"scan.budget: {min(self.scan.budget):g} buys nothing: one cell costs {least:g}")
        self.budgets = self.scan.budget or [*(least * (most / least) ** each for each in SPAN), most]
        self.simulation.check()

    def run(self, run: Run) -> Findings:
        job, scan, screening = self.job, self.scan, self._screening()
        screened = screening.run(run)
        finalists = [
            it.design for each in self.budgets for it in best_within(screened, each)[: scan.finalists]
        ]
        self.comparison = study = self._compared(finalists)
        answer = study.answer(found := study.results(run))
        reusable = [
            each.model_dump(mode="json")
            for each in study.job.designs
            if not each.stated(OF_SOURCE) and not job.source_of(each)
        ]
        (run.folder / FINALISTS).write_text(json.dumps({"designs": reusable}) + "\n")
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
        return SegmentationStudy(self.job.beside(designs))

    def _screening(self) -> Screening:
        job, data = self.job, self.setup.task.data
        assert data.models.track is not None
        track = data.models.track.model_copy(update={"training": self.scan.training, "variance": "density"})
        task = data.model_copy(
            update={"detector": self.block, "models": data.models.model_copy(update={"track": track})}
        )
        simulation = self.simulation.model_copy(update={"spectrum": job.simulation.spectrum})
        scoring = Scoring(self.comparison.measure, job.ranges, 0, job.seed)
        return Screening(
            self.scan,
            self.candidates,
            self.budgets,
            SharedNetwork(task, job.readout, job.seed),
            simulation,
            Judge(scoring, CalibrationPlan(job.level, "adaptive", job.seed)),
        )
