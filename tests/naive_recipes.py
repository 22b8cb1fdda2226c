"""The recipes' figures worked out the slow way, from plain query records and without any rollup."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from itertools import groupby

from harness import leaf

NUMBERS = ["input", "cachedInput", "cacheWriteInput", "output", "reasoning", "total"]
_SHARED = ["sessionKey", "provider", "projectKey", "observedAt", "turnKey", "originScope"]
_FIELDS = {
    "event": ["eventKey", "event.kind", "event.copied", "completeness", "session.startedAt"],
    "turn": ["turn.visibility", "problem"],
    "capability-use": ["useKey", "capability.key", "capability.kind", "capability.terminalState"],
    "file-activity": ["eventKey", "file.action", "file.phase", "file.normalizedPath"],
    "token-usage": ["eventKey", "token.model", *(f"token.{name}" for name in NUMBERS)],
}


def grouped(rows, key):
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def latest_first(timestamp):
    return -datetime.fromisoformat(timestamp).timestamp() if timestamp else 0


def totals(tokens):
    columns = {name: [row[f"token.{name}"] for row in tokens] for name in NUMBERS}
    return {name: None if None in values else str(sum(map(int, values))) for name, values in columns.items()}


class Naive:
    def __init__(self, lore):
        self.lore = lore
        self.rows = {}
        for resource, own in _FIELDS.items():
            names = _SHARED + own
            self.rows[resource] = [dict(zip(names, row, strict=True)) for row in lore.rows(resource, names)]
        # A key's first 48 digits are its session and its event, whatever it is the key of.
        self.time = {}
        for _, events in groupby(self.rows["event"], lambda event: event["sessionKey"]):
            near = None
            for event in events:
                near = event["observedAt"] or near or event["session.startedAt"]
                self.time[event["eventKey"][:48]] = near

    def time_of(self, row):
        return row["observedAt"] or self.time[(row.get("eventKey") or row.get("useKey") or row["turnKey"])[:48]] or ""

    def chosen(self, resource, request, copies=False):
        window, filters = request["window"], request["filters"]
        lists = {"provider": "providers", "projectKey": "projectKeys", "sessionKey": "sessionKeys"}
        lists |= {"event.kind": "eventKinds"}
        return [
            row
            for row in self.rows[resource]
            if window["after"] <= self.time_of(row) < window["before"]
            and (copies or not row.get("event.copied"))
            and all(row[field] in filters[name] for field, name in lists.items() if filters.get(name) and field in row)
        ]

    def capabilities(self, request):
        uses = [use for use in self.chosen("capability-use", request) if use["originScope"] == "main"]
        in_turn = grouped([use for use in uses if use["turnKey"]], lambda use: use["turnKey"])
        figures = {}
        for key, own in grouped(uses, lambda use: use["capability.key"]).items():
            turns = grouped([use for use in own if use["turnKey"]], lambda use: use["turnKey"])
            beside = Counter(k for turn in turns for k in {use["capability.key"] for use in in_turn[turn]} - {key})
            ranked = sorted(
                (-len(of_turn), min(latest_first(use["observedAt"]) for use in of_turn), turn)
                for turn, of_turn in turns.items()
            )
            projects = Counter(use["projectKey"] for use in own)
            figures[key] = {
                "states": Counter(use["capability.terminalState"] for use in own),
                "turns": len(turns),
                "sessions": len({use["sessionKey"] for use in own}),
                "last": max(use["observedAt"] or "" for use in own) or None,
                "projects": sorted(projects.items(), key=lambda pair: (-pair[1], pair[0] or "z"))[:5],
                "beside": sorted(beside.items(), key=lambda pair: (-pair[1], pair[0]))[:5],
                "representatives": [(turn, -count) for count, _, turn in ranked[:5]],
            }
        return figures

    def files(self, request):
        figures = []
        for session, rows in grouped(self.chosen("file-activity", request), lambda row: row["sessionKey"]).items():
            attempts = [row for row in rows if row["file.phase"] == "attempted"]
            counts = Counter(row["file.phase"] for row in rows) + Counter(row["file.action"] for row in attempts)
            counts["distinctPath"] = len({row["file.normalizedPath"] for row in rows})
            figures.append((-len(attempts), session, counts, [row["eventKey"] for row in rows]))
        return [figure[1:] for figure in sorted(figures)]

    def tokens(self, request):
        groups = grouped(
            self.chosen("token-usage", request), lambda row: (row["provider"], row["token.model"], row["projectKey"])
        )
        return {group: (totals(rows), min(row["eventKey"] for row in rows)) for group, rows in groups.items()}

    def days(self, request):
        events = sorted(self.chosen("event", request), key=lambda event: (self.time_of(event), event["eventKey"]))
        switches, project = Counter(), None
        for event in events:
            if event["projectKey"]:
                switches[self.time_of(event)[:10]] += project not in (None, event["projectKey"])
                project = event["projectKey"]
        events, tokens = (
            grouped(rows, lambda row: self.time_of(row)[:10]) for rows in (events, self.chosen("token-usage", request))
        )
        turns = grouped(
            [turn for turn in self.chosen("turn", request) if turn["observedAt"] and turn["problem"]],
            lambda turn: (turn["observedAt"][:10], turn["turn.visibility"], turn["originScope"]),
        )
        uses = Counter(use["turnKey"] for use in self.rows["capability-use"] if use["originScope"] == "main")
        day, end = (datetime.fromisoformat(request["window"][bound]) for bound in ("after", "before"))
        while day < end:
            name, day = str(day.date()), day + timedelta(days=1)
            yield {
                "switches": switches[name],
                "projects": len({event["projectKey"] for event in events[name]} - {None}),
                "first": events[name][0]["sessionKey"] if events[name] else None,
                "tokens": totals(tokens[name]),
                "turns": len(turns[name, "active", "main"]),
                "uses": sum(uses[turn["turnKey"]] for turn in turns[name, "active", "main"]),
            }

    def matches(self, request):
        matched = Counter(
            key
            for word in request["filters"]["text"].split()
            for key in self.lore.rows("event", "eventKey", leaf("text", "match", word))
        )
        events = [event for event in self.chosen("event", request) if event["eventKey"] in matched]
        return sorted(events, key=lambda e: (-matched[e["eventKey"]], latest_first(e["observedAt"]), e["eventKey"]))
