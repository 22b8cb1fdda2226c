-- The archive: every source's bytes. It is often the only copy, so a change here needs a tested migration.
--
-- A row's `checksum` is the CRC-32 of its other columns (`checksum_of` in archive.py). Each table but `blocks` has an
-- index that repeats what identifies its rows, from which salvage.py rebuilds those of a page that is lost.

CREATE TABLE sessions (
    id INTEGER PRIMARY KEY,
    provider TEXT NOT NULL,
    native_id TEXT NOT NULL,
    -- Grows with every change. The index records the serial that it reflects.
    serial INTEGER NOT NULL,
    -- Both NULL unless the config excludes the session, which then has no other rows: see schemas/exclusions.py.
    exclusion_stage TEXT,
    excluded_project TEXT,
    checksum INTEGER
);

CREATE INDEX sessions_by_name ON sessions (provider, native_id);

-- One version of one source. The columns are those of schemas.sources.Version.
CREATE TABLE sources (
    session INTEGER NOT NULL,
    number INTEGER NOT NULL,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    form TEXT NOT NULL,
    rank INTEGER NOT NULL,
    host TEXT NOT NULL,  -- '' on this machine
    path TEXT NOT NULL,
    stamp TEXT NOT NULL,
    modified_at INTEGER NOT NULL,
    present INTEGER NOT NULL,
    superseded INTEGER NOT NULL,
    size INTEGER NOT NULL,
    digest BLOB NOT NULL,
    resume_at INTEGER NOT NULL,
    edges BLOB NOT NULL,
    gap_at INTEGER,  -- NULL unless only a head and a tail window are held
    gap_bytes INTEGER NOT NULL,
    checksum INTEGER,
    PRIMARY KEY (session, number)
) WITHOUT ROWID;

CREATE INDEX sources_by_path ON sources (path, host, name, role, form, rank);

-- A version is its extents in the order of their offsets. Versions of one session share equal blocks.
CREATE TABLE extents (
    session INTEGER NOT NULL,
    source INTEGER NOT NULL,
    offset INTEGER NOT NULL,
    length INTEGER NOT NULL,
    block INTEGER NOT NULL,
    digest BLOB NOT NULL,  -- SHA-256 of the block's decompressed bytes
    checksum INTEGER,
    PRIMARY KEY (session, source, offset)
) WITHOUT ROWID;

CREATE INDEX extents_by_digest ON extents (session, digest, block);

CREATE TABLE blocks (
    id INTEGER PRIMARY KEY,  -- the session's id << 32 | a serial number
    data BLOB NOT NULL  -- one zstd frame, with its checksum
);
