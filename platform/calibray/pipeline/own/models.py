"""The models of a user's problem, with or without settings."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import or_
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from calibray.errors import InputError, naming
from calibray.inference.parameters import Parameter
from calibray.pipeline.tasks import Model
from calibray.storage.columns import to_column
from calibray.storage.event_lists import EventLists
from calibray.training.regressors.learners import BoostedTrees, RegressionLearner
from calibray.training.scales import Scales
from calibray.training.settings import BoostingSettings, Settings, TrainingSettings

if TYPE_CHECKING:
    from torch import nn

    from calibray.training.networks.heads import Head
    from calibray.training.networks.network import Network


@dataclass(frozen=True)
class Module:
    """A user's PyTorch module. calibray adds the last linear layer and the loss.

    Attributes:
        build: makes a new module, which maps float32 observations `(n, ...)` to `(n, features)`.
        components: learn the posterior, as a mixture of this many Gaussians. Without it, learn the mean.
    """

    build: Callable[[], nn.Module]
    features: int
    components: int | None = None

    def network(self, parameters: Sequence[Parameter]) -> Network:
        from calibray.training.networks.network import ModuleNetwork

        return ModuleNetwork(self.build(), self.features, self._head(parameters))

    def _head(self, parameters: Sequence[Parameter]) -> Head:
        from calibray.training.networks.heads import MeanHead, MixtureHead

        bounds, scales = [parameter.bounds for parameter in parameters], Scales.of(parameters)
        if self.components is None:
            return MeanHead(bounds, scales)
        return MixtureHead(bounds, self.components, scales)


@dataclass(frozen=True)
class SetModule(Module):
    """A user's PyTorch module for one event. calibray pools it over an observation's events, however many.

    Attributes:
        build: makes a new module, which maps float32 events `(m, d)` to `(m, features)`.
        context: how many numbers each observation has beside its events.
    """

    context: int = 0

    def network(self, parameters: Sequence[Parameter]) -> Network:
        from calibray.training.networks.pooling import SetNetwork

        return SetNetwork(self.build(), self.features, self.context, self._head(parameters))


OwnModel = RegressionLearner | Module | Settings
"""Settings stand for a model through their method `model()`, and may have an `encode` for its inputs."""


def check_model(name: str, model: object) -> None:
    if not name.isidentifier():
        raise InputError(f"the model name {name!r} may hold only letters, digits and underscores")
    has_method = isinstance(model, Settings) and callable(getattr(model, "model", None))
    if not has_method and not isinstance(model, RegressionLearner | Module):
        raise InputError(
            f"model {name} must be a calibray.Estimator, BoostedTrees, Module or SetModule, "
            "or calibray.Settings whose method `model` returns one"
        )


def settings_of(model: OwnModel) -> Settings:
    if isinstance(model, BoostedTrees):
        return model.settings
    return model if isinstance(model, Settings) else Settings()


def with_settings(model: OwnModel, settings: Settings) -> OwnModel:
    if isinstance(model, BoostedTrees):
        return replace(model, settings=cast(BoostingSettings, settings))
    return settings if isinstance(model, Settings) else model


Lists = Literal["never", "if ragged", "always"]
"""When a problem's observations are taken as lists of events."""


def lists_for(models: Collection[Any], has_auxiliary: bool) -> Lists:
    """Lengths may differ if every model pools events or has an `encode`.

    Where they are all equal, an `encode` gets a plain array, unless auxiliary measurements would then pass
    for events.
    """
    encodes = [bool(getattr(each, "encode", None)) for each in models]
    pools = [isinstance(each.model() if hasattr(each, "model") else each, SetModule) for each in models]
    if not all(map(or_, encodes, pools)):
        return "never"
    return "always" if any(pools) and (has_auxiliary or not any(encodes)) else "if ragged"


def built(name: str, model: Any, parameters: Sequence[Parameter], training: TrainingSettings) -> Model:
    own: Any = None
    encoding: Any = None
    if isinstance(model, Settings):
        if own := getattr(model, "encode", None):
            # A method may read any of the model's settings.
            encoding = own if isinstance(own, Settings) else model
        if not isinstance(model := cast(Any, model).model(), RegressionLearner | Module):
            raise InputError(f"model {name}: its `model` must return an Estimator, BoostedTrees or a Module")
    encode: Callable[[Any], pa.Array] = partial(_encoded, name, own) if own else to_column
    if isinstance(model, SetModule):
        encode, encoding = partial(_encoded_events, name, own), (encoding, "events")
    if isinstance(model, RegressionLearner):
        return Model(encode, model, encoding, Scales.of(parameters))
    from calibray.training.networks.learner import NetworkLearner

    return Model(encode, NetworkLearner(partial(model.network, parameters), training), encoding)


def _encoded(name: str, encode: Callable[[Any], Any], observations: NDArray | EventLists) -> pa.Array:
    returned = encode(observations.copy())
    try:
        inputs = np.asarray(returned, np.float64)
    except (TypeError, ValueError):
        inputs = np.array(np.nan)
    if inputs.shape[:1] != (len(observations),) or not np.isfinite(inputs).all():
        raise InputError(
            f"model {name}: its `encode` must return a row of finite numbers for each observation"
        )
    return to_column(inputs[:, None] if inputs.ndim == 1 else inputs)


def _encoded_events(
    name: str, encode: Callable[[Any], Any] | None, observations: NDArray | EventLists
) -> pa.Array:
    with naming(f"model {name}"):
        lists = EventLists.of(encode(observations.copy()) if encode else observations)
        if len(lists) != len(observations) or not lists.is_finite().all():
            raise InputError("its `encode` must return a list of finite events for each observation")
    return lists.packed()
