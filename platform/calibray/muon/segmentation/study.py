"""A comparison whose variants are designs."""

from typing import cast

from calibray.errors import InputError
from calibray.muon.jobs.setup import MuonSetup
from calibray.muon.readout import Readout
from calibray.muon.segmentation.answer import Answer
from calibray.muon.segmentation.costs import Costs
from calibray.muon.segmentation.designs import Design
from calibray.muon.segmentation.report import design_findings
from calibray.muon.segmentation.settings import FINALISTS, SegmentationJob
from calibray.runs.jobs import read_yaml
from calibray.storage.locations import Location
from calibray.studies.compare.results import CompareResults
from calibray.studies.compare.study import CompareStudy, has_trained
from calibray.studies.findings import Findings


class SegmentationStudy(CompareStudy):
    job: SegmentationJob

    def __init__(self, job: SegmentationJob) -> None:
        if job.scan and job.reused_run:
            job = job.beside(_finalists(Location.of(job.reused_run)))
        super().__init__(job)
        if job.reused_run:
            self._check_trained(Location.of(job.reused_run))
        first = cast(MuonSetup, self.setup_of(job.designs[0].label))
        self.conditions = first.conditions if job.data_paths else job.simulation.conditions
        self.costs = Costs(
            job.cost, first.detector if job.data_paths else job.simulation.detector, job.readout
        )
        self._costs = {design.label: self.costs(design) for design in job.designs}

    def answer(self, found: CompareResults) -> Answer:
        budgets = self.job.scan.budget if self.job.scan else ()
        return Answer(self.job, found, self._costs, budgets, self.costs.block, self.conditions)

    def findings(self, found: CompareResults) -> Findings:
        return design_findings(self.answer(found))

    def _check_trained(self, earlier: Location) -> None:
        readout = read_yaml(earlier / "job.yaml").get("readout")
        if readout is None or Readout().model_dump() | readout != self.job.readout.model_dump():
            raise InputError(f"{earlier}: is not a segmentation study with this job's readout")
        for variant in self.variants:
            if not has_trained(earlier, variant):
                raise InputError(f"{earlier}: did not train the design {variant.name} as this job states it")


def _finalists(run: Location) -> list[Design]:
    if not (run / FINALISTS).is_file() or not (designs := read_yaml(run / FINALISTS)["designs"]):
        raise InputError(f"{run}: is not a scan with finalists that given events can serve")
    return [Design(**each) for each in designs]
