//! Writes results to stdout.

use std::{
    io::{self, IsTerminal, Write},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use super::escape::escape;
use crate::exit::{CommandError, CommandResult};

/// True once a write has found that the reader closed the pipe.
static IS_CLOSED: AtomicBool = AtomicBool::new(false);

/// Prints a line, which may contain styles. The caller must already have escaped any untrusted text in it.
pub fn print(text: &str) -> CommandResult {
    check_write(writeln!(anstream::stdout(), "{text}"))
}

/// Prints JSON. The escapes that a terminal gets do not change its value.
pub fn print_json(text: &str) -> CommandResult {
    print_exactly(text)
}

/// Prints text that a program will read. A pipe or a file gets the exact bytes, and a terminal gets them escaped.
pub fn print_exactly(text: &str) -> CommandResult {
    let text =
        if io::stdout().is_terminal() { escape(text, |c| c.is_ascii_whitespace()) } else { text.into() };
    check_write(writeln!(io::stdout(), "{text}"))
}

/// Prints a piece of streamed text at once, and adds no line break. Fails if stdout is closed.
pub fn print_fragment(text: &str) -> CommandResult {
    let text = escape(text, |c| c == '\n' || c == '\t');
    let mut stdout = io::stdout();
    check_write(write!(stdout, "{text}").and_then(|()| stdout.flush()))?;
    check_stdout_open()
}

/// Fails if an earlier write found stdout closed. A command that only prints calls this to stop early.
pub fn check_stdout_open() -> CommandResult {
    if IS_CLOSED.load(Relaxed) { Err(CommandError::StdoutClosed) } else { Ok(()) }
}

/// A closed pipe is not an error. The command runs to its end, so that its exit code is still correct.
fn check_write(result: io::Result<()>) -> CommandResult {
    match result {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => IS_CLOSED.store(true, Relaxed),
        Err(error) => return Err(format!("cannot write to standard output: {error}").into()),
    }
    Ok(())
}
