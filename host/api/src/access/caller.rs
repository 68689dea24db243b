//! The identity behind a request, and the checks of its grant.

use std::sync::Arc;

use loom_engine::{By, history::Redaction, notify::SpanId};

use super::grant::{Action, Grant};
use crate::error::{Error, ErrorCode, Result};

/// Each of these begins the part of an error message that suggests other flows, gates or steps.
const SUGGESTION_MARKERS: [&str; 3] = ["; did you mean `", "; choose from `", "; there are none"];
/// This begins the part of an error message that gives an execution's state.
const STATE_MARKER: &str = ", and is ";

/// The person or program that an operation runs for.
#[derive(Clone, Debug)]
pub struct Caller {
    /// The name that the journal records for this caller.
    pub name: Arc<str>,
    /// What the caller may do.
    pub grant: Grant,
    /// The trace span that the request belongs to.
    pub span: Option<SpanId>,
}

impl Caller {
    /// Returns a caller with the action `operate`.
    pub fn operator(name: &str) -> Self {
        Self {
            name: name.into(),
            grant: Grant { actions: vec![Action::Operate], ..Grant::default() },
            span: None,
        }
    }

    /// Adds the action `reveal` if `reveals` is true.
    pub fn revealing(mut self, reveals: bool) -> Self {
        if reveals {
            self.grant.actions.push(Action::Reveal);
        }
        self
    }

    /// True if the grant has `action`. `operate` includes every action but `reveal`.
    pub fn may(&self, action: Action) -> bool {
        let actions = &self.grant.actions;
        actions.contains(&action) || (action != Action::Reveal && actions.contains(&Action::Operate))
    }

    /// Refuses a caller who lacks `action`. Every caller passes if `action` is `None`.
    pub fn require(&self, action: impl Into<Option<Action>>) -> Result<()> {
        match action.into() {
            Some(action) if !self.may(action) => {
                let message = format!("the token `{}` lacks the action `{action}`", self.name);
                Err(ErrorCode::Forbidden.with(message))
            }
            _ => Ok(()),
        }
    }

    /// The tenant that the grant is narrowed to.
    pub fn tenant(&self) -> Option<&str> {
        self.grant.tenant.as_deref()
    }

    /// The caller as the author of an event.
    pub(crate) fn by(&self) -> By {
        Some(self.name.clone())
    }

    /// How much of a log's values the caller may see.
    pub(crate) fn redaction(&self) -> Redaction {
        if self.grant.actions.contains(&Action::Reveal) { Redaction::Revealed } else { Redaction::Masked }
    }

    pub(crate) fn has_flow(&self, flow: &str) -> bool {
        self.grant.flows.is_empty() || self.grant.flows.iter().any(|granted| granted == flow)
    }

    pub(crate) fn require_flow(&self, flow: &str) -> Result<()> {
        if self.has_flow(flow) {
            return Ok(());
        }
        let flows = self.grant.flows.join(", ");
        Err(ErrorCode::Forbidden.with(format!("`{}` is only for the flows {flows}", self.name)))
    }

    pub(crate) fn has_queue(&self, queue: &str) -> bool {
        self.may(Action::Operate) || self.grant.queues.iter().any(|granted| granted == queue)
    }

    /// Returns the tenant that a request acts for: the caller's own, or else the `requested` one.
    /// A caller with a tenant is refused any other.
    pub(crate) fn resolve_tenant(&self, requested: Option<String>) -> Result<Option<String>> {
        let Some(own) = &self.grant.tenant else { return Ok(requested) };
        if requested.is_some_and(|requested| requested != *own) {
            return Err(ErrorCode::Forbidden.with(format!("`{}` is only for the tenant {own}", self.name)));
        }
        Ok(Some(own.clone()))
    }

    /// Removes from an error whatever the caller's grant would not let them look up.
    ///
    /// The engine does not know who is calling. Its messages give the cause first and hints for an operator
    /// after it, so cutting a message short removes the hints.
    pub(crate) fn redact(&self, mut error: Error) -> Error {
        let may_read = self.may(Action::Read);
        let mut markers = Vec::new();
        if self.grant.is_narrowed() || !may_read {
            markers.extend(SUGGESTION_MARKERS);
        }
        if error.code == ErrorCode::Conflict && !may_read {
            markers.push(STATE_MARKER);
        }
        if let Some(cut) = markers.into_iter().filter_map(|marker| error.message.find(marker)).min() {
            error.message.truncate(cut);
        }
        error
    }
}
