"""Scenarios and programs that the tests share. STACKSIM names the build under test."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from waiting import DEADLINE_S


def pytest_addoption(parser):
    parser.addoption("--require-browser", action="store_true", help="fail, rather than skip, without Chromium")


@pytest.fixture
def program():
    return Path(os.environ["STACKSIM"])


@pytest.fixture
def wrap_program(program, tmp_path):
    """Makes a program that runs some shell commands, and then becomes the real one."""

    def wrap(commands):
        wrapper = tmp_path / "wrapper"
        wrapper.write_text(f'#!/bin/sh\n{commands}\nexec {shlex.quote(str(program))} "$@"\n')
        wrapper.chmod(0o755)
        return wrapper

    return wrap


@pytest.fixture
def scenario():
    """Every request takes exactly the disk's latency."""
    return {
        "stack": ["disk"],
        "workload": {"generator": "synthetic", "warmup": 0, "requests": 100, "span": "1 GiB", "read_share": 0},
        "layers": {"disk": {"model": "ideal", "latency": "2 ms"}},
    }


@pytest.fixture
def write_trace():
    def write(path, writes):
        path.parent.mkdir(exist_ok=True)
        path.write_text("op,offset,size\n" + "write,0,4096\n" * writes)

    return write


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    """Two worker processes on loopback. One that dies is started again."""
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    # A worker that is killed cannot remove its temporary files.
    environment = {"TMPDIR": str(tmp_path_factory.mktemp("workers"))}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, env=environment, **addresses)
    with cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def cli(program, tmp_path):
    """Runs the program in the test's folder, and checks its exit status. `caps` are resource limits in bytes."""

    def call(*arguments, status=0, caps=None, **options):
        command = [program, *map(str, arguments)]
        if caps:
            command = [sys.executable, "-S", Path(__file__).with_name("capped.py"), json.dumps(caps), *command]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        done = subprocess.run(command, cwd=tmp_path, encoding="utf-8", timeout=DEADLINE_S, **options)
        assert done.returncode == status, done.stderr[-2000:]
        return done

    return call


@pytest.fixture
def scenario_file(tmp_path):
    """The name of a file in the test's folder that holds a scenario of 100 writes."""
    (tmp_path / "scenario.toml").write_text(
        'stack = ["ideal"]\n'
        'workload = { generator = "synthetic", warmup = 0, requests = 100, span = "1 GiB", read_share = 0 }\n'
        'layers.ideal.latency = "2 ms"\n'
    )
    return "scenario.toml"
