"""One simulation."""

import difflib
import json
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from . import _program
from ._errors import InputError, ResultWarning
from ._files import output_folder, read_table
from ._policies import Policies
from ._program import PathLike
from ._scenario import Scenario


class RunResult(Mapping[str, Any]):
    """What `run` returns: result.json, read by dotted path as in `result["workload.latency.read.p99_s"]`."""

    timeline: pd.DataFrame
    """A row for each interval of simulated time."""
    instances: pd.DataFrame
    """A row for each instance of each layer."""
    warnings: list[str]
    """The figures that are likely to mislead."""

    def __init__(self, fields: dict[str, Any], folder: Path, has_latencies: bool = False) -> None:
        self._fields = fields
        self._by_path = dict(_paths(fields, ""))
        self.warnings = fields["warnings"]
        self.timeline = read_table(folder / "timeline.csv")
        self.instances = read_table(folder / "instances.csv")
        # The folder may hold a file of the user's by that name.
        has_sample = self["scenario.request_samples"] and (folder / "requests.csv").exists()
        self._requests = read_table(folder / "requests.csv") if has_sample else None
        self._latencies = read_table(folder / "latencies.csv") if has_latencies else None

    @property
    def latencies(self) -> pd.DataFrame:
        """A row for each measured request."""
        if self._latencies is None:
            raise InputError("the latencies were not kept: run with latencies=True")
        return self._latencies

    @property
    def requests(self) -> pd.DataFrame:
        """A sample of the requests that devices received. The scenario's `request_samples` asks for it."""
        if self._requests is None:
            raise InputError("no requests were sampled: set `request_samples` in a scenario whose devices get some")
        return self._requests

    def interval(self, path: str) -> tuple[float, float]:
        """The 95% interval of a headline figure of a long run, as in `result.interval("flash_lifetime_years")`."""
        if self["long_run"] is None:
            raise InputError("only a long run has intervals: leave out `warmup`")
        low, high = self[f"long_run.intervals.{path}"]
        return low, high

    def __getitem__(self, path: str) -> Any:
        if path not in self._by_path:
            nearest = difflib.get_close_matches(str(path), self._by_path, n=1)
            raise KeyError(f"the result has no field {path}" + "".join(f"; the nearest is {name}" for name in nearest))
        return self._by_path[path]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"<RunResult of {self['workload.requests']:,} requests on {' > '.join(self['layers'])}>"


def _paths(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    # Paths are joined rather than split, since an activity's name may hold a dot.
    for name, value in table.items():
        yield prefix + name, value
        if isinstance(value, dict):
            yield from _paths(value, f"{prefix}{name}.")


def run(
    scenario: PathLike | Mapping[str, Any],
    settings: Mapping[str, Any] | None = None,
    *,
    out: PathLike | None = None,
    latencies: bool = False,
    program: PathLike | None = None,
) -> RunResult:
    """Simulates one scenario. Each of its warnings is issued as a `ResultWarning`.

    Args:
        scenario: A TOML file, or a dict of the same shape whose paths are relative to the working directory.
        settings: Overrides by dotted path, such as `{"layers.cache.size": "4 GiB"}`. Here and in a dict, a
            policy can be a class of your own, or an instance of one.
        out: A folder in which to keep result.json, the tables and report.html.
        latencies: Whether to keep every request's latency, for the result's `latencies`.
        program: Another build of the program. Left out, it is STACKSIM or else the one installed with the package.

    Raises:
        InputError: The scenario or its trace is wrong.
        RunError: The run could not finish.
    """
    policies = Policies()
    source = Scenario.of(policies.named(scenario), policies.named(settings))
    with source.arguments() as arguments, output_folder(out) as folder, policies.command(program) as (path, first):
        options = ["--json", f"--out={folder}", *(["--latencies"] if latencies else [])]
        result = RunResult(json.loads(_program.call(path, [*first, "run", *arguments, *options])), folder, latencies)
    for message in result.warnings:
        warnings.warn(message, ResultWarning, stacklevel=2)
    return result
