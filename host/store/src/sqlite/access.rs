//! A SQLite connection as a [`Db`].

use loom_journal::Millis;
use rusqlite::{Connection, ErrorCode, Row, Statement, types::ValueRef};

use crate::{
    Fault, Result,
    sql::{Cell, Cells, Db, Param},
};

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::*;
        match error.sqlite_error_code() {
            // These tell of the machine or of other processes, and not of one statement's data.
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
    for (param, no) in params.iter().zip(1_usize..) {
        let value = match *param {
            Param::Int(it) => it.map(ValueRef::Integer),
            Param::Text(it) => it.map(|text| ValueRef::Text(text.as_bytes())),
            Param::Blob(it) => it.map(ValueRef::Blob),
        };
        statement.raw_bind_parameter(no, value.unwrap_or(ValueRef::Null))?;
    }
    Ok(())
}

impl Cells for Row<'_> {
    fn cell(&self, at: usize) -> Result<Cell<'_>> {
        Ok(match self.get_ref(at)? {
            ValueRef::Null | ValueRef::Real(_) => Cell::Null,
            ValueRef::Integer(it) => Cell::Int(it),
            ValueRef::Text(it) => str::from_utf8(it).map_or(Cell::Blob(it), Cell::Text),
            ValueRef::Blob(it) => Cell::Blob(it),
        })
    }

    fn name(&self, at: usize) -> &str {
        self.as_ref().column_name(at).unwrap_or_default()
    }
}

impl Db for Connection {
    fn each(
        &self,
        sql: &str,
        params: &[Param<'_>],
        visit: &mut dyn FnMut(&dyn Cells) -> Result<bool>,
    ) -> Result<()> {
        let mut statement = self.prepare_cached(sql)?;
        bind(&mut statement, params)?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()?
            && visit(row)?
        {}
        Ok(())
    }

    fn count(&self, sql: &str, params: &[Param<'_>]) -> Result<u64> {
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
