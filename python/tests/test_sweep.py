import pytest

import stacksim


def test_a_sweep_gives_its_points_and_its_answer(scenario):
    scenario["sweep"] = {"layers.disk.latency": ["4 ms", "1 ms"], "workload.requests": range(10, 30, 10)}
    scenario["study"] = {"minimize": "elapsed_s"}
    swept = stacksim.sweep(scenario, jobs=1)
    assert swept.results["elapsed_s"].tolist() == pytest.approx([0.04, 0.08, 0.01, 0.02])
    best = swept.summary[swept.summary["best"]]
    # The workload is a condition, so the winner is shown under the one that suits it least.
    assert best[["scenario.layers.disk.latency", "scenario.workload.requests"]].values.tolist() == [[0.001, 20]]


def test_a_failed_point_is_a_row_and_a_warning(scenario):
    with pytest.warns(stacksim.ResultWarning, match="1 of 2 points failed.*read_share"):
        results = stacksim.sweep(scenario, {"sweep.workload.read_share": [0, 7]}).results
    assert (results["status"] == "ok").tolist() == [True, False]
    assert results["elapsed_s"].isna().tolist() == [False, True]


def test_a_misspelt_axis_is_an_error(scenario):
    with pytest.raises(stacksim.InputError, match="latncy"):
        stacksim.sweep(scenario | {"sweep": {"layers.disk.latncy": ["1 ms"]}})


@pytest.mark.parametrize(
    "axes", [{"workload.trace": ["a.csv", "b.csv"]}, {"workload": [{"trace": "a.csv"}, {"trace": "b.csv"}]}]
)
def test_paths_on_a_dicts_axes_are_relative_to_the_working_directory(axes, tmp_path, monkeypatch, write_trace):
    monkeypatch.chdir(tmp_path)
    write_trace(tmp_path / "a.csv", writes=2)
    write_trace(tmp_path / "b.csv", writes=3)
    assert stacksim.sweep({"stack": ["ideal"], "sweep": axes}).results["workload.writes"].tolist() == [2, 3]


def test_a_row_has_every_digit_of_the_same_run(scenario):
    scenario["layers"] = {"disk": {"model": "hdd"}}
    results = stacksim.sweep(scenario, {"sweep.seed": range(5)}).results
    for field in ["workload.latency.all.mean_s", "layers.disk.utilisation"]:
        assert results[field].tolist() == [stacksim.run(scenario, {"seed": seed})[field] for seed in range(5)]


def test_without_a_folder_no_results_are_said_to_be_kept(scenario):
    study = {"repeats": 2, "minimize": "layers.disk.stats.nothing"}
    with pytest.raises(stacksim.InputError, match="Give out="):
        stacksim.sweep({**scenario, "study": study})
