//! The options of the commands that start an execution.

use clap::ValueHint;
use loom_api::views::Time;
use loom_engine::commands::IfEnded;
use loom_manifest::{Priority, Span};

use super::parsers::{api_value, priority};

#[derive(clap::Args)]
#[group(skip)]
pub struct StartArgs {
    /// The flow's input
    #[arg(long, value_name = "JSON", default_value = "null", allow_hyphen_values = true)]
    pub input: String,
    #[command(flatten)]
    pub identity: IdentityArgs,
    #[command(flatten)]
    pub timing: TimingArgs,
}

#[derive(clap::Args, Default)]
#[group(skip)]
pub struct TimingArgs {
    /// Begin no earlier than this time, such as 2030-01-31T09:00:00Z
    #[arg(long, value_name = "TIME", value_parser = api_value::<Time>, conflicts_with = "after")]
    pub at: Option<Time>,
    /// Begin no earlier than this long from now, such as 10m
    #[arg(long, value_name = "TIME", value_parser = api_value::<Span>)]
    pub after: Option<Span>,
    /// Move forward in queues, as if the execution had waited this many minutes longer. From -100 to 100
    #[arg(long, value_name = "N", value_parser = priority, allow_negative_numbers = true)]
    pub priority: Option<Priority>,
    /// What to do if an execution with this id has ended: `join` it, which is the default, or run `anew`
    #[arg(long, value_name = "join|anew", value_parser = api_value::<IfEnded>, requires = "id")]
    pub if_ended: Option<IfEnded>,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct IdentityArgs {
    /// The execution's id. If an execution with the same id, flow and input exists, the command joins it
    #[arg(long)]
    pub id: Option<String>,
    /// The tenant to run the execution for. The execution's id is then TENANT~~ID
    #[arg(long)]
    pub tenant: Option<String>,
    /// The subject whose data the execution holds. Loom seals its values under that subject's key, so they can be
    /// erased
    #[arg(long)]
    pub subject: Option<String>,
}

#[derive(clap::Args)]
pub struct ChatArgs {
    /// A flow that is in ./loom.toml or already deployed, or the path of a manifest or its folder
    #[arg(value_name = "FLOW|FILE", value_hint = ValueHint::AnyPath)]
    pub target: String,
    /// The flow to run, if the file has several
    #[arg(long)]
    pub flow: Option<String>,
    #[command(flatten)]
    pub identity: IdentityArgs,
}
