//! Creates the tables of a new database, and migrates those of an earlier format.

use std::{
    thread,
    time::{Duration, Instant},
};

use super::{connection::PgConnection, dialect::translate_schema, url::DatabaseUrl};
use crate::{
    open_error::OpenError,
    sql::{
        db::Db,
        encryption_keys,
        formats::{FORMAT_VERSION, migrations_since, schema},
        values::params,
    },
    traits::Fault,
};

/// Leaves half of each page free. The next version of a row then fits on the same page, so a step updates
/// no index.
const SET_FILLFACTOR: &str = "ALTER TABLE executions SET (fillfactor = 50);";
/// How long a migration waits for the nodes of an earlier Loom to stop. The default lease of a
/// killed node expires within this time.
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(7);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// Connects to a database, and brings it to the current format.
pub(super) fn connect_and_migrate(url: &DatabaseUrl) -> Result<PgConnection, OpenError> {
    let connection = PgConnection::open(url)?;
    if !(&connection as &dyn Db).exists("SELECT 1 WHERE current_setting('server_encoding') = 'UTF8'", &[])? {
        return Err(OpenError::Refused(
            "the database's encoding is not UTF8; create a database with `createdb --encoding UTF8 --template template0`",
        ));
    }
    let began = Instant::now();
    while version(&connection)? < FORMAT_VERSION {
        // The tables and the version change in one transaction, so a crash leaves one format or the other.
        connection.run_script("BEGIN ISOLATION LEVEL READ COMMITTED")?;
        match migrate(&connection) {
            Ok(()) => connection.run_script("COMMIT")?,
            Err(OpenError::InUse(_)) if began.elapsed() < MIGRATION_TIMEOUT => {
                connection.run_script("ROLLBACK")?;
                thread::sleep(RETRY_INTERVAL);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(connection)
}

/// Returns the database's format version, which is 0 if it has no tables. A version later than this Loom's
/// is an error.
fn version(db: &dyn Db) -> Result<i64, OpenError> {
    let has_format_table = "SELECT 1 FROM pg_class JOIN pg_namespace AS space ON space.oid = relnamespace
        WHERE relname = 'format' AND nspname = 'loom'";
    if !db.exists(has_format_table, &[])? {
        return Ok(0);
    }
    match db.first("SELECT version FROM format", &[], |row| row.get(0))? {
        Some(version) if version > FORMAT_VERSION => Err(OpenError::Newer(version)),
        Some(version @ 1..) => Ok(version),
        _ => Err(Fault::permanent("the table `loom.format` holds no format version").into()),
    }
}

fn migrate(connection: &PgConnection) -> Result<(), OpenError> {
    connection.lock_everything()?;
    // The version is read again, because another node may have taken the lock first and migrated.
    match version(connection)? {
        FORMAT_VERSION => {}
        0 => {
            let tables = translate_schema(&(schema() + encryption_keys::SCHEMA));
            connection.run_script(&format!(
                "CREATE SCHEMA IF NOT EXISTS loom; CREATE SEQUENCE row_keys; {tables} {SET_FILLFACTOR}
                 CREATE TABLE format AS SELECT {FORMAT_VERSION}::bigint AS version"
            ))?;
        }
        version => {
            // No node can register or renew its lease from here to the commit.
            connection.run_script("LOCK TABLE nodes IN EXCLUSIVE MODE")?;
            if has_active_nodes(connection)? {
                return Err(OpenError::InUse(version));
            }
            let migrations = translate_schema(&migrations_since(version));
            connection.run_script(&format!("{migrations} UPDATE format SET version = {FORMAT_VERSION}"))?;
        }
    }
    Ok(())
}

/// Returns true if some node has a valid lease, or has stalled past its lease and is still connected.
fn has_active_nodes(db: &dyn Db) -> Result<bool, Fault> {
    let sql = "SELECT 1 FROM nodes
        WHERE expires_at > ?1 OR client IN (SELECT application_name FROM pg_stat_activity)";
    db.exists(sql, params![db.now()?])
}
