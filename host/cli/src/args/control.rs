//! The commands that act on an execution and then drive it.

use std::path::PathBuf;

use clap::{Subcommand, ValueHint};
use loom_journal::Digest;

use super::{filters::BulkArgs, parsers::api_value, start::StartArgs};

#[derive(Subcommand)]
pub enum ControlCommand {
    /// Deploy, start or join an execution, drive it, and print its output
    Run {
        /// A flow in ./loom.toml, or the path of a module (.wasm, .ts, .py…), a manifest or its folder
        #[arg(value_name = "FLOW|FILE", value_hint = ValueHint::AnyPath)]
        target: String,
        /// The flow to run, if the file has several
        #[arg(long)]
        flow: Option<String>,
        #[command(flatten)]
        start: StartArgs,
    },
    /// Answer an open gate
    Resume {
        /// The execution's id
        id: String,
        /// The gate's name, or its id (`approval#1`)
        gate: String,
        #[command(flatten)]
        payload: PayloadArgs,
        /// Answer only the opening of the gate that has this digest. `show --json` prints the digest
        #[arg(long, value_name = "DIGEST", value_parser = api_value::<Digest>)]
        view_digest: Option<Digest>,
    },
    /// Answer the open gate that has a correlation key
    Answer {
        /// The correlation key
        key: String,
        #[command(flatten)]
        payload: PayloadArgs,
        /// The tenant that the gate belongs to
        #[arg(long)]
        tenant: Option<String>,
        /// An id for the answer. Loom accepts only one answer with the same key and id
        #[arg(long, value_name = "ID")]
        message_id: Option<String>,
    },
    /// Put a message in an execution's inbox
    Send {
        /// The execution's id
        id: String,
        /// The message's topic
        topic: String,
        #[command(flatten)]
        payload: PayloadArgs,
        /// An id for the message. Loom accepts only one message with the same id
        #[arg(long, value_name = "ID")]
        message_id: Option<String>,
    },
    /// Cancel an execution, or all that match the filters, and let them clean up
    Cancel {
        /// The execution's id
        #[arg(conflicts_with = "Filters")]
        id: Option<String>,
        /// Stop the execution at once, with no cleanup
        #[arg(long)]
        force: bool,
        /// The reason, which the flow receives and the log records
        #[arg(long)]
        reason: Option<String>,
        #[command(flatten)]
        bulk: BulkArgs,
    },
    /// Give a verdict on a step that is in doubt or out of attempts, or on all that match the filters
    Resolve {
        /// The execution's id
        #[arg(conflicts_with = "Filters", requires = "step_id")]
        id: Option<String>,
        /// The step's id
        #[arg(value_name = "STEP")]
        step_id: Option<String>,
        #[command(flatten)]
        verdict: VerdictArgs,
        /// Resolve only the attempt that has this digest. `show --json` prints the digest
        #[arg(long, value_name = "DIGEST", value_parser = api_value::<Digest>, requires = "id")]
        view_digest: Option<Digest>,
        /// With filters, refuse the executions that have changed since this time, in milliseconds since 1970
        #[arg(long, value_name = "TIME", conflicts_with = "id")]
        as_of: Option<u64>,
        #[command(flatten)]
        bulk: BulkArgs,
    },
    /// Revive a failed or blocked execution, or all that match the filters
    Retry {
        /// The execution's id
        #[arg(conflicts_with = "Filters")]
        id: Option<String>,
        /// Continue with this module, provided that it can replay the log
        #[arg(long, value_name = "FILE")]
        module: Option<PathBuf>,
        #[command(flatten)]
        bulk: BulkArgs,
    },
}

#[derive(clap::Args)]
pub struct PayloadArgs {
    /// The value that the flow receives
    #[arg(long, value_name = "JSON", default_value = "null", allow_hyphen_values = true)]
    pub payload: String,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct VerdictArgs {
    /// Run the step again
    #[arg(long)]
    pub retry: bool,
    /// Record that the step succeeded, with this output
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    pub output: Option<String>,
    /// Record that the step failed, with this message
    #[arg(long, value_name = "MESSAGE", allow_hyphen_values = true)]
    pub fail: Option<String>,
}
