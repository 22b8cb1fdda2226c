"""`backlore cost` by what the work was for, as CSV and as Parquet, and the times that it takes."""

import csv
import io
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import duckdb
import pytest

from backlore import Library

GROUPINGS = [
    "day",
    "week",
    "month",
    "project",
    "model",
    "agent",
    "session",
    "branch",
    "pr",
    "subagent",
    "skill",
    "host",
]
PULL = "https://github.com/team/shop/pull/"


def responses(lore, by, *options):
    return {row["key"]: row["responses"] for row in lore.json("cost", "--by", by, "--json", *options)["rows"]}


def test_every_grouping_and_pair_has_the_same_total(samples):
    with Library.open(samples.state) as library:
        whole = library.cost().total
        for by in (*GROUPINGS, *(f"{one},{other}" for one in ("day", "branch", "skill") for other in GROUPINGS)):
            assert library.total(library.cost(by).rows.values()) == whole, by


def test_work_counts_for_the_branch_that_it_was_done_on_and_its_pull_request(lore):
    log = lore.codex(git={"branch": "main"}).prompt("Go").usage()
    log.call("git switch -c tax", "Switched to a new branch 'tax'").usage().usage()
    log.call("gh pr create", f"{PULL}1").usage().call("git switch main", "Switched to branch 'main'").usage()
    lore.codex(start="2026-03-03T09:00:00Z", git={"branch": "tax"}).prompt("Answer the review").usage()
    lore.codex(cwd="/home/dev/blog", git={"branch": "tax"}).prompt("Write about tax").usage()
    lore.claude().prompt("No repository", gitBranch="HEAD").answer("Right.")
    lore.sync()
    assert responses(lore, "branch") == {"main": 2, "tax": 5, "none": 1}
    assert responses(lore, "pr") == {f"{PULL}1": 4, "none": 4}
    assert responses(lore, "day, Project", "--branch", "tax", "--project", "shop") == {
        "2026-03-03,/home/dev/shop": 1,
        "2026-03-02,/home/dev/shop": 3,
    }
    assert lore.json("list", "--json", "--branch", "tax")["total"] == 3
    assert len(lore.search("Go", "--branch", "tax")) == 1 and not lore.search("review", "--branch", "main")


def test_a_skill_has_the_rest_of_its_turn_with_the_sub_agents_that_it_starts(lore):
    log = lore.claude().prompt("Review").tool("Skill", {"skill": "review"}, "Launching skill: review").answer("On it.")
    helper = lore.claude(id="agent-a1", start=log.now())
    helper.prompt("Read the diff", sessionId=log.id, isSidechain=True).answer("Fine.")
    log.wait(minutes=1).prompt("Thanks").answer("Welcome.")
    lore.sync()
    assert responses(lore, "skill") == {"review": 2, "none": 2}
    assert responses(lore, "subagent") == {"main": 3, "claude-code:a1": 1}
    assert responses(lore, "host") == {"local": 4}


def test_csv_has_exact_numbers_and_no_formula(lore):
    lore.claude().prompt('=HYPERLINK("x"), 折扣', gitBranch="-1+1").answer("No.")
    lore.sync()
    text = lore.run("cost", "--by", "branch,session", "--csv").stdout
    [row] = csv.DictReader(io.StringIO(text.removeprefix("\ufeff")))
    assert (row["branch"], row["title"]) == ("'-1+1", '\'=HYPERLINK("x"), 折扣')
    assert (row["total_tokens"], row["usd"]) == ("135", lore.json("cost", "--json")["total"]["estimatedUsd"])


@pytest.mark.parametrize("period", ["last month", "Last-Month", "%Y-%m", "%B %Y", "%Y-%m-%d", "%d.%m.%Y", "%b %d, %Y"])
def test_a_period_can_be_named_in_options_and_in_a_recipes_window(lore, period):
    day = (datetime.now(UTC).replace(day=1) - timedelta(days=1)).replace(day=20, hour=23)
    for start in (day - timedelta(days=25), day, day + timedelta(days=12)):
        lore.claude(start=start.isoformat()).prompt("Go").answer("Done.")
    lore.sync()
    period, wanted = day.strftime(period), {f"{day:%Y-%m-%d}": 1}
    assert responses(lore, "day", "--since", period, "--until", period) == wanted
    request = {"format": "threadshare-insights-recipe-request@v1", "window": {"after": period, "before": period}}
    items = lore.insights("recipe", "cost", request=request)["items"]
    assert {item["key"]: item["responses"] for item in items} == wanted


def test_an_ambiguous_date_is_refused(samples):
    assert "the day or the month first" in samples.run("cost", "--since", "03/04/2026", status=1).stderr


def test_duckdb_over_the_tables_gives_the_totals_of_cost(samples, tmp_path):
    tables = samples.json("export", "--parquet", tmp_path / "team/ana", "--json")["tables"]
    for table in tables:
        counted = {"kind": "aggregate", "groupBy": [], "metrics": [{"name": "n", "op": "count"}]}
        request = {"resource": table["resource"], "shape": counted, "orderBy": [{"field": "n", "direction": "asc"}]}
        [(rows,)] = duckdb.execute("SELECT count(*) FROM read_parquet(?)", [table["file"]]).fetchall()
        assert rows == table["rows"] == int(samples.query(request | {"limit": 1})["groups"][0]["metrics"]["n"])
    found = duckdb.sql(f"""
        SELECT agent, count(*), sum(usd) FROM '{tmp_path}/team/*/token_usage.parquet'
        JOIN '{tmp_path}/team/*/session.parquet' USING (session_key) GROUP BY agent""").fetchall()
    with Library.open(samples.state) as library:
        wanted = {agent: (spent.responses, spent.dollars) for agent, spent in library.cost("agent").rows.items()}
    assert len(tables) == 7 and {agent: (count, usd and Decimal(usd)) for agent, count, usd in found} == wanted


def test_tables_are_filtered_and_masked(lore, tmp_path):
    secret = "ghp_" + "a1B2" * 9
    lore.claude().prompt(f"Use {secret}").call(f"login {secret}").answer(f"Used {secret}")
    lore.claude(cwd="/home/dev/diary").prompt("Dear diary")
    lore.sync()
    lore.run("export", "--parquet", tmp_path / "out", "--project", "shop")
    every = str(
        [duckdb.sql(f"FROM '{file}' SELECT COLUMNS(*)::TEXT").fetchall() for file in (tmp_path / "out").iterdir()]
    )
    assert "login [masked]" in every and secret[:12] not in every and "diary" not in every
    assert "belongs to Backlore" in lore.run("export", "--parquet", lore.home / ".claude", status=1).stderr


def test_a_pull_request_may_be_opened_by_a_tool_and_the_tables_know_each_responses_branch(lore, tmp_path):
    log = lore.claude().prompt("Go", gitBranch="main").answer("1").prompt("On", gitBranch="tax")
    log.tool("mcp__github__create_pull_request", {"title": "Tax"}, f'{{"title": "Tax", "url": "{PULL}7"}}')
    lore.sync()
    assert responses(lore, "pr") == {f"{PULL}7": 1, "none": 1}
    lore.run("export", "--parquet", tmp_path / "out", "--branch", "tax")
    assert duckdb.sql(f"SELECT branch FROM '{tmp_path}/out/token_usage.parquet'").fetchall() == [("tax",)]
