"""The report of `calibray data compare`."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from calibray.muon.comparison import profiles
from calibray.muon.comparison.differences import Comparison
from calibray.muon.features import NAMES, UNITS
from calibray.reports.page import PALETTE, Picture, Report, Section, Table, panels
from calibray.storage.commits import committing, write_record
from calibray.storage.locations import Place

LARGEST_DIFFERENCES = 8
ENERGY_BINS = 8


def write_report(comparison: Comparison, out: Place) -> None:
    """Write `report.html` and `metrics.json`."""
    samples = [
        [label, sample.name, sample.simulator, str(sample.detector), f"{len(sample):,}"]
        for label, sample in zip("AB", comparison.samples, strict=True)
    ]
    method = (
        "Boosted trees score events that they were not trained on. An AUC of 0.5 means that they cannot tell "
        "A from B, and 1 that they always can."
    )
    if comparison.energy is None:
        method += " A sample lacks true energies, so a difference between the spectra counts as a difference."
    else:
        method += " Events are weighted to one energy spectrum throughout, and the trees see the true energy."
    sections = [
        Section("Samples", [Table(["", "data", "made by", "detector", "events used"], samples)]),
        Section(
            "Can a classifier tell them apart?",
            [
                classifier_table(comparison),
                method,
                _largest(comparison),
                "A number in brackets is a bin of a spectrum or profile, counted from 0.",
            ],
        ),
        Section("Spectra and profiles", [_profiles(comparison)]),
        Section("The 28 features", [_features(comparison)]),
    ]
    with committing(out, "report") as folder:
        Report("Two samples of muon events", [answer(comparison)], sections).write(folder)
        write_record(comparison.metrics, folder / "metrics.json")


def answer(comparison: Comparison) -> str:
    tests = [
        (result, f"the {inputs} ({energies})")
        for inputs, by_range in comparison.metrics.classifiers.items()
        for energies, result in by_range.items()
    ]
    result, name = max(tests, key=lambda test: (test[0].auc - 0.5) / max(test[0].error, 1e-6))
    figure = f"AUC {result.auc:.3f} ± {result.error:.3f}, from {name}"
    if result.auc - 0.5 > 3 * result.error:
        return f"The samples differ. The clearest sign is {figure}."
    return f"No classifier tells the samples apart at this size. The nearest is {figure}."


def classifier_table(comparison: Comparison) -> Table:
    rows = [
        [
            inputs,
            energies,
            f"{result.auc:.3f} ± {result.error:.3f}",
            *(f"{count:,}" for count in result.events),
        ]
        for inputs, by_range in comparison.metrics.classifiers.items()
        for energies, result in by_range.items()
    ]
    return Table(["inputs", "muons", "AUC", "events of A", "events of B"], rows)


def _largest(comparison: Comparison) -> Table:
    ranked = sorted(comparison.metrics.single.items(), key=lambda item: -abs(item[1].auc - 0.5))
    rows = [
        [
            name,
            f"{max(result.auc, 1 - result.auc):.3f} ± {result.error:.3f}",
            "B" if result.auc > 0.5 else "A",
        ]
        for name, result in ranked[:LARGEST_DIFFERENCES]
    ]
    return Table([f"most different of {len(ranked)} summaries", "its AUC alone", "larger in"], rows)


def _profiles(comparison: Comparison) -> Picture:
    detector, spectrum = comparison.samples[0].detector, profiles.SPECTRUM_EDGES_GEV
    rings, depth = (
        profiles.ring_edges_mm(detector),
        np.linspace(0, detector.size_mm[0], profiles.SECTIONS + 1),
    )
    columns = comparison.samples[0].profiles.across_x.shape[1]
    across = np.linspace(-0.5, 0.5, columns + 1) * detector.size_mm[1]
    plots = [
        ("spectrum", spectrum, "deposit in a cell (GeV)", "share of cells"),
        ("radial_cells", rings, "distance from the entry point (mm)", "share of cells"),
        ("radial_energy", rings, "distance from the entry point (mm)", "share of energy"),
        ("depth_energy", depth, "z (mm)", "share of energy"),
        ("across_x", across, "x (mm)", "share of cells"),
        ("bend", depth, "z (mm)", "track's shift in x (mm)"),
    ]
    figure, axes = panels(3, 4, height=2.1)
    for index, (name, edges, x_label, y_label) in enumerate(plots):
        top, below = axes[index + index // 3 * 3], axes[index + index // 3 * 3 + 3]
        means, variances = [], []
        for label, sample, weight in zip("AB", comparison.samples, comparison.weights, strict=True):
            rows = getattr(sample.profiles, name)
            rows = rows if name == "bend" else profiles.shares(rows)
            means.append(np.average(rows, axis=0, weights=weight))
            variances.append(weight**2 @ (rows - means[-1]) ** 2 / weight.sum() ** 2)
            top.stairs(
                means[-1],
                edges,
                baseline=None,
                label=label,
                linestyle="-" if label == "A" else "--",
                linewidth=1.5,
            )
        base = np.where(means[0] > 0, means[0], np.nan)
        error = np.sqrt(variances[1] + variances[0] * (means[1] / base) ** 2) / base
        below.errorbar(
            (edges[1:] + edges[:-1]) / 2, means[1] / base, error, fmt=".", color="black", linewidth=1
        )
        below.axhline(1, color="grey", linewidth=0.8)
        below.sharex(top)
        below.set(xlabel=x_label, ylabel="B / A", xscale="log" if name == "spectrum" else "linear")
        below.set_ylim(*np.clip(below.get_ylim(), [0, 1.1], [0.9, 2]))
        top.set(ylabel=y_label, yscale="log" if index < 3 and np.any(means) else "linear")
    axes[0].legend(frameon=False)
    return Picture("profiles", figure, "Means over events, with the ratio and its standard error under each.")


def _features(comparison: Comparison) -> Picture:
    figure, axes = panels(4, 7, height=1.9)
    for column, (name, panel) in enumerate(zip(NAMES, axes, strict=True)):
        panel.set_title(f"{name} ({UNITS[name]})" if name in UNITS else name, fontsize=10)
        if comparison.energy is None:
            _histograms(panel, [sample.features[:, column] for sample in comparison.samples])
        else:
            _quartiles(panel, comparison, comparison.energy, column)
            panel.tick_params(labelbottom=panel in axes[-4:])
        # Tick labels are slow to lay out and draw, and there are 28 panels of them.
        panel.locator_params(nbins=3)
    axes[0].legend(frameon=False)
    if comparison.energy is None:
        return Picture(
            "features", figure, "Each feature's distribution, between its 1st and 99th percentiles."
        )
    figure.supxlabel("true energy (GeV)")
    return Picture("features", figure, "Each feature's median against the true energy, within its quartiles.")


def _histograms(panel: Axes, samples: list[NDArray[np.float32]]) -> None:
    edges = np.histogram_bin_edges(
        [], 30, tuple(np.percentile(np.concatenate(samples), [1, 99]).astype(float))
    )
    for label, values in zip("AB", samples, strict=True):
        panel.stairs(np.histogram(values, edges)[0] / len(values), edges, label=label)


def _quartiles(panel: Axes, comparison: Comparison, energy: NDArray[np.float64], column: int) -> None:
    weight = np.concatenate(comparison.weights)
    edges = _quantiles(energy, weight, np.linspace(0, 1, ENERGY_BINS + 1))
    bins = np.split(np.searchsorted(edges[1:-1], energy), [len(comparison.samples[0])])
    for index, (sample, weights) in enumerate(zip(comparison.samples, comparison.weights, strict=True)):
        chosen = (bins[index] == number for number in range(ENERGY_BINS))
        low, median, high = np.transpose(
            [
                _quantiles(sample.features[rows, column], weights[rows], np.array([0.25, 0.5, 0.75]))
                for rows in chosen
            ]
        )
        middles = (edges[1:] + edges[:-1]) / 2
        panel.plot(middles, median, ".-" if index == 0 else ".--", color=PALETTE[index], label="AB"[index])
        panel.fill_between(middles, low, high, color=PALETTE[index], alpha=0.2, linewidth=0)


def _quantiles(
    values: NDArray[np.floating], weight: NDArray[np.float64], levels: NDArray[np.float64]
) -> NDArray[np.float64]:
    if not weight.any():
        return np.full(len(levels), np.nan)
    return np.quantile(values[weight > 0], levels, weights=weight[weight > 0], method="inverted_cdf")
