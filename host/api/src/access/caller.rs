//! The identity behind a request, and the checks of its grant.

use std::sync::Arc;

use loom_engine::{By, history::Redaction, notify::SpanId};
use loom_journal::{Actor, Delegation, Digest, ExecutionId, Identity, Millis, excerpt};

use super::{
    grant::{Action, Grant},
    maker::{Credential, Maker},
    scope::Scope,
};
use crate::error::{Error, ErrorCode, Result};

/// Each of these begins the part of an error message that suggests other flows, gates or steps.
const SUGGESTION_MARKERS: [&str; 3] = ["; did you mean `", "; choose from `", "; there are none"];
/// This begins the part of an error message that gives an execution's state.
const STATE_MARKER: &str = ", and is ";

/// The party under which a server counts the bodies of all scoped tokens, apart from those of back ends.
const SCOPED_PARTY: &str = "the group of scoped tokens";

/// The person or program that an operation runs for.
#[derive(Clone, Debug)]
pub struct Caller {
    /// The name that the journal records for this caller.
    pub name: Arc<str>,
    /// What the caller may do.
    pub grant: Grant,
    /// The trace span that the request belongs to.
    pub span: Option<SpanId>,
    /// The caller's own credential, or that of the maker of their scoped token or link.
    pub(super) credential: Credential,
    pub(super) via: Option<Delegation>,
    pub(super) made_for: Option<Arc<str>>,
    pub(super) scope: Option<Arc<Scope>>,
    pub(super) expires_at: Option<Millis>,
}

impl Caller {
    /// Returns a caller who needs no credential, because they have opened the store or are part of the host.
    pub fn new(name: impl Into<Arc<str>>, grant: Grant) -> Self {
        Self {
            name: name.into(),
            grant,
            span: None,
            credential: Credential::Local,
            via: None,
            made_for: None,
            scope: None,
            expires_at: None,
        }
    }

    /// Returns a caller with the action `operate`.
    pub fn operator(name: &str) -> Self {
        Self::new(name, Grant { actions: vec![Action::Operate], ..Grant::default() })
    }

    /// Returns the holder of a JWT that has been verified.
    pub fn from_jwt(issuer: &str, subject: &str, grant: Grant, expires_at: Millis) -> Self {
        Self {
            credential: Credential::Jwt { issuer: issuer.into(), subject: subject.into() },
            expires_at: Some(expires_at),
            ..Self::new(format!("oidc:{subject}"), grant)
        }
    }

    /// Returns the holder of an approval link, who has only the action `answer`. The log records `actor` as
    /// their name. The caller has no scope, so the link's own claims must choose the gate.
    pub fn for_link(actor: &str, maker: &Maker, made_for: Option<&str>) -> Self {
        Self {
            credential: maker.credential.clone(),
            via: Some(Delegation::Link),
            made_for: made_for.map(Arc::from),
            ..Self::new(actor, Grant { actions: vec![Action::Answer], ..Grant::default() })
        }
    }

    /// Adds the action `reveal` if `reveals` is true.
    pub fn revealing(mut self, reveals: bool) -> Self {
        if reveals {
            self.grant.actions.push(Action::Reveal);
        }
        self
    }

    /// True if the grant has `action`, or an action that includes it.
    pub fn may(&self, action: Action) -> bool {
        self.grant.actions.iter().any(|granted| granted.includes(action))
    }

    /// Refuses a caller who lacks `action`. Every caller passes if `action` is `None`.
    pub fn require(&self, action: impl Into<Option<Action>>) -> Result<()> {
        match action.into() {
            Some(action) if !self.may(action) => {
                let holder = if self.is_scoped() {
                    "this scoped token".into()
                } else {
                    format!("the token `{}`", self.name)
                };
                let alternative = if action == Action::Watch { "`read` or " } else { "" };
                Err(ErrorCode::Forbidden.with(format!("{holder} lacks the action {alternative}`{action}`")))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a caller who may not use a route. The route requires `action`, and may take scoped tokens.
    pub fn require_route(&self, action: Option<Action>, takes_scoped: bool) -> Result<()> {
        if self.is_scoped() && !takes_scoped {
            return Err(ErrorCode::Forbidden.with("a scoped token cannot use this route"));
        }
        self.require(action)
    }

    /// True if the caller holds a scoped token.
    pub fn is_scoped(&self) -> bool {
        self.scope.is_some()
    }

    /// True if the caller may use the gate, handler, query or topic `name`.
    pub fn may_name(&self, name: &str) -> bool {
        let only = self.scope().and_then(|scope| scope.only.as_ref());
        only.is_none_or(|names| names.iter().any(|allowed| allowed == name))
    }

    /// Refuses a caller whose scoped token is only for other gates, handlers, queries or topics than `name`.
    pub fn require_name(&self, name: &str) -> Result<()> {
        if self.may_name(name) {
            return Ok(());
        }
        Err(ErrorCode::Forbidden.with(format!("this scoped token is not for {:?}", excerpt(name))))
    }

    /// The maker of any scoped token or link that this caller makes.
    pub fn maker(&self) -> Maker {
        Maker { name: self.name.clone(), credential: self.credential.clone() }
    }

    /// When the caller's scoped token or JWT expires.
    pub fn expires_at(&self) -> Option<Millis> {
        self.expires_at
    }

    /// The chain that the caller's scoped token is for.
    pub fn scoped_chain(&self) -> Option<&ExecutionId> {
        self.scope().map(|scope| &scope.chain)
    }

    /// The party whose share of a server's memory the caller uses. A caller with no party may use all of it.
    pub fn party(&self) -> Option<&str> {
        if self.is_scoped() { Some(SCOPED_PARTY) } else { self.tenant() }
    }

    pub(crate) fn scope(&self) -> Option<&Scope> {
        self.scope.as_deref()
    }

    /// Who the caller's scoped token or link was made for.
    pub fn made_for(&self) -> Option<&str> {
        self.made_for.as_deref()
    }

    /// What tells this caller from others with the same name.
    pub(crate) fn identity(&self) -> Option<Identity> {
        let identity =
            Identity { via: self.via, made_for: self.made_for.clone(), ..self.credential.identity() };
        (identity != Identity::default()).then_some(identity)
    }

    /// Returns the id under which the caller's message or request `id` is stored.
    ///
    /// Each end user has ids of their own. Otherwise they could read the reply to somebody else's request, or
    /// make a back end's message look like a repeat, by guessing its id.
    pub(crate) fn own_id(&self, id: &str) -> String {
        if !self.is_scoped() {
            return id.into();
        }
        format!("scoped:{}", Digest::of(&[self.made_for().unwrap_or(""), id].map(str::as_bytes)))
    }

    /// The tenant that the grant is narrowed to.
    pub fn tenant(&self) -> Option<&str> {
        self.grant.tenant.as_deref()
    }

    /// The caller as the author of an event.
    pub(crate) fn by(&self) -> By {
        Some(Actor { name: self.name.clone(), identity: self.identity().map(Arc::new) })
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
        if self.is_scoped() && error.code == ErrorCode::Damaged {
            tracing::warn!(%error, "a scoped token's request has failed");
            return error.code.with("the server cannot read this execution");
        }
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
