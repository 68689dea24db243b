//! Describing, for an operator, how a flow's code differs from its log.

use loom_journal::{
    Frame, FrameKind, FrameNo, Interaction, State, Work,
    payload::{Ending, Wait},
};
use serde::{Deserialize, Serialize};

use crate::guest::Request;

/// How the description of a flow that continues as new begins.
pub(super) const CONTINUE_AS_NEW: &str = "continue-as-new";

/// The first point at which code departs from a log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Difference {
    /// What the log holds.
    pub expected: String,
    /// What the code did.
    pub actual: String,
}

/// Describes an interaction that the log holds.
pub(super) fn describe_interaction(state: &State, interaction: Interaction) -> String {
    match interaction {
        Interaction::Issue(frame_no) => match &state[frame_no] {
            Frame { work: Work::Abandon(handle), .. } => describe_abandon(*handle),
            frame => describe_call(frame.kind, &frame.id, &frame.target, &frame.excerpt),
        },
        Interaction::HandOver(frame_no) => describe_wait(state, Wait::Frame(frame_no)),
    }
}

/// Describes a call that the code has made, in the same words as [`describe_interaction`].
pub(super) fn describe_request(request: &Request, id: &str) -> String {
    match request {
        Request::Abandon(handle) => describe_abandon(*handle),
        _ => describe_call(request.kind(), id, request.target(), &request.excerpt()),
    }
}

pub(super) fn describe_wait(state: &State, wait: Wait) -> String {
    match wait {
        Wait::Any => "a wait for any open handle".into(),
        Wait::Frame(frame_no) => format!("a wait for {} `{}`", state[frame_no].kind, state[frame_no].id),
    }
}

pub(super) fn describe_ending(ending: &Ending) -> String {
    match ending {
        Ending::Completed(output) => format!("the output {}", output.text()),
        Ending::Continued(input) => format!("{CONTINUE_AS_NEW} with {}", input.text()),
        Ending::Failed(failure) => format!("the failure {failure}"),
    }
}

fn describe_abandon(handle: FrameNo) -> String {
    format!("abandon of handle {handle}")
}

fn describe_call(kind: FrameKind, id: &str, target: &str, input: &str) -> String {
    let mut text = format!("{kind} `{id}`");
    if matches!(kind, FrameKind::Step | FrameKind::Child) {
        text += &format!(" of `{target}`");
    }
    if !input.is_empty() {
        text += &format!(" with {input}");
    }
    text
}
