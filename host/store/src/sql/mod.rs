//! The schema and every query, written once for both databases.
//!
//! A query is a plain function of a [`Db`](db::Db), which is an open transaction. This folder opens no
//! connection, and imports nothing from `sqlite` or `postgres`.
//!
//! Each function may assume that its transaction runs alone. SQLite has only one writer. On PostgreSQL,
//! a write first takes the [`Lock`](locks::Lock)s that it has declared. A write makes its checks before
//! it changes anything, and reports a refusal as a value.
//!
//! Both databases accept the same SQL, with two exceptions. For PostgreSQL, `INDEXED BY x` is removed,
//! and the text inside a `/*pg … */` comment becomes part of the statement.
//!
//! In this folder, an execution's *key* is the integer primary key of its row.

pub(crate) mod accounts;
pub(crate) mod append;
pub(crate) mod attributes;
pub(crate) mod chunks;
pub(crate) mod create;
pub(crate) mod damage;
pub(crate) mod db;
pub(crate) mod deployments;
pub(crate) mod early_mail;
pub(crate) mod encryption_keys;
pub(crate) mod events;
pub(crate) mod formats;
pub(crate) mod key_values;
pub(crate) mod lifecycle;
pub(crate) mod lists;
pub(crate) mod locks;
pub(crate) mod mail;
pub(crate) mod modules;
pub(crate) mod nodes;
pub(crate) mod notes;
pub(crate) mod projections;
pub(crate) mod questions;
pub(crate) mod queues;
pub(crate) mod requests;
pub(crate) mod rows;
pub(crate) mod schedules;
pub(crate) mod scheduling;
pub(crate) mod subjects;
pub(crate) mod tasks;
pub(crate) mod values;
