"""The public Python API, as its page shows it."""

import re
import shutil
import subprocess
import sys

import pytest
from harness import ROOT

import backlore
from backlore import BackloreError, Library, NotFound

EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_each_example_runs_and_prints_something(samples, lore, example):
    shutil.copytree(samples.state, lore.state)
    done = subprocess.run([sys.executable, "-P", "-c", example], env=lore.env, capture_output=True, text=True)
    assert (done.stderr, bool(done.stdout.strip())) == ("", True)


def test_every_public_name_can_be_imported():
    assert all(isinstance(getattr(backlore, name), type) for name in backlore.__all__)


def test_a_mistake_is_named(samples, lore):
    with Library.open(samples.state) as library:
        with pytest.raises(NotFound, match="No project is called"):
            library.project("nothing-of-the-kind")
        with pytest.raises(TypeError, match="'projekt' is no filter"):
            library.sessions(projekt="shop")
    with Library.open(lore.state) as library:
        assert library.notes(cwd="/w").entries == []
        with pytest.raises(BackloreError, match="no store yet"):
            library.sessions()
