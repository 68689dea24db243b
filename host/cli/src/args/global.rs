//! The options that every command accepts.

use std::path::PathBuf;

use clap::{Parser, ValueHint, builder::FalseyValueParser};
use loom_engine::parse_public_url;
use loom_manifest::{Span, check_label};

use super::{
    command::{ApiCommand, Command},
    parsers::lease,
    resources::ResourceArgs,
};

pub const DEFAULT_DATA_FOLDER: &str = ".loom";

const AFTER_HELP: &str =
    "A JSON argument is the JSON text itself, @file to read a file, or - to read standard input.

Exit codes: 0 completed, 1 failed or cancelled, 2 the command was refused, 3 parked.";

/// Runs flows that survive crashes, restarts and redeploys
#[derive(Parser)]
#[command(name = "loom", version, after_help = AFTER_HELP)]
pub struct Args {
    /// The data folder
    #[arg(long, global = true, env = "LOOM_DATA", default_value = DEFAULT_DATA_FOLDER, value_name = "DIR")]
    #[arg(value_hint = ValueHint::DirPath, display_order = 100)]
    pub data: PathBuf,
    /// Store everything in this PostgreSQL database. The data folder then holds only compiled code
    #[arg(
        long,
        global = true,
        env = "LOOM_DATABASE_URL",
        hide_env_values = true,
        value_name = "URL",
        display_order = 100
    )]
    pub database_url: Option<String>,
    /// On PostgreSQL, how long this process may be silent before other nodes take over its executions
    #[arg(long, global = true, env = "LOOM_LEASE", default_value = "6s", value_parser = lease, value_name = "TIME")]
    #[arg(hide_short_help = true, display_order = 102)]
    pub lease: Span,
    /// Also run the flows that require this label
    #[arg(long, global = true, env = "LOOM_LABELS", value_delimiter = ',', value_parser = check_label)]
    #[arg(hide_short_help = true, display_order = 102)]
    pub label: Vec<String>,
    /// Send the command to this server instead of opening the data folder. Put the token in LOOM_TOKEN
    #[arg(long, global = true, env = "LOOM_SERVER", value_name = "URL", display_order = 100)]
    pub server: Option<String>,
    /// The address at which people reach the server. Approval links start with it
    #[arg(long, global = true, env = "LOOM_PUBLIC_URL", value_parser = public_url, value_name = "URL")]
    #[arg(hide_short_help = true, display_order = 102)]
    pub public_url: Option<String>,
    /// Print JSON, for scripts
    #[arg(long, global = true, display_order = 101)]
    pub json: bool,
    /// Show the fields that schemas mark as sensitive. With a server, the token decides whether they are shown
    #[arg(long, global = true, display_order = 101)]
    pub reveal: bool,
    /// Replay the flow from its start at every syscall, to test that the flow can be replayed
    #[arg(long, global = true, env = "LOOM_EVICT_ALWAYS", value_parser = FalseyValueParser::new())]
    #[arg(hide_short_help = true, display_order = 102)]
    pub evict_always: bool,
    #[command(flatten)]
    pub resources: ResourceArgs,
    #[command(subcommand)]
    pub command: Command,
}

/// An empty variable counts as unset, as it does for `--server`.
fn public_url(text: &str) -> Result<String, String> {
    if text.is_empty() { Ok(String::new()) } else { parse_public_url(text) }
}

impl Args {
    pub fn is_dev(&self) -> bool {
        matches!(self.command, Command::Api(ApiCommand::Dev { .. }))
    }

    pub fn is_server(&self) -> bool {
        matches!(self.command, Command::Api(ApiCommand::Serve(_)))
    }
}
