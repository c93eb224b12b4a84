"""Does early stopping pick as good a winner as the full grid, and for what share of the steps?

    python benchmarks/early_stopping.py [--seeds 3] [--set KEY=VALUE]...

For each seed, the grid of `cicy-search-quick` runs twice, with early stopping and without. The two winners
meet the same test rows, and the figure is the mean accuracy of h11 and h21.
"""

import argparse
import tempfile

import numpy as np

import calibray

WAYS = {"early stopping": [], "full grid": ["search.early_stopping=null"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], dest="settings")
    arguments = parser.parse_args()
    accuracy: dict[str, list[float]] = {way: [] for way in WAYS}
    print("| seed | search | winner | steps | validation (%) | test (%) |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(arguments.seeds):
            for way, settings in WAYS.items():
                overrides = ["search.finalists=1", *arguments.settings, *settings, f"seed={seed}"]
                folder = f"{scratch}/{way.replace(' ', '-')}-{seed}"
                metrics = calibray.run_job("cicy-search-quick", overrides, folder).findings.metrics
                search, tested = metrics["search"], metrics["models"]["equivariant"]["accuracy"]
                accuracy[way].append(100 * np.mean(list(tested.values())))
                winner = ", ".join(map(str, search["winner"]["settings"].values()))
                print(
                    f"| {seed} | {way} | {winner} | {search['steps'] / search['steps_without_stopping']:.0%} "
                    f"| {100 * search['winner']['validation']:.1f} | {accuracy[way][-1]:.1f} |",
                    flush=True,
                )
    for way, values in accuracy.items():
        print(
            f"{way}: {np.mean(values):.1f}% on the test rows, with a spread of {np.std(values, ddof=1):.1f}"
        )


if __name__ == "__main__":
    main()
