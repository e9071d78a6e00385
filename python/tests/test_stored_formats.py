"""What the program once stored still opens. Never make stored/format-1 again: a new format gets a folder of its own."""

import json
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import stacksim

STORED = Path(__file__).with_name("stored") / "format-1"
NEWER = 99


@pytest.fixture(autouse=True)
def copy_of_the_stored_files(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)


def fields(value, path=""):
    if not isinstance(value, dict):
        return {path: value}
    return {name: leaf for key, inner in value.items() for name, leaf in fields(inner, f"{path}.{key}").items()}


def assert_holds(opened, stored):
    """Later programs may add fields."""
    opened, stored = fields(opened), fields(stored)
    assert {path: opened.get(path, "lost") for path in stored} == stored


def read_json(path):
    return json.loads(path.read_text())


def make_newer(path):
    path.write_text(json.dumps({**read_json(path), "format": NEWER}))


def assert_refused_as_newer(cli, *command, name):
    message = cli(*command, status=2).stderr
    assert name in message and f"is {NEWER}" in message and "use a newer one" in message


def test_a_scenario_keeps_its_meaning(tmp_path):
    result, stored = stacksim.run(tmp_path / "scenario.toml"), read_json(STORED / "run/result.json")["scenario"]
    for path in ["stack", "seed", "service_life", "request_samples", "layers.disk.latency", "layers.disk.price"]:
        assert result[f"scenario.{path}"] == fields(stored)[f".{path}"]
    axis = stacksim.sweep(tmp_path / "scenario.toml").results["scenario.layers.disk.latency"]
    assert list(axis) == [1e-6, 2e-6]


def test_a_result_opens_whole(cli, tmp_path):
    stored = read_json(STORED / "run/result.json")
    assert_holds(json.loads(cli("report", "run", "--json").stdout), stored)
    assert "<svg" in (tmp_path / "run/report.html").read_text()
    assert_holds(json.loads(cli("compare", "run/result.json", "scenario.toml", "--json").stdout)["result"], stored)


def test_a_results_folder_opens_in_python():
    stored = read_json(STORED / "run/result.json")
    result = stacksim.RunResult(stored, STORED / "run")
    assert result["workload.latency.read.p99_s"] == stored["workload"]["latency"]["read"]["p99_s"]
    assert len(result.instances) == len(result.requests) == 1
    assert "time_s" in result.timeline


def test_a_sweeps_folder_opens_whole(cli, tmp_path):
    (tmp_path / "sweep/summary.csv").unlink()
    cli("report", "sweep")
    stored = pd.read_csv(STORED / "sweep/summary.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "sweep/summary.csv")[stored.columns], stored)
    keys = [point["key"] for point in read_json(STORED / "sweep/sweep.json")["points"]]
    fingerprints = [read_json(STORED / f"sweep/points/{key}.json")["fingerprint"] for key in keys]
    assert list(pd.read_csv(tmp_path / "sweep/results.csv", dtype=str)["fingerprint"]) == fingerprints


def test_a_binary_trace_opens_whole(cli, tmp_path):
    assert json.loads(cli("trace", "info", "trace.sstrace", "--json").stdout)["requests"] == 4
    cli("trace", "convert", "trace.sstrace", "--out=opened.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "opened.csv"), pd.read_csv(STORED / "trace.csv"))


def test_a_newer_scenario_is_refused_before_its_unknown_keys(cli, tmp_path):
    path = tmp_path / "scenario.toml"
    path.write_text(path.read_text().replace("format = 1", f"added_later = true\nformat = {NEWER}"))
    assert_refused_as_newer(cli, "run", "scenario.toml", name="scenario.toml")
    assert_refused_as_newer(cli, "sweep", "scenario.toml", "--list", name="scenario.toml")
    with pytest.raises(stacksim.InputError, match="use a newer one"):
        stacksim.run(tomllib.loads(path.read_text()))


def test_a_newer_result_is_refused(cli, tmp_path):
    make_newer(tmp_path / "run/result.json")
    assert_refused_as_newer(cli, "report", "run", name="result.json")
    assert_refused_as_newer(cli, "compare", "run", "scenario.toml", name="result.json")


@pytest.mark.parametrize(
    ("pattern", "command"),
    [
        ("sweep.json", "report sweep"),
        ("sweep.json", "sweep scenario.toml --out=sweep"),
        ("points/*.json", "report sweep"),
    ],
)
def test_a_newer_sweep_is_refused_and_left_as_it_is(cli, tmp_path, pattern, command):
    path = min((tmp_path / "sweep").glob(pattern))
    make_newer(path)
    assert_refused_as_newer(cli, *command.split(), name=path.name)
    assert read_json(path)["format"] == NEWER
    assert (tmp_path / "sweep/summary.csv").read_bytes() == (STORED / "sweep/summary.csv").read_bytes()


def test_a_newer_binary_trace_is_refused(cli, tmp_path):
    with (tmp_path / "trace.sstrace").open("r+b") as file:
        file.seek(8)
        file.write(NEWER.to_bytes(4, "little"))
    assert_refused_as_newer(cli, "trace", "info", "trace.sstrace", name="trace.sstrace")
    assert_refused_as_newer(cli, "run", "scenario.toml", name="trace.sstrace")
