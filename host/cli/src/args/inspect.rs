//! The commands that only read.

use std::path::PathBuf;

use clap::Subcommand;
use loom_manifest::Span;

use super::{filters::Filters, parsers::api_value};

#[derive(Subcommand)]
pub enum InspectCommand {
    /// List executions, newest first
    Ls {
        /// List at most this many executions
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
        #[command(flatten)]
        filters: Box<Filters>,
    },
    /// Print an execution's state
    Show {
        /// The execution's id
        id: String,
        /// Print the state as it was just after this event
        #[arg(long, value_name = "SEQ")]
        at: Option<u64>,
    },
    /// Print an execution's events
    Logs {
        /// The execution's id
        id: String,
        /// Keep printing until the execution's chain ends
        #[arg(long, short)]
        follow: bool,
        /// Also print the events that compaction has archived
        #[arg(long)]
        archived: bool,
    },
    /// Print a surface, which is state that a flow has published, or draw a view
    Surface {
        /// The execution's id. A view across executions takes none
        #[arg(required_unless_present = "view")]
        id: Option<String>,
        /// The surface's name
        #[arg(default_value = "ui")]
        name: String,
        /// Draw this view instead of printing a surface
        #[arg(long, value_name = "NAME", conflicts_with = "name")]
        view: Option<String>,
    },
    /// Check that the code would write an execution's log again. The check has no effects
    Replay {
        /// The execution's id
        id: String,
        /// Check this module instead of the pinned module
        #[arg(long, value_name = "FILE")]
        module: Option<PathBuf>,
    },
    /// Print an execution as a scenario for `loom test`
    Record {
        /// The execution's id
        id: String,
    },
    /// Report what is stuck, why, and which command fixes it
    Doctor,
    /// Print times, failures and cost for each flow and step
    Stats {
        /// Only executions of this flow
        #[arg(long)]
        flow: Option<String>,
        /// Only executions of this tenant
        #[arg(long)]
        tenant: Option<String>,
        /// Only executions that started less than this long ago. The default is a day
        #[arg(long, value_name = "AGE", value_parser = api_value::<Span>)]
        newer_than: Option<Span>,
    },
}
