import re
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]
MAX_NOTEBOOK_BYTES = 600_000

each_notebook = pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def plot_count(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@each_notebook
def test_it_runs_at_a_reduced_size_and_draws_the_plots_that_it_keeps(path, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(ROOT / "notebooks", tmp_path / "notebooks", ignore=shutil.ignore_patterns("results"))
    monkeypatch.setenv("STACKSIM_REDUCED_NOTEBOOKS", "1")
    notebook = nbformat.read(path, as_version=4)
    kept_plots = plot_count(notebook)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path / "notebooks"}}).execute()
    assert plot_count(notebook) == kept_plots > 0
    assert not any("points failed" in output.get("text", "") for output in outputs(notebook))


@each_notebook
def test_it_is_small_and_holds_no_machines_paths(path):
    assert path.stat().st_size < MAX_NOTEBOOK_BYTES
    without_pictures = re.sub(r'"image/png": ".*"', "", path.read_text())
    assert not re.findall(r"(?<![\w.])/(?:home|root|tmp|usr|var|Users)/\S*", without_pictures)
