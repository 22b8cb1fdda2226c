"""How failures end: the kinds of cure, what is no cure, harmless failures, and the lessons that follow."""

import json

import pytest

from backlore import Library

SHOP = "/home/dev/shop"
RED = "--- FAIL: TestCart/empty (0.00s)\nFAIL"


def first(lore, text):
    lore.sync()
    with Library(lore.places) as library:
        return next(iter(library.fix(text)), None)


@pytest.mark.parametrize(
    ("failing", "later", "is_pass"),
    [
        ("go test ./cart -run TestCart | grep -A 20 FAIL", "go test ./cart -run TestCart | grep -A 5 FAIL", True),
        ("go test -v ./cart/ -run TestCart", "go test ./...", True),
        ("go test ./cart", "make fmt && make test", True),
        ("mise run test:integration -- -run TestCart", "mise run test:ci", True),
        ("go test ./...", "bash -lc 'cd . && CI=1 timeout 60 go test ./... -run TestCart'", True),
        ("go test ./cart", "go test ./tax", False),
        ("go test ./cart", "go test ./cart -run TestTax", False),
        ("go test -tags integration ./cart", "make test", False),
        ("go test ./cart", "pytest", False),
        ("go test ./cart", "npm test", False),
        ("go test ./cart", "go test -list . ./cart", False),
        ("go test ./cart", "go test ./cart -run TestCartTotal", False),
        ("go test ./cart", "go test ./cart > out.log 2>&1; echo $?", False),
        ("go test ./cart", "go test ./cart &", False),
        ("go test ./cart", "timeout 5 go test ./cart | tail -3", False),
        ("make -C web test", "make -C api test", False),
        ("mvn clean test", "mvn test", True),
        ("mvn clean install", "mvn clean install -DskipTests", False),
        ("git commit -m cart", "git commit -m 'the cart'", True),
        ("sh <<EOF\ngo test\nEOF", "sh <<EOF\ntrue\nEOF", False),
        ("go test ./cart", "go test ./cart | head -1", False),
        ("go test ./cart", "cd ../blog && go test ./cart", False),
        ("go test ./cart", "git stash && go test ./cart && git stash pop", False),
        ("go test ./cart", "echo go test ./cart", False),
        ("go test ./cart", "cat <<EOF\ngo test ./cart\nEOF", False),
    ],
)
def test_a_pass_must_cover_the_failing_test(lore, failing, later, is_pass):
    log = lore.codex().prompt("Go").call(failing, RED, 0 if "|" in failing else 1)
    log.edit(f"{SHOP}/cart/cart.go", "a", "b").call(later, "")
    case = first(lore, RED)
    assert (case.passed is not None, case.cure and case.cure.kind) == (is_pass, "edit" if is_pass else None)


@pytest.mark.parametrize(
    ("failing", "error", "then", "kind", "summary"),
    [
        ("ship it -P a.md", "error: unexpected argument '-P' found", ["ship --help", "ship it --file a.md"],
         "corrected", "`ship it --file a.md` instead of `ship it -P a.md`"),
        ("ruff check", "sh: ruff: command not found", ["uv run ruff check"],
         "corrected", "`uv run ruff check` instead of `ruff check`"),
        ("mise run fmt", "mise ERROR Config files are not trusted.", ["mise trust && mise run fmt"],
         "setup", "run `mise trust`"),
        ("pytest", "ModuleNotFoundError: No module named 'yaml'", ["ls", "pip install pyyaml", "pytest"],
         "setup", "run `pip install pyyaml`"),
        ("git fetch", "error: could not lock config file: File exists", ["git fetch"],
         "retry", "run it again; nothing was changed"),
        ("ship show cart-12", "Error: no such order", ["ship show cart-13"], None, None),
        ("npm run lint", "sh: biome: command not found", ["npm run typecheck", "npm install", "npm run lint"],
         "setup", "run `npm install`"),
        ("docker run --rm app ./start", "Error: database is unreachable", ["docker run --rm app env"], None, None),
        ("git push", "error: failed to push some refs", ["git push --dry-run"], None, None),
        ("staticcheck", "sh: staticcheck: command not found", ["go vet"], None, None),
    ],
)  # fmt: skip
def test_the_kinds_of_cure(lore, failing, error, then, kind, summary):
    log = lore.claude().prompt("Go").call(failing, error, 1)
    for command in then:
        log.call(command)
    cure = first(lore, error).cure
    assert (cure and cure.kind, cure and cure.summary) == (kind, summary)


def test_an_error_is_cured_without_a_pass_only_if_the_rerun_got_past_it(lore):
    log = lore.claude().prompt("Go").call("go test", "a.go:3:2: undefined: wombat", 1)
    log.edit(f"{SHOP}/a.go", "wombat", "quokka").call("go test", RED, 1)
    log.edit(f"{SHOP}/a.go", "x", "y").call("go test", "a.go:9:2: undefined: numbat", 1)
    lore.sync()
    [gone], [hidden] = (lore.json("fix", "--json", text)["items"] for text in ("b.go:1:1: undefined: wombat", RED))
    assert [(case["resolved"], case["cured"]) for case in (gone, hidden)] == [(False, True), (False, False)]


def test_only_the_edits_that_bear_on_the_error_are_shown_and_the_answer_is_short(lore):
    error = "src/tax.ts(8,1): error TS2304: Cannot find name 'vatRate'."
    log = lore.claude().prompt("Go").call("tsc", error, 2)
    for n in range(12):
        log.edit(f"{SHOP}/src/part{n}.ts", "a", "b")
    log.edit(f"{SHOP}/src/rates.ts", "", "export const vatRate = 1\n" * 80).call("tsc")
    cure = first(lore, error).cure
    assert (cure.summary, cure.confidence) == ("edit `rates.ts`", "high")
    assert len(lore.run("fix", error).stdout.splitlines()) <= 25


def test_a_later_session_cures_a_finding_only_if_it_touched_the_file(lore):
    for name, edited in (("tax", "tax"), ("cart", "other")):
        error = f"{name}.go:3:2: undefined: {name}Rate"
        lore.claude(cwd=f"/w/{name}").prompt("Go").call("go build", error, 1)
        later = lore.codex(cwd=f"/w/{name}", start="2026-04-01T09:00:00Z").prompt("Go on")
        later.edit(f"/w/{name}/{edited}.go", "a", "b").call("go build")
    assert first(lore, "tax.go:3:2: undefined: taxRate").cure.summary == "edit `tax.go`"
    assert first(lore, "cart.go:3:2: undefined: cartRate").cure is None


def test_another_subtest_or_another_missing_file_is_not_alike(lore):
    log = lore.claude().prompt("Go").call("go test", RED, 1).call("go test")
    log.call("bin/ship", "zsh: no such file or directory: bin/ship", 127).call("tools/bin/ship")
    assert first(lore, "    --- FAIL: TestTax/empty (0.02s)") is None
    assert first(lore, "zsh: no such file or directory: bin/deploy") is None
    assert first(lore, "zsh: no such file or directory: ./scripts/ship").cure.kind == "corrected"


def test_what_a_passing_test_logs_is_noise_and_a_test_may_be_meant_to_fail(lore):
    noise = "error: Database connection failed\n"
    log = lore.claude().prompt("Go").call("bun test", f"{noise}(fail) cart > sums [1ms]\n 1 fail", 1)
    log.answer("It fails as expected.").edit(f"{SHOP}/cart.ts", "a", "b").call("bun test", f"{noise} 9 pass\n 0 fail")
    assert (first(lore, noise).cure, first(lore, noise).failure.harmless) == (None, "noise")
    case = first(lore, "(fail) cart > sums [7.5ms]")
    assert (case.cure.kind, case.failure.harmless) == ("edit", "intended")


def test_repeated_cures_are_shown_once_and_become_lessons(lore):
    for day in (1, 2, 3):
        log = lore.claude(start=f"2026-03-0{day}T09:00:00Z").prompt("Go")
        log.call("npm run lint", f"./src/a{day}.ts format ━━━━\n\n  × Formatter would have printed this", 1)
        log.call("npm run lint:fix").call("npm run lint").call("npm test 2>&1 | tail", "9 passed")
        log.call("rg TODO", "", 1).tool("Read", {"file_path": "gone.md"}, "File does not exist.", failed=True)
    log = lore.claude(start="2026-03-04T09:00:00Z").prompt("Go")
    for _ in range(9):
        log.call("pytest", "KeyError: 'id'", 1)
    case = first(lore, "× Formatter would have printed this")
    assert (case.cure.summary, case.same_cures) == ("run `npm run lint:fix`", 3)
    groups = lore.json("recipe", "recurring-failures", "--by", "error", "--json")["items"]
    assert [(one["sessions"], one["usualCure"] and one["usualCure"]["count"]) for one in groups] == [(3, 3), (1, None)]
    lessons = json.loads(lore.run("lessons", "--project", SHOP, "--json").stdout)
    assert [one["text"] for one in lessons["commands"]] == [
        "Test: `npm test`",
        "Lint: `npm run lint`",
        "Format: `npm run lint:fix`",
    ]
    [known] = lessons["failures"]
    assert known["text"].endswith("run `npm run lint:fix`")
    assert lore.run("lessons", "--project", SHOP).stdout == lessons["markdown"]
    assert "--project" in lore.run("lessons", "--project", "/elsewhere", status=3).stderr
