"""This module writes SQL for revisions. They are computed when read, from the CRC of each record that they cover."""

from ...schemas.facts import POSITION_BITS, POSITION_MASK, Kind
from .layout import INDEX_VERSION
from .rollups import TOKEN_NUMBERS

BASE = f"(s.id << {POSITION_BITS})"
_NUMBERS = ", ".join(TOKEN_NUMBERS)


def _event_facts(e: str) -> str:
    # A response's usage may grow in a later record.
    usage = (
        f"iif({e}.kind = {Kind.TOKEN_USAGE}, (SELECT concat_ws(',', {_NUMBERS}) FROM tokens WHERE id = {e}.id), NULL)"
    )
    columns = [f"{e}.{name}" for name in ("kind", "offset", "length", "crc", "size", "completeness", "turn", "tool")]
    return f"concat_ws(' ', {e}.id & {POSITION_MASK}, {', '.join(columns)}, {usage})"


def _revision(domain: str, *parts: str) -> str:
    return f"sha256(concat_ws('/', '{domain}', {INDEX_VERSION}, s.key, s.project_key, {', '.join(parts)}))"


def event_revision(e: str) -> str:
    """Return SQL for the revision of the event with the alias `e`."""
    return _revision("event", _event_facts(e))


def event_revision_at(id_: str) -> str:
    return f"(SELECT {event_revision('r')} FROM events r WHERE r.id = {id_})"


def turn_revision(t: str) -> str:
    """Return SQL for the revision of the turn with the alias `t`."""
    return _revision(
        "turn",
        f"{t}.followed, {t}.rolled_back",
        f"(SELECT group_concat({_event_facts('r')}) FROM events r WHERE r.id BETWEEN {t}.id AND {t}.last_id)",
        f"(SELECT group_concat(r.state) FROM uses r WHERE r.id BETWEEN {t}.id AND {t}.last_id)",
    )


def chain_uses(chain: str, u: str) -> str:
    """Return the condition for the use `u` to be in the chain at this position. A chain lies within one turn."""
    turn_end = f"(SELECT t.last_id FROM uses f JOIN turns t ON t.id = {BASE} + f.turn WHERE f.id = {BASE} + {chain})"
    return f"{u}.id BETWEEN {BASE} + {chain} AND ifnull({turn_end}, {BASE} + {chain}) AND {u}.chain = {chain}"


def chain_revision(chain: str) -> str:
    """Return SQL for a chain's revision. `chain` is SQL for the position of its first use."""
    events = f"""(SELECT group_concat({_event_facts("r")}) FROM uses m
                  CROSS JOIN events r ON r.id IN (m.id, {BASE} + m.result)
                  WHERE {chain_uses(chain, "m")})"""
    return f"iif({chain} IS NULL, NULL, {_revision('chain', events)})"
