//! Mail from commands and other executions to an execution's driver.

use loom_journal::{
    ExecutionId, Fingerprint, FrameNo, Json, Millis, Outcome, Status, Usage,
    payload::{CallingStep, ChildEnd, Verdict},
};
use loom_store::{MailKind, NewMail};
use serde::{Deserialize, Serialize};

/// Who gave a command. It is `None` if the host itself did.
pub type By = Option<loom_journal::Actor>;

/// Mail that the driver acts on, unlike a message, which the flow receives.
///
/// All the executions of a chain share one mailbox. So a notice that names a frame also names the frame's execution.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Notice {
    /// Answers a gate.
    Answer { execution: ExecutionId, frame: FrameNo, payload: Json, by: By },
    /// Gives an operator's verdict on a step that is in doubt or has run out of attempts.
    Verdict { execution: ExecutionId, frame: FrameNo, verdict: Verdict, by: By },
    /// Tells a parent how its child has ended.
    ChildEnded { execution: ExecutionId, frame: FrameNo, status: Status, end: ChildEnd },
    /// Cancels the execution. With `force`, the flow gets no chance to clean up.
    Cancel { reason: String, force: bool, by: By },
    /// Revives a failed or blocked execution, as `loom retry` does.
    Retry { module: Option<Fingerprint>, by: By },
    /// Moves the execution to another module.
    Migrate { module: Fingerprint, by: By },
    /// Says how a worker or another execution has ended an attempt that was dispatched to it.
    AttemptEnded { execution: ExecutionId, frame: FrameNo, attempt: u32, end: Box<AttemptEnd> },
}

/// How a dispatched attempt has ended.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AttemptEnd {
    pub(crate) outcome: Outcome,
    /// True if the host, and not the worker, has ended the attempt.
    pub(crate) is_lost: bool,
    pub(crate) usage: Usage,
}

impl Notice {
    /// The notice that gives the step `caller` the outcome of its call.
    pub(crate) fn reply_to(caller: &CallingStep, outcome: Outcome) -> Self {
        let end = Box::new(AttemptEnd { outcome, is_lost: false, usage: Usage::default() });
        Self::AttemptEnded {
            execution: caller.execution_id.clone(),
            frame: caller.frame,
            attempt: caller.attempt,
            end,
        }
    }

    /// Makes this notice into mail for the chain of `to`. A forced cancellation ignores `kind`.
    pub(crate) fn post(&self, to: ExecutionId, at: Millis, kind: MailKind) -> NewMail {
        let kind = if let Self::Cancel { force: true, .. } = self { MailKind::FinalNotice } else { kind };
        NewMail { to, at, kind, body: serde_json::to_string(self).expect("notices serialise") }
    }
}
