"""A small store of each release. `python tests/released_store.py` packs this one's; an earlier one is never remade."""

import hashlib
import json
import shutil
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

from harness import SAMPLES, Lore
from logs import log_content

RELEASED = Path(__file__).with_name("released")
_CONFIG = """\
memory_mib = 160
workers = 2
max_session_bytes = 1073741824

[roots]
codex = ["~/second-codex"]

[remotes.devbox]
full = true

[prices."house-model"]
input = 3
output = 15
"""


def what_users_stored(lore, scratch):
    """All of it as the commands give it back. Derived figures are left out, since a later release may correct them."""
    listed = {f"{s['agent']}:{s['id']}": s for s in lore.json("list", "--json", "--limit", 500)["sessions"]}
    names = sorted(listed)
    [rewritten] = {hit["session"] for hit in lore.search("rewritten afterwards")}
    with_logs = [next(name for name in names if name.startswith(agent)) for agent in ("codex", "claude", "dsh")]
    restores = [*([name] for name in with_logs), [rewritten], [rewritten, "--version", "0"]]
    for number, arguments in enumerate(restores):
        lore.run("restore", *arguments, "--to", scratch / str(number))
    return {
        "sessions": names,
        "logs": {str(file.relative_to(scratch)): _digest(file) for file in scratch.rglob("*") if file.is_file()},
        "keys": {name: (key, project) for name, key, project in _keys(lore)},
        "board": [(entry["id"], entry["title"], entry["body"]) for entry in lore.json("context", "--json")["entries"]],
        "exclusions": lore.json("exclude", "list", "--json"),
        "marks": {name: (one["title"], one["tags"]) for name, one in listed.items() if one.get("starred")},
    }


def _keys(lore):
    return lore.rows("session", ["session.id", "sessionKey", "projectKey"])


def _digest(file):
    """A compressed log comes back with the same content, which need not be the same bytes."""
    return hashlib.sha256(log_content(file)).hexdigest()


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def pack(folder):
    lore = Lore(shutil.copytree(SAMPLES / "home", folder / "home"), folder / "state")
    lore.configure(_CONFIG)
    log, _ = lore.claude().prompt("first draft"), lore.codex(cwd="/home/dev/private").prompt("keep this out")
    # It fills more than one of the archive's blocks.
    log.row("progress", data="0123456789\n" * 150_000)
    lore.sync()
    log.path.write_text(log.path.read_text().replace("first draft", "rewritten afterwards"))
    lore.run("exclude", "add", "project", "/home/dev/private")
    for command, *words in (["star"], ["tag", "release"], ["rename", "Drafts 草稿"]):
        lore.run(command, log.id, *words)
    lore.run("share", "--title", "Use pnpm 在这里", "--body", "npm breaks the lock file.", cwd="/")
    lore.sync()
    shutil.rmtree(lore.home)
    lore.home.mkdir()
    lore.sync()
    (folder / "expected.json").write_text(json.dumps(what_users_stored(lore, folder / "restored")))
    with tarfile.open(RELEASED / f"{version('backlore')}.tar.xz", "w:xz") as packed:
        for name in ("state", "expected.json"):
            packed.add(folder / name, name, filter=_anonymous)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="backlore-") as name:
        pack(Path(name))
