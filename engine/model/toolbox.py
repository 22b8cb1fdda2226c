"""This module holds all that Backlore knows of particular programs. To teach it another, add its name to a table.

Stored failures are judged by these tables, so a change here needs a new INDEX_VERSION.
"""

import re
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import Literal, NamedTuple, cast

from ...schemas import paths
from ...schemas.patterns import regex
from .shell import Step

Purpose = Literal[
    "test", "lint", "types", "build", "format", "setup", "edit", "search", "look", "poll", "routine", "own", "other"
]
# These judge the code, so a failure is a finding and a rerun is the same question again.
CHECKS: tuple[Purpose, ...] = ("test", "lint", "types", "build")
# These change nothing.
LOOKS: tuple[Purpose, ...] = ("search", "look", "poll", "own")

# By purpose and then by language: how command lines start. The longest start that fits holds.
_PROGRAMS: dict[Purpose, dict[str, str]] = {
    "test": {
        "python": "pytest, py.test, unittest, tox, nox, manage.py test",
        "js": "jest, vitest, mocha, ava, bun test, deno test, node --test, playwright test, cypress run",
        "go": "go test, gotestsum",
        "rust": "cargo test, cargo nextest",
        "other": "rspec, phpunit, ctest, bats, dotnet test, swift test, mix test, flutter test, dart test, rails test",
    },
    "lint": {
        "python": "ruff check, ruff, flake8, pylint",
        "js": "eslint, biome, oxlint, stylelint, deno lint",
        "go": "golangci-lint run, go vet, staticcheck",
        "rust": "cargo clippy",
        "other": "rubocop, shellcheck, actionlint, pre-commit run, swiftlint, clang-tidy, phpstan, ktlint",
    },
    "types": {"python": "mypy, pyright, basedpyright, ty check", "js": "tsc, vue-tsc, deno check"},
    "build": {
        "js": "vite build, next build, bun build, webpack, esbuild, tsup",
        "go": "go build",
        "rust": "cargo build, cargo check, rustc",
        "other": "gcc, g++, cc, clang, javac, ninja, cmake --build, dotnet build, swift build, xcodebuild,"
        "docker build, uv build, mix compile",
    },
    "format": {
        "": "ruff format, black, isort, prettier, biome format, gofmt, goimports, go fmt, cargo fmt, clang-format"
    },
    "setup": {
        "": """pip install, pip uninstall, uv sync, uv add, uv pip install, uv venv, uv lock, venv, poetry install,
        poetry add, conda install, conda activate, npm install, npm i, npm ci, npm rebuild, pnpm install, pnpm add,
        pnpm i, yarn install, yarn add, bun install, bun add, go mod, go get, go install, go generate, go clean,
        cargo add, cargo update, cargo clean, rustup, bundle install, gem install, composer install, dotnet restore,
        apt, apt-get, dnf, apk, brew install, mise trust, mise install, mise use, nvm, direnv allow, playwright install,
        source, ., export, unset, chmod, chown, mkdir, rm, ln, kill, pkill, docker start, docker compose up,
        git pull, git fetch, git rebase, git merge, git stash, git reset, git submodule, git config, git remote add,
        git remote set-url, gh auth"""
    },
    "edit": {"": "sed -i, perl -i, perl -pi, patch, git apply, git restore, git rm, git mv, mv, cp, touch"},
    "search": {"": "grep, egrep, rg, ag, git grep, pgrep, diff, cmp, findstr, Select-String"},
    "look": {
        "": """cat, zcat, bat, head, tail, nl, sed, awk, jq, yq, wc, sort, cut, xxd, od, strings, ls, tree, find, fd,
        stat, file, du, df, pwd, which, type, where, command -v, test, [, [[, readlink, realpath, ps, lsof, date,
        printenv, curl, journalctl, dmesg, docker logs, docker ps, kubectl logs, kubectl get, tmux capture-pane,
        Get-Content, Get-ChildItem, Test-Path, git status, git diff, git log, git show, git blame, git rev-parse,
        git rev-list, git ls-files, git ls-tree, git ls-remote, git cat-file, git merge-base, git reflog,
        git check-ignore, git show-ref, git worktree list, git stash list, git branch --show-current, gh pr view,
        gh pr diff, gh pr list, gh issue view, gh issue list, gh run view, gh run list, gh repo view, gh search"""
    },
    "poll": {"": "gh pr checks, gh run watch, glab ci status"},
    "routine": {"": "echo, printf, true, :, sleep, set, for, read, exit, wait, popd, git add"},
    "own": {"": "backlore"},
}
# These run the program that follows them.
_WRAPPERS = """sudo, time, env, nice, nohup, exec, timeout, xargs, npx, bunx, uvx, uv run, pipx run, poetry run,
    pipenv run, pdm run, hatch run, pnpm exec, pnpm dlx, npm exec, yarn dlx, bundle exec, mise exec, mise x,
    python -m, rtk, rtk test, rtk proxy, rtk err"""
# These run a task of the project's own, whose name tells its purpose.
_TASK_RUNNERS = {
    "": "make, just, task, mise run, bazel",
    "js": "npm run, npm, pnpm run, pnpm, yarn run, yarn, bun run, bun, deno task, turbo run, nx",
    "python": "poe",
    "other": "rake, mvn, mvnw, gradle, gradlew, sbt",
}
_TASKS: dict[Purpose, str] = {
    "format": "fmt|format|fix",
    "types": "type-?check|types|tsc|mypy|pyright",
    "test": "tests?|specs?|e2e|verify|ci|coverage",
    "lint": "lint|check|clippy|vet",
    "build": "build|compile|package|assemble|all",
    "setup": "install|setup|bootstrap|deps|generate|codegen|migrate|clean",
}
# A step that starts with the second ends what one that starts with the first left undone.
_FINISHED_BY = {
    "git rebase": "git rebase --continue, git rebase --skip",
    "git merge": "git merge --continue, git commit, git reset --hard",
    "git pull": "git rebase --continue, git merge --continue, git reset --hard, git rebase, git merge",
    "git cherry-pick": "git cherry-pick --continue",
    "git commit": "git commit",
    "git push": "git push",
    "git stash pop": "git stash drop, git commit",
}
# These may drop the line that tells of a failure.
LOSSY_FILTERS = frozenset(
    {"head", "grep", "egrep", "rg", "sed", "awk", "cut", "wc", "jq", "Select-String", "Select-Object"}
)
# Options of any of the above that take a value: those that choose tests by name, and others.
_SELECTING = ["-run", "--run", "-k", "-t", "-m", "--grep", "-g", "--test-name-pattern", "--filter", "--tests"]
_WITH_VALUE = [
    "-C",
    "-c",
    "-o",
    "-n",
    "-u",
    "-count",
    "-timeout",
    "--timeout",
    "-tags",
    "--cwd",
    "--with",
    "--python",
    "--prefix",
]
_CHOOSING_A_PART = ("-f", "-p", "-w", "--package", "--project", "--workspace", "--config")
# With one of these as its subcommand, a program that no table has is taken to change nothing.
_REPORTING = [
    "status",
    "list",
    "ls",
    "show",
    "view",
    "get",
    "info",
    "version",
    "logs",
    "capture",
    "describe",
    "search",
    "api",
]
# These change how a check runs or reports, and not what it checks.
_NEUTRAL = regex(
    r"--|-[vqsx]+|-r[a-zA-Z]|--?(?:verbose|quiet|silent|count|timeout|race|cover\w*|json|failfast|parallel|n|j\d*|o|c)"
    r"|--(?:tb|no-header|color|no-color|cov[\w-]*|reporter|bail|maxfail|nocapture|fix|write|noEmit|pretty|runInBand)"
)
# With one of these, a command succeeds by doing less.
WEAKENING = regex(r"--dry-run|--no-run|--exit-zero|--collect-only|--?list|.*[sS]kip.*|--ignore.*|--deselect")
_WHOLE_SUITE = frozenset({"ci", "all", "full"})
_NO_PART = frozenset({"unit", "fix", "run", "coverage", "verbose"})
_VERSION = regex(r"(?:(?<=python)|(?<=pip))[\d.]+$|\.(?:exe|cmd|bat)$|(?<=\w)@[\w.]+$")


def _starts(listed: str) -> list[tuple[str, ...]]:
    return [tuple(start.split()) for start in listed.split(",")]


_KNOWN: dict[tuple[str, ...], tuple[str, str]] = {
    **dict.fromkeys(_starts(_WRAPPERS), ("wrapper", "")),
    **{start: ("tasks", language) for language, listed in _TASK_RUNNERS.items() for start in _starts(listed)},
    **{
        start: (purpose, language)
        for purpose, languages in _PROGRAMS.items()
        for language, listed in languages.items()
        for start in _starts(listed)
    },
}


class Job(NamedTuple):
    """A job is what a step does."""

    step: Step
    # The step's words without its wrappers, and with the program's bare name.
    words: tuple[str, ...]
    purpose: Purpose
    # Empty if it may run anything.
    language: str = ""
    is_task: bool = False
    # Of a check: the part of the suite, such as `integration`; the paths that it is given; the tests chosen by name.
    part: str = ""
    targets: tuple[str, ...] = ()
    selection: str = ""
    # Its options, apart from those that leave alone what is checked.
    options: frozenset[str] = frozenset()

    @property
    def program(self) -> str:
        return self.words[0]

    @property
    def is_work(self) -> bool:
        return self.purpose not in LOOKS and self.purpose != "routine"

    @property
    def may_change_things(self) -> bool:
        reports = self.purpose == "other" and any(word in _REPORTING for word in self.words[1:3])
        return self.rewrites_code or (self.is_work and self.purpose not in ("test", "lint", "types") and not reports)

    @property
    def stash_action(self) -> str | None:
        """This is `push`, `pop` or the like if the step is a `git stash`."""
        is_stash = self.words[:2] == ("git", "stash") and self.is_work
        return next((word for word in self.words[2:3] if word[:1] != "-"), "push") if is_stash else None

    @property
    def rewrites_code(self) -> bool:
        fixes = any(word in ("--fix", "--write") or word.endswith((":fix", "-fix")) for word in self.words)
        return self.purpose == "format" or (fixes and self.purpose == "lint")

    @property
    def runs_whole_suite(self) -> bool:
        return self.part in _WHOLE_SUITE

    @property
    def leaves_work_undone(self) -> bool:
        """Tell whether a failure of this step stays open until another step ends it."""
        return " ".join(self.words).startswith(tuple(_FINISHED_BY))

    def is_finished_by(self, later: "Job") -> bool:
        endings = (listed for start, listed in _FINISHED_BY.items() if " ".join(self.words).startswith(start))
        if any(map(WEAKENING.fullmatch, later.words)) and "--skip" not in later.words:
            return False
        return any(later.words[: len(start)] == start for listed in endings for start in _starts(listed))


@lru_cache(512)
def job_of(step: Step) -> Job:
    words = step.words
    while True:
        words = (_VERSION.sub("", paths.last_segment(words[0].replace("\\", "/")) or words[0]), *words[1:])
        if words[0] == "git":
            words = ("git", *_after_options(words[1:]))
        length = next((n for n in (3, 2, 1) if words[:n] in _KNOWN), 0)
        (kind, language), rest = _KNOWN.get(words[:length], ("other", "")), words[length:]
        if kind != "wrapper" or not (inner := _after_options(rest)):
            break
        words = inner
    if {"--help", "-h", "--version"}.intersection(rest[-1:]) or rest[:1] == ("help",):
        return Job(step, words, "look")
    purpose, part, scope = cast(Purpose, kind if kind in _PROGRAMS else "other"), "", ""
    if kind == "tasks":
        given = _after_options(rest) or ("all",)
        goals = list(takewhile(lambda word: not word.startswith("-") and _task(word)[0] != "other", given)) or given[:1]
        # Of `mvn clean test`, the last goal is what it is run for.
        (purpose, part), scope = _task(goals[-1]), " ".join(rest[: max(0, len(rest) - len(given))])
        rest = given[len(goals) :]
    if step.writes_a_file and (purpose in LOOKS or purpose == "routine"):
        purpose = "edit"
    if words[:2] == ("git", "config") and len(_after_options(words[2:])) < 2 and "--unset" not in " ".join(words):
        purpose = "look"
    job = Job(step, words, purpose, language, kind == "tasks", part, options=frozenset([scope] if scope else []))
    return _with_scope(job, rest) if purpose in CHECKS else job


def _after_options(words: tuple[str, ...]) -> tuple[str, ...]:
    """Drop the options, variables and durations that stand before a program or a subcommand."""
    while words and (words[0].startswith("-") or "=" in words[0] or words[0][:1].isdigit()):
        words = words[2:] if words[0] in _WITH_VALUE or words[0] == "--filter" else words[1:]
    return words


def _task(name: str) -> tuple[Purpose, str]:
    """Return the purpose of a task such as `test:integration`, and the part of the suite that it names."""
    pieces = [] if "." in name else re.split(r"(?<!type)[:_-]", name.lower())
    for piece in pieces:
        for purpose, names in _TASKS.items():
            if re.fullmatch(names, piece):
                parts = [other for other in pieces if other not in _NO_PART and (other != piece or other in "ci e2e")]
                return purpose, ":".join(parts)
    return "other", ""


def _with_scope(job: Job, arguments: tuple[str, ...]) -> Job:
    targets, selection, part, option = [], "", job.part, ""
    names = (
        word for word in arguments if word.startswith("-") and word.partition("=")[0] not in (*_SELECTING, "-tags")
    )
    options = job.options | {word for word in names if not _NEUTRAL.fullmatch(word.partition("=")[0])}
    options |= {f"{name} {value}" for name, value in pairwise(arguments) if name in _CHOOSING_A_PART}
    for word in arguments:
        if word.startswith("-") and not option:
            option, equals, word = word.partition("=")
            if not equals:
                option = option if option in _SELECTING or option in _WITH_VALUE else ""
                continue
        if option in _SELECTING:
            selection = word
        elif option in ("-tags", "--tags"):
            part = word
        elif not option and word not in ("run", "check"):
            targets.append(word.replace("\\", "/").removeprefix("./").removesuffix("...").rstrip("/"))
        option = ""
    narrowed = () if {"", "."} & set(targets) else tuple(targets)
    return job._replace(part=part, targets=narrowed, selection=selection, options=options)
