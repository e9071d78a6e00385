"""The commands of the README and the tutorial work as they are written."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from waiting import DEADLINE_S

ROOT = Path(__file__).parents[2]
FENCED_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SKIPPED = ("cargo install", "pip install", "scripts/test")
# The first takes minutes, and the second is named without the measurements that it needs.
STAND_INS = {
    "stacksim validate": "stacksim validate --quick formulae/lru-uniform",
    "stacksim calibrate": "stacksim calibrate --job",
}
# What the pages expect a reader to have.
READERS_FILES = {
    "my-trace.csv": "time,op,offset,size\n0,write,0,4096\n1,read,0,4096\n",
    "hbase-site.xml": (ROOT / "crates/cli/tests/samples/hbase-site.xml").read_text(),
    "hdfs-site.xml": "<configuration><property><name>dfs.replication</name><value>2</value></property></configuration>",
}


class Page:
    def __init__(self, name):
        text = (ROOT / name).read_text()
        blocks = FENCED_BLOCK.findall(text)
        self.files = {file_name(body): body for language, body in blocks if language == "toml"}
        script = "".join(body for language, body in blocks if language == "sh").replace("\\\n", "")
        self.steps = [line for line in script.splitlines() if line and not line.startswith(SKIPPED)]
        quoted = re.findall(r"`(stacksim\s[^`]+)`", FENCED_BLOCK.sub("", text))
        self.asides = [" ".join(command.split()) for command in quoted]


def file_name(scenario):
    named = re.match(r"# (\S+\.toml)\n", scenario)
    return named[1] if named else "scenario.toml"


def shortened(scenario):
    """A debug build would take minutes over the millions of requests of an example or a long run."""
    millions = re.compile(r"^(requests|warmup) = ([\d_]{9,})", re.MULTILINE)
    return "effort = 0.01\n" + millions.sub(lambda key: f"{key[1]} = {int(key[2]) // 100}", scenario)


PAGES = {name: Page(name) for name in ["README.md", "docs/tutorial.md"]}


@pytest.fixture
def follow(program, tmp_path):
    """Types a page's command in a folder that looks like the repository, after saving the files that it names."""
    for folder in ["bin", "examples"]:
        (tmp_path / folder).mkdir()
    (tmp_path / "bin/stacksim").symlink_to(program.absolute())
    for folder in ["traces", "crates/cli/tests/samples/hbase"]:
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for example in ROOT.glob("examples/*.toml"):
        (tmp_path / "examples" / example.name).write_text(shortened(example.read_text()))
    for name, text in READERS_FILES.items():
        (tmp_path / name).write_text(text)
    environment = {**os.environ, "PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"}

    def type_in(page, command):
        for name in page.files.keys() & command.split():
            (tmp_path / name).write_text(shortened(page.files[name]))
        shell = ["bash", "-eo", "pipefail", "-c", STAND_INS.get(command, command)]
        done = subprocess.run(shell, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=DEADLINE_S)
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        # A run that is cut as short as these may not reach the long run, but no design may be unfit from the start.
        assert not re.search("There is no answer, since no design (meets|keeps up)", done.stdout), command

    return type_in


@pytest.mark.parametrize("name", PAGES)
def test_the_steps_work_in_order(name, follow):
    page = PAGES[name]
    assert page.steps
    assert page.files.keys() <= set(" ".join(page.steps + page.asides).split()), "a file is shown and never used"
    for command in page.steps:
        follow(page, command)


@pytest.mark.parametrize(("name", "command"), [(name, aside) for name, page in PAGES.items() for aside in page.asides])
def test_a_command_in_the_prose_works_alone(name, command, follow):
    follow(PAGES[name], command)
