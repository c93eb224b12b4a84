"""The findings of a segmentation study: set length against the number of channels, and against cost."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes

from calibray.errors import InputError
from calibray.muon.segmentation.settings import SegmentationJob
from calibray.reports.page import GREY, PALETTE, Picture, Report, Section, Table, panels
from calibray.runs.jobs import read_yaml
from calibray.storage.locations import Location
from calibray.studies.compare.ranking import Result, ranked
from calibray.studies.compare.report import answer, statistics_section
from calibray.studies.compare.results import NOTE, CompareResults
from calibray.studies.compare.study import CompareStudy
from calibray.studies.findings import Findings

CAPTION = (
    "Bars are bootstrap errors over the calibration and test events, which all designs share; grey dashes "
    "are the single training seeds. Filled points, joined by the line, are the Pareto front: no other design "
    "beats them on both axes. A cross is a design whose coverage fails."
)
FRONT = "A design is on the Pareto front if none that costs no more is better. Without costs, channels count."


class SegmentationStudy(CompareStudy):
    job: SegmentationJob

    def __init__(self, job: SegmentationJob) -> None:
        super().__init__(job)
        if (
            job.reuse
            and read_yaml(Location.of(job.reuse[0]) / "job.yaml").get("readout") != job.readout.model_dump()
        ):
            raise InputError(f"{job.reuse[0]}: is not a segmentation study with this job's readout")

    def findings(self, found: CompareResults) -> Findings:
        job, designs = self.job, {design.name: design for design in self.job.designs}
        costs = {name: design.cost or design.channels for name, design in designs.items()}
        front = [each.name for each in pareto_front(list(found.results.values()), costs)]
        metrics = {
            name: designs[name].model_dump()
            | {"channels": designs[name].channels, **found.metrics(name), "unbeaten": name in front}
            for name in found.results
        }
        plain = found.table("cells (z, x, y)")
        rows = [
            [
                name,
                verdict,
                f"{designs[name].channels:,}",
                *figures,
                rank + ", on the front" * (name in front),
            ]
            for name, verdict, *figures, rank in plain.rows
        ]
        table = Table([*plain.header[:2], "channels", *plain.header[2:]], rows)
        sections = [
            Section("Set length against channels", _pictures(job, found, costs)),
            Section("Designs", [table, FRONT]),
            Section("Differences", [NOTE, found.differences_table(list(map(_label, job.ranges)))]),
            *statistics_section(found),
        ]
        return Findings(
            {"level": job.level, "ranges": job.ranges, "designs": metrics} | found.shared_metrics(),
            table,
            Report("What finer cells buy", [*answer(found), _readout(job)], sections),
        )


def pareto_front(
    results: Sequence[Result], costs: Mapping[str, float], energy_range: int = 0
) -> list[Result]:
    """The ranked designs that no other matches on both cost and length and beats on one, cheapest first."""
    points = [((costs[result.name], result.mean[energy_range]), result) for result in ranked(results)]
    return [
        result
        for own, result in sorted(points, key=lambda point: point[0])
        if not any(other != own and other[0] <= own[0] and other[1] <= own[1] for other, _ in points)
    ]


def _pictures(job: SegmentationJob, found: CompareResults, costs: Mapping[str, float]) -> list[Picture]:
    picture, axes = panels(2, -(-len(job.ranges) // 2))
    for index, panel in enumerate(axes):
        if index < len(job.ranges):
            _draw(panel, found, {design.name: design.channels for design in job.designs}, index)
            panel.set(title=_label(job.ranges[index]), xlabel="channels")
        else:
            panel.remove()
    pictures = [Picture("length-against-channels", picture, CAPTION)]
    if job.designs[0].cost is not None:
        picture, [panel] = panels()
        _draw(panel, found, costs, 0)
        panel.set(title=_label(job.bounds), xlabel="cost")
        pictures.append(Picture("length-against-cost", picture, "The same, against each design's cost."))
    return pictures


def _draw(axes: Axes, found: CompareResults, costs: Mapping[str, float], index: int) -> None:
    front = pareto_front(list(found.results.values()), costs, index)
    axes.plot([costs[each.name] for each in front], [each.mean[index] for each in front], color=PALETTE[0])
    for name, result in found.results.items():
        x, y = costs[name], result.mean[index]
        colour = PALETTE[2] if result.fails else PALETTE[0]
        face = colour if result in front else "white"
        axes.plot([x] * len(result.by_seed), result.by_seed[:, index], "_", color=GREY, markersize=13)
        axes.errorbar(
            x, y, result.bootstrap_error[index], fmt="x" if result.fails else "o", color=colour, mfc=face
        )
        # Neighbours on the line get their names on opposite sides of it.
        offset, side = ((-7, -11), "right") if result in front[1::2] else ((7, 6), "left")
        axes.annotate(name, (x, y), offset, textcoords="offset points", ha=side, fontsize=8)
    axes.set(xscale="log", ylabel=found.measure.label)
    axes.margins(x=0.16, y=0.1)


def _readout(job: SegmentationJob) -> str:
    if job.readout.ideal:
        return "The readout is ideal, which flatters fine cells."
    return (
        f"Every cell has noise: {1000 * job.readout.noise_gev:g} MeV in a cell of 40.64 × 3.75 × 3.75 mm, "
        f"growing as its volume to the power {job.readout.noise_exponent:g}. "
        f"The threshold is {job.readout.threshold_sigmas:g}σ, and the level {100 * job.level:g}%."
    )


def _label(energies: tuple[float, float]) -> str:
    return f"{energies[0]:,.0f} to {energies[1]:,.0f} GeV"
