//! One PostgreSQL connection as a [`Db`], for a thread that may block.
//!
//! A change whose answer nobody needs is held back, and sent in one flight with the next query or
//! with the commit. So a write costs a round trip for each thing that it reads, and no more.

use std::{cell::RefCell, collections::HashMap, error::Error, pin::pin, sync::LazyLock};

use futures_util::{FutureExt, TryStreamExt, future::maybe_done, poll};
use loom_journal::Millis;
use regex::{Captures, Regex};
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::{
    Client, Row, Statement,
    types::{FromSql, ToSql, Type},
};

use super::{
    Url,
    arrays::{Columns, for_arrays},
    faults::classify,
};
use crate::{
    Fault, Result,
    sql::{Cell, Cells, Db, Param, params},
};

/// No query here is meant to scan a table, and a plan made while one was empty would go on doing so.
/// A stalled node loses its locks when it is expelled, and a broken connection by the keepalives.
const SETTINGS: &str =
    "SET search_path = loom; SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
    SET plan_cache_mode = force_generic_plan; SET idle_in_transaction_session_timeout = '10min';
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
const MAX_KEYS: i64 = 256;
const MAX_STATEMENTS: usize = 256;
const MAX_HELD: (usize, usize) = (1024, 8 << 20);

pub(super) type Values = Vec<Box<dyn ToSql + Sync + Send>>;

pub(crate) struct Session {
    client: Client,
    statements: RefCell<HashMap<String, Statement>>,
    /// The changes that have yet to be sent, and their size.
    held: RefCell<(Vec<(Statement, Values)>, usize)>,
    /// Those that come after them, by their statement.
    gathered: RefCell<Vec<(String, Columns)>>,
    /// Keys that it has drawn and not used, the next one last, and how many it drew.
    keys: RefCell<(Vec<i64>, i64)>,
    /// Its own, so that no other thread stands between a query and the socket.
    runtime: Option<Runtime>,
}

/// See [`crate::sql`].
pub(super) fn translate(sql: &str) -> String {
    static MARKS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"INDEXED BY \w+|/\*pg|\*/|\?(\d*)").expect("it is valid"));
    let mut unnumbered = 0;
    let replace = |mark: &Captures<'_>| match mark.get(1).map(|number| number.as_str()) {
        None => String::new(),
        Some("") => {
            unnumbered += 1;
            format!("${unnumbered}")
        }
        Some(number) => format!("${number}"),
    };
    MARKS.replace_all(sql, replace).into()
}

/// Text cannot hold a NUL. Payloads have it escaped and names never, so at most a search misses.
pub(super) fn text(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

fn values(params: &[Param<'_>]) -> Values {
    let value = |param: &Param<'_>| -> Box<dyn ToSql + Sync + Send> {
        match *param {
            Param::Int(it) => Box::new(it),
            Param::Text(it) => Box::new(it.map(text)),
            Param::Blob(it) => Box::new(it.map(Vec::from)),
        }
    };
    params.iter().map(value).collect()
}

fn borrowed(values: &Values) -> Vec<&(dyn ToSql + Sync)> {
    values.iter().map(|value| &**value as _).collect()
}

impl Session {
    pub(super) fn open(url: &Url) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let client = runtime.block_on(url.connect())?;
        let (statements, held, gathered, keys) = Default::default();
        let session = Self { client, statements, held, gathered, keys, runtime: Some(runtime) };
        session.script(SETTINGS).map(|()| session)
    }

    fn wait<T>(
        &self,
        work: impl Future<Output = std::result::Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        self.runtime.as_ref().expect("taken only on drop").block_on(work).map_err(classify)
    }

    /// False once the server has hung up, as it does when it restarts.
    pub(super) fn is_open(&self) -> bool {
        // The connection's task runs only while this thread waits.
        self.wait(tokio::task::yield_now().map(Ok)).is_ok() && !self.client.is_closed()
    }

    pub(super) fn flush(&self) -> Result<()> {
        self.flush_with(async { Ok(()) })
    }

    /// Runs statements that have no parameters.
    pub(super) fn script(&self, sql: &str) -> Result<()> {
        self.flush_with(self.client.batch_execute(sql))
    }

    /// The statement that is known as `name`.
    fn prepared(&self, name: &str, text: impl FnOnce() -> (String, Vec<Type>)) -> Result<Statement> {
        let mut statements = self.statements.borrow_mut();
        if let Some(statement) = statements.get(name) {
            return Ok(statement.clone());
        } else if statements.len() == MAX_STATEMENTS {
            statements.clear();
        }
        let (sql, types) = text();
        let statement = self.wait(self.client.prepare_typed(&sql, &types))?;
        Ok(statements.entry(name.into()).or_insert(statement).clone())
    }

    fn prepare(&self, sql: &str, params: &[Param<'_>]) -> Result<Statement> {
        let kind = |param: &Param<'_>| match param {
            Param::Int(_) => Type::INT8,
            Param::Text(_) => Type::TEXT,
            Param::Blob(_) => Type::BYTEA,
        };
        self.prepared(sql, || (translate(sql), params.iter().map(kind).collect()))
    }

    fn prepare_for(&self, sql: &str, columns: Columns) -> Result<(Statement, Values)> {
        let (types, values) = columns.into_values();
        Ok((self.prepared(&format!("*{sql}"), || (for_arrays(sql, types.len()), types))?, values))
    }

    /// Puts the changes that have been gathered before any that come later.
    pub(super) fn settle(&self) -> Result<()> {
        for (sql, columns) in self.gathered.take() {
            let change = self.prepare_for(&sql, columns)?;
            self.held.borrow_mut().0.push(change);
        }
        Ok(())
    }

    /// Sends what is held once that is a lot, now that it has `params` too.
    fn weigh(&self, params: &[Param<'_>]) -> Result<()> {
        let size = |param: &Param<'_>| match param {
            Param::Text(Some(it)) => it.len(),
            Param::Blob(Some(it)) => it.len(),
            _ => 0,
        };
        let mut held = self.held.borrow_mut();
        held.1 += params.iter().map(size).sum::<usize>();
        let is_full = held.0.len() >= MAX_HELD.0 || held.1 >= MAX_HELD.1;
        drop(held);
        if is_full { self.flush() } else { Ok(()) }
    }

    fn query(
        &self,
        (statement, values): (Statement, Values),
        mut visit: impl FnMut(&Row) -> Result<bool>,
    ) -> Result<()> {
        let (mut rows, mut wants_more) =
            (pin!(self.flush_with(self.client.query_raw(&statement, borrowed(&values)))?), true);
        // To the end, where any error is.
        while let Some(row) = self.wait(rows.try_next())? {
            wants_more = wants_more && visit(&row)?;
        }
        Ok(())
    }

    /// Sends what is held, and then `last`. A request leaves when its future is first polled.
    fn flush_with<T>(
        &self,
        last: impl Future<Output = std::result::Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        self.settle()?;
        let (held, _) = self.held.take();
        let changes =
            held.iter().map(|(statement, values)| self.client.execute_raw(statement, borrowed(values)));
        self.wait(async {
            let (mut changes, mut last) =
                (Vec::from_iter(changes.map(|it| Box::pin(maybe_done(it)))), pin!(maybe_done(last)));
            for change in &mut changes {
                let _ = poll!(change.as_mut());
            }
            let _ = poll!(last.as_mut());
            for mut change in changes {
                change.as_mut().await;
                change.as_mut().take_output().expect("it is done")?;
            }
            last.as_mut().await;
            last.take_output().expect("it is done")
        })
    }

    /// Keeps out all other writers until the transaction ends.
    pub(crate) fn lock_everything(&self) -> Result<()> {
        self.run("SELECT pg_advisory_xact_lock(7700, 0)", &[])
    }

    /// Takes a share in that lock, and then these in their order, until the transaction ends.
    pub(super) fn lock(&self, keys: &[i64]) -> Result<()> {
        let sql = "SELECT count(CASE WHEN key IS NULL THEN pg_advisory_xact_lock_shared(7700, 0)
            ELSE pg_advisory_xact_lock(key) END) FROM unnest($1) AS key";
        let statement = self.prepared(sql, || (sql.into(), vec![Type::INT8_ARRAY]))?;
        let keys = Vec::from_iter([None].into_iter().chain(keys.iter().copied().map(Some)));
        self.held.borrow_mut().0.push((statement, vec![Box::new(keys)]));
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Otherwise it could not be dropped inside another runtime.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl<'a> FromSql<'a> for Cell<'a> {
    fn from_sql(kind: &Type, bytes: &'a [u8]) -> std::result::Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(match *kind {
            Type::INT8 => Self::Int(i64::from_sql(kind, bytes)?),
            Type::INT4 => Self::Int(i32::from_sql(kind, bytes)?.into()),
            Type::BOOL => Self::Int(bool::from_sql(kind, bytes)?.into()),
            Type::BYTEA => Self::Blob(bytes),
            // PostgreSQL checks text only on its way in, so text that was damaged later arrives as it is.
            _ => str::from_utf8(bytes).map_or(Self::Blob(bytes), Self::Text),
        })
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl Cells for Row {
    fn cell(&self, at: usize) -> Result<Cell<'_>> {
        let cell: Option<Cell<'_>> = self.try_get(at).map_err(Fault::permanent)?;
        Ok(cell.unwrap_or(Cell::Null))
    }

    fn name(&self, at: usize) -> &str {
        self.columns().get(at).map_or("", |column| column.name())
    }
}

impl Db for Session {
    fn each(
        &self,
        sql: &str,
        params: &[Param<'_>],
        visit: &mut dyn FnMut(&dyn Cells) -> Result<bool>,
    ) -> Result<()> {
        self.query((self.prepare(sql, params)?, values(params)), |row| visit(row))
    }

    fn each_of(
        &self,
        sql: &str,
        keys: &[&str],
        visit: &mut dyn FnMut(usize, &dyn Cells) -> Result<()>,
    ) -> Result<()> {
        let mut columns = Columns::default();
        keys.iter().for_each(|key| columns.push(&[Param::Text(Some(key))]));
        self.query(self.prepare_for(sql, columns)?, |row| {
            visit((row as &dyn Cells).get::<i64>(row.len() - 1)? as usize - 1, row).map(|()| true)
        })
    }

    fn count(&self, sql: &str, params: &[Param<'_>]) -> Result<u64> {
        let (statement, values) = (self.prepare(sql, params)?, values(params));
        self.flush_with(self.client.execute_raw(&statement, borrowed(&values)))
    }

    fn run(&self, sql: &str, params: &[Param<'_>]) -> Result<()> {
        self.settle()?;
        let change = (self.prepare(sql, params)?, values(params));
        self.held.borrow_mut().0.push(change);
        self.weigh(params)
    }

    fn gather(&self, sql: &str, params: &[Param<'_>]) -> Result<()> {
        let mut gathered = self.gathered.borrow_mut();
        let at = gathered.iter().position(|(known, _)| known == sql).unwrap_or_else(|| {
            gathered.push((sql.into(), Columns::default()));
            gathered.len() - 1
        });
        gathered[at].1.push(params);
        drop(gathered);
        self.weigh(params)
    }

    /// They are drawn ahead, which saves a round trip, and few at first, so that a brief process wastes few.
    fn next_key(&self) -> Result<i64> {
        let (keys, drawn) = &mut *self.keys.borrow_mut();
        if keys.is_empty() {
            *drawn = (2 * *drawn).clamp(1, MAX_KEYS);
            let sql = "SELECT nextval('row_keys') AS key FROM generate_series(1, ?1) ORDER BY key DESC";
            self.each(sql, params![*drawn], &mut |row| row.get(0).map(|key| keys.push(key)).map(|()| true))?;
        }
        Ok(keys.pop().expect("some were drawn"))
    }

    fn now(&self) -> Result<Millis> {
        let sql = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint";
        let mut now = 0;
        self.each(sql, &[], &mut |row| row.get(0).map(|time| now = time).map(|()| false)).map(|()| now)
    }
}
