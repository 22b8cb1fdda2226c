"""What users stored with any release opens whole in this one."""

import json
import tarfile
from contextlib import closing
from importlib.metadata import version

import apsw
import pytest
from released_store import RELEASED, what_users_stored

from backlore.engine.store.layout import ARCHIVE_VERSION

STORES = sorted(RELEASED.glob("*.tar.xz"))


def test_this_release_has_its_store():
    assert RELEASED / f"{version('backlore')}.tar.xz" in STORES


@pytest.mark.parametrize("store", STORES, ids=lambda store: store.name)
def test_a_released_store_opens_whole_and_survives_a_rebuild(lore, tmp_path, store):
    with tarfile.open(store) as packed:
        packed.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / "expected.json").read_text())
    for command in ("sync", "reindex"):
        lore.run(command)
        lore.run("status", "--verify")
        # Release 1.0.0 had no marks.
        assert json.loads(json.dumps(what_users_stored(lore, tmp_path / command))) == {"marks": {}} | expected
        assert lore.search("分页") and not lore.search("keep this out")


def test_a_later_release_s_archive_is_refused_and_left_as_it_is(lore):
    log = lore.claude().prompt("alpha")
    lore.sync()
    with closing(apsw.Connection(str(lore.places.archive))) as archive:
        archive.pragma("user_version", ARCHIVE_VERSION + 1)
    before = lore.places.archive.read_bytes()
    log.prompt("bravo")
    for command in (["sync"], ["reindex"], ["search", "alpha"], ["reset"], ["exclude", "add", "provider", "claude"]):
        assert "Upgrade Backlore" in lore.run(*command, status=1).stderr
    assert lore.places.archive.read_bytes() == before


@pytest.mark.parametrize("store", STORES, ids=lambda store: store.name)
def test_a_released_store_answers_before_any_sync(lore, tmp_path, store):
    with tarfile.open(store) as packed:
        packed.extractall(tmp_path, filter="data")
    assert lore.search("分页")
