//! Implements [`Db`] for one PostgreSQL connection. Its methods block the calling thread.
//!
//! A statement whose result is not needed is deferred, and is pipelined with the next query or with the
//! commit. So a write costs only one round trip for each thing that it reads, and one for its commit.

use std::{cell::RefCell, collections::HashMap, error::Error, pin::pin};

use futures_util::{FutureExt, TryStreamExt, future::maybe_done, poll};
use loom_journal::Millis;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::{
    Client, Row, Statement,
    types::{FromSql, ToSql, Type},
};

use super::{
    arrays::{BoxedParams, ParamArrays, rewrite_for_arrays},
    dialect::{translate, without_nul},
    faults::classify,
    url::DatabaseUrl,
};
use crate::{
    sql::{
        db::Db,
        values::{Cell, Cells, Param, params},
    },
    traits::{Fault, Result},
};

/// Table scans are off, because no query is meant to scan a table, and a plan that was made while a table
/// was empty would keep scanning it. For the same reason, joins run as they are written. The keepalives release
/// the locks of a broken connection. A node that has stalled loses its locks when it is expelled.
const SETTINGS: &str =
    "SET search_path = loom; SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
    SET enable_hashjoin = off; SET enable_mergejoin = off; SET join_collapse_limit = 1;
    SET plan_cache_mode = force_generic_plan; SET idle_in_transaction_session_timeout = '10min';
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
/// The most execution keys that a connection reserves at once.
const MAX_RESERVED_KEYS: i64 = 256;
const MAX_PREPARED_STATEMENTS: usize = 256;
/// The deferred statements are sent once there are this many.
const MAX_DEFERRED_STATEMENTS: usize = 1024;
/// The deferred statements are sent once their parameters have this many bytes.
const MAX_DEFERRED_BYTES: usize = 8 << 20;

type PgResult<T> = std::result::Result<T, tokio_postgres::Error>;

pub(crate) struct PgConnection {
    client: Client,
    prepared: RefCell<HashMap<String, Statement>>,
    deferred: RefCell<Deferred>,
    /// The batches that can still grow. They run after the deferred statements.
    batches: RefCell<Vec<Batch>>,
    reserved_keys: RefCell<ReservedKeys>,
    /// The connection has a runtime of its own, so that no other thread stands between a query and the
    /// socket. This is `None` only during `drop`.
    runtime: Option<Runtime>,
}

/// A prepared statement and its parameters.
struct BoundStatement {
    statement: Statement,
    params: BoxedParams,
}

impl BoundStatement {
    fn params(&self) -> Vec<&(dyn ToSql + Sync)> {
        self.params.iter().map(|param| &**param as _).collect()
    }
}

/// The statements that have not been sent yet.
#[derive(Default)]
struct Deferred {
    statements: Vec<BoundStatement>,
    /// The size of the text and blob parameters of these statements and of the open batches.
    bytes: usize,
}

/// The calls of [`Db::run_batched`] that have the same SQL.
struct Batch {
    sql: String,
    arrays: ParamArrays,
}

/// The execution keys that the connection has taken from the sequence.
#[derive(Default)]
struct ReservedKeys {
    /// The keys that have not been used. The next key is the last.
    unused: Vec<i64>,
    /// The number of keys in the latest reservation.
    last_count: i64,
}

impl PgConnection {
    pub(super) fn open(url: &DatabaseUrl) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let connection = Self {
            client: runtime.block_on(url.connect())?,
            prepared: RefCell::default(),
            deferred: RefCell::default(),
            batches: RefCell::default(),
            reserved_keys: RefCell::default(),
            runtime: Some(runtime),
        };
        connection.run_script(SETTINGS)?;
        Ok(connection)
    }

    /// Returns false once the server has closed the connection, as it does when it restarts.
    pub(super) fn is_open(&self) -> bool {
        // The connection's task runs only inside `block_on`, so it first needs a chance to see the socket
        // close.
        self.block_on(tokio::task::yield_now().map(Ok)).is_ok() && !self.client.is_closed()
    }

    /// Runs statements that have no parameters.
    pub(super) fn run_script(&self, sql: &str) -> Result<()> {
        self.flush_with(self.client.batch_execute(sql))
    }

    /// Takes the store-wide lock exclusively, which keeps out all other writers until the transaction ends.
    pub(crate) fn lock_everything(&self) -> Result<()> {
        self.run("SELECT pg_advisory_xact_lock(7700, 0)", &[])
    }

    /// Takes the store-wide lock in shared mode, and then the advisory locks `ids` in the given order.
    /// The transaction holds them until it ends.
    pub(super) fn lock(&self, ids: &[i64]) -> Result<()> {
        let sql = "SELECT count(CASE WHEN key IS NULL THEN pg_advisory_xact_lock_shared(7700, 0)
            ELSE pg_advisory_xact_lock(key) END) FROM unnest($1) AS key";
        let statement = self.prepare_cached(sql, || (sql.into(), vec![Type::INT8_ARRAY]))?;
        let ids = Vec::from_iter([None].into_iter().chain(ids.iter().copied().map(Some)));
        self.defer(BoundStatement { statement, params: vec![Box::new(ids)] });
        Ok(())
    }

    /// Turns the open batches into deferred statements, so that they run before any later statement.
    pub(super) fn close_batches(&self) -> Result<()> {
        for Batch { sql, arrays } in self.batches.take() {
            self.defer(self.bind_arrays(&sql, arrays)?);
        }
        Ok(())
    }

    /// Sends the deferred statements, and waits for their results.
    pub(super) fn flush(&self) -> Result<()> {
        self.flush_with(async { Ok(()) })
    }

    fn block_on<T>(&self, work: impl Future<Output = PgResult<T>>) -> Result<T> {
        self.runtime.as_ref().expect("the runtime is taken only on drop").block_on(work).map_err(classify)
    }

    /// Returns the statement that is cached under `name`. If there is none, `describe` gives the SQL and
    /// the parameter types to prepare.
    fn prepare_cached(
        &self,
        name: &str,
        describe: impl FnOnce() -> (String, Vec<Type>),
    ) -> Result<Statement> {
        let mut prepared = self.prepared.borrow_mut();
        if let Some(statement) = prepared.get(name) {
            return Ok(statement.clone());
        }
        if prepared.len() == MAX_PREPARED_STATEMENTS {
            prepared.clear();
        }
        let (sql, types) = describe();
        let statement = self.block_on(self.client.prepare_typed(&sql, &types))?;
        prepared.insert(name.into(), statement.clone());
        Ok(statement)
    }

    fn bind(&self, sql: &str, params: &[Param<'_>]) -> Result<BoundStatement> {
        let statement =
            self.prepare_cached(sql, || (translate(sql), params.iter().map(type_of).collect()))?;
        Ok(BoundStatement { statement, params: params.iter().map(box_param).collect() })
    }

    fn bind_arrays(&self, sql: &str, arrays: ParamArrays) -> Result<BoundStatement> {
        let (types, params) = arrays.into_params();
        // The `*` keeps the array form apart from the plain form in the cache.
        let statement =
            self.prepare_cached(&format!("*{sql}"), || (rewrite_for_arrays(sql, types.len()), types))?;
        Ok(BoundStatement { statement, params })
    }

    fn defer(&self, statement: BoundStatement) {
        self.deferred.borrow_mut().statements.push(statement);
    }

    /// Adds the size of `params` to the deferred bytes, and flushes if a limit is reached.
    fn flush_if_full(&self, params: &[Param<'_>]) -> Result<()> {
        let mut deferred = self.deferred.borrow_mut();
        deferred.bytes += params.iter().map(byte_length).sum::<usize>();
        let is_full =
            deferred.statements.len() >= MAX_DEFERRED_STATEMENTS || deferred.bytes >= MAX_DEFERRED_BYTES;
        drop(deferred);
        if is_full { self.flush() } else { Ok(()) }
    }

    /// Runs a query, and calls `visit` with each row until `visit` returns false.
    fn query(&self, query: BoundStatement, mut visit: impl FnMut(&Row) -> Result<bool>) -> Result<()> {
        let mut rows = pin!(self.flush_with(self.client.query_raw(&query.statement, query.params()))?);
        let mut wants_more = true;
        // The loop reads the stream to its end, because an error arrives after the rows.
        while let Some(row) = self.block_on(rows.try_next())? {
            wants_more = wants_more && visit(&row)?;
        }
        Ok(())
    }

    /// Sends the deferred statements and then the request `last`, all in one round trip.
    fn flush_with<T>(&self, last: impl Future<Output = PgResult<T>>) -> Result<T> {
        self.close_batches()?;
        let deferred = self.deferred.take().statements;
        let requests = deferred.iter().map(|bound| self.client.execute_raw(&bound.statement, bound.params()));
        self.block_on(async {
            let mut requests = Vec::from_iter(requests.map(|request| Box::pin(maybe_done(request))));
            let mut last = pin!(maybe_done(last));
            // A request is sent when its future is first polled. So each is polled once, in order,
            // before any is awaited.
            for request in &mut requests {
                let _ = poll!(request.as_mut());
            }
            let _ = poll!(last.as_mut());
            for mut request in requests {
                request.as_mut().await;
                request.as_mut().take_output().expect("the request has been awaited")?;
            }
            last.as_mut().await;
            last.take_output().expect("the request has been awaited")
        })
    }
}

impl Drop for PgConnection {
    fn drop(&mut self) {
        // A plain drop of the runtime would panic inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Db for PgConnection {
    fn for_each_row(
        &self,
        sql: &str,
        params: &[Param<'_>],
        visit: &mut dyn FnMut(&dyn Cells) -> Result<bool>,
    ) -> Result<()> {
        self.query(self.bind(sql, params)?, |row| visit(row))
    }

    fn for_each_row_of_runs(
        &self,
        sql: &str,
        runs: &[Vec<Param<'_>>],
        visit: &mut dyn FnMut(usize, &dyn Cells) -> Result<()>,
    ) -> Result<()> {
        if runs.is_empty() {
            return Ok(());
        }
        let mut arrays = ParamArrays::default();
        runs.iter().for_each(|params| arrays.push(params));
        self.query(self.bind_arrays(sql, arrays)?, |row| {
            let position: i64 = (row as &dyn Cells).get(row.len() - 1)?;
            visit(position as usize - 1, row)?;
            Ok(true)
        })
    }

    fn run_and_count(&self, sql: &str, params: &[Param<'_>]) -> Result<u64> {
        let bound = self.bind(sql, params)?;
        self.flush_with(self.client.execute_raw(&bound.statement, bound.params()))
    }

    fn run(&self, sql: &str, params: &[Param<'_>]) -> Result<()> {
        self.close_batches()?;
        self.defer(self.bind(sql, params)?);
        self.flush_if_full(params)
    }

    fn run_batched(&self, sql: &str, params: &[Param<'_>]) -> Result<()> {
        let mut batches = self.batches.borrow_mut();
        match batches.iter_mut().find(|batch| batch.sql == sql) {
            Some(batch) => batch.arrays.push(params),
            None => {
                let mut arrays = ParamArrays::default();
                arrays.push(params);
                batches.push(Batch { sql: sql.into(), arrays });
            }
        }
        drop(batches);
        self.flush_if_full(params)
    }

    /// Keys are reserved ahead, which saves a round trip. The reservations start small and double, so a
    /// short-lived process wastes few keys.
    fn next_key(&self) -> Result<i64> {
        let ReservedKeys { unused, last_count } = &mut *self.reserved_keys.borrow_mut();
        if unused.is_empty() {
            *last_count = (2 * *last_count).clamp(1, MAX_RESERVED_KEYS);
            let sql = "SELECT nextval('row_keys') AS key FROM generate_series(1, ?1) ORDER BY key DESC";
            self.for_each_row(sql, params![*last_count], &mut |row| {
                unused.push(row.get(0)?);
                Ok(true)
            })?;
        }
        Ok(unused.pop().expect("at least one key is reserved"))
    }

    fn now(&self) -> Result<Millis> {
        let sql = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint";
        Ok((self as &dyn Db).first(sql, &[], |row| row.get(0))?.unwrap_or(0))
    }
}

fn type_of(param: &Param<'_>) -> Type {
    match param {
        Param::Int(_) => Type::INT8,
        Param::Text(_) => Type::TEXT,
        Param::Blob(_) => Type::BYTEA,
    }
}

fn box_param(param: &Param<'_>) -> Box<dyn ToSql + Sync + Send> {
    match *param {
        Param::Int(int) => Box::new(int),
        Param::Text(text) => Box::new(text.map(without_nul)),
        Param::Blob(blob) => Box::new(blob.map(Vec::from)),
    }
}

fn byte_length(param: &Param<'_>) -> usize {
    match param {
        Param::Text(Some(text)) => text.len(),
        Param::Blob(Some(blob)) => blob.len(),
        _ => 0,
    }
}

impl<'a> FromSql<'a> for Cell<'a> {
    fn from_sql(kind: &Type, bytes: &'a [u8]) -> std::result::Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(match *kind {
            Type::INT8 => Self::Int(i64::from_sql(kind, bytes)?),
            Type::INT4 => Self::Int(i32::from_sql(kind, bytes)?.into()),
            Type::BOOL => Self::Int(bool::from_sql(kind, bytes)?.into()),
            Type::BYTEA => Self::Blob(bytes),
            // PostgreSQL validates text only when it is written, so it returns text that was damaged later.
            _ => str::from_utf8(bytes).map_or(Self::Blob(bytes), Self::Text),
        })
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl Cells for Row {
    fn cell(&self, column: usize) -> Result<Cell<'_>> {
        let cell: Option<Cell<'_>> = self.try_get(column).map_err(Fault::permanent)?;
        Ok(cell.unwrap_or(Cell::Null))
    }

    fn name(&self, column: usize) -> &str {
        self.columns().get(column).map_or("", |column| column.name())
    }
}
