//! The options of the commands that start an execution.

use clap::{ArgGroup, ValueHint};
use loom_api::views::Time;
use loom_engine::commands::IfEnded;
use loom_journal::Attributes;
use loom_manifest::{Priority, Span};

use super::parsers::{Attribute, api_value, attribute, collect_attributes, priority};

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
    /// A value by which `loom ls` can find the execution. You can repeat this option
    #[arg(long, value_name = "NAME=VALUE", value_parser = attribute)]
    pub attribute: Vec<Attribute>,
    #[command(flatten)]
    pub first_mail: FirstMailArgs,
}

impl StartArgs {
    pub fn attributes(&self) -> Result<Option<Attributes>, String> {
        collect_attributes(&self.attribute)
    }
}

/// The message or the request that is stored together with a start.
#[derive(clap::Args, Default)]
#[command(group = ArgGroup::new("first_mail").args(["message", "request"]))]
pub struct FirstMailArgs {
    /// Also send a message on this topic, to the execution that is started or joined
    #[arg(long, value_name = "TOPIC")]
    pub message: Option<String>,
    /// Also make this request of the execution that is started or joined, and print the reply
    #[arg(long, value_name = "NAME")]
    pub request: Option<String>,
    /// The payload of the message or the request
    #[arg(long, value_name = "JSON", allow_hyphen_values = true, requires = "first_mail")]
    pub payload: Option<String>,
    /// An id for the message. Loom accepts only one message with the same id
    #[arg(long, value_name = "ID", requires = "message", conflicts_with = "request")]
    pub message_id: Option<String>,
    /// An id for the request. A repeat with the same id gets the first reply
    #[arg(long, value_name = "ID", requires = "request", conflicts_with = "message")]
    pub request_id: Option<String>,
    /// How long to wait for the request's reply, up to 5m. The default is 30s
    #[arg(long, value_name = "TIME", value_parser = api_value::<Span>, requires = "request", conflicts_with = "message")]
    pub wait: Option<Span>,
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
