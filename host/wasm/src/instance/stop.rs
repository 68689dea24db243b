//! Turns the error that stopped a guest into a reason that its author can act on.

use std::fmt::Write;

use loom_engine::{
    attempt::{Report, ToolCall},
    guest::Exit,
};
use loom_journal::{Failure, FailureKind, code};
use wasmtime::{Error, OutOfMemory, Trap, WasmBacktrace};

use super::{
    InstanceState, Purpose,
    limits::{Exhausted, Starved},
};

/// Why a guest was stopped.
pub(crate) enum StopReason {
    /// The store could not be made, for example because a folder could not be opened.
    NotStarted(String),
    /// The guest ran out of memory, stack or CPU.
    Exhausted(String),
    /// The guest panicked, or misused an import.
    Trapped(String),
    /// The guest accessed memory out of bounds. That also happens when it overflows a stack in its own memory.
    OutOfBounds(String),
    /// The host ran short of something, through no fault of the guest.
    Starved(String),
}

impl StopReason {
    pub(crate) fn into_message(self) -> String {
        let (Self::NotStarted(why)
        | Self::Exhausted(why)
        | Self::Trapped(why)
        | Self::OutOfBounds(why)
        | Self::Starved(why)) = self;
        why
    }

    /// What the reason means for a flow.
    pub(crate) fn into_exit(self) -> Exit {
        match self {
            Self::NotStarted(why) | Self::Exhausted(why) => Exit::OverLimit(why),
            Self::Trapped(why) | Self::OutOfBounds(why) => Exit::Trapped(why),
            Self::Starved(why) => Exit::Shortage(why),
        }
    }

    /// What the reason means for an attempt at a tool.
    pub(crate) fn into_report(self, call: &ToolCall) -> Report {
        match self {
            Self::NotStarted(why) => {
                Report::Interrupted(Failure::new(FailureKind::Transient, code::INVALID, why))
            }
            Self::Exhausted(why) => Report::Interrupted(Failure::permanent(code::LIMIT, why)),
            Self::Trapped(why) | Self::OutOfBounds(why) => {
                Report::Interrupted(Failure::permanent(code::TRAP, why))
            }
            Self::Starved(why) => call.report_shortage(&why),
        }
    }
}

impl InstanceState {
    pub(crate) fn explain(&self, error: &Error) -> StopReason {
        if let Some(Exhausted(why)) = error.downcast_ref() {
            return StopReason::Exhausted(why.clone());
        }
        if let Some(Starved(why)) = error.downcast_ref() {
            return StopReason::Starved(why.clone());
        }
        if error.is::<OutOfMemory>() {
            return StopReason::Starved(error.root_cause().to_string());
        }
        let trap = error.downcast_ref::<Trap>();
        // A top level may have read secrets, and nothing here could scrub them from what it printed.
        let has_secrets =
            matches!(&self.purpose, Purpose::TopLevel(top_level) if top_level.lock().has_variables());
        let stderr = if has_secrets { String::new() } else { self.output.stderr_tail() };
        let mut message = match trap {
            Some(Trap::StackOverflow) => return StopReason::Exhausted("it ran out of stack".into()),
            // Most languages end a panic with this trap, after they have printed the panic's message.
            Some(Trap::UnreachableCodeReached) if !stderr.is_empty() => stderr,
            _ if self.no_network_table.is_some() => {
                "a flow cannot reach the network, as a replay would do so again; make the request in a tool"
                    .into()
            }
            _ => format!("{}\n{stderr}", error.root_cause()).trim_end().into(),
        };
        // If a script has printed its own stack trace, the interpreter's frames would only bury it.
        let has_trace =
            message.contains("\n    at ") || message.contains("Traceback (most recent call last)");
        if !has_trace && let Some(backtrace) = error.downcast_ref::<WasmBacktrace>() {
            append_backtrace(&mut message, backtrace);
        }
        if let Purpose::Tool(attempt) = &self.purpose {
            message = attempt.secrets().scrub(message);
        }
        match trap {
            Some(Trap::MemoryOutOfBounds) => StopReason::OutOfBounds(message),
            _ => StopReason::Trapped(message),
        }
    }
}

fn append_backtrace(message: &mut String, backtrace: &WasmBacktrace) {
    for frame in backtrace.frames() {
        let _ = match frame.func_name() {
            Some(name) => write!(message, "\n    at {:#}", rustc_demangle::demangle(name)),
            None => write!(message, "\n    at function {}", frame.func_index()),
        };
    }
}
