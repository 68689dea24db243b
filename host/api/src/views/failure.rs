use loom_journal::{Failure, FailureKind, Json, code, payload::Ending, present};

use super::value::{Value, answers};

answers! {
    /// A failure.
    FailureView {
        /// Stable and machine-readable.
        code: String,
        /// For people.
        message: String,
        /// Whether another attempt could have helped.
        kind: FailureKind;
        /// For programs.
        #[serde(deserialize_with = "present")]
        data: Value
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

/// The output and error of an execution that ended so, or was cancelled for this reason.
pub(crate) fn result(
    ending: Option<Ending>,
    cancelled: Option<String>,
) -> (Option<Value>, Option<FailureView>) {
    match (cancelled, ending) {
        (Some(reason), _) => (None, Some(Failure::permanent(code::CANCELLED, reason).into())),
        (None, Some(Ending::Completed(output))) => (Some(output.raw()), None),
        (None, Some(Ending::Failed(failure))) => (None, Some(failure.into())),
        (None, _) => (None, None),
    }
}
