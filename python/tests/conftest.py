"""Scenarios and programs that the tests share. STACKSIM names the build under test."""

import os
import shlex
from pathlib import Path

import pytest
from distributed import Client, LocalCluster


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
        "workload": {"generator": "synthetic", "requests": 100, "size": "4 KiB", "span": "1 GiB", "read_share": 0},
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
