//! The printer's settings, and the output that all topics share.

use std::path::{Path, PathBuf};

use loom_journal::{ExecutionId, Json};
use serde::Serialize;

use crate::{
    args::DEFAULT_DATA_FOLDER,
    exit::CommandResult,
    terminal::{WAITING, escape_line, note, print, print_json, shell_quote},
};

pub struct Printer {
    /// True if results are printed as JSON.
    pub json: bool,
    /// The data folder, for the commands that the printer suggests.
    pub data_folder: PathBuf,
    /// The server, if the command was sent to one.
    pub server_url: Option<String>,
}

impl Printer {
    /// Returns a `loom` command that the user can paste. It uses the same server or data folder as this one.
    ///
    /// `arguments` are quoted here. `options` must already be quoted.
    pub fn command_line(&self, command: &str, arguments: &[&str], options: &str) -> String {
        let mut words = vec!["loom".to_owned()];
        if let Some(url) = &self.server_url {
            words.extend(["--server".into(), shell_quote(url)]);
        } else if self.data_folder != Path::new(DEFAULT_DATA_FOLDER) {
            words.extend(["--data".into(), shell_quote(&self.data_folder.to_string_lossy())]);
        }
        words.push(command.into());

        let quoted_arguments = arguments.iter().map(|argument| shell_quote(argument));
        let options = (!options.is_empty()).then(|| options.to_owned());
        // An argument that looks like an option has to come after `--`.
        if arguments.iter().any(|argument| argument.starts_with('-')) {
            words.extend(options);
            words.push("--".into());
            words.extend(quoted_arguments);
        } else {
            words.extend(quoted_arguments);
            words.extend(options);
        }
        words.join(" ")
    }

    /// Returns the command that runs the work that is due. Returns `None` if a server does that work.
    pub(super) fn recover_command(&self) -> Option<String> {
        self.server_url.is_none().then(|| self.command_line("recover", &[], ""))
    }

    /// Prints `response` if the output is JSON. Otherwise prints `text` as one line.
    pub(super) fn json_or_line(&self, response: &impl Serialize, text: &str) -> CommandResult {
        if self.json { json_line(response) } else { print(&escape_line(text)) }
    }

    /// Prints `response` if the output is JSON. Otherwise prints each of `ids` on a line.
    pub(super) fn json_or_ids(&self, response: &impl Serialize, ids: &[ExecutionId]) -> CommandResult {
        if self.json { json_line(response) } else { ids.iter().try_for_each(|id| print(&escape_line(&id.0))) }
    }
}

/// Prints `value` on one line, even if the raw JSON inside it has line breaks.
pub(super) fn json_line(value: &impl Serialize) -> CommandResult {
    print_json(&Json::of(value).minified())
}

pub(super) fn json_lines(values: &[impl Serialize]) -> CommandResult {
    values.iter().try_for_each(json_line)
}

pub(super) fn warn(warning: &str) {
    note("warning", WAITING, warning);
}
