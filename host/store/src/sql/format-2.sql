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
