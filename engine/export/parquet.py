"""This module writes the resources of the typed query as Parquet tables, a few thousand rows at a time."""

import os
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, cast

from ...schemas.agents import AGENTS, session_name
from ...schemas.errors import BackloreError
from ...schemas.everyday import ExportedTable
from ...schemas.places import replacing
from ...schemas.secrets import mask
from ..model.filters import Subset, listed
from ..model.projects import projects_of
from ..query.registry import RESOURCES, Field, Resource
from ..store.rollups import time_of
from ..store.snapshot import TITLE
from ..usage.cost import PRICED_COLUMNS, pricer
from ..usage.groupings import Groupings

# Rows are Python objects only in a batch. A row group of the file gathers batches, which Arrow holds compactly.
_BATCH_ROWS, _BATCH_CHARACTERS, _GROUP_BYTES = 500, 256 << 10, 3 << 20
_PLACES = 14
# They cost a digest for each row, and mean something only to `insights evidence`.
_LEFT_OUT = ("revision", "attempt.revision")
_FREE_TEXTS = ("session.title", "problem", "finalAnswer", "capability.command")


class _Column(NamedTuple):
    name: str
    type: str
    sql: str
    # It turns what SQL gave into the column's value.
    convert: Callable[[Any], Any] | None = None


def write_tables(subset: Subset, folder: Path, *, masked: bool) -> Iterator[ExportedTable]:
    """Write one file for each resource. Each takes the place of an earlier export's whole, or not at all."""
    # Arrow's own allocator holds on to tens of megabytes.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    try:
        import pyarrow as arrow
        from pyarrow.parquet import ParquetWriter
    except ImportError:
        next_step = "Install Backlore with its extra: `pip install '.[parquet]'`, or `pipx inject backlore pyarrow`."
        raise BackloreError("Parquet needs the package pyarrow, which is not installed.", next_step) from None
    types = {"time": arrow.timestamp("ms", "UTC"), "num": arrow.int64(), "bool": arrow.bool_()}
    types["usd"] = arrow.decimal128(28, _PLACES)
    # The price list takes 20 MiB, so its table comes last.
    for resource in sorted(RESOURCES.values(), key=lambda resource: resource.name == "token-usage"):
        columns, count = list(_columns(subset, resource, masked=masked)), 0
        schema = arrow.schema([(column.name, types.get(column.type, arrow.string())) for column in columns])
        file = folder / f"{resource.name.replace('-', '_')}.parquet"
        with replacing(file, durable=False) as draft, ParquetWriter(draft, schema, compression="zstd") as writer:
            group, size = [], 0
            for rows in chain(_batches(subset, resource, columns), [[]]):
                if rows:
                    group.append(
                        arrow.record_batch(list(map(_values, columns, zip(*rows, strict=True))), schema=schema)
                    )
                    count, size = count + len(rows), size + group[-1].nbytes
                if group and (size > _GROUP_BYTES or not rows):
                    writer.write_table(arrow.Table.from_batches(group))
                    group, size = [], 0
        yield ExportedTable(resource.name, str(file), count)


def _values(column: _Column, stored: tuple[Any, ...]) -> list[Any]:
    return list(map(column.convert, stored) if column.convert else stored)


def _columns(subset: Subset, resource: Resource, *, masked: bool) -> Iterator[_Column]:
    is_session = resource.name == "session"
    for field in resource.fields.values():
        is_value = "S" in field.uses and field.type not in ("content", "array") and field.name not in _LEFT_OUT
        if is_value and (is_session or not field.of_session or field.name in ("sessionKey", "provider")):
            yield _of_field(field, masked=masked)
    if is_session:
        projects = projects_of(subset.snapshot).by_key
        yield _Column("agent", "str", "s.provider", lambda provider: AGENTS[provider].hub_id)
        yield _Column("session", "str", "s.provider || ':' || s.native_id", lambda it: session_name(*it.split(":", 1)))
        yield _Column("project", "str", "s.project_key", lambda key: key and projects[key].path)
        yield _Column("repository", "str", "s.project_key", lambda key: key and projects[key].repository)
        yield _Column("branch", "str", "(SELECT nullif(branch, 'HEAD') FROM session_details WHERE id = s.id)")
    if resource.name == "token-usage":
        price, branch_at = pricer(subset.snapshot), Groupings(subset.snapshot).branch_at
        subset.snapshot.db.create_scalar_function("branch_at", lambda *id_: branch_at(cast(int, id_[0])))
        subset.snapshot.db.create_scalar_function(
            "price", lambda *row: None if (usd := price(row)) is None else f"{usd:.{_PLACES}f}"
        )
        yield _Column("branch", "str", "branch_at(b.id)")
        yield _Column("counted_at", "time", time_of("b"))
        yield _Column("usd", "usd", f"price({PRICED_COLUMNS})", lambda usd: usd and Decimal(usd))


def _of_field(field: Field, *, masked: bool) -> _Column:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|\.", "_", field.name).lower()
    sql = f"ifnull({TITLE}, s.prompt_title)" if field.name == "session.title" else field.sql
    if masked and field.name in _FREE_TEXTS:
        return _Column(name, field.type, sql, lambda text: text and mask(text))
    return _Column(name, field.type, sql, field.public if field.names or field.type == "bool" else None)


def _batches(subset: Subset, resource: Resource, columns: list[_Column]) -> Iterator[list[Any]]:
    if resource.name == "session":
        during = subset.overlap("s.started_at", "s.ended_at")
        source = f"FROM sessions s WHERE {' AND '.join([subset.sessions, *during])}"
    else:
        source = f"{subset.rows(resource.table)} AND {'1' if resource.name == 'event' else 'NOT b.copied'}"
    if resource.name == "token-usage" and subset.filters.branch:
        source += f" AND branch_at(b.id) = {listed([subset.filters.branch.strip()])}"
    texts = [n for n, column in enumerate(columns) if column.type == "str"]
    rows, size, snapshot = list[Any](), 0, subset.snapshot
    for row in snapshot.db.execute(f"SELECT {', '.join(c.sql for c in columns)} {source}", {"clock": snapshot.clock}):
        rows.append(row)
        size += sum([len(row[n] or "") for n in texts])
        if len(rows) == _BATCH_ROWS or size > _BATCH_CHARACTERS:
            yield rows
            snapshot.renew_time_limit()
            rows, size = [], 0
    yield from [rows] if rows else []
