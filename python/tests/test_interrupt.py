"""Ctrl-C that reaches Python alone, as an editor's stop button may send it."""

import os
import signal
import threading
from contextlib import contextmanager

import pytest
from waiting import is_running, wait_until

import stacksim

ENDLESS_REQUESTS = 10**11


@contextmanager
def interrupted_when(condition):
    def interrupt():
        try:
            wait_until(condition)
        finally:
            os.kill(os.getpid(), signal.SIGINT)

    # A shell starts background jobs with the signal ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    thread = threading.Thread(target=interrupt)
    with pytest.raises(KeyboardInterrupt):
        thread.start()
        yield
    thread.join()
    signal.signal(signal.SIGINT, previous)
    assert condition()


def test_a_run_is_stopped(scenario, wrap_program, tmp_path):
    program = wrap_program(f"echo $$ > '{tmp_path}/pid'")
    with interrupted_when((tmp_path / "out").exists):
        stacksim.run(scenario, {"workload.requests": ENDLESS_REQUESTS}, out=tmp_path / "out", program=program)
    assert not is_running(int((tmp_path / "pid").read_text()))


def test_a_sweep_is_stopped_and_keeps_what_has_finished(scenario, wrap_program, tmp_path):
    program = wrap_program(f"echo $$ > '{tmp_path}/pid'")
    scenario["sweep"] = {"workload.requests": [10, ENDLESS_REQUESTS]}
    with interrupted_when(lambda: any(tmp_path.glob("points/*.json"))):
        stacksim.sweep(scenario, out=tmp_path, jobs=1, program=program)
    assert not is_running(int((tmp_path / "pid").read_text()))
    assert len(list(tmp_path.glob("points/*.json"))) == 1


def test_a_clusters_workers_are_stopped(scenario, client, wrap_program, tmp_path):
    pid_file = tmp_path / "pid"
    program = wrap_program(f"""case "$*" in *--points=2*--out*) echo $$ > '{pid_file}';; esac""")
    scenario["sweep"] = {"workload.requests": [10, ENDLESS_REQUESTS]}
    with interrupted_when(lambda: any(tmp_path.glob("points/*.json")) and pid_file.exists() and pid_file.read_text()):
        stacksim.sweep(scenario, out=tmp_path, client=client, program=program)
    wait_until(lambda: not is_running(int(pid_file.read_text())))


def test_a_terminals_ctrl_c_does_not_also_reach_the_program(scenario, wrap_program, tmp_path):
    program = wrap_program(f"cut -d ' ' -f 5 /proc/$$/stat > '{tmp_path}/group'")
    stacksim.run(scenario, program=program)
    assert int((tmp_path / "group").read_text()) != os.getpgrp()
