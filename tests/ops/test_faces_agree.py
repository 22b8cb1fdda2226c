"""The Python API, the commands, the MCP tools and the web page give the same answers to the same questions."""

import re
from types import SimpleNamespace

import pytest
from agent import connected
from harness import Lore
from serving import serving

from backlore import Library

DOTFILES = {"repository_url": "git@git.example.com:dev/home.git"}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """One repository in five folders, another project of its name, and two projects below a home's repository."""
    folder = tmp_path_factory.mktemp("faces")
    lore = Lore(folder / "home", folder / "state")
    home, shop = lore.home, lore.home / "work/shop"
    (shop / "api").mkdir(parents=True)

    def session(letter, cwd, git=None):
        start, id = f"2026-03-{ord(letter) - 96:02}T09:00:00Z", f"{letter * 8}-0000-4000-8000-000000000000"
        log = (
            lore.codex(id=id, cwd=str(cwd), start=start, git=git)
            if git
            else lore.claude(id=id, cwd=str(cwd), start=start)
        )
        return log.prompt(f"common task {letter}").edit(f"{cwd}/cart.py", "a", "b")

    remote = {"repository_url": "https://git.example.com/team/shop.git", "branch": "main"}
    failing = session("a", shop, remote)
    for _ in range(2):
        failing.call("pytest", "KeyError: 'wombat'", 1).call("make", "Error: the linker is missing", 2)
    failing.answer("stuck")
    session("b", shop / "api").call("make", "built").answer("done")
    session("c", shop / ".claude/worktrees/try").call("pytest 2>&1 | tail -3", "3 passed").answer("done")
    session("d", home / ".codex/worktrees/1a/shop", remote | {"branch": "tax"}).answer("done")
    session("e", home / "clones/second", remote).answer("done")
    session("f", home / "other/shop").call("make", "built").answer("done")
    session("g", home, DOTFILES).answer("done")
    session("h", home / "notes", DOTFILES).answer("done")
    session("i", home / "blog").answer("done")
    lore.sync()
    with Library(lore.places) as library:
        closed = library.share(kind="handoff", title="task-closed", cwd=str(shop)).entry
        library.share(kind="handoff", title="task-worktree", cwd=str(home / ".codex/worktrees/1a/shop"))
        library.share(kind="handoff", title="task-namesake", cwd=str(home / "other/shop"))
        library.share(title="taken up", refs=[closed.id], cwd=str(shop))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.chdir(shop)
        with Library.open(lore.state) as library, serving(lore) as web, connected(lore, shop) as mcp:
            yield SimpleNamespace(lore=lore, home=home, shop=shop, library=library, web=web, mcp=mcp)


def letters(names):
    return "".join(sorted({name.partition(":")[2][0] for name in names}))


def named_in(text):
    return letters(re.findall(r"(?:codex|claude-code):[a-z]{8}", text))


def cli(world, *arguments, **options):
    given = [word for name, value in options.items() for word in (f"--{name}", value)]
    return world.lore.json(*arguments, *given, "--json", status=None)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"project": "~/work/shop"}, "abcde"),
        ({"project": "."}, "abcde"),
        ({"project": "~/work/shop/api"}, "abcde"),
        ({"project": "~/clones/second"}, "abcde"),
        ({"project": "~/other/shop"}, "f"),
        ({"project": "shop"}, "abcdef"),
        ({"project": "~/notes"}, "h"),
        ({"project": "blog"}, "i"),
        ({"project": "~"}, "abcdefghi"),
        ({"project": ".", "agent": "codex"}, "ade"),
        ({"project": ".", "since": "2026-03-02 00:00Z", "until": "2026-03-04 00:00Z"}, "bc"),
    ],
    ids=str,
)
def test_filters_choose_the_same_sessions(world, filters, expected):
    library, web, mcp = world.library, world.web, world.mcp
    answers = [
        letters(session.name for session in library.sessions(**filters)),
        letters(hit.session.name for hit in library.search("common", **filters)),
        letters(library.cost("session", **filters).rows),
        letters(session["session"] for session in cli(world, "list", **filters)["sessions"]),
        letters(hit["session"] for hit in cli(world, "search", "common", **filters)["hits"]),
        letters(row["session"] for row in cli(world, "cost", by="session", **filters)["rows"]),
        named_in(mcp("search", text="common", **filters)),
        named_in(mcp("recipe", name="cost", by="session", **filters)),
        letters(session["name"] for session in web.get("/api/sessions", **filters)["sessions"]),
        letters(hit["session"]["name"] for hit in web.get("/api/search", q="common", **filters)["hits"]),
        letters(row["session"]["name"] for row in web.get("/api/cost", **filters)["sessions"]),
    ]
    assert answers == [expected] * len(answers)


def test_a_home_s_repository_takes_in_no_project(world):
    folders = ("", "blog", "notes", "other/shop", "work/shop")
    expected = {str(world.home / folder) for folder in folders}
    assert {project.path for project in world.library.projects()} == expected
    assert {row["key"] for row in cli(world, "cost", by="project")["rows"]} == expected
    assert {session["project"] for session in cli(world, "list")["sessions"]} == expected
    assert {project["path"] for project in world.web.get("/api/projects")["projects"]} == expected
    (unused := world.home / "unused").mkdir()
    assert "No session ran in" in world.lore.run("handoff", cwd=unused, status=3).stderr
    assert letters(session.name for session in world.library.sessions(branch="tax")) == "d"
    assert len(world.library.sessions(project=world.library.project("~"))) == 1


@pytest.mark.parametrize(
    ("path", "expected"),
    [("./cart.py", "acde"), ("~/work/shop/cart.py", "acde"), ("api/cart.py", "b"), ("cart.py", "abcdefghi")],
)
def test_a_path_means_the_same_files(world, path, expected):
    library, web, mcp = world.library, world.web, world.mcp
    answers = [
        letters(touch.attempt.session.name for touch in library.file_history(path)),
        letters(hit.session.name for hit in library.search("cart.py", file=path)),
        letters(item["session"] for item in cli(world, "recipe", "file-history", path)["items"]),
        letters(hit["session"] for hit in cli(world, "search", "cart.py", file=path)["hits"]),
        named_in(mcp("recipe", name="file-history", text=path)),
        named_in(mcp("search", text="cart.py", file=path, limit=30)),
        letters(item["session"] for item in web.get("/api/files/history", file=path)["items"]),
        letters(hit["session"]["name"] for hit in web.get("/api/search", q="cart.py", file=path)["hits"]),
    ]
    assert answers == [expected] * len(answers)


@pytest.mark.parametrize(
    ("command", "error", "passed"),
    [("pytest", "KeyError: 'wombat'", True), ("make", "Error: the linker is missing", False)],
    ids=["behind a pipe in a worktree", "only in a subfolder and in a namesake"],
)
def test_a_failure_passed_later_or_did_not(world, command, error, passed):
    library, web, mcp = world.library, world.web, world.mcp
    [group] = [item for item in web.get("/api/failures", by="command")["items"] if item["command"] == command]
    [panel] = web.get("/api/fix", id=group["session"], at=group["lastFailure"]["position"])["items"]
    *_, call = (item["call"] for item in web.get("/api/transcript", id="aaaa")["items"] if item.get("text") == command)
    recurring = cli(world, "recipe", "recurring-failures", by="command")["items"]
    answers = [
        library.fix(error)[0].passed is not None,
        any(one.passed for one in library.recurring_failures() if one.last.command == command),
        f"`{command}`" not in library.handoff("aaaa").markdown,
        cli(world, "fix", error)["items"][0]["resolved"],
        "passed later" in world.lore.run("fix", error).stdout,
        any(item["passedSince"] for item in recurring if item["command"] == command),
        f"`{command}`" not in world.lore.run("handoff", "aaaa").stdout,
        "passed later" in mcp("fix", error=error),
        f"`{command}`" not in mcp("handoff", session="aaaa"),
        group["passedSince"],
        panel["resolved"],
        bool(call["passedAt"] or call["passedIn"]),
    ]
    assert answers == [passed] * len(answers)


def test_the_same_hand_offs_are_open(world):
    cwd = str(world.shop / "api")
    entries = cli(world, "context", kind="handoff", cwd=cwd)["entries"]
    blocks = world.mcp("board", kind="handoff").split("\n\n")
    answers = [
        [entry.title for entry in world.library.notes(kind="handoff", cwd=cwd, only_open=True).entries],
        [entry["title"] for entry in entries if "closedBy" not in entry],
        re.findall(r"\*\*handoff\*\* (\S+) —", world.lore.run("digest", "--cwd", cwd).stdout),
        [re.search(r"task-\w+", block)[0] for block in blocks if "closed by" not in block],
        [entry["title"] for entry in world.web.get("/api/handoffs", cwd=cwd)],
    ]
    assert answers == [["task-worktree"]] * len(answers)


def test_an_exclusion_takes_the_whole_project_and_an_older_rule_one_folder(world, tmp_path):
    lore = Lore(world.home, tmp_path / "state")
    lore.configure(f'[exclude]\nprojects = ["{world.shop}"]')

    def left():
        lore.sync()
        return letters(session["session"] for session in lore.json("list", "--json")["sessions"])

    assert left() == "bcdefghi"
    lore.run("exclude", "remove", "project", world.shop)
    assert "Erased 5 sessions" in lore.run("exclude", "add", "project", world.shop).stdout
    later = lore.claude(id="z" * 36, cwd=str(world.shop / ".claude/worktrees/later")).prompt("secret")
    assert left() == "fghi"
    later.path.unlink()
    lore.run("exclude", "remove", "project", world.shop)
    assert left() == "abcdefghi"


def test_json_names_an_error(world):
    error = cli(world, "show", "nothing")["error"]
    assert (error["message"], set(error)) == ("session not found: nothing", {"code", "message", "nextStep"})
