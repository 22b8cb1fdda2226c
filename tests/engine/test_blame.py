"""`backlore blame`, for lines and for commits."""

import subprocess

import pytest
from agent import connected

TOTAL = """def total(prices, discount):
    subtotal = sum(price.amount for price in prices if price.is_billable)
    if discount > subtotal:
        raise ValueError("The discount exceeds the subtotal", discount, subtotal)
    return subtotal - discount"""
TAX = """def tax(amount, region):
    rate = RATES_BY_REGION.get(region, DEFAULT_RATE)
    return round(amount * rate, 2)"""
HEAD = "import decimal\n"


@pytest.fixture
def shop(tmp_path):
    (folder := tmp_path / "shop").mkdir()
    return folder


def blamed(lore, target, **options):
    """For each line that is not blank, the prompt behind it."""
    found = lore.json("blame", target, "--json", status=None, **options)
    prompts = [edit["prompt"] for edit in found["edits"]]
    return [None if line["edit"] is None else prompts[line["edit"]] for line in found["lines"] if line["text"].strip()]


def two_edits(lore, shop):
    log = lore.claude(cwd=str(shop)).prompt("Add the total").answer("A discount must not exceed the sum.").prompt("yes")
    log.answer("Guarding it in total().").edit(f"{shop}/cart.py", HEAD, f"{HEAD}{TOTAL}\n")
    log.prompt("Add tax").edit(f"{shop}/cart.py", HEAD, f"{HEAD}{TAX}\n")
    lore.sync()
    return log


def git(folder, *arguments, at="2026-03-02T09:05:00Z"):
    who = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in
           (("NAME", "Dev"), ("EMAIL", "dev@example.com"), ("DATE", at))}  # fmt: skip
    done = subprocess.run(["git", "-C", folder, *arguments], env=who, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def test_a_line_leads_to_its_edit_prompt_and_reason(lore, shop):
    log = two_edits(lore, shop)
    (shop / "cart.py").write_text(f"{HEAD}{TAX}\n{TOTAL}\n")
    assert blamed(lore, "cart.py", cwd=shop) == [None, *["Add tax"] * 3, *["Add the total"] * 5]
    [edit] = lore.json("blame", f"{shop}/cart.py:6", "--json")["edits"]
    assert (edit["session"], edit["tool"], edit["reason"]) == (
        f"claude-code:{log.id}",
        "Edit",
        "Guarding it in total().",
    )
    assert "is_billable" in lore.run("show", log.id, "--around", edit["position"], "--full").stdout
    text = lore.run("blame", "cart.py:1-3", cwd=shop).stdout
    assert "lines 2-3" in text and "Agents wrote 2 of 3 lines" in text
    with connected(lore, shop) as agent:
        assert "Guarding it in total()." in agent("blame", target="cart.py:6")


def test_lines_are_found_after_a_reformat_and_a_move_but_lookalikes_are_not(lore, shop):
    two_edits(lore, shop)
    split = TOTAL.replace('("The', "(\n            'The").replace(
        'l", discount, subtotal)', "l',\n discount,\n subtotal,\n)"
    )
    alike = ["    return subtotal + discount", "    return round(amount * rate)", "# def tax(amount, region):"]
    alike += ["    rate = RATES_BY_REGION.get(region, DEFAULT_RATE) or 0"]
    text = "\n".join([split, *alike, TAX.replace("    ", "\t"), ""])
    (shop / "billing").mkdir()
    for name in ("cart.py", "billing/sums.py"):
        (shop / name).write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
        assert blamed(lore, shop / name) == [*["Add the total"] * 9, *[None] * 4, *["Add tax"] * 3]
    assert f"written in {shop}/cart.py" in lore.run("blame", f"{shop}/billing/sums.py:2").stdout
    unknown = lore.run("blame", f"{shop}/cart.py:10", status=3).stdout
    assert "No log shows an agent writing this line" in unknown


@pytest.mark.parametrize(
    ("written", "now", "is_agents"),
    [
        ("due = sum(prices) - discount * tax", "due = (sum(prices) - discount) * tax", False),
        ("is_due = late or paid and open", "is_due = (late or paid) and open", False),
        ('fields = line.split(",")', 'fields = line.split(";")', False),
        ('digits = find("d+", text)', 'digits = find("\\d+", text)', False),
        ("callback = make_handler", "callback = make_handler()", False),
        ('retries = limit_of("3")', "retries = limit_of(3)", False),
        ("const ids = rows.map(row => ({'id': row.id,}))", "const ids = rows.map((row) => ({ id: row.id }));", True),
        ("if (total > limit):", "if total > limit:", True),
        ("type State = 'open' | 'closed'", 'type State =\n  | "open"\n  | "closed";', True),
    ],
)
def test_punctuation_may_differ_only_as_a_formatter_makes_it(lore, shop, written, now, is_agents):
    lore.claude(cwd=str(shop)).prompt("Go").tool("Write", {"file_path": f"{shop}/a", "content": f"{TAX}\n{written}"})
    lore.sync()
    (shop / "a").write_text(f"{TAX}\n{now}")
    assert set(blamed(lore, shop / "a")[3:]) == {"Go" if is_agents else None}


def test_a_fresh_worktree_has_the_main_checkouts_edits_and_a_namesake_has_not(lore, shop, tmp_path):
    lore.claude(cwd=str(shop)).prompt("Go").edit(f"{shop}/cart/conf.py", "x", "MOST_ITEMS_IN_A_CART = 500")
    lore.sync()
    git(shop, "init")
    git(shop, "commit", "--allow-empty", "-m", "Start")
    git(shop, "worktree", "add", tmp_path / "fresh")
    for file, prompt in ((tmp_path / "fresh/cart/conf.py", "Go"), (shop / "users/conf.py", None)):
        file.parent.mkdir()
        file.write_text("MOST_ITEMS_IN_A_CART = 500")
        assert blamed(lore, file) == [prompt]


def test_an_edit_in_a_worktree_explains_the_main_checkout_and_a_failed_one_nothing(lore, shop):
    log = lore.codex(cwd=f"{shop}/.worktrees/tax").prompt("Raise the limit").edit("conf.py", "LIMIT = 1", "LIMIT = 500")
    failed = {"file_path": f"{shop}/conf.py", "old_string": "x", "new_string": "RETRIES = 7"}
    lore.claude(cwd=str(shop)).prompt("Retry").tool("Edit", failed, "String not found", failed=True)
    log.answer("Done.")
    lore.sync()
    (shop / "conf.py").write_text("LIMIT = 500\nRETRIES = 7\n")
    assert blamed(lore, shop / "conf.py") == ["Raise the limit", None]


def test_a_rewrite_claims_only_its_new_lines_and_a_part_of_a_line_claims_the_line(lore, shop):
    log, path = lore.claude(cwd=str(shop)), f"{shop}/cart.py"
    log.prompt("First").tool("Write", {"file_path": path, "content": TOTAL})
    log.prompt("Second").tool("Write", {"file_path": path, "content": f"{TOTAL}\n{TAX}"})
    log.prompt("Third").edit(path, "rate, 2", "rate, 4")
    patch = {"structuredPatch": [{"newStart": 1, "lines": ["-TIMEOUT = seconds(3)", "+TIMEOUT = seconds(30)"]}]}
    log.prompt("Fourth").tool("Edit", {"file_path": path, "old_string": "3)", "new_string": "30)"}, toolUseResult=patch)
    lore.sync()
    (shop / "cart.py").write_text(f"{TOTAL}\n{TAX.replace('rate, 2', 'rate, 4')}\nTIMEOUT = seconds(30)")
    assert blamed(lore, path) == [*["First"] * 5, "Second", "Second", "Third", "Fourth"]


def test_a_here_document_is_an_edit(lore, shop):
    lore.codex(cwd=str(shop)).prompt("Write it").call(f"cat > tax.py <<'EOF'\n{TAX}\nEOF")
    lore.sync()
    (shop / "tax.py").write_text(TAX)
    assert blamed(lore, shop / "tax.py") == ["Write it"] * 3


def test_a_commit_leads_to_its_session_without_a_repository(lore, shop):
    log = two_edits(lore, shop).prompt("Commit it").call("git commit -am 'Add tax'", "[main 1a2b3c4] Add tax")
    log.prompt("Elsewhere").edit("/srv/blog/a.md", "a", "b").prompt("Rename").edit(f"{shop}/cart.py", "a", "b").call(
        "git commit -qam 'Rename the sums'"
    )
    log.call("git log --oneline", "9f8e7d6 Rename the sums\n1a2b3c4 Add tax")
    lore.sync()
    first, quiet = (lore.json("blame", name, "--json", cwd=shop) for name in ("1A2B3C4D5E", "9f8e7d6"))
    assert (first["matchedBy"], first["madeBy"]["prompt"]) == ("hash", "Commit it")
    assert [edit["prompt"] for edit in first["edits"]] == ["Add the total", "Add tax"]
    assert (quiet["matchedBy"], [edit["prompt"] for edit in quiet["edits"]]) == ("subject", ["Rename"])
    assert "No log shows" in lore.run("blame", "abcdef0", cwd=shop, status=3).stdout


def test_git_links_a_commit_made_by_hand_a_rebased_one_and_a_squashed_one(lore, shop):
    log = two_edits(lore, shop).call("git commit -am 'Explain the rates'", "[tax 1a2b3c4] Explain the rates")
    log.call("gh pr create --title Rates", "https://github.com/team/shop/pull/12")
    lore.codex(cwd="/srv/blog").prompt("Tidy").call("git commit -am 'By hand'", "[main 7a7a7a7] By hand")
    lore.sync()
    git(shop, "init")
    (shop / "cart.py").write_text(f"{HEAD}{TAX}\n")
    git(shop, "add", ".")
    git(shop, "commit", "-m", "By hand")
    git(shop, "commit", "--allow-empty", "-m", "Explain the rates")
    git(shop, "commit", "--allow-empty", "-m", "Explain the rates", at="2026-06-01T09:00:00Z")
    git(shop, "commit", "--allow-empty", "-m", "Rates (#12)")
    found = [lore.json("blame", f"HEAD~{n}", "--json", cwd=shop, status=None) for n in (3, 2, 1, 0)]
    assert [one["matchedBy"] for one in found] == [None, "subject", None, "pull-request"]
    assert [edit["prompt"] for edit in found[0]["edits"]] == ["Add tax"]


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("cart.py:9", "has no line 9"),
        ("cart.py:0", "Lines count from 1"),
        ("cart.py:2-1", "No line lies"),
        ("gone.py:3", "There is no file"),
        ("gone.py", "neither a file nor a commit"),
        (".", "is not a file"),
        ("logo.png", "not UTF-8 text"),
        ("huge.txt", "larger than 1 MiB"),
    ],
)
def test_what_cannot_be_blamed_is_refused_with_its_cause(samples, shop, target, cause):
    for name, data in {"cart.py": b"a\nb\n", "logo.png": b"\x89PNG\0", "huge.txt": b"a\n" * 600_000}.items():
        (shop / name).write_bytes(data)
    done = samples.run("blame", target, cwd=shop, status=None)
    assert done.returncode and cause in done.stderr
