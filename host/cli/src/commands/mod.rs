//! What each command does. Most commands are a few calls of the API, and the same code serves a local
//! store and a server.
//!
//! [`run`] is the entry point. It builds a [`CommandContext`](context::CommandContext) for the commands that
//! need the API, and passes each command to the file for its group.
//!
//! - A command that stores nothing does not create the data folder.
//! - If this process has an engine, it shuts the engine down before it exits, even after an error or a
//!   signal. A second signal exits at once.

mod admin;
mod authoring;
mod backup;
mod bulk;
mod chat;
mod chat_view;
mod client;
mod context;
mod control;
mod dispatch;
mod follow;
mod inspect;
mod lifecycle;
mod links;
mod new_file;
mod projections;
mod protection;
mod requests;
mod schedules;
mod serve;
mod setup;
mod start;
mod tasks;
mod test_server;
mod unmocked_menu;

pub use dispatch::run;
