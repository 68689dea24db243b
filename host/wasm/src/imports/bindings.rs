//! The types that wasmtime generates from the WIT, and their conversions.
//!
//! As in the component model, to *lift* a value is to take it from the guest, and to *lower* it is to give it to the guest.

use loom_engine::guest::{Child, Gate, Request, Task, Timer};
use loom_journal::{
    Failure, FailureKind, Json, Outcome, excerpt,
    payload::{Ending, Retry},
};
use wasmtime::{Result, format_err};

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "app",
    imports: {
        "loom:kernel/syscalls.execution-id": trappable,
        "loom:kernel/tool-context": trappable,
        "loom:kernel/http-answers": trappable,
        default: async | trappable,
    },
    exports: { default: async },
});

pub(crate) use self::loom::kernel::types as wit;

/// Parses JSON that a guest has passed. An error traps the guest.
pub(crate) fn parse_json(what: &str, text: &str) -> Result<Json> {
    Json::parse(text).map_err(|error| format_err!("{what} is not JSON ({error}): {:?}", excerpt(text)))
}

pub(crate) fn parse_optional_json(what: &str, text: Option<String>) -> Result<Option<Json>> {
    text.map(|text| parse_json(what, &text)).transpose()
}

impl wit::Task {
    pub(crate) fn lift(self) -> Result<Request> {
        let retry = self.retry.map(|retry| Retry {
            max_attempts: retry.max_attempts,
            backoff_ms: retry.backoff_ms,
            backoff_multiplier: retry.backoff_multiplier,
            max_backoff_ms: retry.max_backoff_ms,
        });
        Ok(Request::Execute(Task {
            id: self.id,
            tool: self.tool,
            input: parse_json("the step's input", &self.input)?,
            retry,
            timeout_ms: self.timeout_ms,
            options: parse_optional_json("`options`", self.options)?,
        }))
    }
}

impl wit::Gate {
    pub(crate) fn lift(self) -> Result<Request> {
        Ok(Request::Suspend(Gate {
            on: self.on,
            timeout_ms: self.timeout_ms,
            correlation_key: self.correlation_key,
            view: parse_optional_json("the gate's view", self.view)?,
            answer_schema: parse_optional_json("the gate's schema", self.answer_schema)?,
            options: parse_optional_json("`options`", self.options)?,
        }))
    }
}

impl wit::Timer {
    pub(crate) fn lift(self) -> Request {
        Request::Sleep(match self {
            Self::AfterMs(span) => Timer::After(span),
            Self::AtMs(time) => Timer::At(time),
        })
    }
}

impl wit::Child {
    pub(crate) fn lift(self) -> Result<Request> {
        Ok(Request::Spawn(Child {
            id: self.id,
            flow: self.flow,
            input: parse_json("the child's input", &self.input)?,
            detached: self.detached,
            grants: self.grants,
            options: parse_optional_json("`options`", self.options)?,
        }))
    }
}

impl wit::Failure {
    pub(crate) fn lift(self) -> Result<Failure> {
        let kind = match self.kind {
            wit::FailureKind::Permanent => FailureKind::Permanent,
            wit::FailureKind::Transient => FailureKind::Transient,
            wit::FailureKind::Unknown => FailureKind::Unknown,
        };
        let data = parse_optional_json("the failure's data", self.data)?;
        Ok(Failure {
            code: self.code,
            message: self.message,
            data,
            kind,
            retry_after_ms: self.retry_after_ms,
        })
    }
}

pub(crate) fn lift_ending(returned: Result<wit::Ending, wit::Failure>) -> Result<Ending> {
    match returned {
        Ok(wit::Ending::Completed(output)) => parse_json("the flow's output", &output).map(Ending::Completed),
        Ok(wit::Ending::Continued(input)) => {
            parse_json("the successor's input", &input).map(Ending::Continued)
        }
        Err(failure) => failure.lift().map(Ending::Failed),
    }
}

pub(crate) fn lower_outcome(outcome: Outcome) -> wit::Outcome {
    outcome.map(|output| output.text().into()).map_err(lower_failure)
}

pub(crate) fn lower_failure(failure: Failure) -> wit::Failure {
    wit::Failure {
        code: failure.code,
        message: failure.message,
        data: failure.data.map(|data| data.text().into()),
        kind: match failure.kind {
            FailureKind::Permanent => wit::FailureKind::Permanent,
            FailureKind::Transient => wit::FailureKind::Transient,
            FailureKind::Unknown => wit::FailureKind::Unknown,
        },
        retry_after_ms: failure.retry_after_ms,
    }
}
