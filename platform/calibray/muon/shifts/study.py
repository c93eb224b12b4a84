"""The last stage of every study on muons."""

import hashlib
from dataclasses import dataclass, replace
from typing import Protocol, cast

from calibray.muon.fast.library import MATERIAL
from calibray.muon.jobs.setup import MuonSetup
from calibray.muon.shifts.coverage import HEADING, Shifts
from calibray.pipeline.saved.calibrated_model import CalibratedModel
from calibray.pipeline.saved.folders import PredictorRecord
from calibray.pipeline.setups import Setup
from calibray.reports.page import Section
from calibray.runs.progress import Advance
from calibray.runs.stages import Run
from calibray.storage.commits import read_manifest
from calibray.storage.locations import Location
from calibray.studies.findings import Findings, Study
from calibray.studies.single.study import SingleStudy

# The events of one shift are a sixteenth of the job's, within these limits.
FEWEST_EVENTS, MOST_EVENTS = 50, 500


class Comparison(Study, Protocol):
    def setup_of(self, name: str) -> Setup:
        """That of one of the models that it has compared."""


@dataclass(frozen=True)
class WithShifts:
    """A `study`, and then the coverage under standard shifts of its models, or of a comparison's best."""

    study: SingleStudy | Comparison

    def run(self, run: Run) -> Findings:
        findings = self.study.run(run)
        setup, names = self._tested(findings)
        if setup.detector.material != MATERIAL:
            return _with(
                findings,
                Section(HEADING, [f"No shift was tested: the fast simulator knows only {MATERIAL}."]),
            )
        folders, level = {name: run.folder / "models" / name for name in names}, setup.job.level
        simulation = setup.likeness(min(max(setup.source.rows // 16, FEWEST_EVENTS), MOST_EVENTS))
        checksums = {name: read_manifest(folder, "model").checksums for name, folder in folders.items()}
        basis = hashlib.sha256(repr([checksums, simulation.recipe, level]).encode()).hexdigest()

        def work(_: Location, advance: Advance) -> Shifts:
            models = {name: _read(setup, folder) for name, folder in folders.items()}
            return Shifts.measure(models, simulation, setup.read_out, level, basis, advance)

        found = run.stage("shifts", Shifts, work, is_current=lambda it: it.basis == basis)
        if found.is_comparable:
            metrics = found.model_dump(include={"events", "shifts"})
            findings = replace(findings, metrics=findings.metrics | {"what_would_break_it": metrics})
        return _with(findings, found.section())

    def _tested(self, findings: Findings) -> tuple[MuonSetup, list[str]]:
        """The models' folders, and the setup that made them."""
        if isinstance(self.study, SingleStudy):
            return cast(MuonSetup, self.study.setup), list(findings.models)
        entries = findings.metrics.get("designs") or findings.metrics["variants"]
        best = findings.metrics.get("chosen") or min(
            entries, key=lambda name: (entries[name]["verdict"] == "fail", entries[name]["mean_length"])
        )
        return cast(MuonSetup, self.study.setup_of(best)), [f"{best}-seed0"]


def _read(setup: MuonSetup, folder: Location) -> CalibratedModel:
    record = PredictorRecord.read(folder)
    return CalibratedModel.read(setup.stored_task(record, folder), record, folder)


def _with(findings: Findings, section: Section) -> Findings:
    """It follows the report's first two sections, which hold the results."""
    sections = findings.report.sections
    return replace(
        findings, report=replace(findings.report, sections=[*sections[:2], section, *sections[2:]])
    )
