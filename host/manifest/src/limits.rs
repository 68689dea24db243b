//! The `[limits]` table, and the checks against it.
//!
//! Most checks take `what`, a phrase such as "the step's input" that becomes the subject of the error message.
//! An error about a size also gives that size and the limit.

use loom_journal::{Failure, Json, excerpt, syntax::id::RESERVED_CHARS};
use serde::{Deserialize, Serialize};

use crate::{Size, Span};

/// The limits that apply to every flow and tool of a project.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Limits {
    /// The largest size of one input, output, message, answer or event.
    pub payload: Size,
    /// How deep the arrays and objects in such a value may nest.
    pub nesting: usize,
    /// The largest size of an id or a name that a user or a flow chooses.
    pub name: Size,
    /// The most memory that a guest may use, unless its entry sets another limit.
    pub memory: Size,
    /// The longest time that a flow may compute between two syscalls.
    pub cpu: Span,
    /// The longest time that one attempt of a tool may take, unless the tool's entry sets another limit.
    pub attempt: Span,
    /// The most handles that an execution may have open at once.
    pub handles: usize,
    /// The most events that an execution may have.
    pub events: u32,
    /// The most generations of children that an execution may have.
    pub depth: u32,
    /// The largest size of a `.wasm` file.
    pub module: Size,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            payload: Size(32 << 20),
            nesting: 128,
            name: Size(512),
            memory: Size(256 << 20),
            cpu: Span(30_000),
            attempt: Span(300_000),
            handles: 100_000,
            events: 5_000_000,
            depth: 16,
            module: Size(256 << 20),
        }
    }
}

/// `key` is the name of `limit` in the `[limits]` table.
fn check_size(what: &str, bytes: u64, key: &str, limit: Size) -> Result<(), String> {
    if bytes > limit.0 {
        return Err(format!(
            "{what} is {bytes} bytes, over the limit of {} (`limits.{key}`, {limit})",
            limit.0
        ));
    }
    Ok(())
}

impl Limits {
    /// Combines two sets of limits by taking the higher value of each limit.
    pub fn widest(self, other: Self) -> Self {
        Self {
            payload: self.payload.max(other.payload),
            nesting: self.nesting.max(other.nesting),
            name: self.name.max(other.name),
            memory: self.memory.max(other.memory),
            cpu: self.cpu.max(other.cpu),
            attempt: self.attempt.max(other.attempt),
            handles: self.handles.max(other.handles),
            events: self.events.max(other.events),
            depth: self.depth.max(other.depth),
            module: self.module.max(other.module),
        }
    }

    /// Checks the size of a value.
    pub fn check_bytes(&self, what: &str, bytes: u64) -> Result<(), String> {
        check_size(what, bytes, "payload", self.payload)
    }

    /// Checks the size of a `.wasm` file.
    pub fn check_module(&self, what: &str, bytes: u64) -> Result<(), String> {
        check_size(what, bytes, "module", self.module)
    }

    /// Checks the size and the nesting of a value.
    pub fn check_value(&self, what: &str, value: &Json) -> Result<(), String> {
        self.check_bytes(what, value.text().len() as u64)?;
        if let Some(depth) = value.depth_over(self.nesting) {
            return Err(format!(
                "{what} nests {depth} deep, over the limit of {} (`limits.nesting`)",
                self.nesting
            ));
        }
        Ok(())
    }

    /// Checks the size of a failure's text and of its data.
    pub fn check_failure(&self, what: &str, failure: &Failure) -> Result<(), String> {
        self.check_bytes(what, (failure.code.len() + failure.message.len()) as u64)?;
        match &failure.data {
            Some(data) => self.check_value(what, data),
            None => Ok(()),
        }
    }

    /// Checks a name that a user or a flow has chosen.
    pub fn check_name(&self, what: &str, name: &str) -> Result<(), String> {
        check_size(what, name.len() as u64, "name", self.name)?;
        if name.is_empty() {
            Err(format!("{what} is empty"))
        } else if name.contains(char::is_control) {
            Err(format!("{what} {:?} holds a control character", excerpt(name)))
        } else if name.starts_with("__loom") {
            Err(format!("{what} {:?} starts with `__loom`, which is reserved", excerpt(name)))
        } else {
            Ok(())
        }
    }

    /// Checks an event type that compaction is to leave in place.
    pub fn check_kept(&self, event_type: &str) -> Result<(), String> {
        if loom_journal::Body::KERNEL_TYPES.contains(&event_type) {
            return Err(format!(
                "{event_type} is a kernel event, which cannot be kept in place; \
                 the checkpoint records its effect on the state"
            ));
        }
        self.check_name("a kept event type", event_type)
    }

    /// Checks a name that becomes part of an execution's id.
    pub fn check_id(&self, what: &str, id: &str) -> Result<(), String> {
        self.check_name(what, id)?;
        match id.chars().find(|c| RESERVED_CHARS.contains(c)) {
            Some(c) => Err(format!(
                "{what} {:?} holds `{c}`; the characters `#`, `~` and `/` are reserved",
                excerpt(id)
            )),
            None => Ok(()),
        }
    }
}

/// The highest value of `limits.name`. An entry of a PostgreSQL index must have room for two names.
pub const MAX_NAME: Size = Size(1024);

/// Checks a domain event. The result depends on no setting, so a replay gets the same result.
pub fn check_event(event_type: &str, payload: &Json) -> Result<(), String> {
    if event_type == loom_journal::SURFACE_PATCH {
        return loom_journal::Surfaces::check(payload);
    }
    if event_type == loom_journal::SET_ATTRIBUTES {
        return loom_journal::Attributes::default().with(payload).map(drop);
    }
    if loom_journal::Body::KERNEL_TYPES.contains(&event_type) {
        return Err(format!("the event type {event_type} is reserved for the host"));
    }
    let fixed_limits = Limits { name: MAX_NAME, ..Limits::default() };
    fixed_limits.check_name("the event type", event_type)
}
