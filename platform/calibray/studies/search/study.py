"""A job with a `search` block: run its trials and their finalists, then run the winner's job."""

import time
from collections.abc import Sequence
from functools import partial

from calibray.errors import CalibrayError, InputError
from calibray.pipeline.replays import watch_training
from calibray.runs.progress import Advance
from calibray.runs.stages import Run
from calibray.storage.commits import MANIFEST
from calibray.storage.locations import Location
from calibray.storage.tables import write_table
from calibray.studies.findings import Findings
from calibray.studies.jobs import ComparisonJob, StudyJob
from calibray.studies.search.batches import Batches
from calibray.studies.search.campaign import Campaign, run_campaign, run_finals
from calibray.studies.search.entries import Entries
from calibray.studies.search.report import search_report
from calibray.studies.search.results import SearchResults
from calibray.studies.sharing import Prepared
from calibray.studies.single.fitted import after_training
from calibray.studies.variants import Variant, searched_variants
from calibray.training.learners import CHECKPOINT

STAGE = "search"
_WINNERS_JOB = ["stages/train-*", "stages/trial-*", "stages/*round-*", "variants.json", *after_training("*")]


class SearchStudy:
    def __init__(self, job: StudyJob) -> None:
        assert job.search is not None
        if job.reused_run:
            raise InputError("search: a job with `reuse` trains nothing, so there is nothing to search")
        self.job, self.search, self.planned = job, job.search, searched_variants(job)
        self.entries = Entries(job, job.search, self.planned)
        # The winner's study makes its own checks, which must not wait for the trials.
        self.planned[0].job.start()

    def run(self, run: Run) -> Findings:
        if not run.is_done(STAGE):
            # What the cluster can never provide is refused before any data is made.
            self.entries.schedule(self.planned)
        batches = self._batches(run)
        self.entries.prepare(run, batches.variants or batches.following([]))
        self._watch(run, batches.first)
        batches = self._batches(run)
        if run.is_done(STAGE) and batches.following(self._ranked(run.record(STAGE, Campaign))):
            run.extend(STAGE)
            batches.store()
        campaign = run.stage(STAGE, Campaign, partial(self._search, run, batches))
        self.entries.release()
        results = self._results(batches, campaign)
        write_table(results.table(), run.folder / "trials.csv")
        (run.folder / "best.yaml").write_text(results.winner.job.to_yaml())
        findings = self._test(run, results.winner, self.entries.prepared[results.winner.name])
        metrics = findings.metrics | {"search": results.metrics()}
        return Findings(metrics, findings.table, search_report(results, findings.report))

    def _batches(self, run: Run) -> Batches:
        batches = Batches(self.job, self.search, self.planned, run.stage_folder(STAGE))
        if run.is_done(STAGE) and not batches.variants:
            # A stage of format 1 lists no batches, and had one.
            records = run.record(STAGE, Campaign).records
            batches.add([each for each in self.planned if each.name in records])
            batches.end(run.seconds[STAGE])
        return batches

    def _watch(self, run: Run, variants: Sequence[Variant]) -> None:
        """With changed code the trials run again. Another may then win, so the winner's job goes too."""
        results = [f"stages/{STAGE}*", *_anywhere([*_WINNERS_JOB, "tensorboard/*"])]
        for each in variants:
            if own := self.entries.prepared.get(each.name):
                watch_training(run, each.name, [own.setup.experiment(run, self.model, own.split)], results)

    @property
    def model(self) -> str:
        return self.entries.model

    def _ranked(self, campaign: Campaign) -> list[str]:
        """Without the finals, which a search that is extended must not notice."""
        return Campaign(records=campaign.records).ranked(self.entries.measure)

    def _results(self, batches: Batches, campaign: Campaign) -> SearchResults:
        return SearchResults(
            self.search, self.model, self.entries.measure, batches.variants, campaign, self.entries.sources
        )

    def _search(self, run: Run, batches: Batches, folder: Location, advance: Advance) -> Campaign:
        seed, batch = self.job.seed, [] if batches.variants else batches.following([])
        while True:
            batches.add(batch)
            batches.store()
            trials, schedule = self.entries.trials(run, batches.variants, folder)
            start = time.monotonic()
            campaign = run_campaign(trials, schedule, seed, run.bars, advance)
            if not campaign.count("complete"):
                self._give_up(run, self._results(batches, campaign), folder)
            if batches.is_open:
                batches.end(time.monotonic() - start)
                batches.store()
            if not (batch := batches.following(self._ranked(campaign))):
                break
        campaign = run_finals(campaign, trials, self.search.seeds, schedule, run.bars, advance)
        winner = self._results(batches, campaign).winner
        self._forget_earlier_winner(run, self.entries.prepared[winner.name])
        for name in folder.files():
            if name.endswith(CHECKPOINT) and name != f"{winner.name}/{CHECKPOINT}":
                (folder / name).delete()
        return campaign

    def _give_up(self, run: Run, results: SearchResults, folder: Location) -> None:
        """With the cause mended, the same command tries them again."""
        write_table(results.table(), run.folder / "trials.csv")
        folder.delete()
        first = results.variants[0]
        raise CalibrayError(
            f"all {len(results.variants)} trials failed (see {run.folder / 'trials.csv'}); "
            f"{first.name}: {results.record(first).failure}"
        )

    def _forget_earlier_winner(self, run: Run, winner: Prepared) -> None:
        """Where trials have several encodings, inputs without a name are the earlier winner's or trials'."""
        inputs = ["stages/*inputs"] * bool(winner.suffix)
        home = "" if winner.home is run else f"variants/{winner.home.folder.name}/"
        curves = f"tensorboard/{self.model}"
        run.forget([*_anywhere([*_WINNERS_JOB, curves]), *(home + each for each in inputs)])

    def _test(self, run: Run, winner: Variant, prepared: Prepared) -> Findings:
        """Run the winner's job, with the network that its trial trained. A comparison trains its own."""
        home, checkpoint = prepared.home, run.stage_folder(STAGE) / winner.name / CHECKPOINT
        if checkpoint.is_file() and not isinstance(winner.job, ComparisonJob):
            home.start_from(prepared.setup.training_stage(self.model), checkpoint)
        findings = winner.job.start().run(home)
        if home is not run:
            for name in sorted((home.folder / "models").files(), key=lambda name: name.endswith(MANIFEST)):
                (run.folder / "models" / name).write_bytes((home.folder / "models" / name).read_bytes())
        return findings


def _anywhere(patterns: Sequence[str]) -> list[str]:
    """In the run folder, and in those of trials with data of their own."""
    return [*patterns, *(f"variants/*/{each}" for each in patterns)]
