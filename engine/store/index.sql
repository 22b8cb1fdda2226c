-- The index: everything derived from the archive. Raise INDEX_VERSION with any change to it or to an adapter.
--
-- A fact's id is its event's: the session's id << 32 | the event's position. So a session, a turn and a span are
-- each one range of ids, rows arrive in key order, and no large table needs a second index. A column that refers
-- to another row of the same session holds its position. Small numbers are the codes of schemas/facts.py.
-- Times are UTC epoch milliseconds. `copied` marks history that an earlier stored session owns.

CREATE TABLE snapshot (
    uuid TEXT NOT NULL,
    seq INTEGER NOT NULL,
    committed_at INTEGER  -- NULL before the first commit
);

CREATE TABLE sessions (
    id INTEGER PRIMARY KEY,  -- the same as in the archive
    eligibility INTEGER NOT NULL,
    provider TEXT NOT NULL,
    scope INTEGER NOT NULL,
    completeness INTEGER NOT NULL DEFAULT 0,
    source_state INTEGER NOT NULL,
    started_at INTEGER,
    ended_at INTEGER,
    modified_at INTEGER NOT NULL,
    key TEXT NOT NULL UNIQUE,
    project_key TEXT,
    native_id TEXT NOT NULL,
    cwd TEXT,
    host TEXT,  -- NULL on this machine
    parent_key TEXT,
    title TEXT,  -- its own title, else one that another session's log gave it
    own_title TEXT,
    prompt_title TEXT,  -- made from its first prompt that names a subject
    alias TEXT,  -- a name beside its id, after which some of its files are called
    is_cut INTEGER NOT NULL DEFAULT 0,  -- some of its facts come from lines that no log has any more
    edited_versions TEXT,  -- JSON array: versions with text that an edit took out of the log; NULL if none
    housekeeping INTEGER NOT NULL DEFAULT 0,  -- the client's own errand: its tokens count, but no list shows it
    revision TEXT NOT NULL DEFAULT '',
    -- Dedupe: forked or copied sessions are no independent support.
    dedupe_key TEXT,  -- NULL if ungrouped
    explicit_lineage INTEGER NOT NULL,
    provisional INTEGER NOT NULL DEFAULT 0,
    second_signature TEXT,  -- of the second turn, once it is sealed
    -- Sums of event_counts, for the coverage of every reply.
    searchable_events INTEGER NOT NULL DEFAULT 0,
    searchable_bytes INTEGER NOT NULL DEFAULT 0,
    stored_events INTEGER NOT NULL DEFAULT 0,
    stored_bytes INTEGER NOT NULL DEFAULT 0,
    born_at INTEGER,
    serial INTEGER NOT NULL
);

CREATE INDEX sessions_hidden ON sessions (eligibility) WHERE eligibility != 0;
CREATE INDEX sessions_by_alias ON sessions (alias) WHERE alias IS NOT NULL;
CREATE INDEX sessions_by_parent ON sessions (parent_key) WHERE parent_key IS NOT NULL;

-- What queries do not scan, kept apart so that `sessions` stays narrow.
CREATE TABLE session_details (
    id INTEGER PRIMARY KEY,
    digest BLOB NOT NULL,  -- of the sources that were read
    file TEXT,
    size INTEGER NOT NULL,
    duplicate_files TEXT NOT NULL,  -- JSON array
    originator TEXT,
    model TEXT,
    repository TEXT,
    branch TEXT,
    extra TEXT NOT NULL,  -- JSON object, the adapter's own
    counters TEXT NOT NULL,  -- JSON object
    drift TEXT,  -- JSON array of schemas.sync.Drift; NULL if every record was understood
    checkpoint BLOB NOT NULL  -- packed
);

CREATE TABLE spans (
    id INTEGER PRIMARY KEY,  -- its first event
    last_id INTEGER NOT NULL,
    -- Its documents have the rowids slot << 11 | offset in the span. Slots ascend with the day, so the newest
    -- matches of a word are the cheapest to reach.
    slot INTEGER NOT NULL UNIQUE,
    -- Bounds of every time in its facts, and in the uses of the turns that open in it; NULL if the session has none.
    first_at INTEGER,
    last_at INTEGER
);

-- Serves pages in time order, in place of a time index on each table of facts.
CREATE INDEX spans_by_time ON spans (last_at);

CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    kind INTEGER NOT NULL,
    at INTEGER,
    near INTEGER,  -- only if `at` is NULL: the nearest earlier time, else the session's start
    turn INTEGER,  -- NULL before the first turn
    role INTEGER,
    scope INTEGER NOT NULL,
    completeness INTEGER NOT NULL,
    tool TEXT,
    state INTEGER,  -- a result's State, or a lifecycle event's Lifecycle
    call INTEGER,  -- the use that an invocation or result belongs to; NULL for an orphan result
    -- The record in the archive. Its first event is the `lead`, which carries it as the provider payload.
    lead INTEGER NOT NULL,
    source INTEGER NOT NULL,
    offset INTEGER NOT NULL,
    length INTEGER NOT NULL,
    crc INTEGER NOT NULL,
    content,  -- a locator (engine/store/content.py), or its number in `locators`; NULL if the event has no content
    size INTEGER,  -- bytes of that content
    header INTEGER,  -- characters that the client put above a tool's output; NULL if none
    detail TEXT,  -- JSON object: metadata that has no column
    identity INTEGER,  -- equal in an event and its copies; NULL for bookkeeping
    inherited INTEGER NOT NULL,  -- the log itself says that this came from the parent
    copied INTEGER NOT NULL DEFAULT 0
);

CREATE INDEX events_not_full ON events (id) WHERE completeness != 0;

-- A session's events repeat a few paths into their records.
CREATE TABLE locators (
    id INTEGER PRIMARY KEY,  -- the session's id << 32 | the number
    locator TEXT NOT NULL
);

CREATE TABLE turns (
    id INTEGER PRIMARY KEY,
    last_id INTEGER NOT NULL,
    at INTEGER,
    scope INTEGER NOT NULL,
    completeness INTEGER NOT NULL,
    terminal INTEGER,
    followed INTEGER NOT NULL,  -- a later turn has opened
    prompt INTEGER,  -- its opening message; NULL in a turn of lifecycle events alone
    answer INTEGER,  -- its last assistant message
    mark INTEGER NOT NULL,  -- where it stands by the count that the provider's undo uses
    signature INTEGER NOT NULL,  -- of its prompt and answers; kept for a session's first two turns
    rolled_back INTEGER NOT NULL DEFAULT 0,
    copied INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE turn_texts (
    id INTEGER PRIMARY KEY,
    problem TEXT NOT NULL,
    final_answer  -- packed (engine/store/packing.py); a snapshot reads it with unpacked()
);

CREATE TABLE uses (
    id INTEGER PRIMARY KEY,  -- its invocation, or its skill-load event
    at INTEGER,
    turn INTEGER,
    scope INTEGER NOT NULL,
    completeness INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    tool TEXT NOT NULL,
    state INTEGER NOT NULL,
    strength INTEGER NOT NULL,
    result INTEGER,  -- NULL if it has none; of a command that outlasted its call, the event that told its end
    parent INTEGER,  -- the script that made this call
    chain INTEGER,  -- the first use in its turn with the same tool and fingerprint; NULL for a skill
    exit_code INTEGER,
    duration_ms INTEGER,
    fingerprint BLOB,
    observed_name TEXT,  -- NULL if it equals `tool`
    command TEXT,
    copied INTEGER NOT NULL DEFAULT 0
);

-- Only the attempt chains that have a status.
CREATE TABLE chains (
    id INTEGER PRIMARY KEY,  -- its first use
    last_id INTEGER NOT NULL,  -- its last use
    status INTEGER NOT NULL,
    tool TEXT NOT NULL,
    events INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    completed INTEGER NOT NULL,
    -- Bounds of its events' times, where `near` stands in for a missing one.
    first_at INTEGER,
    last_at INTEGER
);

CREATE TABLE files (
    id INTEGER NOT NULL,
    ordinal INTEGER NOT NULL,
    at INTEGER,
    turn INTEGER,
    scope INTEGER NOT NULL,
    completeness INTEGER NOT NULL,
    action INTEGER NOT NULL,
    phase INTEGER NOT NULL,
    role INTEGER NOT NULL,
    path TEXT NOT NULL,  -- normalised
    raw_path TEXT,  -- NULL if it equals `path`
    relative,  -- the relative path, or its length if `path` ends with it; NULL outside the project
    copied INTEGER NOT NULL DEFAULT 0,
    relative_path TEXT AS (iif(typeof(relative) = 'integer', substr(path, -relative), relative)),
    PRIMARY KEY (id, ordinal)
) WITHOUT ROWID;

-- What a call does to a file, where its adapter states that. Any other call's diff is made from its input.
CREATE TABLE edits (
    id INTEGER NOT NULL,  -- its invocation
    ordinal INTEGER NOT NULL,
    path TEXT NOT NULL,
    action INTEGER NOT NULL,
    -- Locators that name their record: of the text before and after, or else of a unified diff.
    old TEXT,
    new TEXT,
    diff TEXT,
    PRIMARY KEY (id, ordinal)
) WITHOUT ROWID;

-- A number is NULL unless the provider states it.
CREATE TABLE tokens (
    id INTEGER PRIMARY KEY,
    at INTEGER,
    turn INTEGER,
    scope INTEGER NOT NULL,
    model TEXT,
    input INTEGER,
    cached_input INTEGER,
    cache_write_input INTEGER,
    output INTEGER,
    reasoning INTEGER,
    total INTEGER,
    uncached_input INTEGER,
    one_hour_write INTEGER,  -- the part of cache_write_input that went to the one-hour cache
    searches INTEGER,  -- web searches, as the response's usage states them
    billing TEXT,  -- what else sets its price (schemas.facts.billing_terms); NULL for the standard terms
    tool_searches INTEGER NOT NULL DEFAULT 0,  -- web searches, as the results of its calls state them
    copied INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE errors (
    id INTEGER PRIMARY KEY,
    at INTEGER,
    turn INTEGER,
    scope INTEGER NOT NULL,
    completeness INTEGER NOT NULL,
    tool TEXT,
    call INTEGER,
    chain INTEGER,
    exit_code INTEGER,
    signature TEXT NOT NULL,
    copied INTEGER NOT NULL DEFAULT 0
);

-- The results that engine/model/failures.py judges to show a failure. Unlike errors, it has those that a pipe hid.
CREATE TABLE failures (
    id INTEGER PRIMARY KEY,
    at INTEGER,
    completeness INTEGER NOT NULL,
    call INTEGER,
    harmless INTEGER NOT NULL,
    line TEXT,  -- the most telling line; NULL if the output says nothing
    gists TEXT,  -- of its key lines, one a line and that one's first, each between spaces
    topics TEXT NOT NULL,  -- a JSON list of its lint rules, else of its tests, else of that line's gist
    copied INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX noise ON failures (id) WHERE harmless = 5;

-- Changes of branch, commits, pull requests and skills that could not be loaded, each at the event that tells of it
-- or else at the next.
CREATE TABLE milestones (
    id INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    name TEXT NOT NULL,  -- a branch, a hash as it was printed (empty if none was), an address, or a skill
    at INTEGER,
    subject TEXT,  -- of a commit, or the title of a pull request
    copied INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (id, kind, name)
) WITHOUT ROWID;

-- What a log states of its account's limits, each time that it changes, at the event that tells of it.
CREATE TABLE limits (
    id INTEGER NOT NULL,
    minutes INTEGER NOT NULL,  -- the length of the window
    name TEXT NOT NULL,  -- empty for the account's general limit
    at INTEGER NOT NULL,
    used_percent REAL NOT NULL,
    resets_at INTEGER NOT NULL,
    PRIMARY KEY (id, minutes, name)
) WITHOUT ROWID;

-- Rollups. A row stands for `n` rows of one span that agree in every column from `scope` on, and in which columns
-- are NULL. `id`, `at` and `turn` are the least of those rows, `last_at` the greatest; numbers are sums. Columns
-- are named as in the table that they count, so one predicate serves both. Only event_counts counts copied rows.

CREATE TABLE event_counts (
    id INTEGER PRIMARY KEY, n INTEGER NOT NULL, at INTEGER, last_at INTEGER, turn INTEGER,
    near INTEGER, last_near INTEGER,
    searchable INTEGER NOT NULL, size INTEGER NOT NULL, lead INTEGER NOT NULL, length INTEGER NOT NULL,
    null_numbers INTEGER NOT NULL,  -- of the six that each token event may state
    scope INTEGER NOT NULL, completeness INTEGER NOT NULL, kind INTEGER NOT NULL, role INTEGER, tool TEXT,
    copied INTEGER NOT NULL
);

CREATE TABLE use_counts (
    id INTEGER PRIMARY KEY, n INTEGER NOT NULL, at INTEGER, last_at INTEGER, turn INTEGER, parent INTEGER,
    scope INTEGER NOT NULL, completeness INTEGER NOT NULL, kind INTEGER NOT NULL, tool TEXT NOT NULL,
    state INTEGER NOT NULL, strength INTEGER NOT NULL
);

CREATE TABLE token_counts (
    id INTEGER PRIMARY KEY, n INTEGER NOT NULL, at INTEGER, last_at INTEGER, turn INTEGER,
    input INTEGER, cached_input INTEGER, cache_write_input INTEGER, output INTEGER, reasoning INTEGER,
    total INTEGER, uncached_input INTEGER,
    most_input INTEGER NOT NULL,  -- the greatest whole input of one response, which decides its price tier
    one_hour_write INTEGER, billed_searches INTEGER NOT NULL,
    -- Bounds of each number, so that a comparison or an order by one skips most spans.
    low_input INTEGER, high_input INTEGER, low_cached_input INTEGER, high_cached_input INTEGER,
    low_cache_write_input INTEGER, high_cache_write_input INTEGER, low_output INTEGER, high_output INTEGER,
    low_reasoning INTEGER, high_reasoning INTEGER, low_total INTEGER, high_total INTEGER,
    low_uncached_input INTEGER, high_uncached_input INTEGER,
    scope INTEGER NOT NULL, model TEXT, billing TEXT
);

CREATE TABLE file_counts (
    id INTEGER NOT NULL, n INTEGER NOT NULL, at INTEGER, last_at INTEGER, turn INTEGER,
    scope INTEGER NOT NULL, completeness INTEGER NOT NULL, action INTEGER NOT NULL, phase INTEGER NOT NULL,
    events INTEGER NOT NULL,  -- of the rows, those that are their event's first
    -- Places in span_paths, as arrays of 32-bit numbers: each of the rows' paths, and one for each row that repeats it.
    paths BLOB NOT NULL, repeats BLOB NOT NULL,
    PRIMARY KEY (id, action, phase)
) WITHOUT ROWID;

-- Its rows also agree in the UTC day of `at`. `tools` and `skills` count the turns' own main-scope uses.
CREATE TABLE turn_counts (
    id INTEGER PRIMARY KEY, n INTEGER NOT NULL, at INTEGER, prompt INTEGER,
    tools INTEGER NOT NULL, skills INTEGER NOT NULL,
    terminal INTEGER, followed INTEGER NOT NULL, rolled_back INTEGER NOT NULL, copied INTEGER NOT NULL
);

-- Of the turns that open in a span, how many used exactly these capabilities in the main scope.
CREATE TABLE tool_sets (
    id INTEGER PRIMARY KEY,  -- the first such turn
    turns INTEGER NOT NULL,
    tools TEXT NOT NULL  -- JSON array of [kind, name], sorted
);

-- Of the same turns, the one that used a capability most, and then latest.
CREATE TABLE tool_peaks (
    id INTEGER NOT NULL,  -- the span
    kind INTEGER NOT NULL,
    tool TEXT NOT NULL,
    uses INTEGER NOT NULL,
    at INTEGER NOT NULL,  -- of its last use; -1 if none is dated
    PRIMARY KEY (id, kind, tool)
) WITHOUT ROWID;

-- How many terms each prompt has for `insights search` (engine/store/turn_terms.py), whose scores rest on all of them.
CREATE TABLE turn_sizes (
    id INTEGER PRIMARY KEY,
    natural_terms INTEGER NOT NULL,
    code_terms INTEGER NOT NULL,
    code_hashes BLOB NOT NULL,  -- an array of 16-bit numbers, so that a search analyses only prompts that may fit
    tool_set INTEGER  -- its row of tool_sets; NULL if it used no capability
);

-- The paths that a span's file activity names, so that a search for one skips the other spans.
CREATE TABLE span_paths (
    id INTEGER PRIMARY KEY,  -- the span
    paths BLOB NOT NULL  -- UTF-8, with the byte 0xFF between them
);

-- When a span's events happened, so that sessions can be interleaved without reading them. Copies are left out.
CREATE TABLE span_times (
    id INTEGER PRIMARY KEY,  -- the span
    day INTEGER NOT NULL,  -- the UTC midnight before them
    times BLOB NOT NULL  -- milliseconds from there, ascending, as an array of 32-bit numbers
);

CREATE INDEX span_times_by_day ON span_times (day);

-- What search ranks by without reading events: one character for each event of a span, which tells the place and the
-- size of its text (engine/store/rollups.py).
CREATE TABLE span_texts (
    id INTEGER PRIMARY KEY,  -- the span
    marks TEXT NOT NULL
);

-- Hashes of the ids that a session's records have had, so that an append needs none of the earlier records.
CREATE TABLE seen (
    session INTEGER NOT NULL,
    hash INTEGER NOT NULL,
    value INTEGER NOT NULL,
    PRIMARY KEY (session, hash)
) WITHOUT ROWID;

-- Identities of turns and compactions. Sessions that share one may share history.
CREATE TABLE anchors (
    id INTEGER PRIMARY KEY,
    hash INTEGER NOT NULL
);

CREATE INDEX anchors_by_hash ON anchors (hash);

-- Titles that a log gives to whichever session has seen the record with this hash.
CREATE TABLE leaf_titles (
    id INTEGER PRIMARY KEY,
    hash INTEGER NOT NULL,
    title TEXT NOT NULL
);

-- Terms come ready from engine/store/terms.py. Prompts and answers stand apart because they rank first.
CREATE VIRTUAL TABLE prose_text USING fts5(terms, content='', contentless_delete=1, tokenize=ascii);
CREATE VIRTUAL TABLE other_text USING fts5(terms, content='', contentless_delete=1, tokenize=ascii);

-- A text too long for one document is indexed in overlapping pieces.
CREATE VIRTUAL TABLE long_text USING fts5(terms, content='', contentless_delete=1, tokenize=ascii);

CREATE TABLE long_pieces (
    id INTEGER PRIMARY KEY,  -- its rowid in long_text
    event INTEGER NOT NULL
);

CREATE INDEX long_pieces_by_event ON long_pieces (event);

-- Merging seldom and in large steps writes each term fewer times.
INSERT INTO other_text (other_text, rank) VALUES ('automerge', 16), ('crisismerge', 32), ('hashsize', 4000000);
INSERT INTO prose_text (prose_text, rank) VALUES ('automerge', 8);
