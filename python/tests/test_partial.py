"""Ctrl-C that reaches the program itself."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from waiting import DEADLINE_S, wait_until

ENDLESS_REQUESTS = 10**11

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc to learn that the run has begun")


def is_catching_interrupt(pid):
    caught = re.search(r"^SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)[1]
    return int(caught, 16) >> (signal.SIGINT - 1) & 1


@pytest.fixture
def interrupt(program, scenario_file, tmp_path):
    """Starts an endless run, and interrupts it once it is simulating."""

    def run(command, *arguments):
        command = [program, command, scenario_file, f"--set=workload.requests={ENDLESS_REQUESTS}", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([*command, "--out=out"], cwd=tmp_path, text=True, **pipes) as process:
            try:
                wait_until(lambda: process.poll() is not None or is_catching_interrupt(process.pid))
                process.send_signal(signal.SIGINT)
                printed, messages = process.communicate(timeout=DEADLINE_S)
            finally:
                process.kill()
        assert process.returncode == 130, messages
        return printed, messages

    return run


def test_an_interrupted_run_gives_the_results_of_a_shorter_one_marked_partial(interrupt, cli, scenario_file, tmp_path):
    printed, messages = interrupt("run", "--json")
    result = json.loads(printed)
    assert result["partial"] and "partial" in messages
    assert result == json.loads((tmp_path / "out/result.json").read_text())

    requests = result["workload"]["requests"]
    whole = json.loads(cli("run", scenario_file, f"--set=workload.requests={requests}", "--json").stdout)
    assert not whole["partial"]
    for field in ["workload", "layers", "fingerprint"]:
        assert result[field] == whole[field]


def test_a_partial_result_says_so_wherever_it_is_shown(interrupt, cli, scenario_file, tmp_path):
    assert "interrupted" in interrupt("run")[0]
    assert "interrupted" in (tmp_path / "out/report.html").read_text()
    assert "interrupted" in cli("report", "out").stdout
    assert "out: The run was interrupted" in cli("compare", "out", scenario_file).stderr


def test_a_run_that_is_interrupted_in_its_warm_up_gives_nothing(interrupt, tmp_path):
    printed, messages = interrupt("run", f"--set=workload.warmup={ENDLESS_REQUESTS - 1}")
    assert printed == "" and "before measuring" in messages
    assert list((tmp_path / "out").iterdir()) == []


def test_a_sweep_keeps_no_partial_point(interrupt, tmp_path):
    interrupt("sweep", "--set=study.repeats=2")
    assert list((tmp_path / "out/points").iterdir()) == []
    assert (tmp_path / "out/results.csv").read_text().count("not run") == 2
