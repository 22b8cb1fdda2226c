import os
import shutil
import signal

import pytest
from harness import AGENT_VARIABLES, SAMPLES, Lore


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def no_real_home(tmp_path_factory):
    """Nothing in a test run may reach the agents' folders of whoever runs it."""
    for name in [name for name in os.environ if name in AGENT_VARIABLES or name.startswith("XDG_")]:
        del os.environ[name]
    os.environ["HOME"] = os.environ["USERPROFILE"] = str(tmp_path_factory.mktemp("unused-home"))
    os.environ["BACKLORE_HOME"] = str(tmp_path_factory.mktemp("unused-state"))


@pytest.fixture
def lore(tmp_path):
    """An empty home and no store."""
    return Lore(tmp_path / "home", tmp_path / "state")


@pytest.fixture
def samples_copy(tmp_path):
    """A home with the samples, free to change, and no store."""
    shutil.copytree(SAMPLES / "home", tmp_path / "home")
    return Lore(tmp_path / "home", tmp_path / "state")


@pytest.fixture(scope="session")
def more_samples(tmp_path_factory):
    """The samples of further agents, which have a home of their own, synced once. Only read it."""
    folder = tmp_path_factory.mktemp("more-samples")
    shutil.copytree(SAMPLES / "more/home", folder / "home")
    lore = Lore(folder / "home", folder / "state")
    lore.sync()
    return lore


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    """The samples, synced once. Only read it."""
    folder = tmp_path_factory.mktemp("samples")
    shutil.copytree(SAMPLES / "home", folder / "home")
    lore = Lore(folder / "home", folder / "state")
    lore.sync()
    return lore
