//! Copying whole tables from one database to another.

use std::path::{Path, PathBuf};

use super::{Cell, Db, Param, SqlStore, backend::Backend, formats::schema, keys, params};
use crate::{Fault, OpenError, Result, Store, sqlite};

const SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/// A backup is a SQLite file, whichever database it is of.
impl SqlStore {
    pub(super) async fn copy_out(&self, path: PathBuf) -> Result<()> {
        match &self.backend {
            Backend::Sqlite(database, _) => database.copy_to(&path).await,
            Backend::Postgres(postgres) => {
                postgres.apart(SNAPSHOT, move |db| to_file(&schema(), db, &path)).await
            }
        }
    }

    pub(super) async fn copy_keys_out(&self, path: PathBuf) -> Result<()> {
        match &self.backend {
            Backend::Sqlite(_, keys) => keys.with(false, move |db| sqlite::copy(db, &path)).await,
            Backend::Postgres(_) if self.key_ids().await?.is_empty() => Ok(()),
            Backend::Postgres(postgres) => {
                postgres.apart(SNAPSHOT, move |db| to_file(keys::SCHEMA, db, &path)).await
            }
        }
    }

    /// Copies a data folder into this PostgreSQL database, in one transaction, and returns the number
    /// of executions. The folder is then retired, as its executions must not run in two places.
    pub async fn take_over(&self, folder: &Path) -> std::result::Result<u64, OpenError> {
        let Backend::Postgres(postgres) = &self.backend else {
            return Err(OpenError::Refused("it is not PostgreSQL"));
        };
        let source = sqlite::Handover::begin(folder, postgres.url().place())?;
        let copy = move |db: &crate::postgres::Session| {
            db.lock_everything()?;
            let (db, from): (&dyn Db, &dyn Db) = (db, &source.db);
            if !is_empty(db)? {
                return Ok(Err(OpenError::Refused(
                    "the database is in use already; give one that Loom has stored nothing in",
                )));
            }
            tables_of(&schema(), from, db, Damage::Refuse)?;
            source.keys.iter().try_for_each(|from| tables_of(keys::SCHEMA, from, db, Damage::Refuse))?;
            let sql = "SELECT setval('row_keys', greatest(1, (SELECT max(key) FROM executions), (SELECT max(key) FROM chunks)))";
            db.run(sql, &[])?;
            let count = db.one("SELECT count(*) FROM executions", &[], |row| row.get(0))?.unwrap_or(0);
            // Before the commit, so that a crash leaves no work in two places.
            source.retire().map(|()| Ok(count))
        };
        postgres.apart("BEGIN ISOLATION LEVEL READ COMMITTED", copy).await?
    }
}

fn to_file(schema: &str, from: &dyn Db, path: &Path) -> Result<()> {
    let file = rusqlite::Connection::open(std::path::absolute(path)?)?;
    file.execute_batch(&format!(
        "PRAGMA auto_vacuum = INCREMENTAL; BEGIN; {schema} PRAGMA user_version = {}",
        super::FORMAT_VERSION
    ))?;
    tables_of(schema, from, &file, Damage::Keep)?;
    Ok(file.execute_batch("COMMIT")?)
}

/// Each table that a schema makes, with a null of each column's type.
fn tables(schema: &str) -> Result<Vec<(String, Vec<Param<'static>>)>> {
    let model = rusqlite::Connection::open_in_memory()?;
    model.execute_batch(schema)?;
    let (model, mut tables): (&dyn Db, _) = (&model, Vec::new());
    for name in
        model.all("SELECT name FROM sqlite_schema WHERE type = 'table'", &[], |row| row.get::<String>(0))?
    {
        let null = |kind: String| match &*kind {
            "INTEGER" => Param::Int(None),
            "TEXT" => Param::Text(None),
            _ => Param::Blob(None),
        };
        let nulls =
            model.all("SELECT type FROM pragma_table_info(?1)", params![name], |row| row.get(0).map(null))?;
        tables.push((name, nulls));
    }
    Ok(tables)
}

/// What a copy does with a text that is not UTF-8.
#[derive(Clone, Copy, PartialEq)]
enum Damage {
    /// SQLite stores the bytes as they are, so one damaged row does not stop a backup.
    Keep,
    /// PostgreSQL cannot be given such a text.
    Refuse,
}

/// Copies what outlives the nodes. `schema` says which tables.
fn tables_of(schema: &str, from: &dyn Db, to: &dyn Db, damage: Damage) -> Result<()> {
    for (table, nulls) in tables(schema)?.into_iter().filter(|(name, _)| name != "nodes") {
        let place = |null: &Param<'_>| if let Param::Text(_) = null { "CAST(? AS TEXT)" } else { "?" };
        let places = Vec::from_iter(nulls.iter().map(place)).join(", ");
        let insert = format!("INSERT INTO {table} VALUES ({places})");
        from.each(&format!("SELECT * FROM {table}"), &[], &mut |row| {
            let param = |(at, null): (_, &Param<'static>)| {
                Ok(match row.cell(at)? {
                    Cell::Null => *null,
                    Cell::Int(it) => Param::Int(Some(it)),
                    Cell::Text(it) => Param::Text(Some(it)),
                    Cell::Blob(_) if damage == Damage::Refuse && matches!(null, Param::Text(_)) => {
                        let why = format!("a row of `{table}` has a damaged `{}`", row.name(at));
                        return Err(Fault::permanent(why));
                    }
                    Cell::Blob(it) => Param::Blob(Some(it)),
                })
            };
            to.run(&insert, &nulls.iter().enumerate().map(param).collect::<Result<Vec<_>>>()?).map(|()| true)
        })?;
    }
    Ok(())
}

/// Whether nothing has ever been stored.
fn is_empty(db: &dyn Db) -> Result<bool> {
    for (table, _) in tables(&schema())?.into_iter().filter(|(name, _)| name != "nodes") {
        if db.exists(&format!("SELECT 1 FROM {table} LIMIT 1"), &[])? {
            return Ok(false);
        }
    }
    Ok(true)
}
