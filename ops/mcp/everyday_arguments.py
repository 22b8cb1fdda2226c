"""This module defines the arguments of the tools of `backlore mcp`."""

from typing import Annotated, Any, Literal, cast

from msgspec import Meta, field

from ...engine.library import FilterArguments
from ...schemas.insights import Limit, Wire
from ...schemas.query import ResourceName

Position = Annotated[int, Meta(ge=0, lt=1 << 32)]
SessionName = Annotated[str, Meta(description="As in a reply: agent:id, or a prefix of the id.")]


class Narrowed(Wire, kw_only=True):
    project: Annotated[str, Meta(description="A folder (. for the current one) or a project's name.")] = ""
    agent: str = ""
    session: str = ""
    branch: str = ""
    tag: str = ""
    since: Annotated[str, Meta(description="7d, yesterday, last month or 2026-10-30.")] = ""
    until: str = ""

    @property
    def filters(self) -> FilterArguments:
        return cast(FilterArguments, {name: getattr(self, name) for name in Narrowed.__struct_fields__})


class Search(Narrowed):
    text: str
    places: list[Literal["prompt", "answer", "thinking", "input", "output", "error"]] = field(
        default_factory=list, name="in"
    )
    tool: str = ""
    file: Annotated[str, Meta(description="Only calls that read or changed this file.")] = ""
    exact: Annotated[bool, Meta(description="Only events that have every word as it is typed.")] = False
    limit: Limit = 10


class Read(Wire):
    session: SessionName
    around: Annotated[Position, Meta(description="A position, the N of #N.")] | None = None
    start: Annotated[Position, Meta(description="Read on from this position instead.")] = 0
    limit: Limit = 12


class Fix(Narrowed):
    error: Annotated[str, Meta(description="The failing command's output, or its error lines.")]
    limit: Limit = 3


class HandOff(Wire):
    session: Annotated[str, Meta(description="Default: the latest of `cwd`.")] = ""
    cwd: Annotated[str, Meta(description="Default: the folder in which the server runs.")] = ""
    budget: Annotated[int, Meta(ge=100, le=20_000, description="Tokens.")] = 2000


class Blame(Wire):
    target: Annotated[str, Meta(description="FILE, FILE:LINE, FILE:LINE-LINE or a commit.")]
    cwd: Annotated[str, Meta(description="Default: the folder in which the server runs.")] = ""


class Recap(Narrowed):
    pass


class Quota(Wire):
    agent: str = ""
    limit: Annotated[int, Meta(ge=0, le=50, description="Past windows.")] = 0


class RunRecipe(Narrowed):
    name: str
    text: Annotated[str, Meta(description="A file's path or words, where the recipe asks for one.")] = ""
    by: Annotated[
        str,
        Meta(
            description="For cost: day, month, project, model, agent, session, branch, pr, skill, … or two: day,model."
        ),
    ] = ""
    limit: Limit = 15


class Query(Wire):
    resource: ResourceName
    select: list[str] = field(default_factory=list)
    group_by: list[str] = field(default_factory=list)
    metrics: list[dict[str, str]] = field(default_factory=list)
    where: dict[str, Any] | None = None
    order_by: list[dict[str, str]] = field(default_factory=list)
    limit: Limit = 10
    cursor: str = ""


class Evidence(Wire):
    session: SessionName = ""
    position: Position | None = None
    target: Annotated[dict[str, str], Meta(description="Instead: a reference from `query`.")] | None = None
    cursor: str = ""


class ReadBoard(Wire):
    cwd: Annotated[str, Meta(description="Default: the current folder. * for every project.")] = ""
    text: str = ""
    kind: Literal["decision", "handoff", "task", "note"] | None = None
    limit: Limit = 15


class Share(Wire):
    title: str = ""
    body: str = ""
    kind: Literal["decision", "handoff", "task", "note"] = "note"
    agent: Annotated[str, Meta(description="Default: your own name.")] = ""
    tags: list[str] = field(default_factory=list)
    refs: Annotated[list[str], Meta(description="Sessions, files, or entries that this one replaces.")] = field(
        default_factory=list
    )
    cwd: Annotated[str, Meta(description="Default: the current folder. * to be seen from every project.")] = ""
