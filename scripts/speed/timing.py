"""Runs programs in alternation, and compares their CPU time and memory."""

import os
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Cost:
    cpu_s: float
    memory_mib: float
    output: str


def measure(command: list[str], folder: Path) -> Cost:
    """User and system time over all threads, and peak memory."""
    log, errors = folder / "output.txt", folder / "errors.txt"
    with log.open("w") as output, errors.open("w") as error:
        process = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=error)
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{' '.join(command)} failed:\n{errors.read_text()}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, log.read_text())


def alternate(commands: list[list[str]], folder: Path, rounds: int) -> list[Cost]:
    """Each command's median cost."""
    runs = [[measure(command, folder) for command in commands] for _ in range(rounds)]
    return [
        Cost(statistics.median(run.cpu_s for run in own), max(run.memory_mib for run in own), own[0].output)
        for own in zip(*runs, strict=True)
    ]


def compare(name: str, ours: list[str], theirs: list[str] | None, folder: Path, rounds: int) -> list[Cost]:
    costs = alternate([ours, theirs] if theirs else [ours], folder, rounds)
    line = f"{name:22} {costs[0].cpu_s:6.2f} s {costs[0].memory_mib:5.0f} MiB"
    if theirs:
        speed, memory = costs[1].cpu_s / costs[0].cpu_s, costs[0].memory_mib / costs[1].memory_mib
        line += f"; the peer {costs[1].cpu_s:6.2f} s {costs[1].memory_mib:5.0f} MiB"
        line += f"; {speed:.2f} times as fast, in {memory:.3f} of its memory"
    print(line, flush=True)
    return costs
