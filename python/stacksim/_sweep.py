"""Many simulations."""

import json
import os
import threading
import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from . import _program
from ._errors import InputError, ResultWarning
from ._files import output_folder, read_table
from ._policies import Policies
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
    answer: str
    """The recommendation, in a sentence or two."""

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
    policies = Policies()
    source = Scenario.of(policies.named(scenario), policies.named(settings))
    if client is not None and policies.by_name:
        raise InputError("policies in Python run on this machine only: leave out client=")
    with output_folder(out) as folder:
        if client is None:
            with source.arguments() as arguments, policies.command(program) as (path, first):
                command = [*first, "sweep", *arguments, "--json", f"--out={folder}"]
                if policies.by_name and not source.searches():
                    _run_shards(path, command, jobs or os.cpu_count() or 1)
                jobs = 1 if policies.by_name else jobs
                limit = [] if jobs is None else [f"--jobs={jobs}"]
                printed = _program.call(path, [*command, *limit], allow_failed_points=True)
        else:
            from . import _cluster  # Dask is optional.

            printed = _cluster.sweep(client, source, folder, program)
        results, summary = read_table(folder / "results.csv"), read_table(folder / "summary.csv")
    report = json.loads(printed)
    # A search leaves out the points that it has ruled out.
    tried = results[results["status"] != "not run"]
    result = SweepResult(results, summary, _failure_warnings(tried) + report["warnings"], report.get("answer", ""))
    for message in result.warnings:
        warnings.warn(message, ResultWarning, stacklevel=2)
    return result


def _run_shards(program: Path, command: list[str], count: int) -> None:
    """One process runs one policy at a time, so each core gets a process."""
    should_stop = threading.Event()

    def run(shard: int) -> None:
        arguments = [*command, "--jobs=1", f"--shard={shard}/{count}"]
        _program.call(program, arguments, allow_failed_points=True, should_stop=should_stop.is_set)

    with ThreadPoolExecutor(count) as pool:
        try:
            for shard in as_completed([pool.submit(run, shard + 1) for shard in range(count)]):
                shard.result()
        finally:
            should_stop.set()


def _failure_warnings(results: pd.DataFrame) -> list[str]:
    errors = [status for status in results["status"] if status != "ok"]
    if not errors:
        return []
    return [f"{len(errors)} of {len(results)} points failed; the column `status` says why. The first: {errors[0]}"]
