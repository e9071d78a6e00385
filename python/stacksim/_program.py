"""Finds the program and calls it."""

import os
import signal
import subprocess
import sysconfig
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ._errors import InputError, RunError

PathLike = str | os.PathLike[str]

_WRONG_INPUT_STATUS = 2
_POLL_INTERVAL_S = 1
_STOP_GRACE_S = 3


def find(program: PathLike | None) -> Path:
    """The build that the caller or STACKSIM names, or else the one that was installed with this package."""
    named = program or os.environ.get("STACKSIM")
    path = Path(named).expanduser().absolute() if named else _installed()
    if not path.is_file():
        raise InputError(f"there is no program at {path}: install the package, or name a build in program= or STACKSIM")
    return path


def _installed() -> Path:
    # PATH may lead to another version, or to none in a notebook whose environment was never activated.
    user_paths = sysconfig.get_paths(sysconfig.get_preferred_scheme("user"))
    is_users = Path(__file__).resolve().is_relative_to(Path(user_paths["platlib"]).resolve())
    folder = (user_paths if is_users else sysconfig.get_paths())["scripts"]
    return Path(folder, "stacksim.exe" if os.name == "nt" else "stacksim")


def call(
    program: Path,
    arguments: Sequence[str],
    *,
    folder: Path | None = None,
    allow_failed_points: bool = False,
    should_stop: Callable[[], bool] = lambda: False,
) -> str:
    """Returns what the program printed. It does not outlive the call, however that ends."""
    try:
        process = subprocess.Popen(
            [program, *arguments],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            # A terminal's Ctrl-C must not reach it as well as ours: a second one gives up the results.
            process_group=0 if os.name == "posix" else None,
        )
    except OSError as error:
        raise InputError(f"cannot start {program}: {error}") from None
    with process:
        try:
            output, messages = _wait(process, should_stop)
        finally:
            _stop(process)
    # A sweep with failed points still prints its report. One that itself failed prints nothing.
    if process.returncode == 0 or (allow_failed_points and process.returncode == 1 and output):
        return output
    raise _error(process.returncode, messages)


def _wait(process: subprocess.Popen[str], should_stop: Callable[[], bool]) -> tuple[str, str]:
    while True:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=_POLL_INTERVAL_S)
        if should_stop():
            raise RunError("cancelled")


def _stop(process: subprocess.Popen[str]) -> None:
    try:
        if process.poll() is None and os.name == "posix":
            # Asked first, a sweep writes the tables of what has finished.
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_GRACE_S)
    finally:
        process.kill()
        process.wait()


def _error(status: int, messages: str) -> InputError | RunError:
    if status < 0:
        return RunError(f"the program was ended by signal {-status}, perhaps for want of memory\n{messages}".strip())
    # Warnings may come before the error.
    message = f"\n{messages}".split("\nerror: ", 1)[-1].strip() or f"the program ended with status {status}"
    return InputError(message) if status == _WRONG_INPUT_STATUS else RunError(message)
