"""A comparison whose variants are designs."""

from collections.abc import Sequence
from typing import cast

from calibray.errors import InputError
from calibray.muon.jobs.setup import MuonSetup
from calibray.muon.readout import Readout
from calibray.muon.segmentation.answer import Answer
from calibray.muon.segmentation.costs import Costs
from calibray.muon.segmentation.report import design_findings
from calibray.muon.segmentation.settings import SegmentationJob
from calibray.runs.jobs import read_yaml
from calibray.storage.locations import Location
from calibray.studies.compare.results import CompareResults
from calibray.studies.compare.study import CompareStudy
from calibray.studies.findings import Findings


class SegmentationStudy(CompareStudy):
    job: SegmentationJob

    def __init__(self, job: SegmentationJob) -> None:
        super().__init__(job)
        for earlier in job.reuse:
            readout = read_yaml(Location.of(earlier) / "job.yaml").get("readout")
            if readout is None or Readout().model_dump() | readout != job.readout.model_dump():
                raise InputError(f"{earlier}: is not a segmentation study with this job's readout")
        first = cast(MuonSetup, self.setup_of(job.designs[0].label))
        self.conditions = first.conditions if job.data_paths else job.simulation.conditions
        self.costs = Costs(
            job.cost, first.detector if job.data_paths else job.simulation.detector, job.readout
        )
        self._costs = {design.label: self.costs(design) for design in job.designs}

    def answer(self, found: CompareResults, budgets: Sequence[float] = ()) -> Answer:
        return Answer(self.job, found, self._costs, budgets, self.costs.block, self.conditions)

    def findings(self, found: CompareResults) -> Findings:
        return design_findings(self.answer(found))
