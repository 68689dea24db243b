//! The output of the commands that start or act on executions.

use loom_api::{
    operations::Affected,
    views::{Delivery, Progress},
};
use loom_journal::ExecutionId;

use super::{
    format::{LINE_WIDTH, failure, preview},
    printer::{Printer, json_line, json_lines},
};
use crate::{
    exit::CommandResult,
    terminal::{BAD, GOOD, QUIET, WAITING, escape_line, note, print, print_json},
};

impl Printer {
    pub fn started(&self, progress: &Progress) -> CommandResult {
        if progress.joined == Some(true) {
            self.joined(&progress.execution_id);
        }
        match &progress.reply {
            Some(reply) if !self.json => {
                if progress.joined != Some(true) {
                    note("started", QUIET, &progress.execution_id.0);
                }
                self.reply(reply)
            }
            _ => self.json_or_line(progress, &progress.execution_id.0),
        }
    }

    pub fn joined(&self, id: &ExecutionId) {
        note("joined", WAITING, &format!("{id} exists already, so nothing new was started"));
    }

    pub fn delivery(&self, delivery: Delivery) {
        match delivery {
            Delivery::Accepted => note("accepted", GOOD, "it is stored"),
            Delivery::Duplicate => note("duplicate", WAITING, "a message with that id was accepted before"),
            Delivery::Delivered => note("delivered", GOOD, "the flow has the answer"),
            Delivery::Queued => {
                note("queued", WAITING, "the flow gets the answer when it waits on that gate")
            }
            Delivery::TooLate => note("too late", BAD, "the gate closed before the answer reached it"),
        }
    }

    /// Prints how an execution ended, or what it is parked on.
    pub fn progress(&self, progress: &Progress) -> CommandResult {
        self.waits_and_failure(progress);
        if self.json {
            return json_line(progress);
        }
        match &progress.output {
            Some(output) => print_json(output.get()),
            None => Ok(()),
        }
    }

    /// Prints the same on stderr, for a command that has started several executions.
    pub fn progress_as_notes(&self, progress: &Progress) {
        self.waits_and_failure(progress);
        if let Some(output) = &progress.output {
            note("completed", GOOD, &format!("{}: {}", progress.execution_id, preview(output, LINE_WIDTH)));
        }
    }

    fn waits_and_failure(&self, progress: &Progress) {
        for wait in &progress.waiting {
            self.waiting("parked", wait);
        }
        if let Some(error) = &progress.error {
            note(progress.status.name(), BAD, &format!("{}: {}", progress.execution_id, failure(error)));
        }
    }

    /// Prints one page of the results of a bulk command.
    pub fn bulk_results(&self, results: &[Affected]) -> CommandResult {
        for refusal in results.iter().flat_map(|result| &result.refusal) {
            note("refused", BAD, refusal);
        }
        if self.json {
            return json_lines(results);
        }
        for result in results.iter().filter(|result| result.refusal.is_none()) {
            let mut line = result.execution.execution_id.to_string();
            for step in &result.steps {
                line += &format!(" {step}");
            }
            print(&escape_line(&line))?;
        }
        Ok(())
    }
}
