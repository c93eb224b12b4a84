"""The report of a search: the winner, how it was chosen, and then the winner's own report."""

from dataclasses import replace

from calibray.reports.page import Report, Section, Table
from calibray.studies.search import plots
from calibray.studies.search.standings import Standings, spelt

MOST_LISTED = 60


def search_report(standings: Standings, winner: Report) -> Report:
    space = plots.heat_maps(standings) if standings.search.samples is None else plots.scatter(standings)
    listed = "" if len(standings.ranked) <= MOST_LISTED else f"These are the best {MOST_LISTED}. "
    calibrating = " and the error of calibrating on those few rows" * (standings.measure.name == "length")
    note = (
        f"{listed}Errors are standard errors over the validation rows, which all trials share, and leave "
        f"out the spread over seeds{calibrating}. The winner's value is the best of many, so it flatters: "
        "quote its test result, below."
    )
    sections = [
        Section("The search", [space, *plots.curves(standings)]),
        Section("Trials", [_trials(standings), note]),
        *(
            replace(section, heading=f"The winner: {section.heading[0].lower()}{section.heading[1:]}")
            for section in winner.sections
        ),
    ]
    return Report(f"Search: {winner.title}", [*_answer(standings), *winner.answer], sections, winner.verdict)


def _answer(standings: Standings) -> list[str]:
    winner, measure, campaign = standings.winner, standings.measure, standings.campaign
    settings = ", ".join(f"{key} = {spelt(value)}" for key, value in winner.values.items())
    (steps, planned), found = standings.steps, measure.text(standings.record(winner).marks[-1])
    saving = f" They took {steps / planned:.0%} of the steps of full trainings." if steps < planned else ""
    answer = [
        f"The best of {len(standings.ranked)} trials of {standings.model} is {winner.name}, with {settings}. "
        f"Its {measure.label} on the validation rows is {found}. best.yaml is its job.",
        f"Trials: {campaign.count('complete')} complete, {campaign.count('stopped')} stopped early and "
        f"{campaign.count('failed')} failed.{saving} Only the winner has met the test rows.",
    ]
    if standings.data_kinds > 1:
        answer[-1] += (
            " The searched settings change the data, so trials may have been ranked on different rows, and "
            "some of those may be among the winner's test rows."
        )
    return answer


def _trials(standings: Standings) -> Table:
    rows, keys = [], plots.short_keys(standings)
    for candidate in standings.ranked[:MOST_LISTED]:
        record = standings.record(candidate)
        status = f"stopped after epoch {len(record.epochs)}" if record.status == "stopped" else record.status
        found = record.failure or standings.measure.text(record.marks[-1])
        rows.append([candidate.name, *(spelt(candidate.values[key]) for key in keys), status, found])
    return Table(["trial", *keys.values(), "status", standings.measure.label], rows)
