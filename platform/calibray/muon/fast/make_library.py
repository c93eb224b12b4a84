"""Make the fast simulator's two data files with Geant4: `python -m calibray.muon.fast.make_library`."""

import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from calibray.muon.detector import Detector
from calibray.muon.fast import library
from calibray.muon.fast.library import BINS_PER_DECADE, ELECTRON_MASS, HADRON, KNOCK_ON, MUON
from calibray.muon.fast.make_losses import write_losses
from calibray.muon.files import rounded
from calibray.muon.geant4 import datasets

# The paper's cells, because Geant4's steps end at walls, and one uncut block gives showers too narrow a core.
# The block reaches the far side of the paper's detector from anywhere in its beam.
BLOCK = Detector(cells=(50, 48, 48), size_mm=(2032, 180, 180), field_tesla=library.FIELD_TESLA)
ORIGIN_MM = np.array([400.0, 0.0, 0.0])
NEUTRON = 2112
NEUTRON_ESCAPE_MM = 58.0
"""Neutrons scatter back from far away, so they end where they would leave the paper's detector."""
NAMES = (["e-"], ["e-"], ["e+"], ["gamma"], ["pi+", "pi-"])
VOXEL_MM = np.array([4.0, 0.5, 0.5])
"""Deposits within one such box become one spot."""

SCHEMA = pa.schema(
    {"particle": pa.int8(), "bin": pa.int8()}
    | dict.fromkeys("zxy", pa.list_(pa.int16()))
    | {"energy": pa.list_(pa.float32())}
)


def shower_count(particle: int, energy: float) -> int:
    """Small showers are cheap to store and used most often, so they get the most variety."""
    if particle == HADRON:
        return 6 if energy < 1 else 2
    return int(np.clip(12 * energy**-0.58, 16, 500))


def record_showers(world: Any, steps: list[tuple[float, ...]]) -> Iterator[dict[str, Any]]:
    random = np.random.default_rng(0)
    for particle in range(MUON):
        for index in range(library.energy_bins(particle)):
            low = library.LOWEST[particle] * 10 ** (index / BINS_PER_DECADE)
            count = shower_count(particle, low)
            for number in range(count):
                energy = low * 10 ** ((number + 0.5) / count / BINS_PER_DECADE)
                # A knock-on electron leaves at the angle that two-body kinematics gives it.
                cosine = math.sqrt(energy / (energy + 2 * ELECTRON_MASS)) if particle == KNOCK_ON else 1.0
                sine, azimuth = math.sqrt(1 - cosine**2), random.uniform(0, 2 * math.pi)
                direction = (cosine, sine * math.cos(azimuth), sine * math.sin(azimuth))
                origin = ORIGIN_MM + BLOCK.cell_size_mm * random.uniform(-0.5, 0.5, 3)
                name, seeds = NAMES[particle][number % len(NAMES[particle])], random.integers(1, 2**31, 4)
                steps.clear()
                world.shoot(name, energy, tuple(origin), seeds.tolist(), direction)
                recorded = np.array(steps).reshape(-1, 8)
                origin[0] -= BLOCK.size_mm[0] / 2
                if particle == HADRON:
                    # The shower of a photonuclear interaction starts at a nucleus, as a pion's does.
                    flight = int(recorded[:, 7].sum())
                    origin, recorded = recorded[flight - 1, 3:6], recorded[flight:]
                spots = to_spots(recorded[:, :3] - origin, recorded[:, 3:6] - origin, recorded[:, 6])
                yield {"particle": particle, "bin": index} | spots


def to_spots(start: NDArray[Any], end: NDArray[Any], energy: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Cut steps into pieces of at most two voxels, and merge each voxel's pieces at their centroid."""
    pieces = np.maximum(np.ceil(np.linalg.norm((end - start) / VOXEL_MM, axis=1) / 2), 1).astype(int)
    step = np.repeat(np.arange(len(pieces)), pieces)
    along = (np.arange(len(step)) - (np.cumsum(pieces) - pieces)[step] + 0.5) / pieces[step]
    position, share = start[step] + along[:, None] * (end - start)[step], (energy / pieces)[step]
    _, voxel = np.unique(np.round(position / VOXEL_MM).astype(int), axis=0, return_inverse=True)
    total = np.bincount(voxel, share)
    units = {"z": library.ALONG_MM, "x": library.ACROSS_MM, "y": library.ACROSS_MM}
    return {
        name: np.round(np.bincount(voxel, share * coordinate) / total / unit).astype(np.int16)
        for (name, unit), coordinate in zip(units.items(), position.T, strict=True)
    } | {"energy": rounded(total.astype(np.float32))}


def main() -> None:
    os.environ.update(datasets.environment())
    import geant4_pybind as g4

    from calibray.muon.geant4.world import World

    steps: list[tuple[float, ...]] = []

    class Recorder(g4.G4UserSteppingAction):
        def UserSteppingAction(self, step: g4.G4Step) -> None:
            track, end = step.GetTrack(), step.GetPostStepPoint().GetPosition()
            if (
                track.GetDefinition().GetPDGEncoding() == NEUTRON
                and max(abs(end.x), abs(end.y)) > NEUTRON_ESCAPE_MM
            ):
                track.SetTrackStatus(g4.G4TrackStatus.fStopAndKill)
            if energy := step.GetTotalEnergyDeposit():
                # A neutral particle leaves its energy where its step ends.
                start = step.GetPreStepPoint().GetPosition() if track.GetDefinition().GetPDGCharge() else end
                is_primary = track.GetTrackID() == 1
                steps.append((start.z, start.x, start.y, end.z, end.x, end.y, energy / g4.GeV, is_primary))

    world = World(BLOCK, lambda: [Recorder()])
    pq.write_table(
        pa.Table.from_pylist(list(record_showers(world, steps)), SCHEMA),
        library.SHOWERS_FILE,
        compression="zstd",
        compression_level=15,
        use_dictionary=["x.list.element", "y.list.element"],
        column_encoding={"z.list.element": "DELTA_BINARY_PACKED", "energy.list.element": "BYTE_STREAM_SPLIT"},
    )
    write_losses(g4)
    os._exit(0)


if __name__ == "__main__":
    main()
