//! The list of commands, in the order in which `loom --help` shows them.

use std::path::PathBuf;

use clap::{Subcommand, ValueHint};

use super::{
    admin::AdminCommand,
    applications::{ClientArgs, TestServerArgs},
    control::ControlCommand,
    inspect::InspectCommand,
    lifecycle::LifecycleCommand,
    links::LinkCommand,
    projections::ProjectionCommand,
    protection::ProtectionCommand,
    requests::RequestCommand,
    schedules::ScheduleCommand,
    serve::ServeArgs,
    start::ChatArgs,
    tasks::TaskCommand,
};
use crate::input::MANIFEST_FILE;

#[derive(Subcommand)]
#[expect(clippy::large_enum_variant, reason = "a process has only one command")]
pub enum Command {
    /// Create a project with a flow, a tool and a test
    New {
        /// The project's folder
        #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
        folder: PathBuf,
        /// The project's language
        #[arg(long, default_value = "ts", value_parser = ["rust", "js", "ts", "python", "c"])]
        lang: String,
    },
    /// Compile a project's sources to .wasm files, in a `build` folder next to each source
    Build {
        /// A manifest, its folder, or a source file
        #[arg(default_value = MANIFEST_FILE)]
        path: PathBuf,
        /// Write the module to this file instead
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Play scenario files against a project, in memory and with no effects
    Test {
        /// The scenario files. The default is all the scenarios in the project's `tests` folder
        files: Vec<PathBuf>,
        /// A manifest, its folder, or a module
        #[arg(long, value_name = "PATH", default_value = MANIFEST_FILE)]
        project: PathBuf,
    },
    /// Serve a project to an application's tests: in memory, with mocked tools and a clock that can skip
    TestServer(TestServerArgs),
    /// Write a typed client for a project's flows, entities and workers' tools
    Client(ClientArgs),
    #[command(flatten)]
    Api(ApiCommand),
    /// Create a new data folder from a backup. Everything in the new folder is paused
    Restore {
        /// The backup file
        file: PathBuf,
        /// The latest backup of the subjects' keys. The default is FILE.keys
        #[arg(long, value_name = "FILE")]
        keys: Option<PathBuf>,
    },
    /// Move the contents of the data folder into the PostgreSQL database that --database-url names
    Copy,
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

// The commands that need a client of the API. A doc comment here would be help text.
#[derive(Subcommand)]
pub enum ApiCommand {
    /// Build and deploy after every change, and run any work that is due
    Dev {
        /// A manifest, its folder, or a module
        #[arg(default_value = MANIFEST_FILE)]
        path: PathBuf,
        /// Also serve the HTTP API and the inspector at this address
        #[arg(long, value_name = "ADDR")]
        listen: Option<String>,
    },
    /// Run all executions and schedules, and serve the HTTP API and the inspector
    Serve(ServeArgs),
    /// Talk to a conversational agent, one line at a time
    Chat(ChatArgs),
    /// Offer the flows that have `mcp = true` as MCP tools, over standard input and output
    Mcp {
        /// The manifest to deploy first, or its folder
        path: Option<PathBuf>,
    },
    #[command(flatten)]
    Control(ControlCommand),
    #[command(flatten)]
    Request(RequestCommand),
    #[command(flatten)]
    Link(LinkCommand),
    /// Create, list, pause and run schedules
    #[command(subcommand)]
    Schedule(ScheduleCommand),
    /// Claim and complete the tasks of a worker's queue
    #[command(subcommand)]
    Task(TaskCommand),
    #[command(flatten)]
    Inspect(InspectCommand),
    #[command(flatten)]
    Projection(ProjectionCommand),
    #[command(flatten)]
    Admin(AdminCommand),
    #[command(flatten)]
    Lifecycle(LifecycleCommand),
    #[command(flatten)]
    Protection(ProtectionCommand),
}
