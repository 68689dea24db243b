//! Making a database's tables, and migrating those of an earlier format.

use std::{
    thread,
    time::{Duration, Instant},
};

use regex::Regex;

use super::{Session, Url, session::translate};
use crate::{
    Fault, OpenError,
    sql::{Db, FORMAT_VERSION, changes_since, keys, params},
};

/// A step then finds room for its row's next version on the same page, and so changes no index.
const ROOMY_ROWS: &str = "ALTER TABLE executions SET (fillfactor = 50);";
/// How long a migration waits for the nodes of an earlier Loom to go. The default lease of a node
/// that was killed runs out within this.
const PATIENCE: Duration = Duration::from_secs(7);
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Connects to a database, and leaves it in the current format.
pub(super) fn open_current(url: &Url) -> Result<Session, OpenError> {
    let session = Session::open(url)?;
    if !(&session as &dyn Db).exists("SELECT 1 WHERE current_setting('server_encoding') = 'UTF8'", &[])? {
        return Err(OpenError::Refused(
            "its encoding is not UTF8; make one with `createdb --encoding UTF8 --template template0`",
        ));
    }
    let began = Instant::now();
    while version(&session)? < FORMAT_VERSION {
        // The tables and the version change in one transaction, so a crash leaves one format or the other.
        session.script("BEGIN ISOLATION LEVEL READ COMMITTED")?;
        let migrated = migrate(&session);
        match migrated {
            Ok(()) => session.script("COMMIT")?,
            Err(OpenError::InUse(_)) if began.elapsed() < PATIENCE => {
                session.script("ROLLBACK")?;
                thread::sleep(LOOK_EVERY);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(session)
}

/// The database's format, which is 0 if it has no tables. A later format than this Loom's is an error.
fn version(db: &dyn Db) -> Result<i64, OpenError> {
    let is_made = "SELECT 1 FROM pg_class JOIN pg_namespace AS space ON space.oid = relnamespace
        WHERE relname = 'format' AND nspname = 'loom'";
    if !db.exists(is_made, &[])? {
        return Ok(0);
    }
    match db.one("SELECT version FROM format", &[], |row| row.get(0))? {
        Some(version) if version > FORMAT_VERSION => Err(OpenError::Newer(version)),
        Some(version @ 1..) => Ok(version),
        _ => Err(Fault::permanent("the table `loom.format` holds no format version").into()),
    }
}

fn migrate(session: &Session) -> Result<(), OpenError> {
    session.lock_everything()?;
    // The version is read again, as another node may have got the lock first.
    match version(session)? {
        FORMAT_VERSION => {}
        0 => {
            let tables = in_own_words(&(changes_since(0) + keys::SCHEMA));
            session.script(&format!(
                "CREATE SCHEMA IF NOT EXISTS loom; CREATE SEQUENCE row_keys; {tables} {ROOMY_ROWS}
                 CREATE TABLE format AS SELECT {FORMAT_VERSION}::bigint AS version"
            ))?;
        }
        version => {
            // No node can join or renew its lease from here to the commit.
            session.script("LOCK TABLE nodes IN EXCLUSIVE MODE")?;
            if has_nodes(session)? {
                return Err(OpenError::InUse(version));
            }
            let changes = in_own_words(&changes_since(version));
            session.script(&format!("{changes} UPDATE format SET version = {FORMAT_VERSION}"))?;
        }
    }
    Ok(())
}

/// True if some node has a lease, or has stalled past its lease and is still connected.
fn has_nodes(db: &dyn Db) -> Result<bool, Fault> {
    let sql = "SELECT 1 FROM nodes
        WHERE expires_at > ?1 OR client IN (SELECT application_name FROM pg_stat_activity)";
    db.exists(sql, params![db.now()?])
}

/// SQLite's statements as PostgreSQL takes them. Text is ordered by its bytes, as in SQLite.
fn in_own_words(statements: &str) -> String {
    let words = Regex::new(r"--.*|\b(INTEGER|TEXT|BLOB|STRICT(, WITHOUT ROWID)?)\b").expect("it is valid");
    let word = |found: &regex::Captures<'_>| match &found[0] {
        "INTEGER" => "BIGINT",
        "TEXT" => "TEXT COLLATE \"C\"",
        "BLOB" => "BYTEA",
        _ => "",
    };
    translate(&words.replace_all(statements, word))
}
