import pytest
from harness import Lore

from backlore.engine.compat.insights.requests import Insights
from backlore.engine.library import Library

CART = """\
======================================================================
FAIL: test_discount (checks.test_cart.CartTest.test_discount)
----------------------------------------------------------------------
Traceback (most recent call last):
  File "/srv/ci/build-7/checks/test_cart.py", line 131, in test_discount
    self.assertEqual(total([40, 2], 5), 37)
AssertionError: 47 != 37

FAILED (failures=1)
"""
# By command: the line that tells, an output with {p} for a folder, {n} for a number and {x} for the name at fault.
OUTPUTS = {
    "pytest": (
        "E       KeyError: 'wombat'",
        "tests/test_errors.py ..F [100%]\n=== FAILURES ===\n___ test_{x} ___\n    def test_{x}():\n>       load()\n"
        "E       KeyError: '{x}'\n{p}/test_a.py:{n}: KeyError\n=== short test summary info ===\n"
        "FAILED {p}/test_a.py::test_{x} - KeyError: '{x}'\n=== 1 failed, {n} passed in 0.{n}s ===",
    ),
    "python app.py": (
        "ModuleNotFoundError: No module named 'wombat'",
        'Traceback (most recent call last):\n  File "{p}/app.py", line {n}, in <module>\n    raise ValueError("x")\n'
        "ValueError: bad {x} plugin\n\nDuring handling of the above exception, another exception occurred:\n\n"
        "ModuleNotFoundError: No module named '{x}'",
    ),
    "npx jest": (
        "expect(received).toBe(expected) // Object.is equality",
        "FAIL {p}/cart.test.js\n  ● cart › weighs a {x}\n\n    expect(received).toBe(expected) // Object.is equality\n"
        "\n    Expected: {n}\n    Received: 47\n      at Object.toBe ({p}/cart.test.js:{n}:5)\n"
        "Tests:       1 failed, {n} passed, 9 total",
    ),
    "cargo build": (
        "error[E0425]: cannot find value `wombat` in this scope",
        "   Compiling shop v0.{n}.0 ({p})\n\x1b[1m\x1b[31merror[E0425]\x1b[0m: cannot find value `{x}` in this scope\n"
        ' --> {p}/main.rs:{n}:5\nerror: could not compile `shop` (bin "shop") due to 1 previous error',
    ),
    "cargo test": (
        "assertion `left == right` failed",
        "test cart::{x} ... FAILED\nthread 'cart::{x}' panicked at {p}/lib.rs:{n}:9:\nassertion `left == right` failed"
        "\n  left: {n}\n right: 4\ntest result: FAILED. 0 passed; 1 failed\nerror: test failed, to rerun pass `--lib`",
    ),
    "go build ./...": ("/srv/a/main.go:12:2: undefined: wombat", "# shop\n{p}/main.go:{n}:2: undefined: {x}"),
    "go test ./...": (
        "cart_test.go:12: got 12, want 37",
        "--- FAIL: Test{x} (0.{n}s)\n    cart_test.go:{n}: got {n}, want 37\nFAIL\nFAIL\tshop/cart\t0.{n}s\nFAIL",
    ),
    "npx tsc": (
        "/srv/a/a.ts(12,7): error TS2304: Cannot find name 'wombat'.",
        "{p}/a.ts({n},7): error TS2304: Cannot find name '{x}'.\r\n\r\nFound 1 error in {p}/a.ts:{n}\r\n",
    ),
    "make": (
        "/srv/a/a.c:12:3: error: ‘wombat’ undeclared (first use in this function)",
        "cc -Werror a.c\n{p}/a.c:{n}:3: error: ‘{x}’ undeclared (first use in this function)\n"
        "make: *** [Makefile:{n}: all] Error 1",
    ),
    "npm ci": (
        "npm ERR! Could not resolve dependency wombat@12.0",
        "npm ERR! code ERESOLVE\nnpm ERR! Could not resolve dependency {x}@{n}.0\n"
        "npm ERR! A complete log of this run can be found in: {p}/debug.log",
    ),
    "sh lint.sh": (
        "/srv/a/lint.sh: line 12: wombat: command not found",
        "{p}/lint.sh: line {n}: {x}: command not found",
    ),
    "./部署": (
        "2026-03-12 错误：无法连接数据库wombat，已重试12次",
        "正在读取 {p}/配置.toml\n2026-03-{n} 错误：无法连接数据库{x}，已重试{n}次",
    ),
    "mvn package": (
        "[ERROR] /srv/a/Cart.java:[12,9] cannot find symbol: variable wombat",
        "[INFO] BUILD FAILURE\n[ERROR] Failed to execute goal a:compile on project shop: Compilation failure\n"
        "[ERROR] {p}/Cart.java:[{n},9] cannot find symbol\n[ERROR]   symbol:   variable {x}\n"
        "[ERROR]   location: class Cart\n[ERROR] -> [Help 1]\n[ERROR] \n[ERROR] Re-run Maven using the -X switch",
    ),
    "./gradlew build": (
        "e: /srv/a/Cart.kt:12:5 Unresolved reference: wombat",
        "> Task :app:compileKotlin FAILED\ne: {p}/Cart.kt:{n}:5 Unresolved reference: {x}\n"
        "FAILURE: Build failed with an exception.\nExecution failed for task ':app:compileKotlin'.\nBUILD FAILED in 3s",
    ),
    "node app.js": ("Error: Cannot find module '/srv/a/lib/wombat'", "Error: Cannot find module '{p}/lib/{x}'"),
    "npm run build": (
        "Module not found: Can't resolve 'wombat'",
        "Failed to compile.\n{p}/a.tsx\nModule not found: Can't resolve '{x}'\n ELIFECYCLE  Command failed.",
    ),
    "cargo run": (
        "thread 'main' panicked at /srv/a/main.rs:12:5: no wombat today",
        "thread 'main' panicked at {p}/main.rs:{n}:5:\nno {x} today\nnote: run with `RUST_BACKTRACE=1`",
    ),
    "./manage.py check": (
        "shop.models.Missing: no wombat is set",
        'Traceback (most recent call last):\n  File "{p}/a.py", line {n}\nshop.models.Missing: no {x} is set',
    ),
    "bash deploy.sh": (
        "/srv/a/deploy.sh: line 12: wombat: unbound variable",
        "WARNING: retrying after error: slow mirror\nReading settings\n{p}/deploy.sh: line {n}: {x}: unbound variable",
    ),
    "./bundle": ("bundle wombat is 12 kB over its limit", "packing {p}\nbundle {x} is {n} kB over its limit\n"),
}


def cases(lore, text, limit=20, **filters):
    with Library(lore.places) as library:
        return Insights(library).fix([text], limit, **filters).items


@pytest.fixture(scope="module")
def toolchains(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toolchains")
    lore = Lore(folder / "home", folder / "state")
    for n, (command, (_, output)) in enumerate(OUTPUTS.items()):
        log = (lore.codex if n % 2 else lore.claude)().prompt("Make it work")
        log.call(command, output.format(p="/srv/a", n=12, x="wombat"), 1).edit(f"fix{n}.txt", "old", "new").call(
            command
        )
    lore.sync()
    return lore


@pytest.mark.parametrize("command", OUTPUTS)
def test_a_failure_is_found_whatever_its_paths_and_numbers(toolchains, command):
    line, output = OUTPUTS[command]
    [case] = cases(toolchains, output.format(p="C:\\Users\\li\\shop", n=28, x="wombat"))
    assert (case.failure.command, case.error_line, case.resolved) == (command, line, True)
    assert [diff.text for step in case.steps for diff in step.diffs] == ["@@\n-old\n+new"]
    assert command in [case.failure.command for case in cases(toolchains, line)]


@pytest.mark.parametrize("command", OUTPUTS)
def test_the_same_wording_about_another_name_is_another_failure(toolchains, command):
    assert cases(toolchains, OUTPUTS[command][1].format(p="/srv/a", n=12, x="quokka")) == []


@pytest.mark.parametrize(
    ("typed", "command"),
    [
        ("zsh: command not found: wombat", "sh lint.sh"),
        ("FAILED test_b.py::test_other - KeyError: 'wombat'\nFAILED test_b.py::test_wombat", "pytest"),
        ("no module named WOMBAT", "python app.py"),
        ("无法连接数据库", "./部署"),
        ("Compiling shop", "cargo build"),
        ("line 3 ModuleNotFoundError: No module named 'wombat' Ran 1 test in 2s", "python app.py"),
    ],
)
def test_an_error_as_people_type_it(toolchains, typed, command):
    assert [case.failure.command for case in cases(toolchains, typed)] == [command]


def test_the_cart_error_leads_with_its_edit_and_passing_rerun(samples):
    found = samples.json("fix", "--json", "--limit", 20, stdin=CART)["items"]
    assert sum(case["cure"]["count"] for case in found) == 4
    for case in found:
        assert case["passed"]["command"] == case["failure"]["command"] == "python3 -m unittest -q tests.test_cart"
        assert any(diff["text"].endswith("- discount") for step in case["steps"] for diff in step["diffs"])
    shown = samples.run("fix", CART).stdout
    assert (
        shown.index("AssertionError: 47 != 37") < shown.index("+    return sum(prices) - discount") < shown.index("✓")
    )


def test_the_migration_is_unresolved_and_an_unrelated_error_finds_nothing(samples):
    found = samples.json("fix", "--json", 'FATAL: relation "order_lines" is locked')["items"]
    assert [(case["resolved"], case["passed"], case["failureCount"]) for case in found] == [(False, None, "2")] * 2
    done = samples.run("fix", "ZeroDivisionError: division by zero", status=3)
    assert "last synced" in done.stdout
    samples.run("fix", stdin="FAIL: test_tax (a.B)\nAssertionError: 1 != 2", status=3)


def test_an_error_is_found_in_the_middle_of_long_coloured_output(samples):
    noise = "".join(f"\x1b[32mok\x1b[0m step {n} had no errors\r\n" for n in range(60_000))
    shown = samples.run("fix", stdin="\ufeff" + noise + CART.replace("\n", "\r\n") + noise).stdout
    assert shown.startswith("passed later")


@pytest.mark.parametrize("stdin", ["", " \n---\n"])
def test_no_text_is_refused_with_a_hint(samples, stdin):
    assert "2>&1" in samples.run("fix", stdin=stdin, status=1).stderr


def test_a_pass_in_a_later_turn_comes_before_a_newer_unresolved_case(lore):
    error = "error: linker `cc` is missing"
    old = lore.claude().prompt("Build").call("make", error, 2).call("apt install gcc").call("make", error, 2)
    old.answer("Stuck").prompt("Try clang").edit("/home/dev/shop/Makefile", "cc", "clang").call("make").answer("Built")
    lore.codex(start="2026-04-01T09:00:00Z").prompt("Build").call("make", error, 2).call("make clean").answer("No")
    lore.sync()
    first, second = cases(lore, error)
    assert (first.resolved, first.failure_count, first.answer) == (True, "2", "Built")
    assert [step.tool for step in first.steps] == ["Edit"]
    assert (second.resolved, [step.command for step in second.steps]) == (False, ["make clean"])
    assert [case.resolved for case in cases(lore, error, agent="codex")] == [False]


def test_a_pass_in_another_folder_is_no_pass(lore):
    for folder, error in (("web", "Error: api is broken"), ("api", "Error: api was broken")):
        log = lore.claude().prompt("Test")
        log.tool("Bash", {"command": "npm test", "workdir": "/home/dev/shop/api"}, error, failed=True)
        log.tool("Bash", {"command": "npm test", "workdir": folder})
    lore.sync()
    assert [cases(lore, f"Error: api {verb} broken")[0].resolved for verb in ("is", "was")] == [False, True]


def test_a_failure_whose_exit_status_a_pipe_hid_is_known_by_its_output(lore):
    red = "E   KeyError: 'wombat'\n=== 1 failed, 3 passed in 0.1s ==="
    log = lore.claude().prompt("Test").call("cd api && pytest 2>&1 | tail -20", red)
    log.call("cd api && pytest 2>&1 | tail -1", "=== 1 failed, 3 passed in 0.1s ===")
    log.call("cd api && pytest | head -1", "collected 4 items").edit("/home/dev/shop/a.py", "wombat", "quokka")
    log.call("cd api && pytest 2>&1 | tail -5", "=== 4 passed, 0 failed in 0.1s ===")
    log = lore.codex(id="abcd0000-0000-4000-8000-000000000000", start="2026-04-01T09:00:00Z").prompt("Again")
    log.call("cat old.log | tail", red).call("docker logs api 2>&1 | grep -i 'error|fail'", red)
    log.call("make", "Error: no rule", 2).call("make 2>&1 | tail", "built").call("tox", red, 1).call("tox || true", red)
    lore.sync()
    first, second = cases(lore, "KeyError: 'wombat'")
    assert (first.failure.state, first.error_line) == ("completed", "E   KeyError: 'wombat'")
    assert (first.passed.command, first.steps[-1].tool) == ("cd api && pytest 2>&1 | tail -5", "Edit")
    assert (second.resolved, second.failure.command, second.failure_count) == (False, "tox || true", "2")
    assert cases(lore, "Error: no rule")[0].resolved
    assert "showed no error, exit status hidden" in lore.run("fix", red).stdout
    failing = lore.run("handoff", "abcd").stdout.partition("## Commands still failing\n")[2]
    last_run = max(hit["position"] for hit in lore.search("wombat", "--session", "abcd", "--in", "output"))
    assert failing == f"- `tox || true` printed `E KeyError: 'wombat'` [#{last_run}]\n"


def test_edits_are_kept_when_much_happened_and_copies_count_once(lore):
    log = lore.claude().prompt("Test").call("pytest", "OSError: the disk is full", 1)
    for n in range(30):
        log.call(f"cat part{n}.py") if n != 15 else log.edit("/home/dev/shop/a.py", "\x1b]0;x\x07big", "small")
    log.call("pytest")
    copy = lore.claude(start="2026-03-03T09:00:00Z")
    copy.raw(log.path.read_bytes().replace(f'"sessionId":"{log.id}"'.encode(), f'"sessionId":"{copy.id}"'.encode()))
    copy.prompt("Go on")
    lore.sync()
    [case] = cases(lore, "OSError: the disk is full")
    assert (len(case.steps), case.omitted_step_count) == (1, "29")
    assert "Edit" in [step.tool for step in case.steps]
    assert "\x1b" not in lore.run("fix", "OSError: the disk is full").stdout
