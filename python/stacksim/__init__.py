"""Runs the stacksim storage simulator, and gives its results as pandas frames."""

import importlib
from typing import TYPE_CHECKING

from ._errors import Error, InputError, ResultWarning, RunError

if TYPE_CHECKING:
    from ._run import RunResult, run
    from ._sweep import SweepResult, sweep

__all__ = ["Error", "InputError", "ResultWarning", "RunError", "RunResult", "SweepResult", "run", "sweep"]

_MODULES = {"RunResult": "._run", "run": "._run", "SweepResult": "._sweep", "sweep": "._sweep"}


def __getattr__(name: str) -> object:
    # The installed command starts from this package too, and must not wait for pandas.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
