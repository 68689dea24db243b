//! [`SqlStore`], which joins the queries of `sql` to one of the two databases.
//!
//! `backend` opens a store, and runs a query on whichever database the store has. `copy` and `tables`
//! copy whole stores. Each other file implements the trait of the same name in `traits`. A method there
//! only chooses a query, the way to run it, and the locks that it needs.

mod backend;
mod copy;
mod deployments;
mod event_log;
mod lifecycle;
mod mailbox;
mod maintenance;
mod nodes;
mod projections;
mod protection;
mod queries;
mod queues;
mod requests;
mod schedules;
mod scheduling;
mod state;
mod tables;
mod tasks;

pub use backend::SqlStore;
