//! Who is asking, and what they may do.
//!
//! A token is `loom_NAME_SECRET`. The store keeps its hash under its name. The secret is 256 random
//! bits, so a fast hash is as good as a slow one.

use std::sync::Arc;

use loom_engine::{By, history::Redaction, notify::SpanId};

use super::grant::{Action, Grant};
use crate::error::{Error, ErrorCode, Result};

/// These begin the part of an error that names other flows, gates or steps than the one asked for.
const SUGGESTIONS: [&str; 3] = ["; did you mean `", "; choose from `", "; there are none"];
/// These begin the part of an error that tells of an execution's state.
const STATES: [&str; 1] = [", and is "];

/// Whom an operation runs for.
#[derive(Clone, Debug)]
pub struct Caller {
    /// As it is journaled.
    pub name: Arc<str>,
    /// What they may do.
    pub grant: Grant,
    /// The span that their request belongs to.
    pub span: Option<SpanId>,
}

impl Caller {
    /// One who may do anything.
    pub fn operator(name: &str) -> Self {
        Self {
            name: name.into(),
            grant: Grant { actions: vec![Action::Operate], ..Grant::default() },
            span: None,
        }
    }

    /// It, seeing sensitive fields too if `reveals`.
    pub fn revealing(mut self, reveals: bool) -> Self {
        self.grant.actions.extend(reveals.then_some(Action::Reveal));
        self
    }

    pub(crate) fn by(&self) -> By {
        Some(self.name.clone())
    }

    pub fn may(&self, action: Option<Action>) -> Result<()> {
        let has = |action| self.grant.actions.contains(&action);
        match action.filter(|action| !has(*action) && !has(Action::Operate)) {
            Some(action) => {
                Err(ErrorCode::Forbidden
                    .with(format!("the token `{}` lacks the action `{action}`", self.name)))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn may_read(&self) -> bool {
        self.may(Some(Action::Read)).is_ok()
    }

    /// Removes from an error whatever the caller's grant would not let them look up.
    ///
    /// The engine knows no callers. Its messages give the cause first, and then what helps an operator.
    pub(crate) fn redact(&self, mut error: Error) -> Error {
        let is_narrowed = self.grant.tenant.is_some() || !self.grant.flows.is_empty();
        let mut hidden = Vec::new();
        if is_narrowed || !self.may_read() {
            hidden.extend(SUGGESTIONS);
        }
        if error.code == ErrorCode::Conflict && !self.may_read() {
            hidden.extend(STATES);
        }
        if let Some(place) = hidden.into_iter().filter_map(|start| error.message.find(start)).min() {
            error.message.truncate(place);
        }
        error
    }

    pub(crate) fn redaction(&self) -> Redaction {
        if self.grant.actions.contains(&Action::Reveal) { Redaction::Revealed } else { Redaction::Masked }
    }

    pub(crate) fn has_flow(&self, flow: &str) -> bool {
        self.grant.flows.is_empty() || self.grant.flows.iter().any(|it| it == flow)
    }

    pub(crate) fn check_flow(&self, flow: &str) -> Result<()> {
        let refusal = || format!("`{}` is only for the flows {}", self.name, self.grant.flows.join(", "));
        if self.has_flow(flow) { Ok(()) } else { Err(ErrorCode::Forbidden.with(refusal())) }
    }

    /// The tenant that a request is for, which may have named one.
    pub(crate) fn tenant(&self, named: Option<String>) -> Result<Option<String>> {
        match (&self.grant.tenant, named) {
            (Some(own), Some(named)) if *own != named => {
                Err(ErrorCode::Forbidden.with(format!("`{}` is only for the tenant {own}", self.name)))
            }
            (own, named) => Ok(own.clone().or(named)),
        }
    }
}
