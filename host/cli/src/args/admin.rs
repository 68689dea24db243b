//! The commands for deployments, pauses, the queue, tokens and backups.

use std::path::PathBuf;

use clap::Subcommand;
use loom_api::Action;

use super::{parsers::api_value, start::StartArgs};
use crate::input::MANIFEST_FILE;

#[derive(Subcommand)]
pub enum AdminCommand {
    /// Deploy a manifest's entries, or a module's flows
    Deploy {
        /// A manifest, its folder, or a module
        #[arg(default_value = MANIFEST_FILE)]
        path: PathBuf,
        /// Restore what the last deployment replaced
        #[arg(long, conflicts_with = "path")]
        rollback: bool,
        /// Deploy nothing, and report which open executions would survive a migration to this code
        #[arg(long, conflicts_with = "rollback")]
        check: bool,
    },
    /// Print what is deployed, and what each flow and tool may reach
    Deployed,
    /// Remove a project, a schedule or a webhook. Open executions continue
    #[group(required = true)]
    Undeploy {
        /// A project's name, as `loom deployed` prints it
        project: Option<String>,
        /// A schedule's name
        #[arg(long, value_name = "NAME")]
        schedule: Option<String>,
        /// A webhook's name
        #[arg(long, value_name = "NAME")]
        webhook: Option<String>,
    },
    /// Validate a manifest against its components, and print what each flow and tool may reach
    Check {
        /// A manifest, its folder, or a module
        #[arg(default_value = MANIFEST_FILE)]
        path: PathBuf,
    },
    /// Pause a flow, a tool, a tenant or everything. Paused work waits and does not fail
    Pause(PauseArgs),
    /// Lift the pause on a flow, a tool or a tenant, or lift all pauses
    Unpause(PauseArgs),
    /// Enqueue an execution of a deployed flow, and print its id
    Start {
        /// The flow's name
        flow: String,
        #[command(flatten)]
        start: StartArgs,
    },
    /// Print how much work waits behind each limit, and what running attempts use
    Queues,
    /// Run the executions that are due or that a dead process abandoned, then exit
    Recover,
    /// Create, list and revoke the server's tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// Back up the store to FILE, and any subjects' keys to FILE.keys. Executions keep running
    Backup {
        /// The file to write, which must not exist
        file: PathBuf,
    },
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct PauseArgs {
    /// Only this flow's executions
    #[arg(long)]
    pub flow: Option<String>,
    /// Only this tool's attempts
    #[arg(long)]
    pub tool: Option<String>,
    /// Only this tenant's executions
    #[arg(long)]
    pub tenant: Option<String>,
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Create a token and print it
    Create {
        /// The name under which the log records the token's holder
        name: String,
        /// The actions that the token allows: start, read, answer, send, call, publish, schedule, work, cancel,
        /// resolve, metrics, operate or reveal
        #[arg(long, required = true, value_delimiter = ',', value_name = "ACTIONS", value_parser = api_value::<Action>)]
        allow: Vec<Action>,
        /// Limit the token to this flow. You can repeat this option
        #[arg(long)]
        flow: Vec<String>,
        /// Let the action `work` reach this queue. You can repeat this option
        #[arg(long)]
        queue: Vec<String>,
        /// Limit the token to this tenant
        #[arg(long)]
        tenant: Option<String>,
    },
    /// List the tokens
    Ls,
    /// Revoke a token
    Revoke {
        /// The token's name
        name: String,
    },
}
