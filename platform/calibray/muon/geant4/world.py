"""The detector inside Geant4. Importing this loads Geant4, which allows one detector per process."""

import os
import sys
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from calibray.muon.beam import MARGIN_MM
from calibray.muon.detector import Detector
from calibray.muon.geant4.datasets import home

# Without this variable, importing the binding offers a download, and under CI starts one unasked.
os.environ.setdefault("GEANT4_DATA_DIR", str(home()))

import geant4_pybind as g4

# A particle can spiral in the field outside the crystal for many minutes of computing.
MAX_TRACK_MM = 10_000.0


class Calorimeter(g4.G4VUserDetectorConstruction):
    """The block in a vacuum, sliced along z, x and y, with the energy in each cell scored in C++."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = detector
        materials = g4.G4NistManager.Instance()
        self.vacuum = materials.FindOrBuildMaterial("G4_Galactic")
        self.material = materials.FindOrBuildMaterial(f"G4_{detector.material}")

    def Construct(self) -> g4.G4VPhysicalVolume:
        half = [length / 2 for length in self.detector.size_mm]
        world = self._volume("world", [length + MARGIN_MM for length in half], self.vacuum)
        volume = self._volume("block", half, self.material)
        g4.G4PVPlacement(None, g4.G4ThreeVector(), volume, "block", world, False, 0)
        for axis, direction in enumerate((g4.kZAxis, g4.kXAxis, g4.kYAxis)):
            count, width = self.detector.cells[axis], self.detector.cell_size_mm[axis]
            half[axis] = width / 2
            inner = self._volume(f"slice{axis}", half, self.material)
            g4.G4PVReplica(f"slice{axis}", inner, volume, direction, count, width)
            volume = inner
        self.cell = volume
        return g4.G4PVPlacement(None, g4.G4ThreeVector(), world, "world", None, False, 0)

    def ConstructSDandField(self) -> None:
        self.scorer = g4.G4MultiFunctionalDetector("cells")
        self.scorer.RegisterPrimitive(g4.G4PSEnergyDeposit3D("energy", *self.detector.cells, 2, 1, 0))
        g4.G4SDManager.GetSDMpointer().AddNewDetector(self.scorer)
        self.cell.SetSensitiveDetector(self.scorer)
        self.field = g4.G4GlobalMagFieldMessenger(
            g4.G4ThreeVector(0, self.detector.field_tesla * g4.tesla, 0)
        )

    def _volume(self, name: str, half: list[float], material: g4.G4Material) -> g4.G4LogicalVolume:
        z, x, y = half
        volume = g4.G4LogicalVolume(g4.G4Box(name, x, y, z), material, name)
        volume.SetUserLimits(g4.G4UserLimits(sys.float_info.max, MAX_TRACK_MM))
        return volume


class Gun(g4.G4VUserPrimaryGeneratorAction):
    def __init__(self) -> None:
        super().__init__()
        self.gun = g4.G4ParticleGun(1)

    def GeneratePrimaries(self, event: g4.G4Event) -> None:
        self.gun.GeneratePrimaryVertex(event)


class EventAction(g4.G4UserEventAction):
    """Keeps the last event's non-empty cells, in GeV."""

    cell: NDArray[np.int32]
    deposit: NDArray[np.float32]

    def EndOfEventAction(self, event: g4.G4Event) -> None:
        hits = sorted((cell, energy) for cell, energy in event.GetHCofThisEvent().GetHC(0) if energy > 0)
        self.cell = np.array([cell for cell, _ in hits], np.int32)
        self.deposit = np.array([energy / g4.GeV for _, energy in hits], np.float32)


class Actions(g4.G4VUserActionInitialization):
    def __init__(self, build: Callable[[], list[object]]) -> None:
        super().__init__()
        self.build = build

    def Build(self) -> None:
        for action in self.build():
            self.SetUserAction(action)


class World:
    """Geant4 with FTFP_BERT and its default cuts, ready to shoot particles into a detector."""

    def __init__(self, detector: Detector, actions: Callable[[], list[object]] = list) -> None:
        self.detector, self.field_tesla = detector, detector.field_tesla
        self.calorimeter = Calorimeter(detector)
        self.manager = g4.G4RunManagerFactory.CreateRunManager(g4.G4RunManagerType.Serial)
        self.manager.SetUserInitialization(self.calorimeter)
        physics = g4.FTFP_BERT()
        physics.RegisterPhysics(g4.G4StepLimiterPhysics())
        self.manager.SetUserInitialization(physics)
        self.source, self.readout = Gun(), EventAction()
        self.manager.SetUserInitialization(Actions(lambda: [self.source, self.readout, *actions()]))
        self.manager.Initialize()

    def set_field(self, tesla: float) -> None:
        if tesla != self.field_tesla:
            self.calorimeter.field.SetFieldValue(g4.G4ThreeVector(0, tesla * g4.tesla, 0))
            self.field_tesla = tesla

    def shoot(
        self,
        particle: str,
        energy: float,
        position: tuple[float, float, float],
        seeds: list[int],
        direction: tuple[float, float, float] = (1.0, 0.0, 0.0),
    ) -> EventAction:
        """Simulate one particle of this kinetic energy in GeV. Triples are the detector's z, x and y."""
        gun = self.source.gun
        gun.SetParticleDefinition(g4.G4ParticleTable.GetParticleTable().FindParticle(particle))
        gun.SetParticleEnergy(energy * g4.GeV)
        gun.SetParticlePosition(g4.G4ThreeVector(*position[1:], position[0] - self.detector.size_mm[0] / 2))
        gun.SetParticleMomentumDirection(g4.G4ThreeVector(*direction[1:], direction[0]))
        g4.G4Random.setTheSeeds([*seeds, 0], len(seeds))
        self.manager.BeamOn(1)
        return self.readout
