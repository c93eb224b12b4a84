"""The CNN's learning curve, as the length of its sets, beside `features` and `track` on the same events.

    python benchmarks/cnn_curve.py FOLDER [--events N] [--epochs N] [--models NAME...] [--device cuda]

The CNN is that of `muon-paper`, or on CPUs of `muon-cnn`, and the others are those of `muon-best`. They train
on the fast simulator, through the loop that jobs use. At each point of the curve, a network is calibrated on
T′ and judged on T″. Lengths are the WALDO paper's: the mean of the medians in 19 bins of energy, at 68.3%.

Whatever FOLDER holds already is kept, so models may train at once in several processes. FOLDER/curve.png
shows them all, and `cnn_geant4.py` takes them on to Geant4 events.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from matplotlib.figure import Figure

import calibray
from calibray.muon.detector import Detector
from calibray.muon.jobs import published
from calibray.muon.simulation import Simulation
from calibray.muon.task import MuonTask
from calibray.pipeline.inputs import QUICK_TO_READ
from calibray.pipeline.lengths import binned_lengths
from calibray.runs.jobs import JobFile
from calibray.storage.columns import to_array, to_column
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location
from calibray.storage.threads import in_threads
from calibray.training.networks.checkpoints import TrainingState, weights_of

JOBS = {"features": "muon-best", "track": "muon-best", "cnn": "muon-paper"}
# As shares of the training events. At the paper's size, T″ is as large as the paper's.
HELD_OUT = {"validation": 0.015, "calibration": 0.09, "test": 0.036}
SHARD_EVENTS = 1000


def model_of(name, device="cuda"):
    job = "muon-cnn" if (name, device) == ("cnn", "cpu") else JOBS[name]
    models = {name: JobFile.read(job).content["models"][name]}
    return MuonTask(detector=Detector(), bounds=published.BOUNDS_GEV, models=models).model(name)


def write_shard(models, shard):
    file, first = shard
    batches = Simulation(events=1, seed=2022).batches(range(first, first + SHARD_EVENTS))
    table = pa.concat_tables(
        pa.table(
            {"theta": to_column(events.energy[:, None])}
            | {name: each.encode(events) for name, each in models.items()}
        )
        for events in batches
    )
    with Location.of(file).staged() as path:
        pq.write_table(table, path, 100, **QUICK_TO_READ)


def simulate(folder, events):
    """Each model's inputs, in a data set for each role."""
    shares = HELD_OUT | {"train": 1}
    roles = [
        role for role, share in shares.items() for _ in range(max(1, round(share * events / SHARD_EVENTS)))
    ]
    files = [folder / "events" / role / f"{index:05d}.parquet" for index, role in enumerate(roles)]
    if missing := [(file, index * SHARD_EVENTS) for index, file in enumerate(files) if not file.exists()]:
        write = partial(write_shard, {name: model_of(name) for name in JOBS})
        # The first shard compiles the simulator for all.
        write(missing[0])
        with ProcessPoolExecutor() as pool:
            list(pool.map(write, missing[1:]))
    return {role: Dataset.open(folder / "events" / role) for role in shares}


def predicted(predictor, name, data):
    """The true energy, the mean and the variance of each event."""
    parts = []
    for table in in_threads(lambda file: pq.read_table(file.path, columns=[name, "theta"]), data.files):
        found = predictor.predict(table[name].combine_chunks())
        parts.append([to_array(table["theta"])[:, 0], found.mean[:, 0], found.covariance[:, 0, 0]])
    return np.hstack(parts)


def judged(calibration, test):
    waldo, (theta, mean, variance) = calibray.Waldo.calibrate(*calibration, published.BOUNDS_GEV), test
    sets = waldo.confidence_sets(mean, variance, published.LEVEL)
    return binned_lengths(theta, sets.length, published.BOUNDS_GEV).model_dump() | {
        "rmse": np.sqrt(np.mean((mean - theta) ** 2)),
        "coverage": sets.contains(theta).mean(),
    }


def trained(name, data, folder, given):
    """The predictors along a model's curve, by the events that they have seen, and the events in a second."""
    learner = model_of(name, given.device).learner
    if name == "features":
        table = data["train"].read([name, "theta"])
        return {len(table): learner.fit(table[name], to_array(table["theta"]), 0)}, None
    # An epoch of the loop is a point of the curve.
    rows = given.epochs * data["train"].rows // given.points
    settings = learner.settings.model_copy(update={"epochs": given.points, "epoch_rows": rows})
    networks = []

    def build(plain=learner.build):
        networks.append(plain().to(given.device))
        return networks[-1]

    learner = replace(learner, build=build, settings=settings)
    training = learner.training(data["train"], data["validation"], name, 0, Location.of(folder))

    points = range(training.steps_per_epoch, training.steps + 1, training.steps_per_epoch)
    snapshots = {
        step * settings.batch_size: Location.of(folder / f"step-{step}.safetensors") for step in points
    }

    def keep(step, steps):
        if file := snapshots.get(step * settings.batch_size):
            TrainingState(networks[0], [], best=weights_of(networks[0])).save(file)
            print(f"{name}: step {step} of {steps}, after {time.perf_counter() - START:.0f} s", flush=True)

    history = training.run(given.device, in_threads, keep)
    print(name, "validation losses:", *(f"{each.validation_loss:.4f}" for each in history.epochs), flush=True)
    predictors = {
        seen: learner.finish(replace(training, checkpoint=file))[0] for seen, file in snapshots.items()
    }
    return predictors, max(snapshots) / sum(each.seconds for each in history.epochs)


def measure(name, data, given):
    """Keep the last predictor, and each point's predictions on T′ and T″."""
    predictors, rate = trained(name, data, given.folder / "training" / name, given)
    predictors[max(predictors)].write(Location.of(given.folder / name))
    found = {"seen": sorted(predictors), "rate": rate or 0}
    for role in "calibration", "test":
        found[role] = np.float32([predicted(predictors[seen], name, data[role]) for seen in found["seen"]])
    np.savez_compressed(given.folder / f"{name}.npz", **found)


def curve_of(file):
    found = np.load(file)
    parts = zip(found["seen"], found["calibration"].astype(float), found["test"].astype(float), strict=True)
    return {"rate": found["rate"], "points": [{"seen": seen} | judged(*rows) for seen, *rows in parts]}


def plot(curves):
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    learning, by_energy = figure.subplots(1, 2)
    edges = np.linspace(*published.BOUNDS_GEV, len(published.MEDIAN_LENGTHS["cnn"]) + 1)
    for name, colour in zip(JOBS, ("#E69F00", "#009E73", "#0072B2"), strict=True):
        if name not in curves:
            continue
        points, style = curves[name]["points"], {"color": colour, "label": f"{name}, fast simulator"}
        seen, length, error = ([each[key] for each in points] for key in ("seen", "mean", "mean_error"))
        if name == "features":
            learning.axhline(length[0], **style)
        else:
            learning.errorbar(np.divide(seen, 1e6), length, error, marker="o", markersize=3, **style)
        by_energy.stairs(points[-1]["medians"], edges, baseline=None, linewidth=1.5, **style)
    style = {"color": "black", "linestyle": "--", "linewidth": 1, "label": "published CNN, Geant4"}
    learning.axhline(np.mean(published.MEDIAN_LENGTHS["cnn"]), **style)
    by_energy.stairs(published.MEDIAN_LENGTHS["cnn"], edges, baseline=None, **style)
    learning.set(xlabel="events seen (millions)", ylabel="mean of the binned median lengths (GeV)", xlim=0)
    by_energy.set(xlabel="true energy (GeV)", ylabel="median length after training (GeV)", ylim=0)
    by_energy.legend(frameon=False, loc="lower right")
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    START = time.perf_counter()
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--events", type=int, default=680_000, help="to train on")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--points", type=int, default=8, help="of a network's curve")
    parser.add_argument("--models", nargs="*", choices=JOBS, default=list(JOBS))
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--only", choices=["train", "plot"], help="the plot needs neither events nor a GPU")
    given = parser.parse_args()
    files = {name: given.folder / f"{name}.npz" for name in JOBS}
    if given.only != "plot":
        data = simulate(given.folder, given.events)
        sizes = {role: each.rows for role, each in data.items()}
        print(sizes, f"after {time.perf_counter() - START:.0f} s", flush=True)
        for name in (name for name in given.models if not files[name].exists()):
            measure(name, data, given)
    if given.only != "train":
        curves = {name: curve_of(file) for name, file in files.items() if file.exists()}
        print("| model | events seen | events a second | RMSE | coverage (%) | binned length |")
        for name, curve in curves.items():
            for each in curve["points"]:
                print(
                    f"| `{name}` | {each['seen']:,} | {curve['rate']:,.0f} | {each['rmse']:.0f} | "
                    f"{100 * each['coverage']:.1f} | {each['mean']:.0f} ± {each['mean_error']:.0f} |"
                )
        plot(curves).savefig(given.folder / "curve.png", dpi=130)
