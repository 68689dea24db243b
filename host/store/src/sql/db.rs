//! The interface between the queries and a database, and helpers for building queries.

use loom_journal::Millis;

use super::values::{Bind, Cells, Param};
use crate::traits::{PAGE_BYTES, Result};

/// An open transaction on either database.
pub(crate) trait Db {
    /// Runs a query, and calls `visit` with each row until `visit` returns false.
    fn for_each_row(
        &self,
        sql: &str,
        params: &[Param<'_>],
        visit: &mut dyn FnMut(&dyn Cells) -> Result<bool>,
    ) -> Result<()>;

    /// Runs a query once for each list of parameters in `runs`, in order. Calls `visit` with each row and the
    /// index of its run.
    fn for_each_row_of_runs(
        &self,
        sql: &str,
        runs: &[Vec<Param<'_>>],
        visit: &mut dyn FnMut(usize, &dyn Cells) -> Result<()>,
    ) -> Result<()> {
        for (index, params) in runs.iter().enumerate() {
            self.for_each_row(sql, params, &mut |row| visit(index, row).map(|()| true))?;
        }
        Ok(())
    }

    /// Runs a statement, and returns the number of rows that it changed.
    fn run_and_count(&self, sql: &str, params: &[Param<'_>]) -> Result<u64>;

    /// Runs a statement whose result is not needed. The database may delay the statement until the next
    /// query or the commit.
    fn run(&self, sql: &str, params: &[Param<'_>]) -> Result<()> {
        self.run_and_count(sql, params).map(drop)
    }

    /// Like [`run`](Self::run), but the database may merge the calls that have the same `sql` into one
    /// statement. `sql` must be an `INSERT` of one row's `VALUES` or of a `SELECT`, or an `UPDATE` that ends in
    /// `WHERE key = ?1`.
    ///
    /// Consecutive calls may be reordered. The statements then run in the order of their first calls.
    fn run_batched(&self, sql: &str, params: &[Param<'_>]) -> Result<()> {
        self.run(sql, params)
    }

    /// Returns a key for a new execution. The key is new, or its execution has been deleted. The caller
    /// must check that the key is not too large.
    fn next_key(&self) -> Result<i64>;

    /// Returns the time by the clock that leases use.
    fn now(&self) -> Result<Millis>;
}

impl dyn Db + '_ {
    /// Reads the first row of a query.
    pub(crate) fn first<T>(
        &self,
        sql: &str,
        params: &[Param<'_>],
        mut read: impl FnMut(&dyn Cells) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut first = None;
        self.for_each_row(sql, params, &mut |row| {
            first = Some(read(row)?);
            Ok(false)
        })?;
        Ok(first)
    }

    /// Reads one row for each of `ids`, with the id as `?1`.
    pub(super) fn one_per_id<T>(
        &self,
        sql: &str,
        ids: &[&str],
        read: impl Fn(&dyn Cells) -> Result<T>,
    ) -> Result<Vec<Option<T>>> {
        let mut rows = Vec::from_iter(ids.iter().map(|_| None));
        let runs = Vec::from_iter(ids.iter().map(|id| vec![id.bind()]));
        self.for_each_row_of_runs(sql, &runs, &mut |index, row| {
            rows[index] = Some(read(row)?);
            Ok(())
        })?;
        Ok(rows)
    }

    /// Returns true if a query has at least one row.
    pub(crate) fn exists(&self, sql: &str, params: &[Param<'_>]) -> Result<bool> {
        Ok(self.first(sql, params, |_| Ok(()))?.is_some())
    }

    /// Reads the number that a `SELECT count(*)` gives.
    pub(super) fn count(&self, sql: &str, params: &[Param<'_>]) -> Result<u64> {
        Ok(self.first(sql, params, |row| row.get(0))?.unwrap_or(0))
    }

    /// Reads every row of a query.
    pub(crate) fn all<T>(
        &self,
        sql: &str,
        params: &[Param<'_>],
        read: impl FnMut(&dyn Cells) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.page(sql, params, read, |_| 0)
    }

    /// Like [`all`](Self::all), but skips each row for which `read` fails.
    pub(super) fn all_undamaged<T>(
        &self,
        sql: &str,
        params: &[Param<'_>],
        mut read: impl FnMut(&dyn Cells) -> Result<T>,
    ) -> Result<Vec<T>> {
        let rows = self.all(sql, params, |row| Ok(read(row).ok()))?;
        Ok(rows.into_iter().flatten().collect())
    }

    /// Reads rows until their total `size` exceeds [`PAGE_BYTES`].
    pub(super) fn page<T>(
        &self,
        sql: &str,
        params: &[Param<'_>],
        mut read: impl FnMut(&dyn Cells) -> Result<T>,
        size: impl Fn(&T) -> usize,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        let mut bytes = 0;
        self.for_each_row(sql, params, &mut |row| {
            let item = read(row)?;
            bytes += size(&item);
            items.push(item);
            Ok(bytes <= PAGE_BYTES)
        })?;
        Ok(items)
    }
}

/// Builds a query for one page. It selects `columns` from the first `limit` rows in the order of `key`.
/// `rows` is the `FROM` and `WHERE` clauses.
///
/// PostgreSQL sends every row of a result, however few the client reads. So on PostgreSQL the query
/// itself ends the page, by summing the lengths of the column `body`.
pub(super) fn page_query(columns: &str, rows: &str, key: &str, body: &str, limit: &str) -> String {
    format!(
        "SELECT {columns} {rows} /*pg AND {key} <= (
            SELECT max({key}) FROM (
                SELECT {key}, sum(size) OVER (ORDER BY {key}) - size AS before
                FROM (SELECT {key}, octet_length({body}) AS size {rows} ORDER BY {key} LIMIT {limit}) AS next
            ) AS summed WHERE before <= {PAGE_BYTES}
        ) */ ORDER BY {key} LIMIT {limit}"
    )
}

/// Returns the upper bound of a range query for the texts that begin with `prefix`.
pub(super) fn prefix_end(prefix: &str) -> String {
    format!("{prefix}\u{10ffff}")
}

/// Encodes a set as one parameter, such as `,a,b,`. A query tests for a member with
/// `?1 LIKE '%,' || member || ',%'`.
pub(super) fn set_param<T: std::fmt::Display>(members: impl IntoIterator<Item = T>) -> String {
    members.into_iter().map(|member| format!(",{member}")).collect::<String>() + ","
}
