//! How an execution or a step ended.

use loom_journal::{Failure, FailureKind, Json, State, Status, code, payload::Ending, present};

use super::json::{Value, responses};

responses! {
    /// The failure of an execution or a step.
    FailureView {
        /// A stable, machine-readable code.
        code: String,
        /// A description for people.
        message: String,
        /// Whether another attempt could have helped.
        kind: FailureKind;
        /// Details for programs.
        #[serde(deserialize_with = "present")]
        data: Value
    }
}

impl FailureView {
    /// Keeps only a failure that the application has raised with a code of its own. Any other message may quote
    /// a tool, an address or a stack. Every code of the host and of its tools has a dot, as in `sql.23505`.
    pub(crate) fn for_end_user(self) -> Self {
        if !self.code.contains('.') && self.code != code::UNHANDLED_ERROR {
            return self;
        }
        Self { message: "the request has failed".into(), data: None, ..self }
    }
}

impl From<Failure> for FailureView {
    fn from(failure: Failure) -> Self {
        Self {
            code: failure.code,
            message: failure.message,
            kind: failure.kind,
            data: failure.data.as_ref().map(Json::raw),
        }
    }
}

/// An execution's output or error. It has neither if it is still open, or if it continued as new.
#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) output: Option<Value>,
    pub(crate) error: Option<FailureView>,
}

impl Outcome {
    pub(crate) fn of(state: &State) -> Self {
        match (&state.cancel, &state.ending) {
            (Some(cancel), _) if state.status == Status::Cancelled => {
                Self::cancelled(cancel.request.reason.clone())
            }
            (_, Some(ending)) if state.status.is_terminal() => ending.clone().into(),
            _ => Self::default(),
        }
    }

    pub(crate) fn cancelled(reason: String) -> Self {
        Self { output: None, error: Some(Failure::permanent(code::CANCELLED, reason).into()) }
    }
}

impl From<Ending> for Outcome {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Completed(output) => Self { output: Some(output.raw()), error: None },
            Ending::Failed(failure) => Self { output: None, error: Some(failure.into()) },
            _ => Self::default(),
        }
    }
}
