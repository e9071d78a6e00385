"""Spreads a sweep's points over a Dask cluster. Results come back through Dask, so no folder need be shared."""

import json
import math
import os
import socket
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import Client, Event, KilledWorker, as_completed

from . import _program
from ._errors import Error, InputError, RunError
from ._program import PathLike
from ._scenario import Scenario

# Every task checks the whole sweep and decodes its trace, so a large sweep's points go in batches.
_MIN_TASKS = 256
_TASKS_PER_THREAD = 8


@dataclass(frozen=True)
class _Job:
    """What a worker needs besides its points."""

    scenario: Scenario
    program: Path | None
    working_folder: Path
    cancel_event_name: str


def sweep(client: Client, scenario: Scenario, folder: Path, program: PathLike | None) -> str:
    """Runs the points that `folder` lacks, writes its tables, and returns the report as JSON."""
    own_program = _program.find(program)
    with scenario.arguments() as arguments:
        command = ["sweep", *arguments, f"--out={folder}"]
        points = json.loads(_program.call(own_program, [*command, "--list", "--json"]))
        try:
            # A shard beyond the last point runs nothing, and writes sweep.json.
            _program.call(own_program, [*command, f"--shard={len(points) + 1}/{len(points) + 1}"])
        except InputError:
            # The study may name a field that only the missing points have. The final report decides.
            if not (folder / "sweep.json").exists():
                raise
    # Points with one key share a result, and one without a key cannot run.
    missing = {point["key"]: point["point"] for point in points if point["key"] and point["status"] != "ok"}
    job = _Job(scenario.portable(), own_program if program else None, Path.cwd(), f"stacksim-{uuid.uuid4().hex}")
    _distribute(client, job, sorted((number, key) for key, number in missing.items()), folder / "points")
    return _program.call(own_program, ["report", str(folder), "--json"])


def _distribute(client: Client, job: _Job, points: list[tuple[int, str]], folder: Path) -> None:
    tasks = max(_MIN_TASKS, _TASKS_PER_THREAD * sum(client.nthreads().values()))
    size = max(1, math.ceil(len(points) / tasks))
    batches = [dict(points[start : start + size]) for start in range(0, len(points), size)]
    futures = [client.submit(_run_points, job, batch, pure=False) for batch in batches]
    try:
        for future in as_completed(futures, loop=client.loop):
            for name, contents in future.result().items():
                _write_whole(folder / name, contents)
            future.release()
    except BaseException as error:
        # Dask cannot stop a task that has begun, so each watches this event. A cluster that is gone needs no stopping.
        with suppress(Exception):
            client.cancel(futures)
            Event(job.cancel_event_name, client).set()
        if isinstance(error, KilledWorker):
            raise RunError(f"workers kept dying on one point, perhaps for want of memory: {error}") from error
        raise


def _write_whole(path: Path, contents: bytes) -> None:
    # It has no extension, so the program does not count it as a result.
    partial = path.with_name(f".{uuid.uuid4().hex}")
    try:
        with partial.open("xb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise RunError(f"cannot write {path}: {error}") from None
    finally:
        partial.unlink(missing_ok=True)


def _run_points(job: _Job, keys: dict[int, str]) -> dict[str, bytes]:
    """On a worker: runs the points with these numbers, and returns their files by name."""
    try:
        with job.scenario.arguments() as arguments, TemporaryDirectory(prefix="stacksim-") as out:
            program, cancel_event = _program.find(job.program), Event(job.cancel_event_name)

            def call(option: str) -> str:
                return _program.call(
                    program,
                    ["sweep", *arguments, f"--points={','.join(map(str, keys))}", "--jobs=1", "--json", option],
                    folder=job.working_folder if job.working_folder.is_dir() else None,
                    allow_failed_points=True,
                    should_stop=cancel_event.is_set,
                )

            # Keys are checked before a run that may take hours, and after it in case a file changed meanwhile.
            _require_same_keys(keys, {point["key"] for point in json.loads(call("--list"))})
            # The tables of a few points may be refused, as for a field that only others have. Their files stand.
            with suppress(InputError):
                call(f"--out={out}")
            files = list(Path(out, "points").glob("*"))
            _require_same_keys(keys, {file.stem for file in files})
            return {file.name: file.read_bytes() for file in files}
    except Error as error:
        raise type(error)(f"on the worker at {socket.gethostname()}: {error}") from None


def _require_same_keys(expected: dict[int, str], found: set[str]) -> None:
    for number, key in expected.items():
        if key not in found:
            raise InputError(
                f"point {number} has another key than on the client, so its program or its trace differs. "
                "Install the same wheel on every machine, and put the same traces at the same paths"
            )
