"""A scan's choices against 24 rivals, all trained in full on events that chose none of them.

    python benchmarks/scan_choice.py RUN --out DIR

RUN is a finished `segmentation-scan` with three budgets. Each budget has eight rivals: the four uniform
designs below, and four from further down the scan's own ranking.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import calibray
from calibray.muon.segmentation.designs import Design

UNIFORM = {
    200: [(50, 4, 1), (25, 8, 1), (5, 32, 1), (10, 4, 4)],
    1000: [(25, 32, 1), (50, 16, 1), (10, 8, 8), (50, 4, 4)],
    5000: [(50, 32, 2), (25, 32, 4), (50, 8, 8), (10, 16, 16)],
}
RANKS = (2, 4, 8, 16)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    scan = json.loads((options.run / "metrics.json").read_text())
    screened, designs = scan["screened"], {}
    chosen = {each["budget"]: each["best"][0] for each in scan["budgets"]}
    for budget, uniform in UNIFORM.items():
        designs |= {Design(cells=cells).label: {"cells": cells} for cells in uniform}
        order = sorted(screened, key=lambda name: screened[name]["by_range"][0])
        order = [name for name in order if screened[name]["cost"] <= budget and name not in designs]
        order.insert(0, chosen[budget])
        order = list(dict.fromkeys(order))
        for name in (order[rank - 1] for rank in (1, *RANKS)):
            designs[name] = {
                key: screened[name][key] for key in ("cells", "sections") if key in screened[name]
            }
    settings = ["scan=null", "seed=1", "resamples=10", f"designs={json.dumps(list(designs.values()))}"]
    found = calibray.run_job(options.run / "job.yaml", settings, options.out).metrics
    lengths = {name: each["length_by_range"][0] for name, each in found["designs"].items()}
    errors = {frozenset((each["from"], each["to"])): each["error"][0] for each in found["differences"]}
    print("| budget | the scan's choice | length | rival | length | the choice is longer by (%) |")
    for budget, name in chosen.items():
        within = [each for each in lengths if each != name and found["designs"][each]["channels"] <= budget]
        equal = [each for each in within if "-" not in each]
        for rival in dict.fromkeys(min(group, key=lengths.get) for group in (within, equal)):
            excess = 100 * np.array([lengths[name] - lengths[rival], errors[frozenset((name, rival))]])
            excess, error = excess / lengths[rival]
            print(
                f"| {budget:,g} | {name} | {lengths[name]:.0f} | {rival} | {lengths[rival]:.0f} "
                f"| {excess:+.1f} ± {error:.1f} |"
            )
    both = [name for name in lengths if name in screened]
    pairs = np.array([(lengths[name], screened[name]["by_range"][0]) for name in both])
    print(
        f"Over {len(both)} designs, screened and full lengths correlate by {np.corrcoef(pairs.T)[0, 1]:.2f}, "
        f"and their difference has a spread of {np.diff(pairs).std():.0f} GeV."
    )


if __name__ == "__main__":
    main()
