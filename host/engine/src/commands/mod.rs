//! What callers can ask of an engine: starting, messaging, answering, retrying, migrating and deploying.
//!
//! Each command is a function that takes the [`Engine`](crate::Engine). A command first checks its request, and
//! then writes it durably. A request that fails its checks stores nothing.
//!
//! Only a start writes to a log. Every other command for an execution puts mail in that execution's mailbox,
//! and takes effect when the execution's owner reads the mail. A command that changes what is deployed
//! stores a whole new [catalog](crate::catalog).

mod bundle;
mod deploy;
mod join;
mod mail;
mod migrate;
mod project;
mod projection_check;
mod publish;
mod questions;
mod release;
mod replay;
mod replies;
mod requests;
mod retry;
mod start;
mod tasks;
mod tenants;
mod view_check;
mod webhooks;

pub use crate::execution::{IfEnded, StartCause, StartRequest, check_new_id, schedule_as_actor};
pub use bundle::Bundle;
pub use deploy::{
    DeployOutcome, PauseScope, Removal, check_deployed, check_entity, deploy, deployed, roll_back,
    set_paused, undeploy,
};
pub use mail::{NewMessage, cancel, send, start_and_send};
pub use migrate::{Migrated, migrate};
pub use project::run_projection;
pub use publish::{Published, publish};
pub use questions::ReplyTarget;
pub use release::Release;
pub use replay::{replay, require_replay};
pub use replies::{AcceptedReply, Answer, resolve, resume, reuses_key};
pub use requests::{CallOptions, CallResult, call, start_and_call};
pub use retry::{failed_after_effect, retry};
pub use start::{Placement, start, start_and_watch};
pub use tasks::{
    Claim, Completion, WorkerTask, claim_tasks, complete_task, expire_tasks, find_task, heartbeat,
    worker_queues,
};
pub use tenants::{Tenant, delete_tenant, list_tenants, set_tenant};
pub use webhooks::{verify_webhook, webhook};
