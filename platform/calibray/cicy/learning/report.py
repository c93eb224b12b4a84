"""The report of a CICY job: accuracy beside the published figures, and where the mistakes lie."""

import math
from collections.abc import Sequence

from calibray.cicy.hodge import HODGE_NAMES
from calibray.cicy.learning import plots
from calibray.cicy.learning.catalogue import Counts
from calibray.cicy.learning.results import SOURCES, PooledResult, headline, published_near
from calibray.cicy.learning.scores import Score
from calibray.cicy.learning.settings import HodgeJob
from calibray.cicy.sets.report import sets_answer, sets_section
from calibray.cicy.task import FOLDS
from calibray.pipeline.assessment import worst_verdict
from calibray.reports.page import Picture, Report, Section, Table

BASELINE = "most common value"
ERRORS = (
    "Per cent of the test matrices whose rounded prediction is exactly right. Errors are binomial, at 1σ, "
    "and leave out the spread over training seeds. The baseline always answers the commonest value of the "
    "training rows."
)


def hodge_report(job: HodgeJob, results: Sequence[PooledResult], counts: Counts) -> Report:
    shares = [result for result in results if result.point.bound is None]
    bounds = [result for result in results if result.point.bound is not None]
    sections = []
    if shares:
        curves = [plots.against_share(job.dimension, shares)] if len(job.shares) > 1 else []
        sections.append(Section("Accuracy", [*curves, _comparison(job, shares), ERRORS]))
    if bounds:
        sections += _extrapolation(job, bounds)
    judged = {name: headline(results, name).splits[0].sets for name in job.models.names}
    sections += [sets_section(name, sets) for name, sets in judged.items() if sets]
    if job.splits > 1:
        sections.append(Section("Split by split", [_by_split(job, results)]))
    learning: list[Picture] = []
    mistakes: list[Picture] = []
    for name in job.models.names:
        own = [result for result in results if result.model == name]
        learning.append(plots.learning(own, headline(own, name)))
        mistakes.append(plots.mistakes(own, headline(own, name)))
    sections += [
        Section("Where the mistakes lie", mistakes),
        Section("Learning curves", learning),
        _data(job, results, counts),
    ]
    title = f"Hodge numbers of {FOLDS[job.dimension]}s, learnt from the matrix"
    verdicts = [each.diagnosis.verdict for sets in judged.values() for each in sets.values()]
    return Report(title, _answer(job, results), sections, worst_verdict(verdicts) if verdicts else None)


def summary_table(job: HodgeJob, results: Sequence[PooledResult]) -> Table:
    """For the terminal, within 80 columns."""
    rows = []
    for result in results:
        rows.append([result.model, result.point.label, *_ours(result.test, "±")])
        if result.excluded:
            rows.append(["", "beyond it", *_ours(result.excluded, "±")])
    return Table(["% right", "trained on", *HODGE_NAMES[job.dimension]], rows)


def _answer(job: HodgeJob, results: Sequence[PooledResult]) -> list[str]:
    mains = [headline(results, name) for name in job.models.names]
    point, answer = mains[0].point, []
    trained = f"the matrices with {point.label}" if point.bound else f"{point.label} of the matrices"
    for result in mains:
        pooled = f", pooled over {job.splits} splits" * (job.splits > 1)
        answer.append(
            f"Trained on {trained}, {result.model} is exactly right for {_in_words(result.test)}, "
            f"on {result.test.rows:,} that it has not seen{pooled}."
        )
        if result.excluded:
            answer[-1] += f" Beyond the bound alone, it is right for {_in_words(result.excluded)}."
        stored = result.splits[0]
        answer.append(
            sets_answer(result.model + " (split 0)" * (job.splits > 1), stored.sets)
            if stored.sets
            else f"No sets of {result.model} were judged: {stored.why_no_sets}."
        )
    if published := published_near(job.dimension, point):
        best = map(max, zip(*(each.per_cent for each in published), strict=True))
        figures = ", ".join(
            f"{name} {value:g}%" for name, value in zip(mains[0].test.numbers, best, strict=False)
        )
        answer.append(
            f"The best published figures, from training on {published[0].point.label}, are {figures}."
        )
        if job.data.path:
            answer[-1] += " They are for the whole published list, which this job's data need not be."
    return answer + [each for name in job.models.names if (each := _against_table(job, results, name))]


def _against_table(job: HodgeJob, results: Sequence[PooledResult], model: str) -> str | None:
    """How a model fares beside the paper's Table 1, which has whole per cents."""
    gaps = [
        round(100 * result.test.accuracy(name)) - value
        for result in results
        if result.model == model and result.point.bound
        for published in published_near(job.dimension, result.point)
        for name, value in zip(result.test.numbers, published.per_cent, strict=True)
    ]
    if not gaps:
        return None
    above, below = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
    return (
        f"Of the {len(gaps)} published figures for extrapolation from these bounds, {model} is above "
        f"{above}, level with {gaps.count(0)} and below {below}."
    )


def _in_words(score: Score) -> str:
    *most, last = (f"{name} in {figure}%" for name, figure in zip(score.numbers, _ours(score), strict=True))
    return f"{', '.join(most)} and {last}"


def _ours(score: Score, between: str = " ± ") -> list[str]:
    """With enough digits to show the error, so that a few mistakes do not round to 100."""
    figures = []
    for name in score.numbers:
        value, error = 100 * score.accuracy(name), 100 * score.error(name)
        digits = max(2, -math.floor(math.log10(error)))
        figures.append(f"{value:.{digits}f}{between}{error:.{digits}f}")
    return figures


def _baseline(score: Score) -> list[str]:
    return [f"{100 * score.baseline(name):.1f}" for name in score.numbers]


def _comparison(job: HodgeJob, results: Sequence[PooledResult]) -> Table:
    names, rows = HODGE_NAMES[job.dimension], []
    points = list(dict.fromkeys(result.point for result in results))
    for point in points:
        here = [result for result in results if result.point == point]
        rows += [[point.label, each.model, *_ours(each.test)] for each in here]
        for each in published_near(job.dimension, point):
            # A figure for a share that the job lacks stands once, beside the nearest.
            if point.bound or point == min(points, key=lambda other: abs(other.share - each.point.share)):
                figures = [f"{value:g}" for value in each.per_cent] + [""] * (len(names) - len(each.per_cent))
                rows.append([each.point.label, f"published: {each.source}", *figures])
        rows.append([point.label, BASELINE, *_baseline(here[0].test)])
    return Table(["trained on", "model", *names], rows)


def _extrapolation(job: HodgeJob, results: Sequence[PooledResult]) -> list[Section]:
    rows = []
    for point in dict.fromkeys(result.point for result in results):
        scores = {each.model: each.excluded for each in results if each.point == point and each.excluded}
        rows += [[point.label, name, *_ours(score)] for name, score in scores.items()]
        rows.append([point.label, BASELINE, *_baseline(next(iter(scores.values())))])
    unseen = (
        "Of the matrices within the bound, 80% train, 10% validate and 10% join the test set, which also has "
        "all those beyond it. The paper does not say how much of its own test set lies within the bound."
    )
    alone = Table(["trained on", "model", *HODGE_NAMES[job.dimension]], rows)
    return [
        Section("Extrapolation, on all unseen matrices", [_comparison(job, results), unseen, ERRORS]),
        Section("Extrapolation, on the excluded region alone", [alone]),
    ]


def _by_split(job: HodgeJob, results: Sequence[PooledResult]) -> Table:
    rows = [
        [result.point.label, result.model, str(split), *_ours(each.test)]
        for result in results
        for split, each in enumerate(result.splits)
    ]
    return Table(["trained on", "model", "split", *HODGE_NAMES[job.dimension]], rows)


def _data(job: HodgeJob, results: Sequence[PooledResult], counts: Counts) -> Section:
    source = ", ".join(job.data.path) or f"the list of {FOLDS[job.dimension]}s that calibray computes"
    words = (
        f"The data is {source}. Of its {counts.rows:,} rows, {counts.labelled:,} are used. Left out are "
        f"{counts.direct_products:,} direct products, {counts.unlabelled:,} other rows without a label and "
        f"{counts.copies:,} permuted copies of an earlier row. Splits are stratified on h21, with seed "
        f"{job.seed}. No test row steers the training, the choice of epoch or the calibration."
    )
    rows = []
    for result in results:
        if result.model == results[0].model:
            first = result.splits[0]
            trained = f"{first.training_rows:,} ({first.training_rows / counts.labelled:.1%})"
            beyond = f", {first.excluded.rows:,} of them beyond the bound" if first.excluded else ""
            held = f"{first.validation_rows:,}", f"{first.calibration_rows:,}", f"{first.test.rows:,}{beyond}"
            rows.append([result.point.label, trained, *held])
    header = [
        "trained on",
        "training rows",
        "validation rows watched",
        "calibration rows",
        "test rows of a split",
    ]
    return Section("Data", [words, Table(header, rows), SOURCES])
