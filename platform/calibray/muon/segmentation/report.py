"""The findings of a segmentation study. They open with the design to build."""

from typing import Any

from calibray.muon.detector import Detector
from calibray.muon.sections import Axis, widths
from calibray.muon.segmentation.answer import Answer
from calibray.muon.segmentation.designs import OF_READOUT, OF_SOURCE, Design
from calibray.muon.segmentation.plots import Backdrop, layout_picture, length_pictures, range_label
from calibray.muon.segmentation.settings import CHANNELS
from calibray.reports.numbers import figure
from calibray.reports.page import Report, Section, Table
from calibray.studies.compare.report import data_sentence, statistics_section
from calibray.studies.compare.results import NOTE
from calibray.studies.findings import Findings

FRONT = "A design is on the Pareto front if none that costs no more is better."
NO_BACKDROP = Backdrop()


def design_findings(answer: Answer, backdrop: Backdrop = NO_BACKDROP) -> Findings:
    job, found, designs = answer.job, answer.found, answer.designs
    front = [each.name for each in answer.front()]
    has_costs = any(answer.costs[name] != design.channels for name, design in designs.items())
    metrics: dict[str, Any] = {
        name: designs[name].model_dump()
        | ({"cost": answer.costs[name]} if has_costs else {})
        | {"channels": designs[name].channels, **found.metrics(name), "unbeaten": name in front}
        for name in found.results
    }
    plain = found.table("design")
    rows = [
        [
            name,
            verdict,
            f"{designs[name].channels:,}",
            *[figure(answer.costs[name])] * has_costs,
            *figures,
            rank + ", on the front" * (name in front),
        ]
        for name, verdict, *figures, rank in plain.rows
    ]
    table = Table([*plain.header[:2], "channels", *["cost"] * has_costs, *plain.header[2:]], rows)
    described = [[name, description(designs[name], answer.block)] for name in found.results]
    layout = [layout_picture(designs[answer.chosen], answer.block)] if answer.chosen else []
    sections = [
        Section("Set length against cost", [*length_pictures(answer, backdrop), *layout]),
        Section("Designs", [table, FRONT, Table(["design", "what it is"], described)]),
        Section("Verdicts", [found.verdicts_table("design")]),
        Section("Differences", [NOTE, found.differences_table(list(map(range_label, job.ranges)))]),
        *statistics_section(found),
    ]
    choices = {
        "chosen": answer.chosen,
        "budgets": [{"budget": each, "best": answer.within(each)} for each in answer.budgets],
    }
    return Findings(
        {"level": job.level, "ranges": job.ranges, **choices, "designs": metrics} | found.shared_metrics(),
        table,
        Report(
            "Which detector to build", [*_advice(answer), _setting(answer), data_sentence(found)], sections
        ),
    )


def description(design: Design, block: Detector) -> str:
    """
    >>> print(description(Design(cells=(10, (3, 1, 1, 3), 1), field_tesla=4), Detector()))
    10 layers of 203 mm, with 4 cells of 15 to 45 mm in x and 1 of 120 mm in y; field_tesla 4
    """
    length, depth = design.length_mm or block.size_mm[0], sum(part.depth for part in design.parts)
    parts = [
        f"{(n := part.counts)[0]} layer{'s' * (n[0] > 1)} "
        f"of {_sizes(part.cells[0], length * part.depth / depth)}, "
        f"with {n[1]} cell{'s' * (n[1] > 1)} of {_sizes(part.cells[1], block.size_mm[1])} in x "
        f"and {n[2]} of {_sizes(part.cells[2], block.size_mm[2])} in y"
        for part in design.parts
    ]
    own = [
        f"{key} {value:g}" for key, value in design.stated(OF_READOUT | OF_SOURCE | {"tracker_mrad"}).items()
    ]
    return "; ".join(["; then ".join(parts), *own])


def _sizes(axis: Axis, whole_mm: float) -> str:
    own = widths(axis)
    return " to ".join(figure(whole_mm * each / sum(own)) for each in sorted({min(own), max(own)})) + " mm"


def _advice(answer: Answer) -> list[str]:
    found, lines = answer.found, []
    for index, budget in enumerate(answer.budgets or [float("inf")]):
        opening = f"For a budget of {budget:,.10g}, build" if answer.budgets else "Build"
        if not (good := answer.within(budget)):
            lines.append(f"{opening} none of these designs: no affordable one has sets that cover.")
            continue
        name = good[0] if index else answer.chosen or ""
        design, cost = answer.designs[name], answer.costs[name]
        lines.append(
            f"{opening} {name}, with {design.channels:,} channel{'s' * (design.channels > 1)}"
            f"{f' at a cost of {figure(cost)}' * (cost != design.channels)}. "
            f"Its {found.measure.label} is {found.text(found.results[name])}."
        )
        lines[-1] += f" It has {description(design, answer.block)}." * (index == 0)
        if name != good[0]:
            lines[-1] += f" It is the cheapest that the best, {good[0]}, does not beat significantly."
        if others := [each for each in good if each != name]:
            lines[-1] += f" As good within errors: {', '.join(others)}."
        elif sum(answer.costs[each.name] <= budget for each in found.ranked) > 1:
            lines[-1] += (
                " It is significantly better than the others" + " that it buys" * bool(answer.budgets) + "."
            )
    failed = [name for name, result in found.results.items() if result.fails]
    return lines + [f"Coverage fails for {', '.join(failed)}: not ranked. Verdicts says why."] * bool(failed)


def _setting(answer: Answer) -> str:
    job, readout, block = answer.job, answer.job.readout, answer.block
    spread, size = answer.conditions.angle_spread_mrad, " × ".join(f"{each:g}" for each in block.size_mm)
    beam = f"whose angles spread by {spread:g} mrad" if spread else "with no stated spread of angles"
    rest = answer.conditions.model_copy(update={"angle_spread_mrad": 0.0})
    read = (
        "The readout is ideal, which flatters fine cells."
        if readout.ideal
        else f"Every cell has noise: {1000 * readout.noise_gev:g} MeV in a cell of 40.64 × 3.75 × 3.75 mm, "
        f"growing as its volume to the power {readout.noise_exponent:g}, with a threshold of "
        f"{readout.threshold_sigmas:g}σ."
        + f" Gains spread by {readout.gain_spread:.1%}." * bool(readout.gain_spread)
        + f" Layers are out of place by {readout.misalignment_mm:g} mm." * bool(readout.misalignment_mm)
    )
    is_stated = any(design.cost is not None for design in job.designs)
    cost = "as each design states" if is_stated and job.cost == CHANNELS else job.cost
    return (
        f"Unless a design says otherwise, the block is {size} mm of {block.material} "
        f"at {block.field_tesla:g} T, in a beam {beam}{f' ({rest})' * bool(rest.stated)}. {read} "
        f"The cost is {cost}, and the level {100 * job.level:g}%."
    )
