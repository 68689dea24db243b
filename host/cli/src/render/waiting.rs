//! Explains what an execution is waiting for, and which command ends the wait.

use loom_api::views::Waiting;
use loom_journal::payload::SuspendReason;

use super::{
    format::{LINE_WIDTH, divergence, preview, timestamp},
    printer::Printer,
};
use crate::terminal::{WAITING, note};

impl Printer {
    pub fn waiting(&self, label: &str, wait: &Waiting) {
        note(label, WAITING, &self.describe_wait(wait));
    }

    pub(super) fn describe_wait(&self, wait: &Waiting) -> String {
        let id = &*wait.execution_id.0;
        let on = &*wait.on;
        let message = wait.message.as_deref().unwrap_or_default();
        let until = match wait.until {
            Some(at) => format!(" until {}", timestamp(at)),
            None => String::new(),
        };
        let then_recover = match self.recover_command() {
            Some(recover) => format!("\nafter that: {recover}"),
            None => String::new(),
        };
        let digest_option = match wait.view_digest {
            Some(digest) if wait.needs_digest.is_some() => format!("--view-digest {digest} "),
            _ => String::new(),
        };
        let resolve =
            |verdict: &str| self.command_line("resolve", &[id, on], &format!("{digest_option}{verdict}"));

        match wait.reason {
            SuspendReason::Gate => {
                let view = match &wait.view {
                    Some(view) => format!("\nit shows: {}", preview(view, LINE_WIDTH)),
                    None => String::new(),
                };
                let gate_id = if on.contains('#') { on.to_string() } else { format!("{on}#0") };
                let resume =
                    self.command_line("resume", &[id, &gate_id], &format!("{digest_option}--payload JSON"));
                format!("{id} waits on the gate `{on}`{until}{view}\nto answer: {resume}")
            }
            SuspendReason::Message => {
                let send = self.command_line("send", &[id, on], "--payload JSON");
                format!("{id} waits for a message on `{on}`\nto send one: {send}")
            }
            SuspendReason::InDoubt => format!(
                "{id} is in doubt: the outcome of the step `{on}` is unknown ({message})\n\
                 find out whether it took effect, then run one of:\n{}\n{}\n{}",
                resolve("--output JSON"),
                resolve("--fail MESSAGE"),
                resolve("--retry"),
            ),
            SuspendReason::Blocked => {
                let details = match (&wait.expected, &wait.actual) {
                    (Some(expected), Some(actual)) => format!("\n{}", divergence(expected, actual)),
                    _ => String::new(),
                };
                let retry = self.command_line("retry", &[id], "");
                format!(
                    "{id} is blocked on {on}: {message}{details}\n\
                     once that is mended: {retry} (--module FILE for new code)"
                )
            }
            SuspendReason::Exhausted => format!(
                "{id} has run out of attempts at the step `{on}` ({message})\nto try again: {}\nto give up: {}",
                self.command_line("retry", &[id], ""),
                resolve("--fail MESSAGE"),
            ),
            SuspendReason::Paused => {
                let unpause = self.command_line("unpause", &[], "");
                format!("{id} is held, as `{on}` is paused\nto go on: {unpause}{then_recover}")
            }
            SuspendReason::Queued => format!("{id} is queued on `{on}`: {message}{until}{then_recover}"),
            SuspendReason::Delayed => format!("{id} is delayed{until}{then_recover}"),
            SuspendReason::Worker => format!(
                "{id} waits at the step `{on}`: {message}\n\
                 to see whether workers are serving its queue: {}",
                self.command_line("queues", &[], ""),
            ),
            SuspendReason::Call => format!(
                "{id} waits at the step `{on}` for the reply to its call\nto see whom it calls: {}",
                self.command_line("logs", &[id], ""),
            ),
            SuspendReason::Request => {
                let handlers = if message.is_empty() { String::new() } else { format!("; {message}") };
                let call = self.command_line("call", &[id, "NAME"], "--payload JSON");
                format!("{id} waits for a request{handlers}\nto make one: {call}")
            }
            SuspendReason::Child => format!("{id} waits for its child `{on}`"),
            SuspendReason::Backoff => format!("{id} waits to try the step `{on}` again{until}{then_recover}"),
            SuspendReason::Timer => format!("{id} sleeps{until}{then_recover}"),
        }
    }
}
