"""The segmentation job: the same events through every design, spread over a pool of actors."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from calibray.cluster.pool import ActorPool
from calibray.errors import InputError
from calibray.muon.readout import coarser
from calibray.muon.task import MuonTask
from calibray.runs.jobs import read_yaml
from calibray.runs.stages import Run
from calibray.storage.locations import Location
from calibray.studies.inputs import simulators_of
from calibray.studies.muon_job import muon_sources
from calibray.studies.outcomes import worst_verdict
from calibray.studies.segmentation.ranking import Result, differences, unbeaten
from calibray.studies.segmentation.report import cost, designs_table, segmentation_report
from calibray.studies.segmentation.settings import Design, SegmentationJob
from calibray.studies.segmentation.trials import DesignProblem, Trial, check_ranges, run_trial
from calibray.studies.splits import Role
from calibray.studies.study import Findings


class SegmentationStudy:
    def __init__(self, job: SegmentationJob) -> None:
        self.job, (self.sources, detector) = job, muon_sources(job)
        data = MuonTask(detector=detector, bounds=job.bounds, models=job.models)
        self.problems = {}
        for design in job.designs:
            problem = data.model_copy(update={"detector": coarser(detector, design.cells)})
            self.problems[design.name] = DesignProblem(data, problem, job.readout, job.seed)
        if (
            job.reuse
            and read_yaml(Location.of(job.reuse[0]) / "job.yaml").get("readout") != job.readout.model_dump()
        ):
            raise InputError(f"{job.reuse[0]}: is not a segmentation study with this job's readout")

    def run(self, run: Run) -> Findings:
        job, works = self.job, {}
        for name, problem in self.problems.items():
            inputs = self.sources.prepare(run, problem, f"-{name}")
            check_ranges(job, inputs)
            for repeat in range(job.training_seeds):
                model = run.folder / "models" / f"{name}-seed{repeat}"
                works[f"trial-{model.name}"] = partial(run_trial, job, problem, inputs, repeat, model)
        with ActorPool() as pool:
            finished = iter(run.stages("trials", Trial, works, pool.map, Trial.is_current))
        trials = {name: [next(finished) for _ in range(job.training_seeds)] for name in self.problems}
        results = [
            _result(design, trials[design.name])
            for design in sorted(job.designs, key=lambda each: each.channels)
        ]
        sizes = {
            role: f"{data.rows:,} events from {' and '.join(simulators_of(inputs.origins, role))}"
            for role, data in inputs.datasets.items()
        }
        data = (
            f"Each design's {job.models.names[0]} model is trained {job.training_seeds} times on "
            f"{sizes[Role.TRAIN]}, calibrated on {sizes[Role.CALIBRATION]}, "
            f"and tested on {inputs.datasets[Role.TEST].rows:,} more. "
            "A verdict holds for the simulator that made the test events."
        )
        origins = {stage.rpartition("-")[0]: origin.summary() for stage, origin in inputs.origins.items()}
        table = designs_table(results, trials)
        return Findings(
            _metrics(job, results, trials) | {"data": origins},
            table,
            segmentation_report(job, results, table, data),
        )


def _result(design: Design, trials: Sequence[Trial]) -> Result:
    return Result(
        design,
        by_seed=np.array([trial.lengths for trial in trials]),
        resampled=np.mean([trial.resampled for trial in trials], axis=0),
        fails=any(trial.assessment.diagnosis.verdict == "fail" for trial in trials),
    )


def _metrics(
    job: SegmentationJob, results: Sequence[Result], trials: Mapping[str, Sequence[Trial]]
) -> dict[str, Any]:
    best = [result.design for result in unbeaten(results, cost)]
    designs = {}
    for result in results:
        found = [trial.assessment.diagnosis for trial in trials[result.design.name]]
        designs[result.design.name] = result.design.model_dump() | {
            "channels": result.design.channels,
            "verdict": worst_verdict(each.verdict for each in found),
            "coverage": np.mean([each.coverage for each in found]),
            "rmse": np.mean([trial.rmse for trial in trials[result.design.name]]),
            "mean_length": result.length[0],
            "length_by_range": result.length.tolist(),
            "bootstrap_error": result.bootstrap_error.tolist(),
            "seed_spread": result.seed_spread.tolist(),
            "unbeaten": result.design in best,
        }
    pairs = [
        {
            "from": each.fewer.name,
            "to": each.more.name,
            "gain": each.gain.tolist(),
            "error": each.error.tolist(),
            "significant": each.is_significant.tolist(),
        }
        for each in differences(results)
    ]
    return {"level": job.level, "ranges": job.ranges, "designs": designs, "differences": pairs}
