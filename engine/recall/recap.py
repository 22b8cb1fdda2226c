"""A recap is a stand-up: for each project what was asked, what was done, what is left open, and its time and cost."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import pairwise

from ...schemas import paths, system, times
from ...schemas.everyday import ProjectRecap, Recap, RecapItem
from ...schemas.facts import POSITION_BITS, POSITION_MASK, FilePhase, Milestone
from ...schemas.secrets import mask
from ...schemas.text import clean, code_span, counted, duration_text, excerpt, joined, price_text
from ..model.attempts import branch_at
from ..model.diffs import CHANGES_A_FILE
from ..model.filters import Subset, listed
from ..model.projects import Project, projects_of
from ..model.sessions import Session, main_session, session_at, with_subagents
from ..model.standing import Standing, achieved_by, is_bare_reply
from ..model.titles import names_a_subject, title_from
from ..store.rollups import time_of
from ..store.snapshot import LISTED, SPANS, Snapshot
from ..usage.cost import Spending, spending_by
from ..usage.groupings import UNKNOWN

# A longer pause between two events is a break.
_PAUSE_MINUTES = 10
_MOST_SHOWN = {"Asked": 6, "Done": 8, "Open": 3}
# Only so many of a project's latest sessions are read for what they left open.
_SESSIONS_FOLLOWED = 10
_CHARACTERS = 110
# A later request is listed if it has so many characters, and its turn so many events.
_TELLING_REQUEST, _MUCH_WORK = 30, 150
# An agent often leaves its task list behind. After so many further calls, the list no longer tells what is open.
_STALE_PLAN = 5
_ADDRESS = re.compile(r"https?://([^/\s]+)/(?:\S*/(?:pull|issues|merge_requests)/(\d+))?\S*")
_MARKUP = re.compile(r"(`[^`]*`)|([\\`*<~\[\]]|&(?=#?\w+;)|(?<!\w)_|_(?!\w))")


def last_working_day(subset: Subset) -> int:
    """Return the start of the last day before today on which anything was done, as Friday is on a Monday."""
    today = times.typed_time("today", subset.snapshot.clock)
    before = min(today, subset.before)
    last = subset.snapshot.value(
        f"""SELECT max(iif(p.last_at < {before}, p.last_at, p.first_at)) FROM {SPANS}
            WHERE p.first_at < {before} AND {LISTED} AND {subset.sessions}"""
    )
    return times.typed_time("today", last) if last else min(today, subset.before - 1)


def recap(subset: Subset) -> Recap:
    snapshot, at = subset.snapshot, "ifnull(b.at, b.near)"
    # For each project and main session, the minutes in which something happened.
    worked = defaultdict[Project | None, dict[Session, set[int]]](dict)
    for id_, minutes in snapshot.rows(f"""
        SELECT s.id, group_concat(DISTINCT {at} / 60000) {subset.rows("events")}
        AND NOT b.copied AND b.content NOT NULL AND {LISTED} GROUP BY s.id ORDER BY min({at})"""):
        session = main_session(snapshot, session_at(snapshot, id_))
        project = projects_of(snapshot).of(session.cwd) if session.cwd else None
        worked[project].setdefault(session, set()).update(map(int, minutes.split(",")))
    spent = spending_by(subset, ["project"])
    projects = [
        _project_recap(subset, project, sessions, spent.get((project.path if project else UNKNOWN,), Spending()))
        for project, sessions in worked.items()
    ]
    projects.sort(key=lambda project: -project.active_minutes)
    every = set[int]().union(*(minutes for sessions in worked.values() for minutes in sessions.values()))
    total, end = sum(spent.values(), Spending()), max(subset.after + 1, min(subset.before, snapshot.clock))
    whole = Recap(times.utc_text(subset.after), times.utc_text(end), _active(every), _usd(total), projects, "")
    whole.markdown = "".join(f"{line}\n" for line in _lines(whole, every, total)) if projects else ""
    return whole


def _project_recap(
    subset: Subset, project: Project | None, sessions: dict[Session, set[int]], spent: Spending
) -> ProjectRecap:
    snapshot, branch = subset.snapshot, subset.filters.branch
    asked = sorted((one for session in sessions for one in _asked(subset, session)), key=lambda one: -one[0])
    family = with_subagents(f"id IN ({listed(session.id for session in sessions)})")
    done = [
        _item(snapshot, Milestone.names[one.kind], one.subject or "", one.id, one.name or None)
        for one in reversed(achieved_by(snapshot, f"{family} AND NOT m.copied AND {subset.during('m.at')}"))
        if not branch or branch_at(snapshot, one.id) == branch.strip()
    ]
    files = snapshot.value(f"""
        SELECT count(DISTINCT ifnull(b.relative_path, b.path)) {subset.rows("files")}
        AND {family} AND {CHANGES_A_FILE} AND b.phase = {FilePhase.CONFIRMED} AND NOT b.copied""")
    latest = sorted(sessions, key=lambda session: -session.ended_at)[:_SESSIONS_FOLLOWED]
    return ProjectRecap(
        project=project and project.path,
        name=project.name if project else "No project",
        sessions=len(sessions),
        active_minutes=_active(set().union(*sessions.values())),
        total_tokens=spent.tokens,
        usd=_usd(spent),
        unpriced_tokens=spent.unpriced_tokens,
        changed_files=files,
        asked=_distinct(item for _, item in asked),
        done=_distinct(sorted(done, key=lambda item: item.kind == "commit")),
        open=_distinct(item for session in latest for item in _open(subset, session)),
    )


def _asked(subset: Subset, session: Session) -> Iterator[tuple[int, RecapItem]]:
    """Yield a session's first request within the times and those that took much work, each with its events."""
    turns = subset.snapshot.rows(
        f"""SELECT ?1 + b.prompt, substr(problem, 1, 4000), b.last_id - b.id
            FROM turns b CROSS JOIN turn_texts x USING (id)
            WHERE b.id BETWEEN ?1 AND ?1 + {POSITION_MASK} AND b.prompt NOT NULL AND b.scope = {session.scope}
              AND NOT b.copied AND NOT b.rolled_back AND {subset.during(time_of("b"))} ORDER BY b.id""",
        (session.id << POSITION_BITS,),
    )
    requests = [
        (id_, text, size) for id_, text, size in turns if names_a_subject(title_from(text)) and not is_bare_reply(text)
    ]
    id_, text, _ = requests[0] if requests else (session.id << POSITION_BITS, session.title, 0)
    later = [
        request
        for request in requests[1:]
        if request[2] >= _MUCH_WORK and len(request[1]) >= _TELLING_REQUEST and request[1][0].isalpha()
    ]
    # A title that the agent or the user gave says more than the first words.
    first = session.title if session.started_at >= subset.after and session.title != title_from(text) else text
    for position, request, size in [(id_, first, sum(turn[2] for turn in turns)), *later]:
        short = _ADDRESS.sub(lambda found: f"#{found[2]}" if found[2] else f"{found[1]}/…", mask(request))
        yield size, _item(subset.snapshot, "asked", _without_cut_word(title_from(short, _CHARACTERS - 2)), position)


def _without_cut_word(title: str) -> str:
    """End a title that was cut with its last whole sentence, or else with its last whole word."""
    if not title.endswith("…"):
        return title
    sentences = re.match(r".{30,}(?:[.!?](?= )|[。！？])", title)
    return sentences[0] if sentences else re.sub(r"(?<=.{40})[,;:]? \S{0,20}…$", " …", title)


def _open(subset: Subset, session: Session) -> Iterator[RecapItem]:
    """Yield the tasks and the failing checks from within the times that a session has not settled since."""
    snapshot, standing = subset.snapshot, Standing(subset.snapshot, session)

    def is_within(id_: int) -> bool:
        return bool(snapshot.value(f"SELECT {subset.during('ifnull(at, near)')} FROM events WHERE id = ?", (id_,)))

    tasks, further = standing.plan.open_tasks, f"SELECT count(*) FROM uses WHERE id > ?1 AND id <= ?1 | {POSITION_MASK}"
    is_stale = tasks and snapshot.value(further, (max(task.call for task in tasks),)) > _STALE_PLAN
    for task in sorted(tasks, key=lambda task: not task.is_started):
        if not is_stale and not standing.is_settled(task.call) and is_within(task.call):
            yield _item(snapshot, "task", task.text, task.call)
    for result, step, line in standing.failing_checks():
        if is_within(result):
            yield _item(snapshot, "failing", ": ".join(filter(None, (excerpt(mask(step), 30), line))), result)


def _item(snapshot: Snapshot, kind: str, text: str, id_: int, reference: str | None = None) -> RecapItem:
    session, text = session_at(snapshot, id_ >> POSITION_BITS).name, excerpt(mask(clean(text[:2000])), _CHARACTERS)
    return RecapItem(kind, text, reference, session, id_ & POSITION_MASK)  # pyright: ignore[reportArgumentType]


def _distinct(items: Iterable[RecapItem]) -> list[RecapItem]:
    first: dict[str | None, RecapItem] = {}
    for item in items:
        first.setdefault(item.text.casefold() or item.reference, item)
    return list(first.values())


def _active(minutes: set[int]) -> int:
    """Count the minutes in which something happened, and those of the short pauses between them."""
    return bool(minutes) + sum(b - a if b - a <= _PAUSE_MINUTES else 1 for a, b in pairwise(sorted(minutes)))


def _usd(spent: Spending) -> float | None:
    return None if spent.dollars is None else round(float(spent.dollars), 6)


def _lines(whole: Recap, minutes: set[int], total: Spending) -> Iterator[str]:
    first, last = (
        datetime.fromtimestamp(system.within_local_time(60 * minute)) for minute in (min(minutes), max(minutes))
    )
    days = dict.fromkeys(f"{day:%a} {day.day} {day:%b %Y}" for day in (first, last))
    yield f"# {' to '.join(days)}"
    if len(whole.projects) > 1:
        sessions = sum(project.sessions for project in whole.projects)
        yield f"\n{_figures(sessions, whole.active_minutes, whole.usd, total.unpriced_tokens)}"
    for project in whole.projects:
        others = [other.project for other in whole.projects if other is not project and other.project]
        name = paths.telling_end(project.project, others) if project.project else project.name
        figures = _figures(project.sessions, project.active_minutes, project.usd, project.unpriced_tokens)
        changed = project.changed_files and f"{counted(project.changed_files, 'file')} changed"
        yield f"\n## {_as_text(name)}\n\n{joined(figures, changed)}"
        for (heading, most), items in zip(
            _MOST_SHOWN.items(), (project.asked, project.done, project.open), strict=True
        ):
            yield from [f"\n**{heading}**\n"] if items else []
            shown = items if len(items) <= most + 1 else items[:most]
            yield from (f"- {_item_text(item)}" for item in shown)
            yield from [f"- and {len(items) - most} more"] if len(shown) < len(items) else []


def _figures(sessions: int, minutes: int, usd: float | None, unpriced_tokens: int) -> str:
    price = usd is not None and price_text(usd, is_partial=bool(unpriced_tokens))
    return joined(counted(sessions, "session"), duration_text(minutes * 60_000), price)


def _item_text(item: RecapItem) -> str:
    if item.kind == "pull-request":
        return f"[PR #{(item.reference or '').rpartition('/')[2]}]({item.reference}) {_as_text(item.text)}".strip()
    if item.kind == "commit":
        return f"{_as_text(item.text)} ({item.reference[:8]})" if item.reference else _as_text(item.text)
    return f"Failing: {code_span(item.text, 2 * _CHARACTERS)}" if item.kind == "failing" else _as_text(item.text)


def _as_text(text: str) -> str:
    """Escape what Markdown would take for HTML, a link, emphasis or a heading. Code spans stay."""
    escaped = _MARKUP.sub(lambda found: found[1] or f"\\{found[2]}", excerpt(clean(text), 2 * _CHARACTERS))
    return re.sub(r"^(?=[>+-]|#+ )|(?<=^\d)(?=[.)] )", r"\\", escaped)
