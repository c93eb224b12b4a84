"""Confidence sets with correct coverage at every parameter value, from any model's predictions.

Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import Any

BUILT_IN_PROBLEMS = {"muons": "calibray.muon.problem:problem", "cicy": "calibray.cicy.problem:problem"}
"""A job names each by its key, in place of the `package.module:name` by which any problem is found."""

_MODULES = {
    "CalibrayError": "errors",
    "InputError": "errors",
    "Waldo": "inference.waldo",
    "load": "guards.verdicts",
    "Neyman": "inference.neyman",
    "MixtureDensity": "inference.statistics.posterior",
    "TabulatedDensity": "inference.statistics.posterior",
    "LikelihoodRatio": "inference.statistics.likelihood",
    "LogProbRatio": "inference.statistics.likelihood",
    "Prior": "inference.statistics.prior",
    "moments_of_draws": "inference.statistics.posterior",
    "moments_of_mixture": "inference.statistics.posterior",
    "plot_p_values": "reports.papers.curves",
    "plot_cls": "reports.papers.curves",
    "plot_contours": "reports.papers.regions",
    "plot_belt": "reports.papers.regions",
    "Diagnosis": "inference.diagnostics.diagnosis",
    "diagnose_intervals": "inference.diagnostics.intervals",
    "WaldoRegressor": "tables.estimator",
    "Parameter": "inference.parameters",
    "Normal": "inference.nuisance.constraints",
    "LogNormal": "inference.nuisance.constraints",
    "BoostedTrees": "training.regressors.learners",
    "Estimator": "training.regressors.learners",
    "Module": "pipeline.own.models",
    "SetModule": "pipeline.own.models",
    "EventLists": "storage.event_lists",
    "Settings": "training.settings",
    "Problem": "pipeline.own.problem",
    "run": "studies.interactive",
    "run_job": "studies.running",
    "predict": "pipeline.saved.prediction",
    "diagnose_at": "pipeline.saved.at_point",
    "load_model": "pipeline.saved.loaded_model",
    "Configuration": "cicy.configuration",
    "HodgeNumbers": "cicy.hodge",
    "hodge_numbers": "cicy.hodge",
    "hodge_table": "cicy.hodge",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'calibray' has no attribute {name!r}")
    return getattr(import_module(f"calibray.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
