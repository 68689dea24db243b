//! The command line.

use std::path::PathBuf;

use clap::{
    Parser, Subcommand, ValueHint,
    builder::{FalseyValueParser, PossibleValuesParser, TypedValueParser},
};
use loom_journal::Status;

pub const DEFAULT_DATA: &str = ".loom";

const AFTER_HELP: &str = "A JSON argument is text, @file, or - for standard input.

Exit codes: 0 completed, 1 failed or cancelled, 2 the command was refused, 3 parked.";

/// Runs flows that survive crashes, restarts and redeploys
#[derive(Parser)]
#[command(name = "loom", version, after_help = AFTER_HELP)]
pub struct Args {
    /// The data folder
    #[arg(long, global = true, env = "LOOM_DATA", default_value = DEFAULT_DATA, value_name = "DIR")]
    #[arg(value_hint = ValueHint::DirPath, display_order = 100)]
    pub data: PathBuf,
    /// Print JSON, for scripts
    #[arg(long, global = true, display_order = 101)]
    pub json: bool,
    /// Replay the flow from its start at every syscall, to test that it can be
    #[arg(long, global = true, env = "LOOM_EVICT_ALWAYS", value_parser = FalseyValueParser::new())]
    #[arg(hide_short_help = true, display_order = 102)]
    pub evict_always: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Start {
    /// The flow's input
    #[arg(long, value_name = "JSON", default_value = "null", allow_hyphen_values = true)]
    pub input: String,
    /// The execution's id. The same id, flow and input join the execution that has them
    #[arg(long)]
    pub id: Option<String>,
    /// Whose budget and keyed state it uses
    #[arg(long)]
    pub tenant: Option<String>,
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Scope {
    /// Only this flow's executions
    #[arg(long)]
    pub flow: Option<String>,
    /// Only this tool's attempts
    #[arg(long)]
    pub tool: Option<String>,
}

#[derive(clap::Args)]
pub struct Payload {
    /// What the flow is handed
    #[arg(long, value_name = "JSON", default_value = "null", allow_hyphen_values = true)]
    pub payload: String,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Verdict {
    /// Run the step again
    #[arg(long)]
    pub retry: bool,
    /// It succeeded, with this output
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    pub output: Option<String>,
    /// It failed, with this message
    #[arg(long, value_name = "MESSAGE", allow_hyphen_values = true)]
    pub fail: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Make a project with a flow, a tool and a test
    New {
        /// Its folder
        #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
        folder: PathBuf,
        /// Its language
        #[arg(long, default_value = "ts", value_parser = ["rust", "js", "ts", "python", "c"])]
        lang: String,
    },
    /// Compile a project's sources to .wasm files, in the `build` folder beside each
    Build {
        /// A manifest, its folder, or a source file
        #[arg(default_value = crate::input::MANIFEST)]
        path: PathBuf,
        /// Write this file instead
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Build and deploy again at every change, and run whatever is due
    Dev {
        /// A manifest, its folder, or a module
        #[arg(default_value = crate::input::MANIFEST)]
        path: PathBuf,
    },
    /// Deploy, start or join an execution, drive it, and print its output
    Run {
        /// A flow in ./loom.toml, or the path of a module (.wasm, .ts, .py…), a manifest or its folder
        #[arg(value_name = "FLOW|FILE", value_hint = ValueHint::AnyPath)]
        target: String,
        /// Which flow, when the file holds several
        #[arg(long)]
        flow: Option<String>,
        #[command(flatten)]
        start: Start,
    },
    /// Register a manifest's flows and tools, or a module's flows
    Deploy {
        /// A manifest, its folder, or a module
        #[arg(default_value = crate::input::MANIFEST)]
        path: PathBuf,
    },
    /// Validate a manifest against its components, and print who may reach what
    Check {
        /// A manifest, its folder, or a module
        #[arg(default_value = crate::input::MANIFEST)]
        path: PathBuf,
    },
    /// Hold a flow, a tool or everything: work waits, and nothing fails
    Pause(Scope),
    /// Lift a pause, or all of them
    Unpause(Scope),
    /// Enqueue an execution of a deployed flow, and print its id
    Start {
        /// The flow
        flow: String,
        #[command(flatten)]
        start: Start,
    },
    /// Run whatever is due or was abandoned, then exit
    Recover,
    /// Answer a gate
    Resume {
        /// The execution
        id: String,
        /// The gate's name, or its id (`approval#1`)
        gate: String,
        #[command(flatten)]
        payload: Payload,
    },
    /// Put a message in an execution's inbox
    Send {
        /// The execution
        id: String,
        /// The message's topic
        topic: String,
        #[command(flatten)]
        payload: Payload,
        /// A message with the same id is accepted only once
        #[arg(long, value_name = "ID")]
        message_id: Option<String>,
    },
    /// Stop an execution, letting it clean up
    Cancel {
        /// The execution
        id: String,
        /// Stop it at once, with no cleanup
        #[arg(long)]
        force: bool,
        /// What the flow and the log are told
        #[arg(long, default_value = "cancelled by an operator")]
        reason: String,
    },
    /// Settle a step whose result is unknown, or whose attempts have run out
    Resolve {
        /// The execution
        id: String,
        /// The step's id
        step: String,
        #[command(flatten)]
        verdict: Verdict,
    },
    /// Revive a failed or blocked execution
    Retry {
        /// The execution
        id: String,
        /// Go on with this module, if it replays the log
        #[arg(long, value_name = "FILE")]
        module: Option<PathBuf>,
    },
    /// List executions, newest first
    Ls {
        /// Only this status
        #[arg(long, value_parser = PossibleValuesParser::new(Status::ALL.map(Status::name))
            .try_map(|name| Status::named(&name).ok_or("no such status")))]
        status: Option<Status>,
        /// Only this flow
        #[arg(long)]
        flow: Option<String>,
        /// Only those waiting on this gate, topic or `__loom_…__` reason
        #[arg(long, value_name = "NAME")]
        waiting_on: Option<String>,
        /// At most this many
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Print an execution's state
    Show {
        /// The execution
        id: String,
        /// As it was just after this event
        #[arg(long, value_name = "SEQ")]
        at: Option<u64>,
    },
    /// Print an execution's events
    Logs {
        /// The execution
        id: String,
        /// Go on printing until its chain ends
        #[arg(long, short)]
        follow: bool,
    },
    /// Check that code would write an execution's log again, with no effects
    Replay {
        /// The execution
        id: String,
        /// This module instead of the pinned one
        #[arg(long, value_name = "FILE")]
        module: Option<PathBuf>,
    },
    /// Play scenario files against a project, in memory and with no effects
    Test {
        /// Scenario files. The default is every one in the project's `tests` folder
        files: Vec<PathBuf>,
        /// A manifest, its folder, or a module
        #[arg(long, value_name = "PATH", default_value = crate::input::MANIFEST)]
        project: PathBuf,
    },
    /// Print an execution as a scenario for `loom test`
    Record {
        /// The execution
        id: String,
    },
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}
