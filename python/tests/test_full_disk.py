"""A cap on the size of files stands in for a full disk. Unlike permissions, it also binds root."""

import json

import pytest

MIB = 1 << 20


def room_for(size_bytes):
    return {"RLIMIT_FSIZE": size_bytes}


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("room_bytes", [0, MIB // 2])
@pytest.mark.parametrize("command", [["run"], ["sweep", "--set=study.repeats=2"], ["compare", "scenario.toml"]])
def test_a_folder_without_room_is_refused_before_the_run(cli, scenario_file, tmp_path, command, room_bytes):
    endless = "--set=workload.requests=100000000000"
    done = cli(*command, scenario_file, endless, "--out=out", status=2, caps=room_for(room_bytes))
    assert "cannot write to out" in done.stderr and "File too large" in done.stderr
    assert done.stdout == ""
    assert files_in(tmp_path / "out") == {}


def test_a_write_that_fails_after_the_run_leaves_the_earlier_file(cli, scenario_file, tmp_path):
    run = ["run", scenario_file, "--set=request_samples=100000", "--out=out", "--json"]
    cli(*run)
    before = files_in(tmp_path / "out")
    done = cli(*run, "--set=workload.requests=50000", status=1, caps=room_for(MIB))
    assert "cannot write out/requests.csv" in done.stderr
    assert json.loads(done.stdout)["workload"]["requests"] == 50_000
    after = files_in(tmp_path / "out")
    assert after.keys() == before.keys()
    assert after["requests.csv"] == before["requests.csv"]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["init", "ssd", "--force"], "scenario.toml"),
        (["trace", "generate", "scenario.toml", "--out=new.csv"], "new.csv"),
        (["trace", "generate", "scenario.toml", "--out=new.sstrace"], "new.sstrace"),
    ],
)
def test_a_file_that_does_not_fit_changes_nothing(cli, scenario_file, tmp_path, command, name):
    before = files_in(tmp_path)
    assert f"cannot write {name}" in cli(*command, status=1, caps=room_for(100)).stderr
    assert files_in(tmp_path) == before


def test_a_full_standard_output_is_a_failure(cli, scenario_file, tmp_path):
    with (tmp_path / "printed").open("w") as printed:
        done = cli("run", scenario_file, status=1, caps=room_for(100), stdout=printed)
    assert "cannot write the result" in done.stderr


def test_a_full_temporary_folder_is_named(cli, scenario_file, write_trace, tmp_path, monkeypatch):
    write_trace(tmp_path / "trace.csv", 200_000)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", "scratch")
    message = cli("run", scenario_file, '--set=workload={trace="trace.csv"}', status=2, caps=room_for(100)).stderr
    assert "scratch: cannot hold" in message and "TMPDIR" in message
    assert files_in(tmp_path / "scratch") == {}
