"""The report of a search: the winner, how it was chosen, and then the winner's own report."""

import math
from dataclasses import replace

from calibray.pipeline.measures import Length
from calibray.reports.numbers import figure, spelt, with_error
from calibray.reports.page import Report, Section, Table
from calibray.studies.search import plots
from calibray.studies.search.results import SearchResults

MOST_LISTED = 60


def search_report(results: SearchResults, winner: Report) -> Report:
    space = plots.heat_maps(results) if results.search.is_grid else plots.scatter(results)
    listed = "" if len(results.ranked) <= MOST_LISTED else f"These are the best {MOST_LISTED}. "
    calibrating = " and the error of calibrating on those few rows" * isinstance(results.measure, Length)
    note = (
        f"{listed}Errors are standard errors over the validation rows, which all trials share, and leave "
        f"out the spread over seeds{calibrating}. The winner's value is the best of many, so it flatters: "
        "quote its test result, below."
    )
    sections = [
        Section("The search", [space, *plots.curves(results)]),
        *_finalists(results),
        *_importances(results),
        Section("Trials", [_trials(results), note]),
        *(
            replace(section, heading=f"The winner: {section.heading[0].lower()}{section.heading[1:]}")
            for section in winner.sections
        ),
    ]
    return Report(f"Search: {winner.title}", [*_answer(results), *winner.answer], sections, winner.verdict)


def _answer(results: SearchResults) -> list[str]:
    winner, measure, campaign = results.winner, results.measure, results.campaign
    settings = ", ".join(f"{key} = {spelt(value)}" for key, value in winner.values.items())
    (steps, planned), found = results.steps, measure.text(results.record(winner).evaluations[-1])
    saving = f" They took {steps / planned:.0%} of the steps of full trainings." if steps < planned else ""
    answer = [
        f"The best of {len(results.ranked)} trials of {results.model} is {winner.name}, with {settings}. "
        f"Its {measure.label} on the validation rows is {found}. best.yaml is its job.",
        f"Trials: {campaign.count('complete')} complete, {campaign.count('stopped')} stopped early and "
        f"{campaign.count('failed')} failed.{saving} Only the winner has met the test rows.",
    ]
    if results.finals:
        lead = (
            f"Within the spread over seeds, {' and '.join(results.rivals)} did as well."
            if results.rivals
            else "On these rows, the winner's lead is beyond the spread over seeds."
        )
        answer[0] += f" {len(results.finals)} finalists were ranked over {results.search.seeds} seeds. {lead}"
    if results.importances:
        names = [plots.short_keys(results)[each.key] for each in results.importances if each.matters]
        answer[0] += f" What mattered: {', '.join(names)}." if names else " No setting clearly mattered."
    if results.sources > 1:
        answer[-1] += (
            " The searched settings change the data, so trials may have been ranked on different rows, and "
            "some of those may be among the winner's test rows."
        )
    return answer


def _finalists(results: SearchResults) -> list[Section]:
    measure = results.measure
    rows = [
        [
            name,
            ", ".join(
                "failed" if value is None else figure(measure.factor * value)
                for value in results.campaign.finals[name]
            ),
            measure.text(mean) if math.isfinite(mean.error) else "",
        ]
        for name, mean in results.finals.items()
    ]
    note = (
        "Each was trained again on the same rows, with other seeds. The best mean wins, and the model that "
        "goes on is that of the job's own seed, which is listed first."
    )
    table = Table(["trial", f"{measure.label}, by seed", "mean"], rows)
    return [Section("Finalists", [table, note])] * bool(rows)


def _importances(results: SearchResults) -> list[Section]:
    names = plots.short_keys(results)
    rows = [
        [
            names[each.key],
            with_error(100 * each.share, 100 * each.error),
            "yes" if each.matters else "unclear",
        ]
        for each in results.importances
    ]
    note = (
        "A forest predicts each trial's rank from the other trials. The share is that of the ranks' variance "
        "which it no longer explains without the setting. It holds for the values that were tried, and with "
        "early stopping mostly for the first epochs. Few trials show only large effects."
    )
    table = Table(["setting", "share (%)", "mattered"], rows)
    return [Section("Which settings mattered", [table, note])] * bool(rows)


def _trials(results: SearchResults) -> Table:
    rows, keys = [], plots.short_keys(results)
    for variant in results.ranked[:MOST_LISTED]:
        record = results.record(variant)
        status = f"stopped after epoch {len(record.epochs)}" if record.status == "stopped" else record.status
        found = record.failure or results.measure.text(record.evaluations[-1])
        rows.append([variant.name, *(spelt(variant.values[key]) for key in keys), status, found])
    return Table(["trial", *keys.values(), "status", results.measure.label], rows)
