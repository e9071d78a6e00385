"""What the program says about itself: its help, its schema and its completions."""

import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

ROOT = Path(__file__).parents[2]
SCENARIOS = sorted([*ROOT.glob("examples/*.toml"), *ROOT.glob("crates/cli/templates/*.toml")])


def helps(cli, command=()):
    """Each command that has no subcommands, with its help."""
    text = cli(*command, "--help").stdout
    listed = re.search(r"^Commands:\n((?:.+\n)+)", text, re.MULTILINE)
    if not listed:
        yield command, text
        return
    for name in re.findall(r"^  (\S+)", listed[1], re.MULTILINE):
        if name != "help":
            yield from helps(cli, (*command, name))


@pytest.fixture
def validator(cli):
    return Draft7Validator(json.loads(cli("schema").stdout))


def test_every_commands_help_has_an_example_of_it(cli):
    examples = {" ".join(command): text.partition("\nExample")[2] for command, text in helps(cli)}
    assert {"run", "trace info"} <= examples.keys()
    assert [name for name, example in examples.items() if f"stacksim {name}" not in example] == []


def test_the_schema_is_valid_and_accepts_every_example_and_template(validator):
    assert validator.schema["$schema"] == validator.META_SCHEMA["$schema"]
    validator.check_schema(validator.schema)
    assert {path.parent.name for path in SCENARIOS} == {"examples", "templates"}
    faults = [
        f"{path.name}, {error.json_path}: {error.message}"
        for path in SCENARIOS
        for error in validator.iter_errors(tomllib.loads(path.read_text()))
    ]
    assert faults == []


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        ("{} = 2", "seed", "sead"),
        ('workload = {{ generator = "synthetic", {} = 9 }}', "requests", "reqests"),
        ('workload = {{ trace = "a.csv", {} = 9 }}', "limit", "limt"),
        ('layers.cache.{} = "1 GiB"', "size", "sise"),
        ('layers.cache.write = "{}"', "back", "bak"),
        ('layers.disk = {{ model = "hdd", {} = 7200 }}', "rpm", "rmp"),
        ('layers.disk = {{ preset = "st8000as0002", {} = "30 MiB" }}', "band_size", "bandsize"),
    ],
)
def test_the_schema_rejects_a_misspelling(validator, text, right, wrong):
    assert validator.is_valid(tomllib.loads(text.format(right)))
    assert any(wrong in error.message for error in validator.iter_errors(tomllib.loads(text.format(wrong))))


@pytest.mark.parametrize("shell", ["bash", "elvish", "fish", "powershell", "zsh"])
def test_each_shells_completions_know_the_commands_and_options(cli, shell):
    script = cli("completions", shell).stdout
    assert all(word in script for word in ["sweep", "mrc", "shard"])


@pytest.mark.parametrize(("typed", "offer"), [("sw", "sweep"), ("trace m", "mrc"), ("sweep --sh", "--shard")])
def test_bash_completes_a_word(cli, typed, offer):
    press_tab = f"""
        COMP_WORDS=(stacksim {typed})
        COMP_CWORD={len(typed.split())}
        _stacksim stacksim "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"
        echo "${{COMPREPLY[@]}}"
    """
    script = cli("completions", "bash").stdout + press_tab
    assert subprocess.run(["bash"], input=script, capture_output=True, text=True).stdout.split() == [offer]
