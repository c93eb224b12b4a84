"""Simulate muons with Geant4, in a process of its own.

Geant4 takes one geometry for the life of a process, and aborts on errors. A child process lets a reused
worker take any detector, and turns a crash into a message.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence

import numpy as np

from calibray.errors import CalibrayError, InputError
from calibray.muon.beam import Muon
from calibray.muon.detector import Detector
from calibray.muon.events import Deposits
from calibray.muon.geant4 import datasets, worker

NAME = "Geant4 11.4 FTFP_BERT"


def check(detector: Detector) -> None:
    """Refuse at once what would fail later: no Geant4, no data, or an unknown material."""
    list(simulate([], detector))


def simulate(muons: Sequence[Muon], detector: Detector) -> Iterator[Deposits]:
    """Each muon's deposits. Geant4 is seeded anew for each, from the muon's own stream."""
    shots = [
        worker.Shot(
            energy=m.energy,
            start=m.start,
            slopes=m.slopes,
            charge=m.charge,
            field_tesla=detector.field_tesla * m.conditions.field_scale,
            seeds=m.stream.integers(1, 2**31, 4).tolist(),
        )
        for m in muons
    ]
    command, environment = [sys.executable, "-m", worker.__name__], os.environ | datasets.environment()
    with tempfile.TemporaryFile("w+") as order, tempfile.TemporaryFile("w+", errors="replace") as log:
        order.write(worker.Order(detector=detector, shots=shots).model_dump_json())
        order.seek(0)
        with subprocess.Popen(
            command, stdin=order, stdout=subprocess.PIPE, stderr=log, env=environment
        ) as child:
            for line in child.stdout or ():
                if line.endswith(b"\n"):
                    hits = worker.Hits.model_validate_json(line)
                    yield Deposits(np.array(hits.cell, np.int32), np.array(hits.deposit, np.float32))
        if child.returncode == worker.UNKNOWN_MATERIAL:
            raise InputError(f"material: Geant4's NIST table has no G4_{detector.material}")
        if child.returncode:
            log.seek(0)
            raise CalibrayError(f"Geant4 ended with status {child.returncode}:\n{log.read()[-1500:]}")
