import json
import sysconfig
import tomllib
from pathlib import Path

import numpy as np
import pytest

import stacksim
from stacksim import _toml


def test_a_result_reads_by_dotted_path_and_as_frames(scenario):
    result = stacksim.run(scenario, {"layers.disk.latency": "3 ms", "workload.requests": np.int64(50)})
    assert result["workload.latency.write.mean_s"] == pytest.approx(0.003)
    assert result["workload"]["write_bytes"] == 50 * 4096
    assert result.timeline["workload.requests"].sum() == 50
    assert result.instances.set_index("layer").loc["disk", "in.writes"] == 50
    with pytest.raises(KeyError, match="nearest is workload.write_bytes"):
        result["workload.write_byte"]


def test_out_keeps_the_files_and_an_earlier_sample_is_not_reused(scenario, tmp_path):
    sampled = stacksim.run(scenario, {"request_samples": 1000}, out=tmp_path)
    assert sampled.requests["size_bytes"].tolist() == [4096] * 100
    assert dict(sampled) == json.loads((tmp_path / "result.json").read_text())
    with pytest.raises(stacksim.InputError, match="request_samples"):
        _ = stacksim.run(scenario, out=tmp_path).requests


def test_paths_are_relative_to_a_file_or_else_to_the_working_directory(tmp_path, monkeypatch, write_trace):
    monkeypatch.chdir(tmp_path)
    write_trace(tmp_path / "trace.csv", writes=2)
    write_trace(tmp_path / "study/trace.csv", writes=3)
    Path("study/s.toml").write_text('stack = ["ideal"]\nworkload.trace = "trace.csv"')
    assert stacksim.run({"stack": ["ideal"], "workload": {"trace": Path("trace.csv")}})["workload.writes"] == 2
    assert stacksim.run("study/s.toml")["workload.writes"] == 3
    assert stacksim.run("study/s.toml", {"workload.trace": "trace.csv"})["workload.writes"] == 2


def test_an_activity_may_have_a_dot_or_look_like_a_missing_value(tmp_path):
    (tmp_path / "trace.csv").write_text("op,offset,size,activity\nwrite,0,512,a.b\nwrite,0,512,NA\n")
    workload = {"trace": tmp_path / "trace.csv", "warmup": 0}
    result = stacksim.run({"stack": ["ideal"], "request_samples": 9, "workload": workload})
    assert result["workload.latency.by_activity.a.b.count"] == 1
    assert result.requests["causes"].tolist() == ["a.b", "NA"]


def test_errors_carry_the_programs_message(scenario, tmp_path):
    scenario["layers"]["disk"]["latncy"] = "1 ms"
    with pytest.raises(stacksim.InputError, match=r"(?s)^layers.disk.latncy: unknown key.*`latency`.* scenario:\d"):
        stacksim.run(scenario)
    with pytest.raises(stacksim.InputError, match="absent.toml: cannot be read"):
        stacksim.run(tmp_path / "absent.toml")
    with pytest.raises(stacksim.InputError, match="seed: None"):
        stacksim.run(scenario, {"seed": None})


def test_a_full_device_is_a_run_error(tmp_path):
    (tmp_path / "trace.csv").write_text("op,path,offset,size\ncreate,/a,,\nwrite,/a,0,100000000\n")
    layers = {"ideal": {"capacity": "10 MB"}}
    with pytest.raises(stacksim.RunError, match="extent-fs"):
        stacksim.run({"stack": ["extent-fs", "ideal"], "workload": {"trace": tmp_path / "trace.csv"}, "layers": layers})


def test_the_programs_warnings_are_pythons(scenario):
    with pytest.warns(stacksim.ResultWarning, match="estimates") as caught:
        result = stacksim.run(scenario | {"layers": {"disk": {"preset": "wd5000ys"}}})
    assert [str(warning.message) for warning in caught] == result.warnings


def test_the_program_is_the_argument_then_the_variable_then_the_installed_one(
    scenario, program, wrap_program, tmp_path, monkeypatch
):
    monkeypatch.setenv("STACKSIM", str(wrap_program("echo 'error: from the variable' >&2; exit 1")))
    assert stacksim.run(scenario, program=program)["workload.requests"] == 100
    with pytest.raises(stacksim.RunError, match="^from the variable$"):
        stacksim.run(scenario)

    monkeypatch.delenv("STACKSIM")
    monkeypatch.setattr(sysconfig, "get_paths", lambda *_: {"scripts": tmp_path, "platlib": tmp_path})
    monkeypatch.setenv("PATH", str(program.parent))
    with pytest.raises(stacksim.InputError, match="no program"):
        stacksim.run(scenario)
    (tmp_path / "stacksim").symlink_to(program)
    assert stacksim.run(scenario)["workload.requests"] == 100


def test_dicts_survive_as_toml():
    table = {"a.b": {"": 'q"\\\n\x00\x7fé😀', "empty": {}}, "list": [1, 1e-9, 1e22, True, {"x y": [float("inf")]}]}
    assert tomllib.loads(_toml.document(table)) == table


def test_a_dicts_preset_file_is_in_the_working_directory(scenario, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.toml").write_text('model = "ideal"\nsummary = ""\nsource = ""\nestimates = []\nkeys.latency = "7 ms"')
    scenario["layers"] = {"disk": {"preset": "mine.toml"}}
    assert stacksim.run(scenario)["workload.latency.all.max_s"] == pytest.approx(0.007)
    swept = stacksim.sweep({**scenario, "sweep": {"layers.disk.preset": ["mine.toml"]}})
    assert swept.results["status"].tolist() == ["ok"]


def test_nested_layers_set_only_their_own_keys(scenario):
    result = stacksim.run(scenario, {"layers": {"disk": {"latency": "3 ms"}}})
    assert result["workload.latency.all.max_s"] == pytest.approx(0.003)


def test_a_long_run_has_intervals_and_an_explicit_warm_up_has_none(scenario):
    queue = {"workload.rate": 250, "layers.disk.parallelism": 1, "effort": 0.1}
    mean = "workload.latency.all.mean_s"
    low, high = stacksim.run(scenario, queue | {"workload.warmup": "auto"}).interval(mean)
    # Fixed service at half its load waits for half a service time.
    assert 2.8e-3 < low < 3e-3 < high < 3.2e-3
    with pytest.raises(stacksim.InputError, match="only a long run"):
        stacksim.run(scenario, queue).interval(mean)
