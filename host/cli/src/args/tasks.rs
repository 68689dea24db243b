//! The commands with which a person or a shell script acts as a worker.

use clap::Subcommand;
use loom_api::operations::TaskFailureKind;
use loom_manifest::Span;

use super::parsers::api_value;

#[derive(Subcommand)]
pub enum TaskCommand {
    /// Claim the task that has waited longest in a queue, and print it as JSON
    Claim {
        /// The queue, which a tool names as its `worker`
        queue: String,
        /// How long to wait for a task, up to 5m. The default is 30s
        #[arg(long, value_name = "TIME", value_parser = api_value::<Span>)]
        wait: Option<Span>,
        /// An id for the claim. A repeat with the same id prints the same task
        #[arg(long, value_name = "ID")]
        claim_id: Option<String>,
        /// Keep the task this long with no heartbeat. The default is the tool's `heartbeat`
        #[arg(long, value_name = "TIME", value_parser = api_value::<Span>)]
        keep_for: Option<Span>,
    },
    /// Keep a claimed task. Exits 1 if its flow has cancelled it
    Heartbeat {
        #[command(flatten)]
        task: ClaimedTaskArgs,
        /// Keep the task this long with no further heartbeat. The default is the tool's `heartbeat`
        #[arg(long, value_name = "TIME", value_parser = api_value::<Span>)]
        keep_for: Option<Span>,
    },
    /// End a claimed task with an output or a failure
    Complete {
        #[command(flatten)]
        task: ClaimedTaskArgs,
        /// The tool's output
        #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
        #[arg(required_unless_present = "fail", conflicts_with = "TaskFailureArgs")]
        output: Option<String>,
        #[command(flatten)]
        failure: TaskFailureArgs,
    },
}

#[derive(clap::Args)]
pub struct ClaimedTaskArgs {
    /// The task's handle, which is the `attempt` that its claim printed
    pub handle: String,
    /// How far the work has got. The step's next attempt receives this
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    pub progress: Option<String>,
}

#[derive(clap::Args)]
pub struct TaskFailureArgs {
    /// Fail the task, with this message
    #[arg(long, value_name = "MESSAGE", allow_hyphen_values = true)]
    pub fail: Option<String>,
    /// The failure's code
    #[arg(long)]
    pub code: Option<String>,
    /// Whether a retry is safe and useful. The default is `unknown`: the work may have taken effect
    #[arg(long, value_name = "permanent|transient|unknown", value_parser = api_value::<TaskFailureKind>)]
    pub kind: Option<TaskFailureKind>,
    /// The failure's `data`
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    pub details: Option<String>,
    /// The shortest time to wait before a retry
    #[arg(long, value_name = "TIME", value_parser = api_value::<Span>)]
    pub retry_after: Option<Span>,
}
