//! Who is asking, and what they may do.
//!
//! A token is `loom_NAME_SECRET`. The store keeps its hash under its name. The secret is 256 random
//! bits, so a fast hash is as good as a slow one.

use std::sync::Arc;

use loom_engine::{By, Sight, SpanId};
use loom_journal::{Json, Millis};
use loom_store::Keyed;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Api, Error, ErrorCode, Result};

const TOKENS: &str = "#token/";
/// These begin the part of an error that names other flows, gates or steps than the one asked for.
const SUGGESTIONS: [&str; 3] = ["; did you mean `", "; choose from `", "; there are none"];
/// These begin the part of an error that tells of an execution's state.
const STATES: [&str; 1] = [", and is "];

/// Something that a token may be allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// Start an execution, and wait for its result.
    Start,
    /// List executions, and read their state, events and surfaces.
    Read,
    /// Answer a gate.
    Answer,
    /// Send a message.
    Send,
    /// Cancel an execution.
    Cancel,
    /// Settle a step in doubt, or retry an execution.
    Resolve,
    /// Scrape `/metrics`.
    Metrics,
    /// All of those, and deploy, pause, back up, erase and manage tokens.
    Operate,
    /// See the fields that schemas mark as sensitive. No other action includes it.
    Reveal,
}

impl std::fmt::Display for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

loom_journal::documents! {
    derive(Default, Deserialize, JsonSchema);

    /// What a token may do.
    #[serde(deny_unknown_fields)]
    Grant {
        /// Its actions.
        actions: Vec<Action>,
        /// The only flows that they apply to, if there are any.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        flows: Vec<String>;
        /// The only tenant that they apply to.
        tenant: String
    }
}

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

    pub(crate) fn may(&self, action: Option<Action>) -> Result<()> {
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

    pub(crate) fn sight(&self) -> Sight {
        if self.grant.actions.contains(&Action::Reveal) { Sight::Revealed } else { Sight::Masked }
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

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Token {
    hash: String,
    pub(crate) grant: Grant,
    pub(crate) created_at: Millis,
}

impl Token {
    fn read(keyed: &Keyed) -> Option<Self> {
        serde_json::from_str(keyed.value.as_deref()?).ok()
    }
}

/// A new token's text.
pub(crate) fn mint(name: &str) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if name.len() > 64
        || !name.starts_with(|c: char| c.is_ascii_alphanumeric())
        || !name.chars().all(is_plain)
    {
        return Err(ErrorCode::Invalid
            .with("a token's name is a letter or digit, then up to 63 of those, `-`, `_` or `.`"));
    }
    Ok(format!("loom_{name}_{}", blake3::Hash::from(rand::random::<[u8; 32]>())))
}

fn name_of(text: &str) -> Option<&str> {
    Some(text.strip_prefix("loom_")?.rsplit_once('_')?.0)
}

impl Api {
    /// The holder of the token `text`, if it is one.
    pub(crate) async fn authenticate(&self, text: &str) -> Result<Option<Caller>> {
        let Some(name) = name_of(text) else { return Ok(None) };
        let token = Token::read(&self.store().keyed(&format!("{TOKENS}{name}")).await?);
        // `Hash` compares in constant time.
        let is_it = |token: &Token| {
            token.hash.parse::<blake3::Hash>().is_ok_and(|it| it == blake3::hash(text.as_bytes()))
        };
        Ok(token.filter(is_it).map(|token| Caller { name: name.into(), grant: token.grant, span: None }))
    }

    pub(crate) async fn tokens(&self) -> Result<Vec<(String, Token)>> {
        let keys = self.store().keys(TOKENS).await?.into_iter();
        Ok(keys.filter_map(|(key, keyed)| Some((key[TOKENS.len()..].into(), Token::read(&keyed)?))).collect())
    }

    /// Stores a token that [`mint`] made.
    pub(crate) async fn add_token(&self, text: &str, grant: Grant) -> Result<()> {
        let name = name_of(text).expect("it was minted");
        let token =
            Token { hash: blake3::hash(text.as_bytes()).to_string(), grant, created_at: self.engine.now() };
        match self.replace_token(name, Some(token)).await? {
            true => Ok(()),
            false => Err(ErrorCode::Conflict
                .with(format!("there is a token `{name}`; revoke it, or choose another name"))),
        }
    }

    /// Adds a token where there is none, or removes one. False if there is nothing of the kind to do.
    pub(crate) async fn replace_token(&self, name: &str, token: Option<Token>) -> Result<bool> {
        let key = format!("{TOKENS}{name}");
        let old = self.store().keyed(&key).await?;
        let new = Keyed { revision: old.revision + 1, value: token.map(|it| Json::of(&it).text().into()) };
        Ok(old.value.is_some() != new.value.is_some() && self.store().swap(&key, new).await?)
    }
}
