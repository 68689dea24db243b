-- What format 2 changes in format 1. A new store runs schema.sql and then this file, and a store of
-- format 1 runs only this file, in one transaction. Both databases must accept each statement.

-- Why the execution was set aside, until a node next claims it.
ALTER TABLE executions ADD COLUMN fault TEXT;

-- A node of format 1 that was cut off during the migration cannot join again, as it gives no format.
-- Its error quotes the name of the constraint.
DELETE FROM nodes;
ALTER TABLE nodes ADD COLUMN format INTEGER CONSTRAINT upgrade_loom_to_join CHECK (format IS NOT NULL);

-- What webhooks were given before its gate opened or its execution started.
CREATE TABLE early_mail (
    id         TEXT PRIMARY KEY,
    tenant     TEXT NOT NULL, -- '' for none
    alias      TEXT,          -- for an answer: the hash of its correlation key
    execution  TEXT,          -- for a message: its recipient
    at         INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    body       TEXT NOT NULL
) STRICT;
CREATE INDEX early_mail_by_alias ON early_mail (alias, at) WHERE alias IS NOT NULL;

-- The correlation keys of gates that have closed. An answer to one of these is late, and not early.
CREATE TABLE closed_keys (
    alias     TEXT NOT NULL,
    tenant    TEXT NOT NULL,
    execution INTEGER NOT NULL,
    PRIMARY KEY (alias, tenant, execution)
) STRICT, WITHOUT ROWID;
CREATE INDEX closed_keys_by_execution ON closed_keys (execution);
