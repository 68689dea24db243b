//! The `loom` command.
//!
//! It reads arguments and files ([`args`], [`input`]), calls the API ([`commands`]), on a
//! server or wired to a store, a runtime and an engine in this process, and prints the answer ([`render`]).
//! Results go to stdout and everything else to stderr. Behaviour belongs behind the API, not here.

mod args;
mod authoring;
mod commands;
mod input;
mod render;
mod scenario;
mod source;
mod terminal;
mod watching;

use std::{io::IsTerminal, process::ExitCode};

use clap::Parser;

/// A step's values are made on one thread and freed on another, which the system's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Why a command did nothing, or stopped short.
#[derive(Clone, PartialEq)]
enum Halt {
    /// With this to say.
    Refused(String),
    /// Nobody is reading stdout any more.
    Unread,
}

macro_rules! refusals {
    ($($error:ty),*) => {$(
        impl From<$error> for Halt {
            fn from(error: $error) -> Self {
                Self::Refused(error.to_string())
            }
        }
    )*};
}

refusals!(String, loom_engine::Error, loom_api::Error, loom_store::OpenError);

/// The exit codes.
#[derive(Clone, Copy)]
enum Exit {
    Done = 0,
    Failed = 1,
    Refused = 2,
    Parked = 3,
    Interrupted = 130,
}

fn main() -> ExitCode {
    let args = args::Args::parse();
    let is_server = matches!(args.command, args::Command::Serve(_));
    terminal::show_logs(is_server && (args.json || !std::io::stderr().is_terminal()));
    // A host that has broken an invariant must not go on owning executions. A crash is always safe.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));

    let runtime = tokio::runtime::Runtime::new().expect("the OS gives a few threads");
    let exit = match runtime.block_on(commands::run(args)) {
        Ok(exit) => exit,
        Err(Halt::Unread) => Exit::Done,
        Err(Halt::Refused(message)) => {
            terminal::note("error", terminal::BAD, &message);
            Exit::Refused
        }
    };
    // An abandoned compile may still be running.
    runtime.shutdown_timeout(std::time::Duration::from_millis(200));
    ExitCode::from(exit as u8)
}
