"""Runs the stacksim storage simulator, and gives its results as pandas frames."""

from ._errors import Error, InputError, ResultWarning, RunError
from ._run import RunResult, run
from ._sweep import SweepResult, sweep

__all__ = ["Error", "InputError", "ResultWarning", "RunError", "RunResult", "SweepResult", "run", "sweep"]
