-- The migration from format 1 to format 2. A new store runs schema.sql and then this file. A store of
-- format 1 runs only this file, in one transaction. Both databases must accept each statement.

-- Why the execution was set aside. The next claim clears this column.
ALTER TABLE executions ADD COLUMN fault TEXT;

-- A node of format 1 that was cut off during the migration cannot register again, because it
-- gives no format. The error that it gets quotes the name of the constraint.
DELETE FROM nodes;
ALTER TABLE nodes ADD COLUMN format INTEGER CONSTRAINT upgrade_loom_to_join CHECK (format IS NOT NULL);

-- Answers and messages that a webhook received before their gate opened or their execution started.
CREATE TABLE early_mail (
    id         TEXT PRIMARY KEY,
    tenant     TEXT NOT NULL, -- '' if there is no tenant
    alias      TEXT,          -- for an answer: the hash of the correlation key
    execution  TEXT,          -- for a message: the id of the recipient
    at         INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    body       TEXT NOT NULL
) STRICT;
CREATE INDEX early_mail_by_alias ON early_mail (alias, at) WHERE alias IS NOT NULL;

-- The correlation keys of gates that have closed. An answer with such a key is late, not early.
CREATE TABLE closed_keys (
    alias     TEXT NOT NULL,
    tenant    TEXT NOT NULL,
    execution INTEGER NOT NULL,
    PRIMARY KEY (alias, tenant, execution)
) STRICT, WITHOUT ROWID;
CREATE INDEX closed_keys_by_execution ON closed_keys (execution);

-- A search for due work reads each flow of each tenant separately, so that no backlog hides other work.
DROP INDEX executions_due_by_tenant;
CREATE INDEX executions_unowned ON executions ((tenant || '/' || flow), wake_at)
    WHERE wake_at IS NOT NULL AND owner IS NULL;
CREATE INDEX executions_owned ON executions (owner, (tenant || '/' || flow), wake_at)
    WHERE wake_at IS NOT NULL AND owner IS NOT NULL;
CREATE INDEX executions_with_mail ON executions (owner) WHERE mail > mail_seen;

-- One row for each flow or tool that has had a limit.
CREATE TABLE queues (
    id         INTEGER PRIMARY KEY, -- the hash of the name
    name       TEXT NOT NULL,
    deployment INTEGER NOT NULL,    -- the version that the rules come from
    waiting    INTEGER NOT NULL,    -- the number of tickets at stage 0
    due_at     INTEGER,             -- when the clock alone gives the queue something to do
    rules      TEXT NOT NULL,       -- JSON
    state      TEXT NOT NULL        -- JSON
) STRICT;

-- The key is `execution key << 32` for a start. For a step, it is that plus one plus the step's frame.
CREATE TABLE tickets (
    key             INTEGER PRIMARY KEY,
    queue           INTEGER NOT NULL,
    tenant          TEXT NOT NULL,    -- '' if there is no tenant
    stage           INTEGER NOT NULL, -- 0 waiting, 1 called, 2 begun, 3 debouncing, 4 replaced
    no              INTEGER NOT NULL, -- the order of arrival in the queue
    at              INTEGER NOT NULL, -- when the ticket joined or was called. At stage 3, when its burst began
    head_start      INTEGER NOT NULL,
    lane            INTEGER NOT NULL, -- the tickets of one lane begin in order
    concurrency_key INTEGER NOT NULL, -- each key is a keyed hash, or 0
    rate_key        INTEGER NOT NULL,
    debounce_key    INTEGER,
    turn            INTEGER,          -- on a lane's first ticket, unless it is blocked: the lowest goes next
    blocked_by      INTEGER,          -- on a lane's first ticket: the key whose limit holds it back
    wake_at         INTEGER,          -- when that limit or the debounce ends
    node            INTEGER,          -- the node that runs the attempt of a step that has begun
    replaced_by     TEXT
) STRICT;
-- `stage + 0` keeps PostgreSQL from using an index of several stages for a query about one stage.
CREATE INDEX tickets_waiting ON tickets (queue, no) WHERE stage = 0;
CREATE INDEX tickets_in_lane ON tickets (queue, lane, no) WHERE stage + 0 < 2;
CREATE INDEX tickets_by_turn ON tickets (queue, tenant, turn, no) WHERE turn IS NOT NULL;
CREATE INDEX tickets_blocked ON tickets (queue, blocked_by, no) WHERE blocked_by IS NOT NULL;
CREATE INDEX tickets_waking ON tickets (queue, wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX tickets_called ON tickets (queue, tenant) WHERE stage = 1;
CREATE INDEX tickets_with_place ON tickets (queue, concurrency_key) WHERE stage + 0 IN (1, 2);
CREATE INDEX tickets_with_news ON tickets (key) WHERE stage + 0 IN (1, 4);
CREATE INDEX tickets_debouncing ON tickets (queue, debounce_key) WHERE stage = 3;
CREATE INDEX tickets_replaced ON tickets (no) WHERE stage = 4;
CREATE INDEX tickets_on_node ON tickets (node, queue) WHERE node IS NOT NULL;

-- When work began under each rate limit. A row stays for as long as the limit counts it.
CREATE TABLE begins (
    name TEXT NOT NULL,
    key  INTEGER NOT NULL, -- a keyed hash, or 0
    no   INTEGER NOT NULL, -- counts up by one for each name and key
    at   INTEGER NOT NULL,
    PRIMARY KEY (name, key, no)
) STRICT, WITHOUT ROWID;
CREATE INDEX begins_by_age ON begins (name, at);
INSERT INTO begins SELECT tool, 0, no, at FROM turns;
DROP TABLE turns;

-- Modules share the pieces that they have in common.
CREATE TABLE pieces (
    address BLOB PRIMARY KEY, -- the hash of the content
    bytes   BLOB NOT NULL     -- the content, compressed
) STRICT;

-- If this is 1, the module's `bytes` are the addresses of its pieces. Format 1 stored each module whole.
ALTER TABLE modules ADD COLUMN is_split INTEGER NOT NULL DEFAULT 0;

-- The requests that each chain has begun to handle, so that a repeated id gets the first reply.
CREATE TABLE requests (
    chain     INTEGER NOT NULL,
    id        TEXT NOT NULL,
    execution INTEGER NOT NULL,
    start     INTEGER NOT NULL, -- the sequence of the event that began the request
    reply     INTEGER,          -- the sequence of the event that holds the reply
    PRIMARY KEY (chain, id)
) STRICT, WITHOUT ROWID;

-- One row for each request that a caller has sent through a mailbox. The caller withdraws it by deleting the row.
CREATE TABLE posted_requests (
    chain    INTEGER NOT NULL,
    deadline INTEGER NOT NULL,
    id       TEXT NOT NULL,
    verdict  TEXT,             -- what the owner has done with the request
    PRIMARY KEY (chain, deadline, id)
) STRICT, WITHOUT ROWID;

-- Which chain waits for which. The key is that of the calling step's ticket.
CREATE TABLE calls (
    key    INTEGER NOT NULL,
    source TEXT NOT NULL,
    target TEXT NOT NULL,
    PRIMARY KEY (key, source)
) STRICT, WITHOUT ROWID;
CREATE INDEX calls_by_source ON calls (source);

-- When a past execution of an entity is deleted.
ALTER TABLE executions ADD COLUMN prune_at INTEGER;
CREATE INDEX executions_to_prune ON executions (prune_at) WHERE prune_at IS NOT NULL;

-- The latest attempt of each step that workers run. The key is that of the step's ticket.
CREATE TABLE tasks (
    key         INTEGER PRIMARY KEY,
    queue       TEXT NOT NULL,
    tool        TEXT NOT NULL,
    attempt     INTEGER NOT NULL,
    stage       INTEGER NOT NULL, -- 0 offered, 1 claimed, 2 completed, 3 lost, 4 withdrawn
    turn        INTEGER NOT NULL, -- the lowest is claimed first
    offered_at  INTEGER NOT NULL,
    heartbeat   INTEGER NOT NULL,
    timeout     INTEGER NOT NULL,
    recall      INTEGER NOT NULL, -- 0 allowed, 1 asked for, 2 not allowed
    rate_queue  TEXT,             -- the tool's queue, if the claim counts against a rate
    claim       TEXT,
    secret      TEXT,
    claimed_at  INTEGER,
    expires_at  INTEGER,
    progress    TEXT,
    body        TEXT NOT NULL
) STRICT;
CREATE INDEX tasks_offered ON tasks (queue, turn, key) WHERE stage = 0;
CREATE INDEX tasks_by_claim ON tasks (claim) WHERE claim IS NOT NULL;
CREATE INDEX tasks_expiring ON tasks (expires_at) WHERE expires_at IS NOT NULL;

-- This is 1 while the ticket's task waits for a worker. The ticket then reserves part of its rate.
ALTER TABLE tickets ADD COLUMN unclaimed INTEGER;
CREATE INDEX tickets_unclaimed ON tickets (queue, rate_key) WHERE unclaimed IS NOT NULL;

-- A term is the hash of an attribute's name and value.
CREATE TABLE attributes (
    term       TEXT NOT NULL,
    started_at INTEGER NOT NULL, -- copied from the execution, so that a list can use this order
    execution  INTEGER NOT NULL,
    PRIMARY KEY (term, started_at, execution)
) STRICT, WITHOUT ROWID;
CREATE INDEX attributes_by_execution ON attributes (execution);

-- The schedules that are made at run time. A tenant's names begin with the tenant's name, as its ids do.
CREATE TABLE schedules (
    name       TEXT PRIMARY KEY,
    revision   TEXT NOT NULL,
    flow       TEXT NOT NULL,
    due_at     INTEGER,
    subject    TEXT,
    family_key TEXT,             -- encrypted with the subject's key
    cursor     TEXT NOT NULL,    -- JSON
    body       TEXT NOT NULL,    -- JSON, which is sealed if there is a subject
    refused    INTEGER NOT NULL  -- 1 while the deployment refuses the run that is due
) STRICT;
CREATE INDEX schedules_refused ON schedules (name) WHERE refused = 1;
CREATE INDEX schedules_due ON schedules (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX schedules_by_flow ON schedules (flow, name);
CREATE INDEX schedules_by_subject ON schedules (subject, name) WHERE subject IS NOT NULL;

-- One row for each build of a projection. The tables whose names begin with `projection` are a cache of the logs.
CREATE TABLE projections (
    id          INTEGER PRIMARY KEY,
    signature   TEXT,             -- NULL once the projection has been dropped
    events      TEXT NOT NULL,    -- the event types, one on each line
    revision    INTEGER NOT NULL, -- -1 once a dropped projection has been swept
    scanned     INTEGER NOT NULL, -- the executions up to this key have been marked
    scan_end    INTEGER NOT NULL, -- the highest key when the projection was added
    fault_chain INTEGER,          -- the chain that the projection could not fold
    fault       TEXT,             -- the reason, which is sealed if that chain has a subject
    row_count   INTEGER NOT NULL,
    totals      TEXT NOT NULL     -- JSON
) STRICT;

-- The events that mark a chain. The empty type stands for the start of an execution.
CREATE TABLE projection_sources (
    flow       TEXT NOT NULL,
    type       TEXT NOT NULL,
    projection INTEGER NOT NULL,
    PRIMARY KEY (flow, type, projection)
) STRICT, WITHOUT ROWID;

-- A commit only inserts marks, so it never waits for a projection. A position is `generation << 32 | sequence`.
CREATE TABLE projection_marks (
    projection INTEGER NOT NULL,
    chain      INTEGER NOT NULL,
    position   INTEGER NOT NULL,
    PRIMARY KEY (projection, chain, position)
) STRICT, WITHOUT ROWID;

-- The key is `chain << 32`, plus the generation that began the run. Each `v` column is one indexed field.
CREATE TABLE projection_rows (
    projection INTEGER NOT NULL,
    key        INTEGER NOT NULL,
    tenant     TEXT NOT NULL,    -- '' if there is no tenant
    flow       TEXT NOT NULL,
    next       INTEGER NOT NULL, -- the position of the first event that has not been folded
    v0 BLOB, v1 BLOB, v2 BLOB, v3 BLOB, v4 BLOB, v5 BLOB, v6 BLOB, v7 BLOB,
    state      TEXT NOT NULL,    -- JSON, which is sealed if there is a subject
    PRIMARY KEY (projection, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX projected_for_tenant ON projection_rows (projection, tenant, key) WHERE tenant <> '';
CREATE INDEX projected_0 ON projection_rows (projection, v0, key) WHERE v0 IS NOT NULL;
CREATE INDEX projected_1 ON projection_rows (projection, v1, key) WHERE v1 IS NOT NULL;
CREATE INDEX projected_2 ON projection_rows (projection, v2, key) WHERE v2 IS NOT NULL;
CREATE INDEX projected_3 ON projection_rows (projection, v3, key) WHERE v3 IS NOT NULL;
CREATE INDEX projected_4 ON projection_rows (projection, v4, key) WHERE v4 IS NOT NULL;
CREATE INDEX projected_5 ON projection_rows (projection, v5, key) WHERE v5 IS NOT NULL;
CREATE INDEX projected_6 ON projection_rows (projection, v6, key) WHERE v6 IS NOT NULL;
CREATE INDEX projected_7 ON projection_rows (projection, v7, key) WHERE v7 IS NOT NULL;
CREATE INDEX projected_0_for_tenant ON projection_rows (projection, tenant, v0, key) WHERE v0 IS NOT NULL AND tenant <> '';
CREATE INDEX projected_1_for_tenant ON projection_rows (projection, tenant, v1, key) WHERE v1 IS NOT NULL AND tenant <> '';
CREATE INDEX projected_2_for_tenant ON projection_rows (projection, tenant, v2, key) WHERE v2 IS NOT NULL AND tenant <> '';
CREATE INDEX projected_3_for_tenant ON projection_rows (projection, tenant, v3, key) WHERE v3 IS NOT NULL AND tenant <> '';
CREATE INDEX projected_4_for_tenant ON projection_rows (projection, tenant, v4, key) WHERE v4 IS NOT NULL AND tenant <> '';
CREATE INDEX projected_5_for_tenant ON projection_rows (projection, tenant, v5, key) WHERE v5 IS NOT NULL AND tenant <> '';
CREATE INDEX projected_6_for_tenant ON projection_rows (projection, tenant, v6, key) WHERE v6 IS NOT NULL AND tenant <> '';
CREATE INDEX projected_7_for_tenant ON projection_rows (projection, tenant, v7, key) WHERE v7 IS NOT NULL AND tenant <> '';
