//! The command line.

mod filters;
mod lifecycle;
mod protection;

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueHint, builder::FalseyValueParser};
pub use filters::{Filters, Targets};
pub use lifecycle::Lifecycle;
use loom_api::Action;
use loom_journal::Digest;
use loom_manifest::{Span, check_label};
pub use protection::{Audit, Key, Protection, Subject, Who};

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
    /// Keep everything in this PostgreSQL database, and only compiled code in the data folder
    #[arg(
        long,
        global = true,
        env = "LOOM_DATABASE_URL",
        hide_env_values = true,
        value_name = "URL",
        display_order = 100
    )]
    pub database_url: Option<String>,
    /// On PostgreSQL, how long this process may be silent before its executions are taken over
    #[arg(long, global = true, env = "LOOM_LEASE", default_value = "6s", value_parser = lease, value_name = "TIME")]
    #[arg(hide_short_help = true, display_order = 102)]
    pub lease: Span,
    /// Also run the flows that ask for this label
    #[arg(long, global = true, env = "LOOM_LABELS", value_delimiter = ',', value_parser = check_label)]
    #[arg(hide_short_help = true, display_order = 102)]
    pub label: Vec<String>,
    /// Ask this server, with the token in LOOM_TOKEN, in place of opening the data folder
    #[arg(long, global = true, env = "LOOM_SERVER", value_name = "URL", display_order = 100)]
    pub server: Option<String>,
    /// Print JSON, for scripts
    #[arg(long, global = true, display_order = 101)]
    pub json: bool,
    /// Show the fields that schemas mark as sensitive. With a server, the token decides that
    #[arg(long, global = true, display_order = 101)]
    pub reveal: bool,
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
    #[command(flatten)]
    pub identity: Identity,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Identity {
    /// The execution's id. The same id, flow and input join the execution that has them
    #[arg(long)]
    pub id: Option<String>,
    /// Whom it runs for. Its id is then TENANT~~ID
    #[arg(long)]
    pub tenant: Option<String>,
    /// Whose data it holds. Its values are sealed under that subject's key, and can be erased
    #[arg(long)]
    pub subject: Option<String>,
}

#[derive(clap::Args)]
pub struct Chat {
    /// A flow in ./loom.toml or one that is deployed, or the path of a manifest or its folder
    #[arg(value_name = "FLOW|FILE", value_hint = ValueHint::AnyPath)]
    pub target: String,
    /// Which flow, when the file holds several
    #[arg(long)]
    pub flow: Option<String>,
    #[command(flatten)]
    pub identity: Identity,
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

fn lease(text: &str) -> Result<Span, String> {
    let span: Span = field(text).map_err(|error| error.to_string())?;
    (1000..=3_600_000).contains(&span.0).then_some(span).ok_or("a lease is from 1s to 1h".into())
}

/// Reads an option as the API reads the field.
fn field<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(text.into())
}

#[derive(clap::Args)]
pub struct Listen {
    /// The address to listen on
    #[arg(long, env = "LOOM_LISTEN", default_value = "127.0.0.1:7700", value_name = "ADDR")]
    pub listen: String,
    /// How many requests and streams may be under way. A tenant may have half
    #[arg(long, default_value_t = MAX_REQUESTS, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub max_requests: u32,
    /// How long a client may take over a request's head, or leave an answer unread
    #[arg(long, default_value_t = CLIENT_TIMEOUT, value_name = "TIME", value_parser = field::<Span>)]
    pub client_timeout: Span,
}

const MAX_REQUESTS: u32 = 4096;
const CLIENT_TIMEOUT: Span = Span(15_000);

impl From<String> for Listen {
    fn from(listen: String) -> Self {
        Self { listen, max_requests: MAX_REQUESTS, client_timeout: CLIENT_TIMEOUT }
    }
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
    /// Play scenario files against a project, in memory and with no effects
    Test {
        /// Scenario files. The default is every one in the project's `tests` folder
        files: Vec<PathBuf>,
        /// A manifest, its folder, or a module
        #[arg(long, value_name = "PATH", default_value = crate::input::MANIFEST)]
        project: PathBuf,
    },
    /// Build and deploy again at every change, and run whatever is due
    Dev {
        /// A manifest, its folder, or a module
        #[arg(default_value = crate::input::MANIFEST)]
        path: PathBuf,
        /// Serve the API and the inspector at this address too
        #[arg(long, value_name = "ADDR")]
        listen: Option<String>,
    },
    /// Run everything for ever, with the HTTP API and the inspector
    Serve(Listen),
    /// Talk with an agent that is a conversation
    Chat(Chat),
    /// Offer the flows that have `mcp = true` as tools, on standard input and output
    Mcp {
        /// A manifest or its folder, to deploy first
        path: Option<PathBuf>,
    },
    #[command(flatten)]
    Driving(Driving),
    #[command(flatten)]
    Reading(Reading),
    #[command(flatten)]
    Operating(Operating),
    #[command(flatten)]
    Lifecycle(Lifecycle),
    #[command(flatten)]
    Protection(Protection),
    /// Make the data folder, which must be new, from a backup. It starts out paused
    Restore {
        /// The backup
        file: PathBuf,
        /// The latest backup of the subjects' keys. The default is FILE.keys
        #[arg(long, value_name = "FILE")]
        keys: Option<PathBuf>,
    },
    /// Move all that the data folder holds into the PostgreSQL database of --database-url
    Copy,
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Subcommand)]
pub enum Driving {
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
    /// Answer a gate
    Resume {
        /// The execution
        id: String,
        /// The gate's name, or its id (`approval#1`)
        gate: String,
        #[command(flatten)]
        payload: Payload,
        /// Answer only the opening of the gate that has this digest, as `show --json` gives it
        #[arg(long, value_name = "DIGEST", value_parser = field::<Digest>)]
        view_digest: Option<Digest>,
    },
    /// Answer the open gate that has a correlation key
    Answer {
        /// The key
        key: String,
        #[command(flatten)]
        payload: Payload,
        /// Whose gate it is
        #[arg(long)]
        tenant: Option<String>,
        /// An answer with the same key and id is accepted only once
        #[arg(long, value_name = "ID")]
        message_id: Option<String>,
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
    /// Stop an execution, or all that match, letting them clean up
    Cancel {
        /// The execution
        #[arg(conflicts_with = "Filters")]
        id: Option<String>,
        /// Stop it at once, with no cleanup
        #[arg(long)]
        force: bool,
        /// What the flow and the log are told
        #[arg(long)]
        reason: Option<String>,
        #[command(flatten)]
        targets: Targets,
    },
    /// Settle a step whose result is unknown or whose attempts have run out, or all that match
    Resolve {
        /// The execution
        #[arg(conflicts_with = "Filters", requires = "step_id")]
        id: Option<String>,
        /// The step's id
        #[arg(value_name = "STEP")]
        step_id: Option<String>,
        #[command(flatten)]
        verdict: Verdict,
        /// Settle only the attempt that has this digest, as `show` gives it
        #[arg(long, value_name = "DIGEST", value_parser = field::<Digest>, requires = "id")]
        view_digest: Option<Digest>,
        /// With filters: when you looked at the steps, in milliseconds since 1970
        #[arg(long, value_name = "TIME", conflicts_with = "id")]
        as_of: Option<u64>,
        #[command(flatten)]
        targets: Targets,
    },
    /// Revive a failed or blocked execution, or all that match
    Retry {
        /// The execution
        #[arg(conflicts_with = "Filters")]
        id: Option<String>,
        /// Go on with this module, if it replays the log
        #[arg(long, value_name = "FILE")]
        module: Option<PathBuf>,
        #[command(flatten)]
        targets: Targets,
    },
}

#[derive(Subcommand)]
pub enum Reading {
    /// List executions, newest first
    Ls {
        /// At most this many
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
        #[command(flatten)]
        filters: Filters,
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
        /// Also print those that compaction has archived
        #[arg(long)]
        archived: bool,
    },
    /// Print state that a flow has published
    Surface {
        /// The execution
        id: String,
        /// The surface
        #[arg(default_value = "ui")]
        name: String,
    },
    /// Check that code would write an execution's log again, with no effects
    Replay {
        /// The execution
        id: String,
        /// This module instead of the pinned one
        #[arg(long, value_name = "FILE")]
        module: Option<PathBuf>,
    },
    /// Print an execution as a scenario for `loom test`
    Record {
        /// The execution
        id: String,
    },
    /// Say what is stuck, why, and which command moves it on
    Doctor,
    /// Print time, failures and cost by flow and step
    Stats {
        /// Only this flow
        #[arg(long)]
        flow: Option<String>,
        /// Only this tenant
        #[arg(long)]
        tenant: Option<String>,
        /// Of the executions started within this. The default is a day
        #[arg(long, value_name = "AGE", value_parser = field::<Span>)]
        newer_than: Option<Span>,
    },
}

#[derive(Subcommand)]
pub enum Operating {
    /// Register a manifest's entries, or a module's flows
    Deploy {
        /// A manifest, its folder, or a module
        #[arg(default_value = crate::input::MANIFEST)]
        path: PathBuf,
        /// Deploy again what the last deployment replaced
        #[arg(long, conflicts_with = "path")]
        rollback: bool,
        /// Deploy nothing, and say which open executions would survive a migration to it
        #[arg(long, conflicts_with = "rollback")]
        check: bool,
    },
    /// Print what is deployed, and who may reach what
    Deployed,
    /// Remove a project, a schedule or a webhook. Open executions go on
    #[group(required = true)]
    Undeploy {
        /// A project's name, as `loom deployed` gives it
        project: Option<String>,
        /// A schedule's name
        #[arg(long, value_name = "NAME")]
        schedule: Option<String>,
        /// A webhook's name
        #[arg(long, value_name = "NAME")]
        webhook: Option<String>,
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
    /// Make, list and revoke the server's tokens
    #[command(subcommand)]
    Token(Token),
    /// Write all that is stored to one file, and any subjects' keys to FILE.keys, while work goes on
    Backup {
        /// A new file
        file: PathBuf,
    },
}

#[derive(Subcommand)]
pub enum Token {
    /// Make a token, and print it
    Create {
        /// What the log will call its holder
        name: String,
        /// Its actions: start, read, answer, send, cancel, resolve, metrics, operate or reveal
        #[arg(long, required = true, value_delimiter = ',', value_name = "ACTIONS", value_parser = field::<Action>)]
        allow: Vec<Action>,
        /// Only for this flow. It may be repeated
        #[arg(long)]
        flow: Vec<String>,
        /// Only for this tenant
        #[arg(long)]
        tenant: Option<String>,
    },
    /// List the tokens
    Ls,
    /// Revoke a token
    Revoke {
        /// Its name
        name: String,
    },
}
