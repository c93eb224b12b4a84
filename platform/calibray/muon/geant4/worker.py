"""The program that runs Geant4: an order on standard input, one line of JSON an event on standard output."""

import os
import sys

from pydantic import BaseModel

from calibray.muon.beam import START_MM
from calibray.muon.detector import Detector

UNKNOWN_MATERIAL = 3


class Shot(BaseModel):
    energy: float
    start: tuple[float, float]
    slopes: tuple[float, float]
    charge: int
    field_tesla: float
    seeds: list[int]


class Order(BaseModel):
    detector: Detector
    shots: list[Shot]


class Hits(BaseModel):
    cell: list[int]
    deposit: list[float]


def main() -> None:
    order = Order.model_validate_json(sys.stdin.read())
    # Geant4 talks on standard output, so that goes to the log. If the parent dies, the next write ends us.
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    from calibray.muon.geant4.world import Calorimeter, World

    if Calorimeter(order.detector).material is None:
        sys.exit(UNKNOWN_MATERIAL)
    world = World(order.detector)
    for shot in order.shots:
        particle = "mu+" if shot.charge > 0 else "mu-"
        world.set_field(shot.field_tesla)
        readout = world.shoot(particle, shot.energy, (START_MM, *shot.start), shot.seeds, (1, *shot.slopes))
        hits = Hits(cell=readout.cell.tolist(), deposit=readout.deposit.tolist())
        print(hits.model_dump_json(), file=results, flush=True)
    # Geant4's destructors and Python's disagree about who owns what.
    os._exit(0)


if __name__ == "__main__":
    main()
