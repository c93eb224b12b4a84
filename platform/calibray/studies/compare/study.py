"""A comparison: every model of every variant, times the seeds, on the same calibration and test rows."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from calibray.cluster.executor import Work, execute
from calibray.errors import InputError, naming
from calibray.pipeline.replays import watch_training
from calibray.pipeline.setups import Setup
from calibray.pipeline.splits import Role
from calibray.runs.stages import Run
from calibray.storage.locations import Location
from calibray.studies.compare.repeats import Repeat, Scoring
from calibray.studies.compare.report import compare_report
from calibray.studies.compare.results import CompareResults
from calibray.studies.findings import Findings
from calibray.studies.jobs import ComparisonJob
from calibray.studies.sharing import Prepared, SharedRows
from calibray.studies.variants import Variant, compared_variants
from calibray.training.seeds import derived_seed

FEWEST_IN_RANGE = 20
MEANINGS = "variants.json"


def has_trained(run: Location, variant: Variant) -> bool:
    """Whether this run folder holds the one model of the variant, under the same settings."""
    is_same = _known_meanings(run).get(f"variant {variant.name}", variant.values) == variant.values
    return is_same and (run / "models" / f"{variant.name}-seed0").exists()


def _known_meanings(run: Location) -> dict[str, object]:
    """What each name of a variant or a model stands for in this run folder."""
    return json.loads((run / MEANINGS).read_bytes()) if (run / MEANINGS).is_file() else {}


class CompareStudy:
    def __init__(self, job: ComparisonJob) -> None:
        self.job, self.variants = job, compared_variants(job)
        self.rows = SharedRows(job, self.variants)
        self.entries: dict[str, tuple[Variant, str]] = {}
        for variant in self.variants:
            setup = self.rows.setup(variant)
            for model in (models := setup.task.model_names):
                name = (
                    variant.name
                    if variant.name and len(models) == 1
                    else f"{variant.name}-{model}".lstrip("-")
                )
                if name.casefold() in map(str.casefold, self.entries):
                    raise InputError(f"variants: two models would be named {name}; rename a variant")
                self.entries[name] = variant, model
                with naming("measure"):
                    self.measure = setup.measure(job.measure or setup.measures[0].name, model)

    def setup_of(self, name: str) -> Setup:
        return self.rows.setup(self.entries[name][0])

    def run(self, run: Run) -> Findings:
        return self.findings(self.results(run))

    def results(self, run: Run) -> CompareResults:
        job, seeds = self.job, range(self.job.training_seeds)
        self._keep_meanings(run)
        for name, (variant, model) in self.entries.items():
            if not run.is_done(f"trial-{name}-seed{seeds[-1]}"):
                self.rows.setup(variant).provide(model)
        prepared = self.rows.prepare(run, always_named=True)
        self._check_rows(prepared)
        scoring, works = Scoring(self.measure, job.ranges, job.resamples, job.seed), []
        for name, (variant, model) in self.entries.items():
            own = prepared[self.variants.index(variant)]
            results = [
                f"{folder}{name}-seed[0-9]*" for folder in ("stages/trial-", "models/", "tensorboard/")
            ]
            watch_training(run, name, [own.setup.experiment(run, model, own.split, f"{name}-seed0")], results)
            for seed in seeds:
                experiment = own.setup.experiment(run, model, own.split, f"{name}-seed{seed}")
                experiment = replace(experiment, seed=derived_seed(job.seed, seed), is_repeat=True)
                settings = {"variant": name, "seed": seed, **variant.values}
                works.append(
                    Work(
                        f"trial-{experiment.name}",
                        experiment.needs,
                        partial(scoring.run, experiment, settings),
                    )
                )
        repeats = iter(execute(run, "trials", Repeat, works, Repeat.is_current))
        first = prepared[0]
        return CompareResults(
            self.measure,
            repeats={name: [next(repeats) for _ in seeds] for name in self.entries},
            settings={name: variant.values for name, (variant, _) in self.entries.items()},
            origins={stage.removesuffix(first.suffix): each for stage, each in first.split.origins.items()},
        )

    def findings(self, found: CompareResults) -> Findings:
        variants = {name: {"settings": found.settings[name], **found.metrics(name)} for name in found.results}
        metrics = self.job.model_dump(include={"level"}) | {"variants": variants} | found.shared_metrics()
        return Findings(metrics, found.table("variant"), compare_report(self.job.problem, found))

    def _keep_meanings(self, run: Run) -> None:
        """A name stands for the same settings for as long as the folder has stages under it."""
        known = _known_meanings(run.folder)
        meanings: dict[str, object] = {f"variant {each.name}": each.values for each in self.variants}
        meanings |= {
            f"model {name}": [variant.name, model] for name, (variant, model) in self.entries.items()
        }
        for name in (name for name, meaning in meanings.items() if known.get(name, meaning) != meaning):
            raise InputError(
                f"{run.folder}: has results for {name} under other settings; "
                "give it a new name, or choose another --out"
            )
        (run.folder / MEANINGS).write_text(json.dumps(known | meanings, indent=2) + "\n")

    def _check_rows(self, prepared: Sequence[Prepared]) -> None:
        first = prepared[0].split
        for role in first.held_out:
            theta = first.theta(role)
            for variant, own in zip(self.variants, prepared, strict=True):
                if own.split is not first and not np.array_equal(own.split.theta(role), theta):
                    raise InputError(
                        f"variants.{variant.name}: its {role} rows have other true values than those of "
                        f"{self.variants[0].name}, so they cannot be paired; give all one calibration.path"
                    )
        theta = first.theta(Role.TEST)[:, 0]
        for low, high in self.job.ranges[1:]:
            if (rows := np.count_nonzero((low <= theta) & (theta <= high))) < FEWEST_IN_RANGE:
                raise InputError(
                    f"range_edges: only {rows} test rows lie from {low:g} to {high:g}; "
                    f"a range needs {FEWEST_IN_RANGE}"
                )
