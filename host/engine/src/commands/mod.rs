//! What callers can ask of an engine: starting, messaging, answering, reviving, migrating and deploying.
//!
//! Each command is a function that takes the [`Engine`](crate::Engine). A command is checked first and then written
//! durably, so a refused command stores nothing. Only a start writes to a log. Every other command for an execution
//! goes into its mailbox, and takes effect when the execution's owner reads it.

mod deploy;
mod mail;
mod migrate;
mod release;
mod replay;
mod replies;
mod retry;
mod start;
mod start_request;
mod webhooks;

pub use deploy::{
    Deployed, Removal, Scope, check_deployed, deploy, deployed, roll_back, set_paused, undeploy,
};
pub use mail::{cancel, send};
pub use migrate::{Migrated, migrate};
pub use release::{Bundle, Release};
pub use replay::{replay, require_replay};
pub use replies::{Answer, Opening, Replied, resolve, resume, reuses_key};
pub use retry::{failed_after_effect, retry};
pub use start::{Launch, start, start_and_watch};
pub use start_request::{StartRequest, check_new_id};
pub use webhooks::{verify_webhook, webhook};
