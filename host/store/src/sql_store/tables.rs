//! Copies whole tables between SQLite and PostgreSQL.

use std::path::{Path, PathBuf};

use crate::{
    postgres::Postgres,
    sql::{
        db::Db,
        formats::{FORMAT_VERSION, schema},
        projections,
        values::{Cell, Cells, Param, params},
    },
    traits::{Fault, Result},
};

/// What a copy does with a text that is not valid UTF-8.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum DamagedText {
    /// The copy keeps the bytes. SQLite stores them as they are, so one damaged row does not stop a backup.
    Keep,
    /// The copy fails, because PostgreSQL does not accept such a text.
    Refuse,
}

struct Table {
    name: String,
    /// For each column, a null of the column's type.
    nulls: Vec<Param<'static>>,
}

/// Writes a snapshot of the tables that `schema` defines to the empty file `path`. A backup is a SQLite
/// file, whichever database it comes from.
pub(super) async fn back_up_postgres(postgres: &Postgres, schema: String, path: PathBuf) -> Result<()> {
    let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
    postgres.long_transaction(begin, move |db| copy_to_file(&schema, db, &path)).await
}

fn copy_to_file(schema: &str, source: &dyn Db, path: &Path) -> Result<()> {
    let file = rusqlite::Connection::open(std::path::absolute(path)?)?;
    file.execute_batch(&format!(
        "PRAGMA auto_vacuum = INCREMENTAL; BEGIN; {schema} PRAGMA user_version = {FORMAT_VERSION}"
    ))?;
    copy(schema, source, &file, DamagedText::Keep)?;
    Ok(file.execute_batch("COMMIT")?)
}

/// Copies the rows of the tables that [`data_tables`] returns.
pub(super) fn copy(schema: &str, source: &dyn Db, target: &dyn Db, damaged_text: DamagedText) -> Result<()> {
    for table in data_tables(schema)? {
        let placeholder = |null: &Param<'_>| if let Param::Text(_) = null { "CAST(? AS TEXT)" } else { "?" };
        let placeholders = Vec::from_iter(table.nulls.iter().map(placeholder)).join(", ");
        let insert = format!("INSERT INTO {} VALUES ({placeholders})", table.name);
        source.for_each_row(&format!("SELECT * FROM {}", table.name), &[], &mut |row| {
            target.run(&insert, &row_as_params(&table, row, damaged_text)?)?;
            Ok(true)
        })?;
    }
    Ok(())
}

fn row_as_params<'a>(table: &Table, row: &'a dyn Cells, damaged_text: DamagedText) -> Result<Vec<Param<'a>>> {
    let mut params = Vec::with_capacity(table.nulls.len());
    for (column, null) in table.nulls.iter().enumerate() {
        params.push(match row.cell(column)? {
            Cell::Null => *null,
            Cell::Int(int) => Param::Int(Some(int)),
            Cell::Text(text) => Param::Text(Some(text)),
            Cell::Blob(_) if damaged_text == DamagedText::Refuse && matches!(null, Param::Text(_)) => {
                let why = format!("a row of `{}` has a damaged `{}`", table.name, row.name(column));
                return Err(Fault::permanent(why));
            }
            Cell::Blob(blob) => Param::Blob(Some(blob)),
        });
    }
    Ok(params)
}

/// Returns true if none of the [`data_tables`] has a row.
pub(super) fn are_empty(db: &dyn Db) -> Result<bool> {
    for table in data_tables(&schema())? {
        if db.exists(&format!("SELECT 1 FROM {} LIMIT 1", table.name), &[])? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Describes the tables that `schema` defines, by creating them in memory. It leaves out the table
/// `nodes`, whose rows belong to running processes, and the tables of projections, which are rebuilt.
fn data_tables(schema: &str) -> Result<Vec<Table>> {
    let connection = rusqlite::Connection::open_in_memory()?;
    connection.execute_batch(schema)?;
    let db: &dyn Db = &connection;
    let names: Vec<String> =
        db.all("SELECT name FROM sqlite_schema WHERE type = 'table'", &[], |row| row.get(0))?;
    let mut tables = Vec::new();
    for name in
        names.into_iter().filter(|name| name != "nodes" && !projections::TABLES.contains(&name.as_str()))
    {
        let nulls = db.all("SELECT type FROM pragma_table_info(?1)", params![name], |row| {
            Ok(match row.get::<String>(0)?.as_str() {
                "INTEGER" => Param::Int(None),
                "TEXT" => Param::Text(None),
                _ => Param::Blob(None),
            })
        })?;
        tables.push(Table { name, nulls });
    }
    Ok(tables)
}
