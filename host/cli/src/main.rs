//! The `loom` command.
//!
//! It reads arguments and files ([`args`], [`input`]), wires a store, a runtime and an engine into
//! the [`Api`](loom_server::Api), calls it ([`commands`]), and prints the answer ([`render`]).
//! Results go to stdout and everything else to stderr. Behaviour belongs behind the API, not here.

mod args;
mod authoring;
mod commands;
mod input;
mod render;
mod scenario;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

/// Why a command did nothing, or stopped short.
enum Halt {
    /// With this to say.
    Refused(String),
    /// Nobody is reading stdout any more.
    Unread,
}

impl From<loom_engine::Error> for Halt {
    fn from(error: loom_engine::Error) -> Self {
        Self::Refused(error.to_string())
    }
}

impl From<String> for Halt {
    fn from(message: String) -> Self {
        Self::Refused(message)
    }
}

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
    terminal::show_logs();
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
