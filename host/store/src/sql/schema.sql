-- Format version 1. It is released, so its statements never change. Later changes are in format-2.sql.

-- One row for each execution. In other tables, an integer `execution` or `chain` is a `key` of this table.
CREATE TABLE executions (
    key        INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    tenant     TEXT NOT NULL,    -- '' if there is no tenant
    flow       TEXT NOT NULL,
    module     TEXT NOT NULL,
    chain      INTEGER NOT NULL, -- the key of the chain's first execution
    head       INTEGER,          -- on a chain's first row: the key of the chain's latest execution
    status     TEXT NOT NULL,
    waiting_on TEXT,
    reason     TEXT,
    code       TEXT,
    step       TEXT,
    wake_at    INTEGER,
    held       INTEGER,          -- 1 while the execution is paused
    tip        INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    owner      INTEGER,
    fence      INTEGER NOT NULL,
    mail       INTEGER NOT NULL, -- on the head: the number of the chain's latest mail
    mail_seen  INTEGER NOT NULL,
    root       TEXT NOT NULL,    -- the id of the root that the execution descends from
    compacted  INTEGER NOT NULL DEFAULT 0, -- the last event that the checkpoint covers
    kept_types TEXT,             -- event types, one on each line
    forked_from TEXT,
    forked_at  INTEGER,
    imported   INTEGER NOT NULL DEFAULT 0,
    legal_hold TEXT,
    link       BLOB NOT NULL,    -- the hash of the tip
    subject    TEXT,
    family_key TEXT,             -- encrypted with the subject's key
    shredded   INTEGER NOT NULL DEFAULT 0,
    label      TEXT              -- only a node with this label may claim the execution
) STRICT;
CREATE INDEX executions_due ON executions (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX executions_due_by_tenant ON executions (tenant, wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX executions_due_by_root ON executions (root, wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX executions_held ON executions (held) WHERE held IS NOT NULL;
-- Each filter of a list has an index that returns the matching rows in the order of the list.
CREATE INDEX by_age ON executions (started_at);
CREATE INDEX by_status ON executions (status, started_at);
CREATE INDEX by_flow ON executions (flow, started_at);
CREATE INDEX by_module ON executions (module, started_at);
CREATE INDEX by_tenant ON executions (tenant, started_at) WHERE tenant <> '';
CREATE INDEX by_reason ON executions (reason, started_at) WHERE reason IS NOT NULL;
CREATE INDEX by_code ON executions (code, started_at) WHERE code IS NOT NULL;
CREATE INDEX by_step ON executions (step, started_at) WHERE step IS NOT NULL;
CREATE INDEX by_waiting_on ON executions (waiting_on, started_at) WHERE waiting_on IS NOT NULL;
CREATE INDEX by_forked_from ON executions (forked_from, started_at) WHERE forked_from IS NOT NULL;
CREATE INDEX by_subject ON executions (subject, started_at) WHERE subject IS NOT NULL;
CREATE INDEX by_legal_hold ON executions (started_at) WHERE legal_hold IS NOT NULL;

-- The key is `execution key << 32 | sequence`. So each log is contiguous, executions that started
-- together share pages, and a group commit dirties few pages.
CREATE TABLE events (
    key       INTEGER PRIMARY KEY,
    timestamp INTEGER NOT NULL,
    type      TEXT NOT NULL,
    metadata  TEXT NOT NULL,
    payload   TEXT NOT NULL,
    proof     BLOB NOT NULL
) STRICT;

CREATE TABLE chunks (
    key     INTEGER PRIMARY KEY,
    address BLOB NOT NULL UNIQUE,
    bytes   BLOB NOT NULL
) STRICT;

CREATE TABLE chunk_uses (
    execution INTEGER NOT NULL,
    chunk     INTEGER NOT NULL,
    PRIMARY KEY (execution, chunk)
) STRICT, WITHOUT ROWID;
CREATE INDEX chunk_uses_by_chunk ON chunk_uses (chunk);

-- Data subjects. Their encryption keys are in the table `keys`, which on SQLite has a file of its own.
CREATE TABLE subjects (
    id    TEXT PRIMARY KEY,
    tag   TEXT NOT NULL,
    stage INTEGER NOT NULL -- 0 open, 1 closing, 2 erased
) STRICT, WITHOUT ROWID;
CREATE UNIQUE INDEX subjects_by_tag ON subjects (tag, (CASE WHEN stage = 2 THEN id ELSE '' END));
CREATE INDEX subjects_closing ON subjects (stage) WHERE stage = 1;

CREATE TABLE checkpoints (
    execution INTEGER PRIMARY KEY,
    through   INTEGER NOT NULL,
    bytes     BLOB NOT NULL
) STRICT;

CREATE TABLE archive (
    execution INTEGER NOT NULL,
    through   INTEGER NOT NULL,
    bytes     BLOB NOT NULL,
    PRIMARY KEY (execution, through)
) STRICT;

CREATE TABLE branches (
    name      TEXT PRIMARY KEY,
    execution TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX branches_by_execution ON branches (execution);

CREATE TABLE questions (
    execution INTEGER NOT NULL,
    frame     INTEGER NOT NULL,
    kind      INTEGER NOT NULL,
    id        TEXT NOT NULL,
    name      TEXT NOT NULL,
    deadline  INTEGER,
    schema    TEXT,
    digest    TEXT NOT NULL,
    alias     TEXT,             -- the hash of the correlation key
    step      TEXT,             -- for a verdict: the step's name
    code      TEXT,             -- for a verdict: the code of the failure that blocks the step
    reply     TEXT,
    started_at INTEGER NOT NULL, -- copied from the execution, so that a list can use these indexes
    PRIMARY KEY (execution, frame)
) STRICT, WITHOUT ROWID;
CREATE INDEX questions_by_name ON questions (name, started_at);
CREATE INDEX questions_by_alias ON questions (alias) WHERE alias IS NOT NULL;
CREATE INDEX questions_by_step ON questions (step, started_at) WHERE step IS NOT NULL;
CREATE INDEX questions_by_code ON questions (code, started_at) WHERE code IS NOT NULL;

-- A row outlives its question, so that the store can recognise a repeated answer.
CREATE TABLE answer_ids (
    once      TEXT PRIMARY KEY,
    execution INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX answer_ids_by_execution ON answer_ids (execution);

-- A notice has no topic and no id.
CREATE TABLE mail (
    chain INTEGER NOT NULL,
    no    INTEGER NOT NULL,
    topic TEXT,
    id    TEXT,
    at    INTEGER NOT NULL,
    body  TEXT NOT NULL,
    PRIMARY KEY (chain, no)
) STRICT;
CREATE INDEX mail_by_topic ON mail (chain, topic, no);

-- A row outlives its message, so that the store can recognise a repeated message.
CREATE TABLE message_ids (
    chain INTEGER NOT NULL,
    id    TEXT NOT NULL,
    PRIMARY KEY (chain, id)
) STRICT, WITHOUT ROWID;

-- What each budget has spent. Cost is in billionths of a dollar.
CREATE TABLE accounts (
    name   TEXT PRIMARY KEY,
    ms     INTEGER NOT NULL,
    bytes  INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    cost   INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The permits of throttled tools. A row stays while a rate limit counts it, or while its attempt runs.
CREATE TABLE turns (
    id   INTEGER PRIMARY KEY,
    tool TEXT NOT NULL,
    no   INTEGER NOT NULL,
    at   INTEGER NOT NULL,
    node INTEGER, -- set while the attempt counts against the tool's concurrency
    UNIQUE (tool, no)
) STRICT;
CREATE INDEX turns_running ON turns (tool) WHERE node IS NOT NULL;

-- The values of loom.state. Keys that begin with `#` hold the host's tokens and schedules.
-- A deleted key keeps its row, so that no revision is used twice.
CREATE TABLE keyed (
    key      TEXT PRIMARY KEY,
    revision INTEGER NOT NULL,
    value    TEXT
) STRICT;

-- The notes of loom.memory. A scope has the form `OWNER/HASH`. OWNER is a subject's id, or `~` followed
-- by a tenant. HASH is the hash of the scope's name.
CREATE TABLE notes (
    scope TEXT NOT NULL,
    no    INTEGER NOT NULL, -- counts from 1, with no gap
    text  TEXT NOT NULL,
    PRIMARY KEY (scope, no)
) STRICT;

CREATE TABLE note_terms (
    scope TEXT NOT NULL,
    term  INTEGER NOT NULL, -- the hash of a word
    no    INTEGER NOT NULL,
    PRIMARY KEY (scope, term, no)
) STRICT, WITHOUT ROWID;

CREATE TABLE modules (
    fingerprint TEXT PRIMARY KEY,
    kept_at     INTEGER NOT NULL,
    bytes       BLOB NOT NULL
) STRICT;

CREATE TABLE deployments (
    version INTEGER PRIMARY KEY,
    catalog TEXT NOT NULL
) STRICT;

-- The nodes that hold leases.
CREATE TABLE nodes (
    id           INTEGER PRIMARY KEY,
    lease        INTEGER NOT NULL, -- the length of the lease
    expires_at   INTEGER NOT NULL,
    suspected_at INTEGER,          -- when another node saw that half of the lease had passed
    pid          INTEGER NOT NULL,
    client       TEXT              -- the application_name of the node's connections
) STRICT;
