//! Durable storage for event logs, mail, modules and deployments, on SQLite or PostgreSQL.
//!
//! The engine decides what to write. A store makes each write atomic and durable before it answers.
//! It holds no policy, and it never looks inside a payload or a notice.
//!
//! The contract is a set of narrow traits, such as [`EventLog`] and [`Mailbox`]. [`Store`] is their
//! sum, and [`SqlStore`] implements all of them.
//!
//! # Invariants
//!
//! - Only the owner of an execution appends to its log. A [`Commit`] carries the owner's [`Fence`]
//!   and the tip that the owner expects, and the store refuses the commit if either is out of date.
//! - Everything that follows from an event is in the same [`Commit`] as the event.
//! - Everyone else [sends mail](Mailbox::send_mail) to the execution's chain. Mail that the owner has
//!   not seen keeps the execution due, so no wake-up can be lost.
//! - A caller may repeat any call after a [`Fault`], even if the first try took effect.
//! - A permanent [`Fault`] fails only the call that caused it, even if that call shared a transaction.
//! - A damaged row hides no other row from a list or from a search for due work.
//!
//! # Terms
//!
//! | Term | Meaning |
//! |---|---|
//! | node | A running Loom process that uses the store |
//! | owner | The node that has claimed an execution |
//! | tip | The last event of a log |
//! | due | An execution is due once its wake time has come |
//! | chain | An execution and its successors by continue-as-new. The latest is the chain's *head* |
//! | root | An execution whose id the caller chose |
//! | family | A root and all its descendants, both children and successors |
//! | subject | A person whose data a log holds, as in data protection law |
//! | chunk | A piece of a large value, stored outside the event under its content address |
//!
//! # Layout
//!
//! Each module imports only from those above it in this table.
//!
//! | Module | Holds |
//! |---|---|
//! | `traits` | The contract: each trait, with the types that it uses |
//! | `open_error`, `node_locks`, `group_commit`, `write_queue` | Small parts that several modules share |
//! | `sql` | The schema and the queries, written once for both databases |
//! | `sqlite`, `postgres` | The connections and transactions of each database |
//! | `sql_store` | [`SqlStore`], which runs the queries on one of the two databases |

mod group_commit;
mod node_locks;
mod open_error;
mod postgres;
mod sql;
mod sql_store;
mod sqlite;
mod traits;
mod write_queue;

pub use open_error::OpenError;
pub use postgres::DatabaseUrl;
pub use sql_store::SqlStore;
pub use traits::*;
