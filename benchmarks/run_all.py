"""Run the benchmarks in turn, for `make bench`. Each prints its figures beside its peer or baseline.

    python benchmarks/run_all.py [--list] [NAME]...

Together they take about an hour on two cores, and want an idle machine. The exit status is 1 if one fails.
The figures of whole jobs come from the `calibray run` commands in docs/results.md.
"""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path


@dataclass(frozen=True)
class Benchmark:
    """A script in this folder. It is skipped without the package that it `needs`."""

    name: str
    beside: str
    arguments: tuple[str, ...] = ()
    needs: str = "calibray"
    is_on_one_thread: bool = True


BENCHMARKS = (
    Benchmark("interfaces", "reading the same input with PyArrow", ("--first-use",)),
    Benchmark("against_release", "commit 6bbb0b6", is_on_one_thread=False),
    Benchmark("calibration_speed", "the WALDO paper's recipe, and LightGBM"),
    Benchmark("calibration_accuracy", "the exact coverage"),
    Benchmark("calibration_simulators", "the faithful rows alone"),
    Benchmark("calibration_design", "five times as many uniform rows"),
    Benchmark("calibration_weights", "the weighted population's exact coverage"),
    Benchmark("related_rows", "independent rows, and the weights ignored"),
    Benchmark("several_accuracy", "the coverage of toys"),
    Benchmark("several_lengths", "exact critical values"),
    Benchmark("nuisance", "the exact worst case, TRUST++ and the profile likelihood"),
    Benchmark("regions", "the closed form"),
    Benchmark("calibration_posterior", "credible regions"),
    Benchmark("limits", "closed forms, and Feldman and Cousins's tables"),
    Benchmark("calibration_diagnostics", "known coverage"),
    Benchmark("data_check", "the rates that are allowed", ("arrays",)),
    Benchmark("significance", "the Gaussian's own tail"),
    Benchmark("bump_likelihood", "the profile likelihood"),
    Benchmark("workspace_limit", "pyhf's toys and its asymptotic formula", needs="pyhf"),
    Benchmark("inversion", "lf2i", needs="lf2i"),
    Benchmark("muon_simulators", "Geant4", ("2",), needs="geant4_pybind"),
    Benchmark("training_speed", "the paper's CNN, and a bare loop", is_on_one_thread=False),
    Benchmark("cnn_speed", "the same network, written plainly", ("--compile",)),
    Benchmark("miner_speed", "plain conv2d"),
    Benchmark("search_samplers", "random search with twice the trials"),
    Benchmark("equal_variants", "the risk of 5%"),
    Benchmark("early_stopping", "the full grid", is_on_one_thread=False),
    Benchmark("cicy_lists", "the published counts", ("--round-trip",), is_on_one_thread=False),
)


def run(benchmark: Benchmark) -> str:
    """Run a benchmark, and say how it ended."""
    if not find_spec(benchmark.needs):
        return f"skipped, since {benchmark.needs} is not installed"
    script = Path(__file__).with_name(f"{benchmark.name}.py")
    environment = os.environ | ({"OMP_NUM_THREADS": "1"} if benchmark.is_on_one_thread else {})
    start = time.perf_counter()
    status = subprocess.run([sys.executable, script, *benchmark.arguments], env=environment).returncode
    return f"failed with status {status}" if status else f"done in {time.perf_counter() - start:.0f} s"


def main() -> None:
    known = {benchmark.name: benchmark for benchmark in BENCHMARKS}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}; by default all")
    parser.add_argument("--list", action="store_true", help="run nothing")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no benchmark is named {min(unknown)}")
    endings = {}
    for name in options.names or known:
        command = " ".join([f"python benchmarks/{name}.py", *known[name].arguments])
        print(f"\n## `{command}`, beside {known[name].beside}\n", flush=True)
        if not options.list:
            endings[name] = run(known[name])
    print("", *(f"{name}: {ending}" for name, ending in endings.items()), sep="\n")
    sys.exit(any(ending.startswith("failed") for ending in endings.values()))


if __name__ == "__main__":
    main()
