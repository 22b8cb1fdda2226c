"""`Insights` answers the JSON requests of Threadshare Insights from a library, for commands, tools and routes alike.

Each action is imported when it is asked for.
"""

from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any, Unpack

from ....schemas.insights import as_request
from ....schemas.text import Table
from ...library import Library
from ...model.filters import FilterArguments, Filters

if TYPE_CHECKING:
    from ....schemas.costs import CostReport
    from ....schemas.evidence import EvidenceResponse
    from ....schemas.query import QueryResponse
    from ....schemas.recall import FileTouch, FixCase, RecurringFailure
    from ....schemas.recipes import RecipeResponse
    from ...library import Case, Costs, FailureGroup, Touch
    from ...query.registry import Field, Resource


class Insights:
    """This class opens the store at once, since the contract reports a missing one before any fault of a request."""

    def __init__(self, library: Library) -> None:
        self._snapshot = library.snapshot

    def query(self, request: Any) -> "QueryResponse":
        from ....schemas.query import QueryRequest
        from ...query.run import run_query

        return run_query(self._snapshot, as_request(request, QueryRequest))

    def evidence(self, request: Any) -> "EvidenceResponse":
        from ....schemas.evidence import EvidenceRequest
        from .evidence import run_evidence

        return run_evidence(self._snapshot, as_request(request, EvidenceRequest))

    def recipe(self, name: str, request: Any) -> "RecipeResponse[Any]":
        from .recipes.run import run_recipe

        return run_recipe(self._snapshot, name, request)

    def ask(
        self,
        name: str,
        text: str = "",
        by: str | None = None,
        limit: int = 20,
        *,
        details: bool = True,
        **filters: Unpack[FilterArguments],
    ) -> "RecipeResponse[Any]":
        """Run a recipe as people ask for it, with names and ages in place of keys and a window."""
        from .recipes.run import ask_recipe, recipe_named

        return ask_recipe(self._snapshot, recipe_named(name), Filters.parse(filters), text, by, limit, details=details)

    def table(self, response: "RecipeResponse[Any]") -> Table:
        from .recipes.run import recipe_named
        from .recipes.tables import Names

        return recipe_named(response.name).table(Names(self._snapshot), response.items)

    def fix(self, error: Iterable[str], limit: int, **filters: Unpack[FilterArguments]) -> "RecipeResponse[FixCase]":
        from ...model.error_lines import condensed

        return self.ask("fix-recall", condensed(error), limit=limit, **filters)

    def case(self, case: "Case") -> "FixCase":
        from .recipes.own import case_json

        return case_json(self._snapshot, case)

    def failure_group(self, group: "FailureGroup") -> "RecurringFailure":
        from .recipes.own import group_json

        return group_json(self._snapshot, group)

    def touch(self, touch: "Touch") -> "FileTouch":
        from .recipes.own import touch_json

        return touch_json(self._snapshot, touch)

    def costs(self, found: "Costs") -> "tuple[CostReport, Table]":
        """Return costs as JSON, and as a table with their total."""
        from .costs import cost_table, costs_json

        report = costs_json(self._snapshot, found)
        return report, cost_table(self._snapshot, [*report.rows, report.total])

    def costs_csv(self, found: "Costs") -> str:
        from .costs import cost_sheet, costs_json

        return cost_sheet(costs_json(self._snapshot, found)).as_csv()

    def report(self, name: str, *arguments: Any) -> object:
        """Run one of the reports that predate `query`, such as `overview` or `turn_evidence`."""
        module = import_module(f"{__package__}.reports.{'usage' if name == 'capabilities' else name}")
        return getattr(module, f"run_{name}")(self._snapshot, *arguments)


def resources() -> "dict[str, tuple[Resource, list[Field]]]":
    """Return each resource of `query` with the fields that a request may use."""
    from ...query.registry import RESOURCES

    return {name: (it, [field for field in it.fields.values() if field.uses]) for name, it in RESOURCES.items()}


def field_listing(separator: str, heading: str) -> str:
    """List the fields for an MCP tool's description, and under `heading` those that all resources share."""
    named = {name: [field.name for field in fields] for name, (_, fields) in resources().items()}
    shared = [field for field in named["event"] if all(field in fields for fields in named.values())]
    specific = {name: [field for field in fields if field not in shared] for name, fields in named.items()}
    groups = {heading: shared} | specific
    return "".join(f"\n{name}: {separator.join(fields)}" for name, fields in groups.items() if fields)
