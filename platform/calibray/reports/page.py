"""The frame of a report: one self-contained HTML file, with the answer first.

Every string is escaped when the page is rendered, so users' names and paths stay text.
"""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from calibray.storage.locations import Location

if TYPE_CHECKING:
    from calibray.inference.diagnostics.diagnosis import Verdict

# Okabe and Ito's colours stay apart under every common kind of colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#000000")
GREY = "#777777"
# Shapes keep curves apart in a print without colour.
MARKERS = "os^DvPX"


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Picture:
    """A figure, shown in the page and saved as `figures/NAME.pdf` for a paper."""

    name: str
    figure: Figure
    caption: str

    def render(self, format: str, dots: int = 130) -> bytes:
        if layout := self.figure.get_layout_engine():
            # Left to itself, Matplotlib would draw and lay out the figure again for each file.
            layout.execute(self.figure)
            self.figure.set_layout_engine(None)
        buffer = io.BytesIO()
        # Journals refuse Matplotlib's default, Type 3 fonts.
        with matplotlib.rc_context({"pdf.fonttype": 42}):
            self.figure.savefig(buffer, format=format, dpi=dots)
        return buffer.getvalue()

    @property
    def width(self) -> int:
        """In CSS pixels, so that lettering has one size in every picture."""
        return round(96 * self.figure.get_figwidth())

    @property
    def data_uri(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.render("png")).decode()


@dataclass(frozen=True)
class Section:
    """A heading, then paragraphs, tables and pictures in order."""

    heading: str
    content: Sequence[str | Table | Picture]


@dataclass(frozen=True)
class Report:
    """A page that opens with its `answer`, under the `verdict` if it has one."""

    title: str
    answer: Sequence[str]
    sections: Sequence[Section] = field(default_factory=list)
    verdict: Verdict | None = None

    def html(self) -> str:
        environment = jinja2.Environment(loader=jinja2.PackageLoader("calibray.reports", ""), autoescape=True)
        return environment.get_template("report.html.jinja").render(report=self)

    def write(self, folder: Location) -> None:
        """Write `report.html`, and each picture as a PDF under `figures/`."""
        for section in self.sections:
            for item in section.content:
                if isinstance(item, Picture):
                    (folder / f"figures/{item.name}.pdf").write_bytes(item.render("pdf"))
        (folder / "report.html").write_text(self.html())


def as_text(name: str) -> str:
    """A user's name or unit for a plot, where Matplotlib would take dollar signs for a formula."""
    return name.replace("$", r"\$")


def panels(columns: int = 1, rows: int = 1, height: float = 3.8) -> tuple[Figure, list[Axes]]:
    """A figure as wide as the page, and its axes row by row. It touches none of pyplot's global state."""
    figure = Figure(figsize=(11 if columns > 1 else 7.5, height * rows))
    figure.set_layout_engine("constrained", h_pad=0.08, w_pad=0.08)
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for panel in axes:
        panel.set_prop_cycle(color=PALETTE)
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes
