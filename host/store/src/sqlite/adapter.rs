//! Implements [`Db`] for a SQLite connection, and decides which of SQLite's errors are permanent.

use loom_journal::Millis;
use rusqlite::{Connection, ErrorCode, Row, Statement, types::ValueRef};

use crate::{
    sql::{
        db::Db,
        values::{Cell, Cells, Param},
    },
    traits::{Fault, Result},
};

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::*;
        match error.sqlite_error_code() {
            // These errors come from the machine or from other processes, and not from one statement's data.
            Some(
                DatabaseBusy
                | DatabaseLocked
                | FileLockingProtocolFailed
                | SchemaChanged
                | OperationInterrupted
                | OperationAborted
                | OutOfMemory
                | DiskFull
                | SystemIoFailure
                | NoLargeFileSupport
                | CannotOpen
                | ReadOnly
                | PermissionDenied,
            ) => Self::passing(error),
            _ => Self::permanent(error),
        }
    }
}

fn bind(statement: &mut Statement<'_>, params: &[Param<'_>]) -> Result<()> {
    for (param, number) in params.iter().zip(1_usize..) {
        let value = match *param {
            Param::Int(it) => it.map(ValueRef::Integer),
            Param::Text(it) => it.map(|text| ValueRef::Text(text.as_bytes())),
            Param::Blob(it) => it.map(ValueRef::Blob),
        };
        statement.raw_bind_parameter(number, value.unwrap_or(ValueRef::Null))?;
    }
    Ok(())
}

impl Cells for Row<'_> {
    fn cell(&self, column: usize) -> Result<Cell<'_>> {
        Ok(match self.get_ref(column)? {
            ValueRef::Null | ValueRef::Real(_) => Cell::Null,
            ValueRef::Integer(it) => Cell::Int(it),
            ValueRef::Text(it) => str::from_utf8(it).map_or(Cell::Blob(it), Cell::Text),
            ValueRef::Blob(it) => Cell::Blob(it),
        })
    }

    fn name(&self, column: usize) -> &str {
        self.as_ref().column_name(column).unwrap_or_default()
    }
}

impl Db for Connection {
    fn for_each_row(
        &self,
        sql: &str,
        params: &[Param<'_>],
        visit: &mut dyn FnMut(&dyn Cells) -> Result<bool>,
    ) -> Result<()> {
        let mut statement = self.prepare_cached(sql)?;
        bind(&mut statement, params)?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            if !visit(row)? {
                break;
            }
        }
        Ok(())
    }

    fn run_and_count(&self, sql: &str, params: &[Param<'_>]) -> Result<u64> {
        let mut statement = self.prepare_cached(sql)?;
        bind(&mut statement, params)?;
        Ok(statement.raw_execute()? as u64)
    }

    fn next_key(&self) -> Result<i64> {
        let mut next = self.prepare_cached("SELECT coalesce(max(key), 0) + 1 FROM executions")?;
        Ok(next.query_row([], |row| row.get(0))?)
    }

    fn now(&self) -> Result<Millis> {
        Ok(self.query_row("SELECT now()", [], |row| row.get(0))?)
    }
}
