//! The commands that make requests and publish events.

use clap::Subcommand;
use loom_manifest::Span;

use super::{control::PayloadArgs, parsers::api_value};

#[derive(Subcommand)]
pub enum RequestCommand {
    /// Make a request of an execution or an entity, and print the reply
    Call(CallArgs),
    /// Publish an event, which starts every flow that subscribes to its type
    Publish {
        /// The event's type
        #[arg(value_name = "TYPE")]
        event_type: String,
        #[command(flatten)]
        payload: PayloadArgs,
        /// An id for the event. Events with one type and one id start each flow only once
        #[arg(long)]
        id: Option<String>,
        /// The tenant to run the flows for
        #[arg(long)]
        tenant: Option<String>,
        /// The subject whose data the event holds
        #[arg(long)]
        subject: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct CallArgs {
    /// An execution's id, or an entity's flow and key
    #[arg(value_name = "ID|FLOW/KEY")]
    pub target: String,
    /// The name of the handler or the query
    pub name: String,
    #[command(flatten)]
    pub payload: PayloadArgs,
    /// An id for the request. A repeat with the same id gets the first reply
    #[arg(long, value_name = "ID")]
    pub request_id: Option<String>,
    /// How long to wait for the reply, up to 5m. The default is 30s
    #[arg(long, value_name = "TIME", value_parser = api_value::<Span>)]
    pub wait: Option<Span>,
    /// The tenant that the entity or the execution belongs to
    #[arg(long)]
    pub tenant: Option<String>,
    /// The target is an execution's id, even if it begins with the name of an entity's flow
    #[arg(long)]
    pub execution: bool,
}
