"""This module names every JSON format that Backlore reads or prints."""

from typing import Any, NamedTuple

from ..engine.compat.insights.recipes.run import RECIPES
from ..schemas import (
    costs,
    everyday,
    evidence,
    hub,
    maintenance,
    query,
    recall,
    recipes,
    report_requests,
    reports,
    search,
    sync,
    turn_reports,
)
from ..schemas.config import Config
from ..schemas.errors import UsageError
from ..schemas.json_text import json_schema


class Format(NamedTuple):
    shape: Any
    note: str

    @property
    def wire_name(self) -> str | None:
        """Return the value of the format's key `format`, if it has one."""
        return json_schema(self.shape).get("properties", {}).get("format", {}).get("enum", [None])[0]


FORMATS = {
    "query-request": Format(query.QueryRequest, "read by insights query"),
    "query": Format(query.QueryResponse, "insights query"),
    "evidence-request": Format(evidence.EvidenceRequest, "read by insights evidence"),
    "evidence": Format(evidence.EvidenceResponse, "insights evidence --request"),
    "recipe-request": Format(recipes.RecipeRequest, "read by insights recipe"),
    "recipe": Format(recipes.RecipeResponse[dict[str, Any]], "insights recipe, whatever its items"),
    "overview": Format(reports.OverviewResponse, "insights overview"),
    "search-request": Format(report_requests.SearchRequest, "read by insights search"),
    "search": Format(turn_reports.SearchResponse, "insights search"),
    "capabilities": Format(reports.CapabilitiesResponse, "insights capabilities"),
    "usage-request": Format(report_requests.UsageRequest, "read by insights usage"),
    "usage": Format(reports.UsageResponse, "insights usage"),
    "activity-request": Format(report_requests.ActivityRequest, "read by insights activity"),
    "activity": Format(reports.ActivityResponse, "insights activity"),
    "turn-evidence": Format(turn_reports.TurnEvidenceResponse, "insights evidence TURN-KEY"),
    "sync": Format(maintenance.SyncResult, "insights sync"),
    "progress": Format(sync.Progress, "insights sync --format jsonl, each line but the last"),
    "reindex": Format(maintenance.ReindexResult, "insights reindex"),
    "status": Format(maintenance.StatusResult, "insights status"),
    "exclusions": Format(maintenance.ExclusionList, "insights exclude list"),
    "exclusion-update": Format(maintenance.ExclusionUpdate, "insights exclude add, and remove"),
    "reset": Format(maintenance.ResetResult, "insights reset"),
    "hits": Format(search.SearchPage, "search --json"),
    "sessions": Format(hub.SessionList, "list --json"),
    "transcript": Format(hub.Transcript, "show --json"),
    "costs": Format(costs.CostReport, "cost --json"),
    "handoff": Format(recall.Handoff, "handoff --json"),
    "lessons": Format(recall.Lessons, "lessons --json"),
    "blame": Format(everyday.FileBlame | everyday.CommitBlame, "blame --json"),
    "recap": Format(everyday.Recap, "recap --json"),
    "quota": Format(everyday.Quota, "quota --json"),
    "marked": Format(everyday.Marked, "star, tag and rename --json"),
    "tables": Format(everyday.ExportedTables, "export --parquet --json"),
    "continued": Format(recall.Continued, "continue --json"),
    "shared": Format(hub.Shared, "share --json"),
    "board": Format(hub.Board, "context --json"),
    "digest": Format(hub.Digest, "digest --json"),
    "stats": Format(hub.StatsReport, "stats --json"),
    "config": Format(Config, "config.toml"),
}
for _name, _recipe in RECIPES.items():
    _bare = _name.partition("@")[0]
    if _recipe.request is not recipes.RecipeRequest:
        FORMATS[f"{_bare}-request"] = Format(_recipe.request, f"read by insights recipe {_bare}")
    FORMATS[_bare] = Format(recipes.RecipeResponse[_recipe.item], f"insights recipe {_bare}")


def format_named(name: str) -> Format:
    """Find a format by its name here, by a recipe's full name, or by the value of its key `format`."""
    name = name.strip().lower()
    found = FORMATS.get(name.removesuffix("@1")) or next((it for it in FORMATS.values() if it.wire_name == name), None)
    if not found:
        raise UsageError(f"{name!r} is not a format.", "Run `backlore schema` to see their names.")
    return found
