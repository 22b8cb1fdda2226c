"""`file-workflow-signals@1` shows how each session's file tools divide between reading and changing."""

from collections import Counter
from collections.abc import Iterator

from .....schemas.evidence import SessionTarget
from .....schemas.facts import FileAction, FilePhase
from .....schemas.insights import ProvenanceField
from .....schemas.recipes import FileCounts, FileEvent, FileWorkflow, WorkflowSignals
from .....schemas.text import Table
from ....model.filters import tally_rows
from ....store import events
from ....store.archive import id_range
from ....store.metadata import file_activities
from ....store.rollups import time_of
from .base import Answer, Details, Recipe, RecipeScope, call_entry
from .tables import Names

NAME = "file-workflow-signals@1"
_FIELDS = dict(zip(FileEvent.__struct_encode_fields__, FileEvent.__struct_fields__, strict=True))
_DOCUMENTS = (".md", ".txt", ".rst")
_IMPLEMENTATION = (
    *(".rs", ".js", ".mjs", ".ts", ".py", ".cjs", ".jsx", ".tsx", ".go", ".java", ".kt", ".swift"),
    *(".c", ".h", ".cc", ".cpp", ".hpp", ".cs", ".rb", ".php"),
)


def _run(scope: RecipeScope) -> Answer:
    snapshot = scope.snapshot

    def attempts(rolled: bool) -> str:
        return f"s.id, (b.phase = {FilePhase.ATTEMPTED}){' * b.n' if rolled else ''}"

    def of_events(rolled: bool) -> str:
        return f"b.completeness, b.at, {'b.events' if rolled else 'b.ordinal = 0'}, 0"

    rows = snapshot.rows(
        f"""WITH counted (session, attempts) AS ({scope.weighted("files", "file_counts", attempts)})
            SELECT s.id, s.key, s.revision, s.provider, s.project_key, count(*) OVER ()
            FROM (SELECT session, sum(attempts) AS attempts FROM counted GROUP BY 1)
            CROSS JOIN sessions s ON s.id = session
            ORDER BY attempts DESC, s.key LIMIT {scope.request.limit}"""
    )
    items, details = [], []
    for session, key, revision, provider, project_key, _ in rows:
        counts = _counts(scope, session)
        recorded = FileCounts(*(str(counts[name]) for name in FileCounts.__struct_fields__))
        item = FileWorkflow(key, provider, project_key, recorded, _signals(counts), SessionTarget(key, revision), [])
        items.append(item)
        details.append(Details(item.events, sum(counts[phase] for phase in FilePhase.codes), _events(scope, session)))
    counted = tally_rows(snapshot, scope.weighted("files", "file_counts", of_events))
    return Answer(items, rows[0][-1] if rows else 0, counted, details)


def _rows_of(scope: RecipeScope, session: int) -> str:
    return f"""FROM files b WHERE b.id BETWEEN {" AND ".join(map(str, id_range(session)))}
               AND NOT b.copied AND {scope.during(time_of("b"))}"""


def _counts(scope: RecipeScope, session: int) -> Counter[str]:
    """Count a session's file activity by the names of FileCounts."""
    counts, paths = Counter[str](), set[str]()
    grouped = f"SELECT path, phase, action, count(*) {_rows_of(scope, session)} GROUP BY 1, 2, 3"
    for path, phase, action, rows in scope.snapshot.db.execute(grouped):
        paths.add(path)
        counts[FilePhase.names[phase]] += rows
        if phase == FilePhase.ATTEMPTED:
            counts[FileAction.names[action]] += rows
            counts["document_like"] += rows if path.lower().endswith(_DOCUMENTS) else 0
            counts["implementation_like"] += rows if path.lower().endswith(_IMPLEMENTATION) else 0
    counts["distinct_path"] = len(paths)
    return counts


def _signals(counts: Counter[str]) -> WorkflowSignals:
    reads, changes = counts["read"], counts["edit"] + counts["write"] + counts["delete"] + counts["move"]
    research, implementation = reads >= 3 * max(changes, 1), changes >= 5 and 5 * reads <= 4 * changes
    undocumented = not counts["document_like"]
    return WorkflowSignals(research, implementation, research and undocumented, implementation and undocumented, NAME)


def _events(scope: RecipeScope, session: int) -> Iterator[FileEvent]:
    snapshot = scope.snapshot
    for event in events.select_events(snapshot, f"e.id IN (SELECT b.id {_rows_of(scope, session)}) ORDER BY e.id"):
        entry = call_entry(snapshot, event)
        for ordinal, activity in enumerate(file_activities(snapshot, event)):
            fields = {_FIELDS[key]: value for key, value in activity.items()}
            yield FileEvent(activity_ordinal=str(ordinal), **entry, **fields)


def _table(names: Names, items: list[FileWorkflow]) -> Table:
    rows = []
    for item in items:
        counts, signals = item.recorded_counts, item.estimated
        changes = sum(map(int, (counts.edit, counts.write, counts.delete, counts.move)))
        pattern = (
            "mostly reading" if signals.research_heavy else "mostly changing" if signals.implementation_heavy else ""
        )
        rows.append((
            names.session(item.session_key), names.project(item.project_key),
            int(counts.read), changes, int(counts.search) + int(counts.list), int(counts.failed),
            int(counts.distinct_path), int(counts.document_like),
            pattern + (", no documents" if signals.doc_void or signals.spec_precision_gap else ""),
            names.session_of(item.session_key).title,
        ))  # fmt: skip
    return Table(
        ("session", "project", "reads", "changes", "searches", "failed", "paths", "docs", "pattern", "title"),
        rows,
        "Counts are attempts by file tools; shell commands are not parsed. The pattern is an estimate.",
    )


RECIPE = Recipe(
    name=NAME,
    question="Which sessions mostly read files, and which mostly changed them?",
    item=FileWorkflow,
    run=_run,
    table=_table,
    filters=("sessionKeys",),
    provenance=(ProvenanceField("items.*.estimated", "estimated", NAME),),
)
