"""The stage that gives a model its background-only toys, and what the report says of them."""

from collections.abc import Mapping
from functools import partial

from scipy import stats

from calibray.cluster.pool import ActorPool
from calibray.cluster.resources import cpus
from calibray.guards.verdicts import KeptVerdict
from calibray.inference.limits.toys import TOYS_BEYOND
from calibray.pipeline.assessment import model_folder
from calibray.pipeline.own.setup import OwnSetup
from calibray.pipeline.own.toys import ToyStream
from calibray.pipeline.saved.folders import replace_calibration
from calibray.pipeline.saved.of_experiment import saved_model
from calibray.pipeline.sources import stream_seed
from calibray.reports.page import Section, Table
from calibray.runs.progress import Advance
from calibray.runs.stages import Run
from calibray.storage.locations import Location
from calibray.studies.single.fitted import Fitted
from calibray.studies.single.outcomes import ModelOutcome, ToyRecord


def add_toys(
    run: Run, setup: OwnSetup, fitted: Fitted, outcome: ModelOutcome, pool: ActorPool
) -> dict[str, ToyRecord]:
    """For those of the model's folders that the job asks toys for."""
    job, experiment, records = setup.job, fitted.experiment, {}

    def stream(kind: str, folder: Location, advance: Advance) -> ToyRecord:
        assert setup.simulator is not None
        model = saved_model(experiment, fitted.predictor, kind)
        neyman, seed = model.calibration, stream_seed(job.seed, "toys")
        plan, checkpoint = neyman.toy_plan(job.toys.searched), f"{model.folder.name}.safetensors"
        source = ToyStream(
            setup.simulator,
            model.task,
            experiment.model,
            model.predictor,
            neyman.statistic,
            plan,
            seed,
            job.simulation.shard_rows,
        )
        toys = source.summary(job.toys.count, run.stage_folder("toys") / checkpoint, pool.map, cpus, advance)
        replace_calibration(model.folder, neyman.with_toys(toys))
        KeptVerdict.keep(outcome.sets[kind].assessment.diagnosis, model.folder)
        most = stats.norm.isf(min((TOYS_BEYOND + 1) / (toys.count.min() + 1), 0.5))
        return ToyRecord(
            count=toys.count.sum(), points=len(toys.count), most_sigma=most, searched=job.toys.searched
        )

    def is_current(kind: str, record: ToyRecord) -> bool:
        """A model that was calibrated again has lost its toys."""
        is_kept = experiment.calibration(kind).calibration.toys is not None
        return is_kept and record.count >= job.toys.count and record.searched == job.toys.searched

    for kind in outcome.sets:
        name = model_folder(experiment.name, kind)
        if name in (job.toys.models or [name]):
            work, check = partial(stream, kind), partial(is_current, kind)
            records[name] = run.stage(f"toys-{name}", ToyRecord, work, is_current=check)
    return records


def toys_sections(records: Mapping[str, ToyRecord]) -> list[Section]:
    if not records:
        return []
    rows = [
        [name, f"{each.count:,}", str(each.points), f"{each.most_sigma:.2f}σ"]
        for name, each in records.items()
    ]
    searched = ", ".join(next(iter(records.values())).searched)
    scope = f"global over {searched}" if searched else "local"
    note = (
        f"A larger excess is given as a floor. Significances are {scope}, "
        "and the least over the points, which are values of the nuisance parameters."
    )
    return [Section("Background-only toys", [Table(["model", "toys", "points", "show up to"], rows), note])]
