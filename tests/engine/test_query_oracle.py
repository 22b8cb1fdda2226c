"""Seeded random queries, compared with a naive evaluation in Python over every record."""

import random
import re
import shutil
from fractions import Fraction
from functools import cmp_to_key
from operator import itemgetter

import pytest
from harness import SAMPLES, Lore, dig, leaf
from seeds import rounds

from backlore.engine.query import path_counts
from backlore.engine.query.registry import RESOURCES

ROUNDS = len(rounds(40, 400))
WORDS = ["cart", "discount", "pagination", "orders", "zzznowhere"]
ORDERINGS = {"lt": [-1], "lte": [-1, 0], "gt": [1], "gte": [0, 1], "eq": [0], "ne": [-1, 1]}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """The samples, and sessions that cross midnight, lack times or have a damaged line."""
    folder = tmp_path_factory.mktemp("oracle")
    for agent in (".codex", ".claude"):
        shutil.copytree(SAMPLES / "home" / agent, folder / "home" / agent)
    lore, rng = Lore(folder / "home", folder / "state"), random.Random(0)
    for n in range(12):
        log = rng.choice([lore.codex, lore.claude])(
            id=f"long-{n}", cwd=f"/home/dev/p{n % 3}", start="2026-12-20T23:59:50Z"
        )
        for _ in range(3):
            log.prompt(rng.choice(WORDS[:4])).call("make", "orders failed", rng.choice([0, 1, None])).edit(
                "a.py", "x", "y"
            )
            log.raw(rng.choice([b"", b"{torn\n"])).answer("done").wait(hours=rng.choice([0, 20]))
    undated = lore.claude(id="undated")
    undated.now = lambda: None
    undated.prompt("cart").call("make", "boom", 1).edit("b.md", "x", "y")
    lore.sync()
    return lore


def scalars(resource):
    return [f for f in resource.fields.values() if "S" in f.uses and "F" in f.uses and f.name != "turn.closure"]


@pytest.fixture(scope="module", params=RESOURCES)
def table(request, store):
    resource = RESOURCES[request.param]
    names = [field.name for field in scalars(resource)]
    rows = [dict(zip(names, row, strict=True)) for row in store.rows(resource.name, names)]
    if resource.name == "event":
        contents = store.rows("event", ["message.content", "tool.input", "tool.output"], payloads="inline")
        for row, values in zip(rows, contents, strict=True):
            text = re.sub(r"\\[ntr]", " ", " ".join(value["inline"] for value in values if value))
            row["text"] = set(re.findall("[a-z0-9]+", f"{text} {re.sub('(?=[A-Z][a-z])', ' ', text)}".lower()))
    return resource, rows


def typed(field, value):
    if value is None or field.type not in ("num", "bool"):
        return value.encode() if isinstance(value, str) else value
    return int(value) if field.type == "num" else value in (True, "true")


def compare(a, b):
    return (a > b) - (a < b)


def holds(resource, node, row):
    """True, False, or None for unknown."""
    if "not" in node:
        return None if (inner := holds(resource, node["not"], row)) is None else not inner
    if "field" not in node:
        parts, decisive = [holds(resource, child, row) for child in node.get("and") or node["or"]], "or" in node
        return decisive if decisive in parts else None if None in parts else not decisive
    field, op, given = resource.fields[node["field"]], node["op"], node.get("value")
    if op == "match":
        return not row["text"].isdisjoint(given.split())
    value = typed(field, row[field.name])
    if op == "exists" or value is None:
        return value is not None if op == "exists" else None
    values = [typed(field, item) for item in (given if isinstance(given, list) else [given])]
    if op in ORDERINGS:
        return compare(value, values[0]) in ORDERINGS[op]
    return {
        "in": lambda: value in values,
        "not-in": lambda: value not in values,
        "between": lambda: values[0] <= value < values[1],
        "prefix": lambda: value.startswith(values[0]),
        "contains": lambda: values[0] in value,
    }[op]()


def some_field(rng, fields):
    """Half the time one that rollups or spans can serve, so that those paths are compared too."""
    served = [field for field in fields if field.rolled or field.locates]
    times = [field for field in fields if field.name == "observedAt"]
    return rng.choice(rng.choice([pool for pool in (fields, served, served, times) if pool]))


def predicate(rng, resource, rows, depth=0):
    if depth < 3 and rng.random() < 0.45:
        kind = rng.choice(["and", "and", "or", "not"])
        children = [predicate(rng, resource, rows, depth + 1) for _ in range(rng.randint(1, 3))]
        return {kind: children[0] if kind == "not" else children}
    if resource.name == "event" and rng.random() < 0.2:
        return leaf("text", "match", " ".join(rng.sample(WORDS, rng.randint(1, 2))))
    field = some_field(rng, scalars(resource))
    op = rng.choice(field.operators)

    def value():
        found = rng.choice(rows)[field.name]
        if field.type in ("num", "bool"):
            return str(found or (0 if field.type == "num" else False)).lower()
        text = (found or "none")[:500]
        start = rng.randrange(len(text)) * (op == "contains")
        return text[start : rng.randint(start + 1, len(text))] if rng.random() < 0.4 else text

    if op in ("in", "not-in", "between"):
        return leaf(field.name, op, sorted(value() for _ in range(2 if op == "between" else rng.randint(1, 3))))
    return leaf(field.name, op, None if op == "exists" else value())


def ordered(items, keys, *, nulls_last):
    """`keys` are (function, descending)."""

    def comparison(a, b):
        for key, descending in keys:
            x, y = key(a), key(b)
            if (x is None) != (y is None):
                return (1 if x is None else -1) * (1 if nulls_last or descending else -1)
            if x is not None and x != y:
                return compare(x, y) * (-1 if descending else 1)
        return 0

    return sorted(items, key=cmp_to_key(comparison))


def pages(store, request, count):
    for _ in range(count):
        yield (page := store.query(request))
        if not page["nextCursor"]:
            return
        request = request | {"cursor": page["nextCursor"]}


def assert_coverage(page, matching):
    counts = page["coverage"]["matching"]
    for name in ("full", "summary", "unloaded", "truncated", "unavailable"):
        assert int(counts[f"{name}RecordCount"]) == sum(row["completeness"] == name for row in matching)
    assert int(counts["missingTimestampCount"]) == sum(row["observedAt"] is None for row in matching)
    assert page["totalMatchCount"] == str(len(matching))
    assert page["truncated"] == (page["nextCursor"] is not None)


def beside_a_text(rng, resource, rows):
    """The shape in which matches are counted in the text index, without their rows."""
    text = leaf("text", "match", " ".join(rng.sample(WORDS, rng.randint(1, 2))))
    return {"and": [text, *(predicate(rng, resource, rows, 2) for _ in range(rng.randint(0, 2)))]}


def test_records_equal_a_naive_evaluation(store, table):
    resource, rows = table
    rng = random.Random(resource.name)
    sortable = [field for field in scalars(resource) if "O" in field.uses]
    for draw in [predicate, *[beside_a_text] * 2 * (resource.name == "event")] * ROUNDS:
        where, limit = draw(rng, resource, rows), rng.choice([1, 2, 7, 50])
        order = {some_field(rng, sortable).name: rng.choice(["asc", "desc"]) for _ in range(rng.randint(1, 2))}
        request = {"resource": resource.name, "where": where, "limit": limit, "count": "exact"}
        request["shape"] = {"kind": "records", "select": list(resource.key)}
        request["orderBy"] = [{"field": name, "direction": direction} for name, direction in order.items()]
        matching = [row for row in rows if holds(resource, where, row)]
        total = order | {name: "asc" for name in resource.key if name not in order}
        keys = [(lambda row, n=name: typed(resource.fields[n], row[n]), way == "desc") for name, way in total.items()]
        expected = [{name: row[name] for name in resource.key} for row in ordered(matching, keys, nulls_last=True)]
        found = list(pages(store, request, 4))
        assert [record for page in found for record in page["records"]] == expected[: 4 * limit], request
        assert_coverage(found[-1], matching)


@pytest.mark.parametrize("direction", ["asc", "desc"])
def test_paging_by_time_reaches_every_row_once_with_the_undated_last(store, table, direction):
    resource, rows = table
    request = {"resource": resource.name, "shape": {"kind": "records", "select": list(resource.key)}, "limit": 37}
    request["orderBy"] = [{"field": "observedAt", "direction": direction}]
    expected = ordered(rows, [(lambda row: row["observedAt"], direction == "desc")], nulls_last=True)
    assert expected[-1]["observedAt"] is None
    assert list(store.pages(request)) == [{name: row[name] for name in resource.key} for row in expected]


def metric_of(op, field, rows):
    """The reply's value, and what it sorts by."""
    if op == "count":
        return str(len(rows)), len(rows)
    values = [row[field.name] for row in rows if row[field.name] is not None]
    if op == "distinct-count":
        return str(len(set(values))), len(set(values))
    if not values:
        return None, None
    if op in ("min", "max"):
        value = (min if op == "min" else max)(values, key=lambda value: typed(field, value))
        return value, typed(field, value)
    total = sum(map(int, values))
    return (
        (str(total), total)
        if op == "sum"
        else ({"sum": str(total), "count": str(len(values))}, Fraction(total, len(values)))
    )


def test_aggregates_equal_a_naive_evaluation(store, table):
    resource, rows = table
    rng = random.Random(resource.name)
    groupable = [field for field in scalars(resource) if "G" in field.uses]
    numbers = [field for field in groupable if field.type == "num"]
    for _ in range(ROUNDS):
        where = predicate(rng, resource, rows) if rng.random() < 0.8 else None
        by = list(
            {field.name: field for field in (some_field(rng, groupable) for _ in range(rng.randint(0, 2)))}.values()
        )
        op = rng.choice(["count", "distinct-count", "min", "max"] + ["sum", "average"] * bool(numbers))
        field = rng.choice(numbers) if op in ("sum", "average") else some_field(rng, groupable)
        metric, descending = (
            {"name": "m", "op": op} | ({} if op == "count" else {"field": field.name}),
            rng.random() < 0.5,
        )
        request = {"resource": resource.name, "where": where, "limit": 30}
        request["shape"] = {"kind": "aggregate", "groupBy": [key.name for key in by], "metrics": [metric]}
        request["orderBy"] = [{"field": "m", "direction": "desc" if descending else "asc"}]
        matching, groups = [row for row in rows if where is None or holds(resource, where, row)], {}
        for row in matching:
            groups.setdefault(tuple(row[key.name] for key in by), []).append(row)
        keys = [(lambda group: group[2], descending)]
        keys += [(lambda group, n=n, key=key: typed(key, group[0][n]), False) for n, key in enumerate(by)]
        expected = ordered([(key, *metric_of(op, field, own)) for key, own in groups.items()], keys, nulls_last=False)
        found = list(pages(store, request, 2))
        got = [
            (tuple(dig(g["group"], key.name) for key in by), g["metrics"]["m"])
            for page in found
            for g in page["groups"]
        ]
        assert got == [group[:2] for group in expected[:60]], request
        assert found[0]["totalGroupCount"] == str(len(groups))
        assert_coverage(found[0], matching)


@pytest.mark.parametrize("direction", ["asc", "desc"])
@pytest.mark.parametrize("name", ["token.output", "token.reasoning"])
def test_paging_by_a_number_reaches_every_match_once(store, name, direction):
    rows = [dict(zip(("eventKey", name), row, strict=True)) for row in store.rows("token-usage", ["eventKey", name])]
    rows.sort(key=lambda row: row["eventKey"])
    resource, numbers = RESOURCES["token-usage"], sorted({int(row[name]) for row in rows if row[name]})
    edges = [str(number) for number in (numbers[0], numbers[len(numbers) // 2], numbers[-1])]
    for where in (None, *(leaf(name, op, edge) for op in ORDERINGS for edge in edges)):
        request = {"resource": "token-usage", "where": where, "limit": 7, "count": "exact"}
        request |= {"shape": {"kind": "records", "select": ["eventKey"]}}
        request["orderBy"] = [{"field": name, "direction": direction}]
        matching = [row for row in rows if where is None or holds(resource, where, row)]
        keys = [(lambda row: typed(resource.fields[name], row[name]), direction == "desc")]
        expected = [{"eventKey": row["eventKey"]} for row in ordered(matching, keys, nulls_last=True)]
        assert list(store.pages(request)) == expected, request
        assert store.query(request)["totalMatchCount"] == str(len(matching))


@pytest.mark.parametrize("fits_in_memory", [True, False])
def test_counts_by_path_equal_a_naive_evaluation(store, monkeypatch, fits_in_memory):
    if not fits_in_memory:
        monkeypatch.setattr(path_counts, "_MOST_BYTES", 0)
        monkeypatch.setattr(path_counts, "_BATCH", 0)
    resource, rng, path = RESOURCES["file-activity"], random.Random(0), "file.normalizedPath"
    names = [path, "file.action", "file.phase", "sessionKey", "provider", "observedAt"]
    rows = [dict(zip(names, row, strict=True)) for row in store.rows(resource.name, names)]
    times = sorted(filter(None, (row["observedAt"] for row in rows)))
    metrics = [{"name": "n", "op": "count"}, {"name": "sessions", "op": "distinct-count", "field": "sessionKey"}]
    for _ in range(ROUNDS):
        window = leaf("observedAt", "between", sorted(rng.sample(times, 2)))
        where = rng.choice([None, window, {"not": window}, leaf("file.phase", "eq", "attempted")])
        by = [path, *rng.sample(names[1:5], rng.randint(0, 2))]
        rng.shuffle(by)
        first, descending, limit = rng.randrange(2), rng.random() < 0.5, rng.choice([1, 3, 50])
        request = {"resource": resource.name, "where": where, "limit": limit}
        request["shape"] = {"kind": "aggregate", "groupBy": by, "metrics": metrics}
        request["orderBy"] = [{"field": metrics[first]["name"], "direction": "desc" if descending else "asc"}]
        groups = {}
        for row in rows:
            if where is None or holds(resource, where, row):
                groups.setdefault(tuple(row[name] for name in by), []).append(row["sessionKey"])
        counted = [(key, len(sessions), len(set(sessions))) for key, sessions in sorted(groups.items())]
        expected = sorted(counted, key=itemgetter(1 + first), reverse=descending)
        found = list(pages(store, request, 3))
        got = [
            (tuple(dig(group["group"], name) for name in by), *map(int, group["metrics"].values()))
            for page in found
            for group in page["groups"]
        ]
        assert got == expected[: 3 * limit], request
        assert found[0]["totalGroupCount"] == str(len(groups))
