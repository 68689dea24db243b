//! Every query and change, written once for both databases.
//!
//! Each runs in a transaction that behaves as if it were alone: SQLite has one writer, and on
//! PostgreSQL a write first takes the [`Lock`]s that it has named. The SQL is what both accept, but
//! for two marks: PostgreSQL drops `INDEXED BY x`, and takes up what is in a `/*pg … */` comment.

mod backend;
mod births;
mod chunks;
mod copy;
mod damage;
mod early;
mod formats;
pub(crate) mod keys;
mod lifecycle;
mod lists;
mod nodes;
mod notes;
mod reads;
mod rows;
mod store;
mod subjects;
mod sweeps;
mod turns;
mod values;
mod writes;

use std::sync::Arc;

pub use backend::SqlStore;
pub(crate) use formats::{FORMAT_VERSION, changes_since};
use loom_journal::{ExecutionId, Millis};
pub(crate) use values::{Bind, Cell, Cells, Param};
pub(crate) use writes::Together;

use crate::{PAGE_BYTES, Result};

/// An open transaction.
pub(crate) trait Db {
    /// Shows `visit` each row, for as long as it returns true.
    fn each(
        &self,
        sql: &str,
        params: &[Param<'_>],
        visit: &mut dyn FnMut(&dyn Cells) -> Result<bool>,
    ) -> Result<()>;

    /// Makes a change, and says to how many rows.
    fn count(&self, sql: &str, params: &[Param<'_>]) -> Result<u64>;

    /// Makes a change, perhaps only on the way to the next answer or to the commit.
    fn run(&self, sql: &str, params: &[Param<'_>]) -> Result<()> {
        self.count(sql, params).map(drop)
    }

    /// Like [`run`](Self::run), for an `INSERT` of one row's `VALUES` or an `UPDATE` that ends in
    /// `WHERE key = ?1`. Those made one after another may be sorted by when their statements first came.
    fn gather(&self, sql: &str, params: &[Param<'_>]) -> Result<()> {
        self.run(sql, params)
    }

    /// Runs a query with each of `keys` as its `?1`, and shows `visit` each row and its key's place.
    fn each_of(
        &self,
        sql: &str,
        keys: &[&str],
        visit: &mut dyn FnMut(usize, &dyn Cells) -> Result<()>,
    ) -> Result<()> {
        let one = |(at, key)| self.each(sql, params![key], &mut |row| visit(at, row).map(|()| true));
        keys.iter().enumerate().try_for_each(one)
    }

    /// A key that it has not given before, or whose execution is gone. It may be too large for one.
    fn next_key(&self) -> Result<i64>;

    /// The time that leases go by.
    fn now(&self) -> Result<Millis>;
}

/// What a write must have to itself.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Lock {
    /// All that belongs to the descendants of this root.
    Family(ExecutionId),
    /// A key, an account, a subject or a whole small table.
    Named(&'static str, Arc<str>),
    /// The whole store.
    Everything,
}

impl Lock {
    fn family(id: &ExecutionId) -> Self {
        Self::Family(id.root())
    }

    fn table(name: &'static str) -> Self {
        Self::Named(name, Arc::default())
    }
}

impl dyn Db + '_ {
    pub(crate) fn one<T>(
        &self,
        sql: &str,
        params: &[Param<'_>],
        mut read: impl FnMut(&dyn Cells) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut first = None;
        self.each(sql, params, &mut |row| read(row).map(|value| first.replace(value).is_some()))?;
        Ok(first)
    }

    /// The first row for each of `keys`.
    fn one_of_each<T>(
        &self,
        sql: &str,
        keys: &[&str],
        read: impl Fn(&dyn Cells) -> Result<T>,
    ) -> Result<Vec<Option<T>>> {
        let mut rows = Vec::from_iter(keys.iter().map(|_| None));
        self.each_of(sql, keys, &mut |at, row| read(row).map(|value| rows[at] = Some(value)))?;
        Ok(rows)
    }

    pub(crate) fn exists(&self, sql: &str, params: &[Param<'_>]) -> Result<bool> {
        Ok(self.one(sql, params, |_| Ok(()))?.is_some())
    }

    fn all<T>(
        &self,
        sql: &str,
        params: &[Param<'_>],
        read: impl FnMut(&dyn Cells) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.page(sql, params, read, |_| 0)
    }

    /// Like [`all`](Self::all), but it leaves out each row that `read` finds damaged.
    fn all_sound<T>(
        &self,
        sql: &str,
        params: &[Param<'_>],
        mut read: impl FnMut(&dyn Cells) -> Result<T>,
    ) -> Result<Vec<T>> {
        let rows = self.all(sql, params, |row| Ok(read(row).ok()))?;
        Ok(rows.into_iter().flatten().collect())
    }

    fn page<T>(
        &self,
        sql: &str,
        params: &[Param<'_>],
        mut read: impl FnMut(&dyn Cells) -> Result<T>,
        size: impl Fn(&T) -> usize,
    ) -> Result<Vec<T>> {
        let (mut items, mut bytes) = (Vec::new(), 0);
        self.each(sql, params, &mut |row| {
            let item = read(row)?;
            bytes += size(&item);
            items.push(item);
            Ok(bytes <= PAGE_BYTES)
        })?;
        Ok(items)
    }
}

/// The parameters `?1`, `?2` and so on.
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::Bind::bind(&$value)),*] };
}
pub(crate) use params;

/// Sorts after every text that begins with `prefix`.
fn end_of(prefix: &str) -> String {
    format!("{prefix}\u{10ffff}")
}

/// A set as one parameter, for `?1 LIKE '%,' || member || ',%'`.
fn listed<T: std::fmt::Display>(members: impl IntoIterator<Item = T>) -> String {
    members.into_iter().map(|member| format!(",{member}")).collect::<String>() + ","
}
