//! Fills an empty store, either from a backup or from a data folder.

use std::path::Path;

use super::{
    backend::{Backend, SqlStore},
    tables::{self, DamagedText},
};
use crate::{
    open_error::OpenError,
    postgres::PgConnection,
    sql::{db::Db, encryption_keys, formats::schema},
    sqlite::{SourceFolder, backup},
    traits::Fault,
};

impl SqlStore {
    /// Restores a [backup](crate::Maintenance::backup) and its file of keys into a data folder that has
    /// no database. `prepare` gets the restored store before any other process can see it.
    pub async fn restore<E: From<OpenError>>(
        (backup, keys): (&Path, Option<&Path>),
        folder: &Path,
        prepare: impl AsyncFnOnce(Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let temporary = backup::begin_restore(backup, keys, folder)?;
        prepare(Self::open(temporary.path())?).await?;
        Ok(backup::finish_restore(temporary.path(), folder)?)
    }

    /// Copies a data folder into this PostgreSQL database in one transaction, and returns the number of
    /// executions. The folder then refuses to open, because its executions must not run in two places.
    pub async fn copy_from_folder(&self, folder: &Path) -> Result<u64, OpenError> {
        let Backend::Postgres(postgres) = &self.backend else {
            return Err(OpenError::Refused("the target is not a PostgreSQL database"));
        };
        let source = SourceFolder::lock(folder, postgres.url().identity())?;
        let copy = move |target: &PgConnection| {
            target.lock_everything()?;
            if !tables::are_empty(target)? {
                return Ok(Err(OpenError::Refused(
                    "the database is in use already; give a database that Loom has stored nothing in",
                )));
            }
            let count = copy_all(&source, target)?;
            // The folder is marked before the commit, so that a crash leaves no work in two places.
            source.mark_as_copied()?;
            Ok(Ok(count))
        };
        postgres.long_transaction("BEGIN ISOLATION LEVEL READ COMMITTED", copy).await?
    }
}

/// Copies the data and the encryption keys of `source` to PostgreSQL. Returns the number of executions.
fn copy_all(source: &SourceFolder, target: &dyn Db) -> Result<u64, Fault> {
    tables::copy(&schema(), &source.db, target, DamagedText::Refuse)?;
    if let Some(keys) = &source.keys {
        tables::copy(encryption_keys::SCHEMA, keys, target, DamagedText::Refuse)?;
    }
    let sql = "SELECT setval('row_keys', greatest(1, (SELECT max(key) FROM executions), (SELECT max(key) FROM chunks)))";
    target.run(sql, &[])?;
    Ok(target.first("SELECT count(*) FROM executions", &[], |row| row.get(0))?.unwrap_or(0))
}
