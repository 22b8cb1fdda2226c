import shutil
import sys

import pytest
from harness import ROOT, SAMPLES
from windows_harness import QuickLore, WindowsLore

# The checks of the true figures are those of the other systems.
sys.path.append(str(ROOT / "tests/workers"))
collect_ignore_glob = [] if sys.platform == "win32" else ["test_*.py"]


@pytest.fixture
def lore(tmp_path):
    """An empty profile whose name needs quotes and Unicode, used through backlore.exe."""
    return WindowsLore(tmp_path / "Zoë 张 #1", tmp_path / "状态 #1")


@pytest.fixture
def quick(lore):
    """The same profile and store, used in this process."""
    return QuickLore(lore.home, lore.state)


def _synced(folder, home):
    shutil.copytree(home, folder / "home")
    lore = QuickLore(folder / "home", folder / "state")
    assert lore.insights("sync")["report"]["failed"] == 0
    return lore


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    return _synced(tmp_path_factory.mktemp("s"), SAMPLES / "home")


@pytest.fixture(scope="session")
def more_samples(tmp_path_factory):
    return _synced(tmp_path_factory.mktemp("m"), SAMPLES / "more/home")
