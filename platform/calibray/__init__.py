"""Confidence sets with correct coverage at every parameter value, from any model's predictions.

Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "CalibrayError": "errors",
    "InputError": "errors",
    "Waldo": "inference.waldo",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'calibray' has no attribute {name!r}")
    return getattr(import_module(f"calibray.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
