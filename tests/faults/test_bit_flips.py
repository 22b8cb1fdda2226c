"""With any one bit of the archive flipped, no command gives wrong bytes as right, or a traceback."""

import random
import shutil
from contextlib import closing

import apsw
import pytest
from harness import Lore
from seeds import rounds


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A store whose logs are gone, what they held, its exports, and the bytes in use of each of its tables."""
    folder, noise = tmp_path_factory.mktemp("sound"), random.Random(0)
    lore = Lore(folder / "home", folder / "state")
    logs = [agent(id=f"00000000-0000-4000-8000-{n:012}") for n, agent in enumerate((lore.claude, lore.codex) * 2)]
    for log, size in zip(logs, (10, 3000, 600_000, 500), strict=True):
        log.prompt("mend the build").call("make", noise.randbytes(size).hex()).answer("mended")
    lore.sync()
    files = files_below(lore.home)
    shutil.rmtree(lore.home)
    lore.sync()
    with closing(apsw.Connection(str(lore.places.archive))) as archive:
        archive.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
        pages, size = archive.execute("SELECT name, pageno FROM dbstat").fetchall(), archive.pragma("page_size")
    data, places = lore.places.archive.read_bytes(), {}
    for table, page in pages:
        places.setdefault(table, []).extend(at for at in range((page - 1) * size, page * size) if data[at])
    return lore, files, {log.id: lore.run("export", log.id).stdout for log in logs}, list(places.values())


def files_below(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.jsonl")}


@pytest.mark.parametrize("seed", rounds(quick=4, long=200))
def test_one_flipped_bit(sound, tmp_path, seed):
    (original, files, exports, tables), chance = sound, random.Random(seed)
    lore = Lore(tmp_path / "home", shutil.copytree(original.state, tmp_path / "state"))
    data = bytearray(lore.places.archive.read_bytes())
    # Each table is as likely as another, since blocks would else take nearly every hit.
    data[chance.choice(chance.choice(tables))] ^= 1 << chance.randrange(8)
    lore.places.archive.write_bytes(data)

    def run(*arguments):
        done = lore.run(*arguments, status=None)
        assert done.returncode in (0, 1, 3) and "Traceback" not in done.stderr, done.stderr
        return done

    def restores_all(to):
        succeeded, restored = run("restore", "--all", "--to", to).returncode == 0, files_below(to)
        assert restored.items() <= files.items()
        assert restored == files or not succeeded
        return succeeded

    is_called_intact = run("status", "--verify").returncode == 0
    assert restores_all(tmp_path / "before") or not is_called_intact
    for id, text in exports.items():
        done = run("export", id)
        assert done.stdout == text or done.returncode or "damaged" in done.stdout
        run("restore", id, "--to", tmp_path / id)
        assert set(files_below(tmp_path / id).values()) <= set(files.values())
    for command in (["search", "build"], ["doctor"], ["backup", tmp_path / "backup"], ["sync"]):
        run(*command)
    assert run("reset").returncode == 1

    # The advice ends in a store that works, and that has lost one file at the most.
    assert run("reindex").returncode == 0
    run("restore", "--all", "--to", tmp_path / "after")
    assert len(set(files_below(tmp_path / "after").values()) & set(files.values())) >= len(files) - 1
    assert set(files_below(tmp_path / "after").values()) <= set(files.values())
