"""The track network: convolutions along z over an event in the frame of its track.

It measures the two things that tell a muon's energy. The mean of its layers' states is a learnt spectrum of
the deposits. And each layer says where in its cell the track lies, and how surely, from which a weighted
least-squares fit inside the network takes the bend, and the slope if the beam is not parallel. The
posterior's logarithm is a smooth function of the spectrum and the bend, plus the log likelihood of that bend.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from calibray.muon.beam import MRAD, START_MM
from calibray.muon.detector import Detector
from calibray.muon.networks import frame
from calibray.muon.networks.direction import Direction
from calibray.muon.networks.geometry import EqualLayers, Geometry, UnequalLayers
from calibray.training.networks.heads import DensityHead
from calibray.training.networks.network import Network

BUMPS = 24
SUMMARY_WIDTH = 128
# Multiple scattering's deflection times the energy after a metre of lead tungstate. It grows as depth^1.5.
SCATTERING_MM_GEV = 100.0


class AlongZ(nn.Module):
    """A convolution over three layers, `spacing` apart, of `(events, layers, channels)`."""

    def __init__(self, inputs: int, outputs: int, spacing: int = 1) -> None:
        super().__init__()
        self.linear, self.spacing = nn.Linear(3 * inputs, outputs), spacing

    def forward(self, state: Tensor) -> Tensor:
        """Only two-dimensional convolutions take channels last, which spares every copy."""
        image, kernel = state.unsqueeze(1), self.linear.weight.unflatten(1, (1, 3, -1))
        padding, dilation = (0, self.spacing), (1, self.spacing)
        found = F.conv2d(image.movedim(3, 1), kernel.movedim(3, 1), self.linear.bias, 1, padding, dilation)
        return found.movedim(1, 3).squeeze(1)


@dataclass(frozen=True)
class Parabola:
    """The fit of x = a + slope · depth + bend · depth², in mm, with the depth running from 0 to 1.

    The slope has a Gaussian prior about 0, of standard deviation `slope_error`.

    Attributes:
        path, variance: the fitted x and its variance, `(events, layers)`.
        bend, information: the bend and the inverse of its variance, `(events, 1)`.
    """

    path: Tensor
    variance: Tensor
    bend: Tensor
    information: Tensor

    @staticmethod
    def fit(
        depth: Tensor, x: Tensor, log_weight: Tensor, slope_error: float = 0, counts: Tensor | float = 1
    ) -> "Parabola":
        """A layer that `counts` for 0 takes no part."""
        weight = counts * log_weight.clamp(-8, 6).exp()
        total = weight.sum(1, keepdim=True)
        square = depth**2 - (weight * depth**2).sum(1, keepdim=True) / total
        line, variance, curve = (weight * x).sum(1, keepdim=True) / total, 1 / total, square
        rest = x - line
        if slope_error:
            # The best straight line comes first. The bend is fitted to what of depth² no line can follow.
            along = depth - (weight * depth).sum(1, keepdim=True) / total
            lever = along / ((weight * along**2).sum(1, keepdim=True) + slope_error**-2)
            line = line + lever * (weight * along * rest).sum(1, keepdim=True)
            curve = square - lever * (weight * along * square).sum(1, keepdim=True)
            variance = variance + lever * along
        # The constant is a weak prior on the bend, which keeps the fit finite with a single layer.
        information = (weight * (square * curve)).sum(1, keepdim=True) + 0.005
        bend = (weight * curve * rest).sum(1, keepdim=True) / information
        return Parabola(line + bend * curve, variance + curve**2 / information, bend, information)


class TrackNetwork(Network):
    is_static = True
    depth: Tensor
    bumps: Tensor
    per_gev: Tensor

    def __init__(
        self,
        detector: Detector,
        head: DensityHead,
        width: int,
        blocks: int,
        direction: Direction | None = None,
    ) -> None:
        super().__init__(head)
        self.slope_error = MRAD * direction.error_mrad * (detector.size_mm[0] - START_MM) if direction else 0
        self.cell_mm, self.bend_mm_gev = detector.cell_size_mm[1], abs(frame.bend_mm_gev(detector))
        self.scattering_mm_gev = SCATTERING_MM_GEV * (detector.size_mm[0] / 1000) ** 1.5
        self.register_buffer("depth", torch.tensor(frame.depths(detector)).float())
        self.register_buffer("per_gev", 1 / head.knots.clamp(min=1).float())
        # The network weighs a few smooth bumps, not the knots themselves, so the density is smooth.
        distance = torch.linspace(0, BUMPS - 1, head.width) - torch.arange(BUMPS)[:, None]
        self.register_buffer("bumps", 3 * torch.softmax(-(distance**2) / 2, 0))
        self.reads_geometry = bool(detector.sections)
        self.stem = AlongZ(frame.DRIFT + 3 + UnequalLayers.INPUTS * self.reads_geometry, width)
        self.blocks = nn.ModuleList(AlongZ(width, width, 1 + block % 2) for block in range(blocks))
        self.place, self.replace = nn.Linear(width, 2), nn.Linear(width, 2)
        self.from_state, self.from_fit = nn.Linear(width, width), nn.Linear(3, width)
        self.summary = nn.Sequential(
            nn.Linear(width + frame.COUNT + 3, SUMMARY_WIDTH),
            nn.SiLU(),
            nn.Linear(SUMMARY_WIDTH, SUMMARY_WIDTH),
            nn.SiLU(),
            nn.Linear(SUMMARY_WIDTH, BUMPS + 1),
        )
        for layer in (self.place, self.replace):
            nn.init.zeros_(layer.weight)

    def outputs(self, *tensors: Tensor) -> Tensor:
        return self._read(*self._parts(*tensors))[0]

    def losses(self, theta: Tensor, *tensors: Tensor) -> Tensor:
        """Where a simulation's true path is given, training also teaches each fit to follow it."""
        layers, geometry = self._parts(*tensors)
        logits, fits = self._read(layers, geometry)
        losses, truth = (
            self.head.loss(logits, theta),
            self.cell_mm * (layers[..., frame.TRUTH] - _line(layers)),
        )
        is_known = truth[:, 0].isfinite()
        # The true path leaves out scattering, of which a parabola follows about this share.
        scattering = 0.6 * self.scattering_mm_gev / theta.float() * geometry.depth**1.5
        misses = (_student(fit.path - truth.nan_to_num(), fit.variance + scattering**2) for fit in fits)
        return losses - is_known * geometry.mean(torch.stack(list(misses), 2)).mean(1)

    def _parts(self, layers: Tensor) -> tuple[Tensor, Geometry]:
        if not self.reads_geometry:
            return layers, EqualLayers(self.depth)
        return layers[..., : -frame.GEOMETRY], UnequalLayers(*layers[..., -frame.GEOMETRY :].unbind(2))

    def _read(self, layers: Tensor, geometry: Geometry) -> tuple[Tensor, list[Parabola]]:
        """The log density at the knots, up to a constant, and the fits of the track."""
        energies, counts, centroid, drift, _ = layers.tensor_split(
            [frame.COUNT, frame.CENTROID, frame.DRIFT, frame.TRUTH], 2
        )
        steps, depth = 3 * geometry.steps(drift), geometry.depth[..., None].expand_as(drift)
        crossings = F.pad(steps, (0, 0, 1, 0)), F.pad(steps, (0, 0, 0, 1))
        inputs = [energies / 2 + 1.5, counts / 2 - 1.5, 3 * centroid, *crossings, 2 * depth - 1]
        state = geometry.masked(torch.cat(inputs + geometry.inputs, 2))
        with self.reduced_precision():
            state = geometry.masked(F.silu(self.stem(state)))
            for block in self.blocks:
                state = state + geometry.masked(F.silu(block(state)))
            guess, spectrum = self.place(state).float(), geometry.mean(state).float()
        # The fits are of the track's distance from the line that it is expected to start along.
        drift = drift[..., 0] - _line(layers)
        place = self.cell_mm * (drift + geometry.width * centroid[..., 0])
        first = self._fit(place, guess, geometry)
        # Knowing roughly where the track lies in its cell, each layer can say better what its deposits imply.
        offset = 4 * (first.path / self.cell_mm - drift) / geometry.width
        context = torch.stack([offset.tanh(), offset.abs().clamp(max=3), first.variance.log() / 2 + 1], 2)
        with self.reduced_precision():
            correction = self.replace(F.silu(self.from_state(state) + self.from_fit(context))).float()
        second = self._fit(first.path, correction, geometry)
        bend = [torch.asinh(2 * second.bend), (second.bend**2 + 0.01).log() / 2, second.information.log() / 2]
        whole = [2 * spectrum, geometry.mean(energies.exp()).log() / 2, *bend]
        weights, spread = self.summary(torch.cat(whole, 1)).split(BUMPS, 1)
        return weights @ self.bumps + self._bend_likelihood(second, spread), [first, second]

    def _fit(self, x: Tensor, correction: Tensor, geometry: Geometry) -> Parabola:
        """Corrections are in quarters of a cell, and so are the errors that the weights imply."""
        shift, sureness = correction.unbind(2)
        unit = self.cell_mm / 4 * geometry.width
        log_weight = sureness - 1 - 2 * unit.log()
        return Parabola.fit(geometry.depth, x + unit * shift, log_weight, self.slope_error, geometry.counts)

    def _bend_likelihood(self, fit: Parabola, spread: Tensor) -> Tensor:
        """At each knot, for a muon of either charge. `spread` scales the fit's own error."""
        expected = self.bend_mm_gev * self.per_gev
        variance = spread.clamp(-4, 8).exp() / fit.information + (self.scattering_mm_gev * self.per_gev) ** 2
        return torch.logaddexp(
            _student(fit.bend - expected, variance), _student(fit.bend + expected, variance)
        )


def _line(layers: Tensor) -> Tensor | float:
    return layers[..., frame.LINE] if layers.shape[2] > frame.LINE else 0.0


def _student(miss: Tensor, variance: Tensor, freedom: float = 6) -> Tensor:
    """The log density of Student's t, up to a constant: its tails forgive a track that was found wrongly."""
    return -(freedom + 1) / 2 * torch.log1p(miss**2 / (freedom * variance)) - variance.log() / 2
