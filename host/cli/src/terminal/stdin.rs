//! Reads the lines that a person types.

use std::io::{self, IsTerminal};

use crate::exit::CommandResult;

/// Returns the next line that is not blank, trimmed. Returns `None` at the end of the input.
///
/// If stdin is a terminal, `prompt` is printed on stderr before each line.
pub async fn prompt_line(prompt: &'static str) -> CommandResult<Option<String>> {
    let read_line = move || {
        if io::stdin().is_terminal() {
            eprint!("{prompt}");
        }
        io::stdin().lines().next()
    };
    while let Some(line) = tokio::task::spawn_blocking(read_line).await.expect("a panic aborts the process") {
        let line = line.map_err(|error| format!("cannot read standard input: {error}"))?;
        let line = line.trim_start_matches('\u{feff}').trim();
        if !line.is_empty() {
            return Ok(Some(line.into()));
        }
    }
    Ok(None)
}
