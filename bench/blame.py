"""Measures `blame` on any history: python bench/blame.py HOME STATE, where STATE is a store synced from HOME.

Lines: a Claude Code session's edits are replayed into a scratch folder, with each line's edit noted on the way. The
files are then reformatted, their blocks moved, one file renamed, and lines added that no log has. Commits: each one
that a log shows being made must lead to its session.
"""

import argparse
import difflib
import json
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from backlore import Library

# A line, and the time of the call that wrote it, if a call did.
Line = tuple[str, str | None]
FOREIGN = "foreign"


def records(log: Path) -> Iterator[dict[str, Any]]:
    for line in log.read_bytes().splitlines():
        try:
            yield json.loads(line)
        except ValueError:
            continue


def calls(log: Path) -> Iterator[tuple[str, str, dict[str, Any], str, Any]]:
    """Yield the time, tool, input, output and structured result of each call that succeeded."""
    waiting = {}
    for record in records(log):
        content = (record.get("message") or {}).get("content")
        for block in content if isinstance(content, list) else ():
            if block.get("type") == "tool_use":
                waiting[block["id"]] = record["timestamp"], block["name"], block["input"]
            elif block.get("tool_use_id") in waiting and not block.get("is_error"):
                yield *waiting[block["tool_use_id"]], str(block.get("content")), record.get("toolUseResult")


def replayed(log: Path) -> dict[str, list[Line]]:
    files: dict[str, list[Line]] = {}

    def become(path: str, text: str, author: str | None) -> None:
        old, new = files.get(path, []), text.split("\n")
        files[path] = [(line, author) for line in new]
        stripped = ([line.strip() for line in lines] for lines in ([line for line, _ in old], new))
        for a, b, size in difflib.SequenceMatcher(None, *stripped, autojunk=False).get_matching_blocks():
            files[path][b : b + size] = [(new[b + n], old[a + n][1]) for n in range(size)]

    for at, tool, given, _, result in calls(log):
        if tool in ("Edit", "Write") and (path := given["file_path"]):
            if isinstance(result, dict) and isinstance(result.get("originalFile"), str):
                become(path, result["originalFile"], None)
            text = "\n".join(line for line, _ in files.get(path, []))
            if tool == "Write":
                become(path, given["content"], at)
            elif path in files and given["old_string"] in text:
                become(
                    path, text.replace(given["old_string"], given["new_string"], -given.get("replace_all", 0) or 1), at
                )
    return files


def reformatted(lines: list[Line]) -> Iterator[Line]:
    """Change indentation, quotes and spacing, and put the arguments of long calls on lines of their own."""
    for text, author in lines:
        text = re.sub(r"^\t+", lambda tabs: "  " * len(tabs[0]), text).replace('"', "'").replace(" = ", "=")
        if len(text) > 70 and (call := re.fullmatch(r"([^(]+\()(.+, .+)(\)[ {;]*)", text)):
            yield from ((part, author) for part in (call[1], *(f"    {one}," for one in call[2].split(", ")), call[3]))
        else:
            yield text, author


def disturbed(lines: list[Line], chance: random.Random) -> list[Line]:
    blanks = [n for n, (text, _) in enumerate(lines) if not text.strip()]
    cut = chance.choice(blanks) if blanks else 0
    moved = [*lines[cut:], *lines[:cut]]
    # The number makes each a line that no log has.
    for text, _ in chance.sample(own := [line for line in lines if line[1] and len(line[0]) > 25], min(len(own), 20)):
        word, number = chance.choice(re.findall(r"\w+", text) or [""]), chance.randrange(10**6, 10**7)
        alike = (text.replace(word, f"{word}{number}", 1), f"{text} // {number}", f"limit{number} := {number}")
        moved.insert(chance.randrange(len(moved)), (chance.choice(alike), FOREIGN))
    return list(reformatted(moved))


def measure_lines(log: Path, chance: random.Random, misses: bool) -> Counter[str]:
    counts, cwd = Counter[str](), next(record["cwd"] for record in records(log) if record.get("cwd"))
    with tempfile.TemporaryDirectory() as scratch:
        repository, home = Path(scratch, "repository"), Path(scratch, "home")
        (copy := home / ".claude/projects/scratch" / log.name).parent.mkdir(parents=True)
        copy.write_bytes(log.read_bytes().replace(cwd.encode(), bytes(repository)))
        sync = [sys.executable, "-m", "backlore.ops", "sync"]
        subprocess.run(
            sync, env={"HOME": str(home), "BACKLORE_HOME": f"{scratch}/state"}, check=True, capture_output=True
        )
        files = {Path(path): lines for path, lines in replayed(copy).items() if path.startswith(f"{repository}/")}
        with Library.open(f"{scratch}/state") as library:
            for number, (path, lines) in enumerate(files.items()):
                file, lines = path if number else repository / "moved" / f"new{path.suffix}", disturbed(lines, chance)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text("\n".join(text for text, _ in lines))
                blame: Any = library.blame(file)
                for line, (text, author) in zip(blame.lines, lines, strict=False):
                    found = None if line.edit is None else blame.edits[line.edit].at
                    if author == FOREIGN:
                        # A formatter may have split off a part that the agent did write.
                        verdict = ("foreign, blamed" if found else "foreign") if re.search(r"\d{7}", text) else None
                    elif author:
                        verdict = "right" if found == author else "wrong edit" if found else "unknown"
                    else:
                        verdict = "there before, blamed" if found else "there before"
                    if verdict and text.strip():
                        counts[verdict] += 1
                        if misses and verdict not in ("right", "foreign", "there before"):
                            print(verdict, file.name, line.number, text[:100], author, found, file=sys.stderr)
    if misses:
        print("==", log.stem, dict(counts), file=sys.stderr)
    return counts


def measure_commits(home: Path, state: Path, misses: bool) -> Counter[str]:
    """Take each commit's hash from the output of the `git commit` that made it, or of a later `git log`."""
    made: dict[str, set[str]] = {}
    for log in sorted(home.glob(".claude/projects/*/*.jsonl")):
        commands = ""
        for _, _, given, output, _ in calls(log):
            commands += command if "git commit" in (command := str(given.get("command", ""))) else ""
            printed = re.findall(r"^\[.*? ([0-9a-f]{7,})\] ", output, re.MULTILINE) if "git commit" in command else []
            listed = re.findall(r"^([0-9a-f]{7,12}) (.{25,})$", output, re.MULTILINE) if "git log" in command else []
            for hash_ in (*printed, *(hash_ for hash_, subject in listed if subject in commands)):
                made.setdefault(hash_, set()).add(log.stem)
    for log in sorted(home.glob(".codex/**/rollout-*.jsonl")):
        for record in records(log):
            if (payload := record.get("payload") or {}).get("type") == "function_call_output":
                for hash_ in re.findall(r"^\[.*? ([0-9a-f]{7,})\] ", str(payload["output"]), re.MULTILINE):
                    made.setdefault(hash_, set()).add(log.stem[-36:])
    counts = Counter[str]()
    with Library.open(state) as library:
        for hash_, sessions in made.items():
            blame: Any = library.blame(hash_, str(state))
            session = blame.made_by and blame.made_by.session.partition(":")[2]
            counts[verdict := "right" if session in sessions else "wrong session" if session else "unknown"] += 1
            if misses and verdict != "right":
                print(verdict, hash_, sessions, session, blame.subject, file=sys.stderr)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path)
    parser.add_argument("state", type=Path)
    parser.add_argument("--sessions", type=int, default=20, help="how many to replay, among those with ten edits")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--misses", action="store_true", help="list each miss on standard error")
    given = parser.parse_args()
    chance, logs = random.Random(given.seed), sorted(given.home.glob(".claude/projects/*/*.jsonl"))
    logs = [log for log in logs if len(re.findall(rb'"name": ?"(?:Edit|Write)"', log.read_bytes())) >= 10]
    each = [measure_lines(log, chance, given.misses) for log in chance.sample(logs, min(given.sessions, len(logs)))]
    shares = sorted(
        round(c["right"] / written, 3) for c in each if (written := c["right"] + c["wrong edit"] + c["unknown"])
    )
    commits = measure_commits(given.home, given.state, given.misses)
    print(json.dumps({"lines": sum(each, Counter()), "right in each session": shares, "commits": commits}))


if __name__ == "__main__":
    main()
