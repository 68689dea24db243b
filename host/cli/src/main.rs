//! The `loom` command.
//!
//! A command reads its arguments and files, calls the API, and prints the response. The API runs either on
//! a server or in this process. For the second case, this crate connects a store, a runtime and an engine.
//!
//! Each module imports only those below it in this table.
//!
//! | Module | Owns |
//! |---|---|
//! | [`commands`] | what each command does |
//! | [`render`], [`scenario`] | the text and JSON that commands print; playing and recording test scenarios |
//! | [`codegen`] | the typed clients that `loom client` writes |
//! | [`args`] | the commands, their options and their help |
//! | [`input`] | reading JSON arguments, manifests, modules and keys |
//! | [`terminal`] | the standard streams and signals |
//! | [`exit`] | exit codes, and the error of a command |
//!
//! Results go to stdout, and everything else goes to stderr. Behaviour belongs behind the API and not in
//! this crate, so that a command does the same with and without a server.

mod args;
mod codegen;
mod commands;
mod exit;
mod input;
mod render;
mod scenario;
mod terminal;

use std::{io::IsTerminal, process::ExitCode, time::Duration};

use clap::Parser;

use crate::{
    args::Args,
    exit::{CommandError, ExitStatus},
};

/// A step's values are allocated on one thread and freed on another. The system's allocator is slow at that.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let args = Args::parse();
    let logs_are_json = args.is_server() && (args.json || !std::io::stderr().is_terminal());
    terminal::init_logging(logs_are_json);
    abort_on_panic();

    let runtime = tokio::runtime::Runtime::new().expect("the OS can start the runtime's threads");
    let status = match runtime.block_on(commands::run(args)) {
        Ok(status) => status,
        Err(CommandError::StdoutClosed) => ExitStatus::Success,
        Err(CommandError::Message(message)) => {
            terminal::note("error", terminal::BAD, &message);
            ExitStatus::Refused
        }
    };
    // An abandoned compilation may still be running, and the process should not wait for it.
    runtime.shutdown_timeout(Duration::from_millis(200));
    ExitCode::from(status as u8)
}

/// A process that has broken an invariant must not keep owning executions, and a crash is always safe.
fn abort_on_panic() {
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print_panic(panic);
        std::process::abort();
    }));
}
