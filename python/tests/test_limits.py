"""The sizes and the overload of docs/limits.md, all within a small cap on memory."""

import gzip
import json

import pytest

SMALL_MEMORY = {"RLIMIT_AS": 1 << 30}


@pytest.fixture
def capped(cli, monkeypatch):
    # Each thread reserves address space, so the cap would otherwise depend on the machine's cores.
    monkeypatch.setenv("RAYON_NUM_THREADS", "2")
    return lambda *arguments, status=0: cli(*arguments, status=status, caps=SMALL_MEMORY)


def one_read(offset=0, size=1):
    return f"op,offset,size\nread,{offset},{size}\n"


def distinct(column, count):
    return f"op,offset,size,{column}\n" + "".join(f"read,0,1,n{number}\n" for number in range(count))


TRACE_LIMITS = {
    "block request": (4 << 30, lambda size: one_read(size=size), "at most 4 GiB"),
    "file request": (16 << 40, lambda size: f"op,path,offset,size\nread,/a,0,{size}\n", "at most 16 TiB"),
    "address": (1 << 60, lambda end: one_read(offset=end - 1), "a request ends by"),
    "activities": (256, lambda count: distinct("activity", count), "more than 256 activities"),
    "clients": (65_535, lambda count: distinct("client", count), "more than 65535 clients"),
}


@pytest.mark.parametrize(("limit", "make_trace", "words"), TRACE_LIMITS.values(), ids=TRACE_LIMITS)
def test_a_trace_may_reach_a_limit_and_not_pass_it(capped, tmp_path, limit, make_trace, words):
    (tmp_path / "at.csv").write_text(make_trace(limit))
    capped("trace", "convert", "at.csv", "--out=at.sstrace")
    (tmp_path / "over.csv").write_text(make_trace(limit + 1))
    message = capped("trace", "convert", "over.csv", "--out=over.sstrace", status=2).stderr
    assert "over.csv, line" in message and words in message


def test_too_many_volumes_are_refused(capped, tmp_path):
    (tmp_path / "trace.csv").write_text(distinct("volume", 1_000_001))
    assert "more than 1000000 volumes" in capped("trace", "info", "trace.csv", status=2).stderr


def test_a_line_may_have_64_kib(capped, tmp_path):
    (tmp_path / "trace.csv").write_text(one_read() + ("#" * (64 << 10) + "\nread,0,1\n") * 3)
    assert json.loads(capped("trace", "info", "trace.csv", "--json").stdout)["requests"] == 4


def test_a_line_of_hadoops_logs_may_have_16_mib(capped, tmp_path):
    read = (
        "09/07/24 07:59:11 INFO x: src: /10.0.0.1:50010, dest: /10.0.0.1:36825, bytes: 700, op: HDFS_READ, "
        "cliID: c, srvID: DS-82-10.0.0.1-50010-12, blockid: blk_-29_7\n"
    )
    (tmp_path / "at.log").write_text((read + "x" * (16 << 20) + "\n") * 2)
    capped("trace", "info", "at.log")
    (tmp_path / "over.log").write_text(read + "x" * (16 << 20) + "x\n")
    message = capped("trace", "info", "over.log", status=2).stderr
    assert "over.log, line 2" in message and "longer than 16777216 bytes" in message


def test_a_line_that_is_larger_than_memory_is_refused(capped, tmp_path):
    line = gzip.compress(b"x" * (1 << 20)) * 2048
    (tmp_path / "trace.gz").write_bytes(gzip.compress(one_read().encode()) + line)
    assert "longer than 65536 bytes" in capped("trace", "info", "trace.gz", "--skip-malformed", status=2).stderr


def test_a_scenario_that_is_larger_than_memory_is_refused(capped, tmp_path):
    with (tmp_path / "sparse.toml").open("w") as file:
        file.truncate(2 << 30)
    assert "sparse.toml: it is too large" in capped("run", "sparse.toml", status=2).stderr


def test_a_stack_may_have_32_layers(capped, scenario_file):
    def stack_of(layers):
        caches = [f"cache{number}" for number in range(layers - 1)]
        tables = [f'--set=layers.{name}={{model="cache",size="1MB"}}' for name in caches]
        return ["run", scenario_file, f"--set=stack={json.dumps([*caches, 'ideal'])}", *tables]

    capped(*stack_of(32))
    assert "more than 32 layers" in capped(*stack_of(33), status=2).stderr


def test_too_many_instances_are_refused_before_any_is_built(capped, tmp_path):
    (tmp_path / "scenario.toml").write_text(
        'stack = ["hdfs", "volumes", "ideal"]\nworkload.generator = "makedirs"\n'
        "layers = { hdfs.nodes = 1001, volumes.count = 1000 }\n"
    )
    message = capped("run", "scenario.toml", status=2).stderr
    assert "1001000 instances" in message and "the limit is 1000000" in message


@pytest.mark.parametrize(
    ("command", "settings", "words"),
    [
        ("run", ["workload.depth=65537"], "to 65536"),
        ("run", ["request_samples=5000001"], "to 5000000"),
        ("sweep", ["study.repeats=10001", "sweep.workload.depth=[1,2]"], "to 10000,"),
        ("sweep", ["sweep.seed={from=1,to=1000000000000,step=1}"], "more than 100000 values"),
        (
            "sweep",
            ["sweep.seed={from=1,to=9091,step=1}", "sweep.workload.depth={from=1,to=11,step=1}"],
            "100000 points",
        ),
    ],
)
def test_a_key_beyond_its_limit_is_refused(capped, scenario_file, command, settings, words):
    settings = [f"--set={setting}" for setting in settings]
    assert words in capped(command, scenario_file, "--out=out", *settings, status=2).stderr


def test_an_overloaded_replay_stops_at_the_outstanding_limit_and_drops_nothing(capped, scenario_file):
    settings = ["--set=workload.requests=400000", "--set=workload.rate=1e6", "--set=layers.ideal.latency=10s"]
    result = json.loads(capped("run", scenario_file, "--json", *settings).stdout)
    assert result["workload"]["requests"] == 400_000
    assert result["saturated"] == "ideal"
    assert any("65536 requests are outstanding" in warning for warning in result["warnings"])
    # The last waited for six services before their own.
    assert result["workload"]["latency"]["all"]["max_s"] > 69
