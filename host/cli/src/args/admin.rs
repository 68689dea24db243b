//! The commands for deployments, pauses, the queue, tokens, tenants and backups.

use std::path::PathBuf;

use clap::Subcommand;
use loom_api::Action;
use loom_journal::Dollars;
use loom_manifest::{Size, Span};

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
    /// Create, mint, list and revoke the server's tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// Create, list and remove tenants without a deployment
    #[command(subcommand)]
    Tenant(TenantCommand),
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
        /// The actions that the token allows: start, read, watch, answer, send, call, publish, schedule, work,
        /// cancel, resolve, metrics, operate or reveal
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
    /// Print a short-lived token for one execution or entity
    Mint(MintArgs),
    /// List the tokens
    Ls,
    /// Revoke a token
    Revoke {
        /// The token's name
        name: String,
    },
}

#[derive(clap::Args)]
pub struct MintArgs {
    /// The execution that the token is for, with its descendants
    #[arg(long, value_name = "ID", conflicts_with = "entity")]
    pub execution: Option<String>,
    /// The entity that the token is for
    #[arg(long, num_args = 2, value_names = ["FLOW", "KEY"], action = clap::ArgAction::Set)]
    pub entity: Vec<String>,
    /// The actions that the token allows: watch, send, call, answer or cancel
    #[arg(long, required = true, value_delimiter = ',', value_name = "ACTIONS", value_parser = api_value::<Action>)]
    pub allow: Vec<Action>,
    /// Limit the token to this gate, handler, query or topic. You can repeat this option
    #[arg(long, value_name = "NAME")]
    pub only: Vec<String>,
    /// How long the token lasts, up to 7d [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = api_value::<Span>)]
    pub expires: Option<Span>,
    /// Who the token is for. The log records this
    #[arg(long = "for", value_name = "WHO")]
    pub made_for: Option<String>,
    /// The tenant that the execution or entity belongs to
    #[arg(long)]
    pub tenant: Option<String>,
}

#[derive(Subcommand)]
pub enum TenantCommand {
    /// Create a tenant, or replace its budget
    Create {
        /// The tenant's name
        name: String,
        #[command(flatten)]
        budget: BudgetArgs,
    },
    /// List the tenants
    Ls,
    /// Remove a tenant, so that nothing new starts for it. Its executions stay
    Rm {
        /// The tenant's name
        name: String,
    },
}

#[derive(clap::Args)]
pub struct BudgetArgs {
    /// The most time that the tenant's attempts may run for
    #[arg(long, value_name = "TIME", value_parser = api_value::<Span>)]
    pub time: Option<Span>,
    /// The most bytes that its attempts may take in, return and transfer
    #[arg(long, value_name = "SIZE", value_parser = api_value::<Size>)]
    pub bytes: Option<Size>,
    /// The most tokens that its models may use
    #[arg(long, value_name = "N")]
    pub tokens: Option<u64>,
    /// The most that its attempts may cost
    #[arg(long, value_name = "DOLLARS", value_parser = |text: &str| serde_json::from_str::<Dollars>(text))]
    pub cost_usd: Option<Dollars>,
    /// Start the count again after this time
    #[arg(long, value_name = "TIME", value_parser = api_value::<Span>)]
    pub per: Option<Span>,
    /// Remove the tenant's budget
    #[arg(long, conflicts_with_all = ["time", "bytes", "tokens", "cost_usd", "per"])]
    pub no_budget: bool,
}
