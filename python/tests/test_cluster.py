"""Sweeps on Dask. Only workers pass --points, so a wrapped program can act on them alone."""

import shutil

import pytest
from pandas.testing import assert_frame_equal

import stacksim


def test_the_tables_are_the_same_though_a_worker_is_killed_midway(scenario, client, wrap_program, tmp_path):
    program = wrap_program(
        f"""case "$*" in *--points=3*--out*) mkdir '{tmp_path}/killed' && kill -KILL $PPID && exit;; esac"""
    )
    scenario["sweep"] = {"workload.read_share": [0.3, 0.6, 7], "seed": [1, 2, 3]}
    client.wait_for_workers(2)
    workers = set(client.nthreads())
    spread = stacksim.sweep(scenario, out=tmp_path / "spread", client=client, program=program)
    assert len(workers - set(client.nthreads())) == 1

    local = stacksim.sweep(scenario, out=tmp_path / "local")
    assert (local.results["status"] == "ok").sum() == 6
    assert_frame_equal(spread.results, local.results, check_exact=True)
    assert_frame_equal(spread.summary, local.summary, check_exact=True)
    assert spread.warnings == local.warnings
    assert (tmp_path / "spread/report.html").read_text() == (tmp_path / "local/report.html").read_text()


def test_only_what_is_missing_runs(client, wrap_program, write_trace, tmp_path):
    write_trace(tmp_path / "trace.csv", writes=3)
    scenario, log = tmp_path / "s.toml", tmp_path / "log"
    scenario.write_text('stack = ["ideal"]\nworkload.trace = "trace.csv"\nsweep."workload.limit" = [1, 2, 3]')
    program = wrap_program(f"""case "$*" in *--points*--out*) echo "$*" >> '{log}';; esac""")
    stacksim.sweep(scenario, {"sweep.workload.limit": [1, 3]}, out=tmp_path / "out")
    swept = stacksim.sweep(scenario, out=tmp_path / "out", client=client, program=program)
    assert swept.results["workload.writes"].tolist() == [1, 2, 3]
    assert [word for word in log.read_text().split() if word.startswith("--points")] == ["--points=2"]


def test_a_worker_needs_no_copy_of_the_scenario(client, tmp_path):
    scenario = tmp_path / "s.toml"
    scenario.write_text(
        'stack = ["ideal"]\nworkload = { generator = "kv", warmup = 0 }\nsweep."workload.requests" = [5]'
    )
    # The client reads the file, and then asks Dask for its threads.
    nthreads = client.nthreads
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "nthreads", lambda: scenario.unlink() or nthreads())
        assert stacksim.sweep(scenario, client=client).results["workload.requests"].tolist() == [5]
    assert not scenario.exists()


def test_a_point_that_fails_on_a_worker_is_a_row(client, tmp_path):
    (tmp_path / "trace.csv").write_text("op,path,offset,size\ncreate,/a,,\nwrite,/a,0,100000000\n")
    scenario = {"stack": ["extent-fs", "ideal"], "workload": {"trace": tmp_path / "trace.csv"}}
    full, roomy = stacksim.sweep(scenario, {"sweep.layers.ideal.capacity": ["10 MB", "1 GB"]}, client=client).results[
        "status"
    ]
    assert "extent-fs" in full
    assert roomy == "ok"


@pytest.mark.parametrize("difference", ["program", "trace"])
def test_a_worker_that_differs_is_refused(
    difference, client, program, wrap_program, write_trace, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_trace(tmp_path / "trace.csv", writes=2)
    if difference == "program":
        with shutil.copy(program, tmp_path / "other").open("ab") as other:
            other.write(b"another build")
        on_worker = 'exec ./other "$@"'
    else:
        write_trace(tmp_path / "elsewhere/trace.csv", writes=3)
        on_worker = "cd elsewhere"
    scenario = {"stack": ["ideal"], "workload": {"trace": "trace.csv"}, "sweep": {"seed": [1]}}
    wrapper = wrap_program(f'case "$*" in *--points*) {on_worker};; esac')
    with pytest.raises(stacksim.InputError, match="on the worker.*its program or its trace differs"):
        stacksim.sweep(scenario, out="out", client=client, program=wrapper)
    assert not any(tmp_path.glob("out/points/*"))
