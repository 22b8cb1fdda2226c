"""The report commands in this process, with every response checked against its schema."""

import json

import msgspec
from formats import valid

from backlore.engine.compat.insights.reports.activity import run_activity
from backlore.engine.compat.insights.reports.overview import run_overview
from backlore.engine.compat.insights.reports.search import run_search
from backlore.engine.compat.insights.reports.turn_evidence import run_turn_evidence
from backlore.engine.compat.insights.reports.usage import run_capabilities, run_usage
from backlore.engine.store.snapshot import open_snapshot
from backlore.schemas.insights import as_request
from backlore.schemas.report_requests import ActivityRequest, SearchRequest, UsageRequest


def window(after, before):
    return {"observedAtOrAfter": f"{after}T00:00:00.000Z", "observedBefore": f"{before}T00:00:00.000Z"}


def request(command, **keys):
    return {"format": f"threadshare-insights-{command}-request@v1"} | keys


class Reports:
    def __init__(self, lore):
        self.lore = lore

    def _run(self, report, *arguments):
        with open_snapshot(self.lore.places) as snapshot:
            return valid(json.loads(msgspec.json.encode(report(snapshot, *arguments))))

    def overview(self):
        return self._run(run_overview)

    def search(self, **keys):
        return self._run(run_search, as_request(request("search", **keys), SearchRequest))

    def capabilities(self, kind, limit=50, cursor=None):
        return self._run(run_capabilities, kind, limit, cursor)

    def usage(self, kind, **keys):
        return self._run(run_usage, kind, as_request(request("usage", **keys), UsageRequest))

    def activity(self, **keys):
        return self._run(run_activity, as_request(request("activity", **keys), ActivityRequest))

    def evidence(self, result, limit=50, cursor=None):
        return self._run(run_turn_evidence, result["turnKey"], result["revision"], limit, cursor)
