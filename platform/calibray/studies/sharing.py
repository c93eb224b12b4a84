"""The rows of a job's variants: made once for each source, and encoded once for each encoding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from calibray.pipeline.problems import find_problem
from calibray.pipeline.selections import Split
from calibray.pipeline.setups import Setup
from calibray.runs.stages import Run
from calibray.studies.jobs import StudyJob
from calibray.studies.variants import Variant, source_key


@dataclass(frozen=True)
class Prepared:
    """A variant's setup and rows. These lie in `home`, under stages whose names end in the `suffix`."""

    setup: Setup
    split: Split
    home: Run
    suffix: str


class SharedRows:
    """Making this checks each variant's sources."""

    def __init__(self, job: StudyJob, variants: Sequence[Variant]) -> None:
        self.job, self.variants = job, variants
        self.keys = {each.name: source_key(each.job) for each in variants}
        self.sources: dict[str, tuple[str, Setup]] = {}
        for each in variants:
            if (key := self.keys[each.name]) not in self.sources:
                self.sources[key] = each.name, find_problem(job.problem).setup(each.job)

    def setup(self, variant: Variant) -> Setup:
        return self.sources[self.keys[variant.name]][1].varied(variant.job)

    def prepare(self, run: Run, always_named: bool) -> list[Prepared]:
        """Each variant's rows. A source or an encoding is named after the first variant that has it.

        The job's own source lies in the run folder, and any other under `variants`. A source's only encoding
        has no name unless it is `always_named`, so the job finds it where it would have made it.
        """
        prepared: dict[str, Prepared] = {}
        for key, (first, _) in self.sources.items():
            home = run
            if key != source_key(self.job):
                run.is_disposable = False
                home = replace(run, folder=run.folder / "variants" / first)
            groups = self.by_encoding([each for each in self.variants if self.keys[each.name] == key])
            for group in groups:
                setup, name = self.setup(group[0]), group[0].name
                suffix = f"-{name}" if name and (always_named or len(groups) > 1) else ""
                split = setup.prepare(home, suffix)
                prepared |= {
                    each.name: Prepared(setup.varied(each.job), split, home, suffix) for each in group
                }
        return [prepared[each.name] for each in self.variants]

    def by_encoding(self, variants: Sequence[Variant]) -> list[list[Variant]]:
        tasks = [self.setup(each).task for each in variants]
        encodings = [{name: task.model(name).encoding for name in task.model_names} for task in tasks]
        groups: dict[int, list[Variant]] = {}
        for variant, encoding in zip(variants, encodings, strict=True):
            groups.setdefault(encodings.index(encoding), []).append(variant)
        return list(groups.values())
