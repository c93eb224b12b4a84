"""The chosen design with one thing changed at a time, which shows what that thing buys."""

from itertools import chain, count
from typing import Any

from calibray.muon.sections import Section
from calibray.muon.segmentation.designs import Design
from calibray.muon.segmentation.settings import SegmentationJob

# An axis that the design does not cut is cut in this many, if the job's cells allow it.
SOME_CELLS = (4, 5, 3, 2)
# A tracker's resolutions, as shares of the beam's spread.
TRACKERS = (1, 0.3, 0.1)
LONGEST_STEM = 40


def variations(chosen: Design, job: SegmentationJob, grid: tuple[int, int, int]) -> dict[str, Design]:
    """By what the report says of each. Those that need other events than the given ones are left out."""
    changes: dict[str, tuple[str, dict[str, Any]]] = {}
    for axis, name in enumerate("zxy"):
        is_cut = chosen.layers > 1 if axis == 0 else any(part.counts[axis] > 1 for part in chosen.parts)
        for cells in [1] if is_cut else [each for each in SOME_CELLS if grid[axis] % each == 0][:1]:
            words = f"{'one cell' if is_cut else f'{cells} cells'} along {name}"
            changes[words] = f"{name}{cells}", {"cells": None, "sections": _cut(chosen, axis, cells)}
    field = job.simulation.detector.field_tesla if chosen.field_tesla is None else chosen.field_tesla
    if not job.data_paths and 0 < abs(field) <= 25:
        changes[f"twice the field, {2 * field:g} T"] = "field", {"field_tesla": 2 * field}
    if not job.readout.ideal:
        changes["half the noise"] = "noise", {"noise_gev": chosen.readout(job.readout).noise_gev / 2}
    spread = (
        job.simulation.angle_spread_mrad if chosen.angle_spread_mrad is None else chosen.angle_spread_mrad
    )
    for index, share in enumerate(TRACKERS if spread and not job.data_paths else ()):
        changes[f"a tracker of {share * spread:.3g} mrad"] = (
            f"tracker{index + 1}",
            {"tracker_mrad": share * spread},
        )
    stem = chosen.label[:LONGEST_STEM]
    return {
        words: chosen.model_copy(update={"name": _unlisted(f"{stem}-{end}", job), **values})
        for words, (end, values) in changes.items()
    }


def _unlisted(name: str, job: SegmentationJob) -> str:
    taken = {design.label.casefold() for design in job.designs}
    return next(it for it in chain([name], (f"{name}-{n}" for n in count(2))) if it.casefold() not in taken)


def _cut(design: Design, axis: int, cells: int) -> tuple[Section, ...]:
    """Along z, all becomes as the section that is cut finest across."""
    finest = max(design.parts, key=lambda part: part.counts[1] * part.counts[2])
    return tuple(
        part.model_copy(update={"cells": (*part.cells[:axis], cells, *part.cells[axis + 1 :])})
        for part in (design.parts if axis else [finest])
    )
