"""Many simulations."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from . import _program
from ._errors import InputError, ResultWarning
from ._files import output_folder, read_table
from ._program import PathLike
from ._scenario import Scenario

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True, eq=False, repr=False)
class SweepResult:
    """What `sweep` returns."""

    results: pd.DataFrame
    """results.csv: a row for each point."""
    summary: pd.DataFrame
    """summary.csv: a row for each design, with its verdict."""
    warnings: list[str]
    """The figures that are likely to mislead, and the points that failed."""

    def __repr__(self) -> str:
        return f"<SweepResult of {len(self.results):,} points>"


def sweep(
    scenario: PathLike | Mapping[str, Any],
    settings: Mapping[str, Any] | None = None,
    *,
    out: PathLike | None = None,
    jobs: int | None = None,
    client: "Client | None" = None,
    program: PathLike | None = None,
) -> SweepResult:
    """Runs every point of a scenario's `sweep`. A point that fails is a row with its error in `status`, and a warning.

    Args:
        scenario: A TOML file, or a dict of the same shape whose paths are relative to the working directory.
        settings: Overrides by dotted path. `{"sweep.seed": [1, 2]}` adds an axis.
        out: A folder in which to keep the results and report.html. Given again, only what it lacks is run.
        jobs: The most points at once on this machine. Left out, one for each core.
        client: A Dask client, whose workers then run the points, one on each thread.
        program: Another build of the program. Left out, it is STACKSIM or else the one installed with the package.

    Raises:
        InputError: The scenario or its trace is wrong, or a worker's program or trace is not the same as here.
        RunError: The sweep itself could not finish.
    """
    if client is not None and jobs is not None:
        raise InputError("give jobs or client, not both: a cluster runs a point on each of its workers' threads")
    source = Scenario.of(scenario, settings)
    with output_folder(out) as folder:
        if client is None:
            with source.arguments() as arguments:
                limit = [] if jobs is None else [f"--jobs={jobs}"]
                command = ["sweep", *arguments, *limit, "--json", f"--out={folder}"]
                printed = _program.call(_program.find(program), command, allow_failed_points=True)
        else:
            from . import _cluster  # Dask is optional.

            printed = _cluster.sweep(client, source, folder, program)
        results, summary = read_table(folder / "results.csv"), read_table(folder / "summary.csv")
    result = SweepResult(results, summary, _failure_warnings(results) + json.loads(printed)["warnings"])
    for message in result.warnings:
        warnings.warn(message, ResultWarning, stacklevel=2)
    return result


def _failure_warnings(results: pd.DataFrame) -> list[str]:
    errors = [status for status in results["status"] if status != "ok"]
    if not errors:
        return []
    return [f"{len(errors)} of {len(results)} points failed; the column `status` says why. The first: {errors[0]}"]
