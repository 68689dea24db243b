//! The output of `call`, `publish` and `task`.

use loom_api::{
    operations::{Publication, Pulse, TaskView},
    views::{Delivery, Reply, ReplyStatus},
};

use super::{
    format::{LINE_WIDTH, failure, preview, timestamp},
    printer::{Printer, json_line, warn},
};
use crate::{
    exit::CommandResult,
    terminal::{BAD, GOOD, WAITING, note, print_json, shell_quote},
};

impl Printer {
    pub fn reply(&self, reply: &Reply) -> CommandResult {
        explain_missing_output(reply);
        match &reply.output {
            _ if self.json => json_line(reply),
            Some(output) => print_json(output.get()),
            None => Ok(()),
        }
    }

    /// Prints a reply on stderr, for a command whose result is something else.
    pub fn reply_as_note(&self, reply: &Reply) {
        explain_missing_output(reply);
        if let Some(output) = &reply.output {
            note("reply", GOOD, &preview(output, LINE_WIDTH));
        }
    }

    pub fn publication(&self, event_type: &str, publication: &Publication) -> CommandResult {
        if publication.executions.is_empty() {
            warn(&format!("no deployed flow has `{event_type}` in its `on`, so nothing was started"));
        } else if publication.delivery == Delivery::Duplicate {
            note(
                "duplicate",
                WAITING,
                "an event with that id was published before, so nothing new was started",
            );
        }
        self.json_or_ids(publication, &publication.executions)
    }

    /// A task is printed as JSON even without `--json`, because a program has to read its handle and its input.
    pub fn task(&self, task: &TaskView) -> CommandResult {
        json_line(task)
    }

    pub fn pulse(&self, pulse: &Pulse) -> CommandResult {
        if pulse.cancelled {
            note("cancelled", BAD, "the flow no longer wants this task; stop its work, and then complete it");
        }
        self.json_or_line(pulse, &format!("kept until {}", timestamp(pulse.expires_at)))
    }
}

fn explain_missing_output(reply: &Reply) {
    let Some(error) = &reply.error else { return };
    match reply.status {
        ReplyStatus::Running => {
            let id = shell_quote(&reply.request_id);
            let text = format!(
                "the handler has not replied yet\nfor its reply, repeat the command with --request-id {id}"
            );
            note("running", WAITING, &text);
        }
        ReplyStatus::Expired => {
            note("expired", WAITING, &format!("{}\nit is safe to ask again", error.message))
        }
        ReplyStatus::Completed | ReplyStatus::Failed => note("failed", BAD, &failure(error)),
    }
}
