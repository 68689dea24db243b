//! What a link claims, and its token.

use std::sync::Arc;

use loom_journal::{Digest, ExecutionId, FrameNo, Json, Millis, State, Work, payload::Gate};
use loom_manifest::{Span, check_recipient};
use serde::{Deserialize, Serialize};

use super::is_gate_called;
use crate::{clock::after, storage::Notary};

/// How long a link lasts by default, if its gate has no timeout.
const DEFAULT_LIFETIME: Span = Span(7 * 24 * 60 * 60 * 1000);

/// Starts the token of a link that a caller has made.
const CALLER_PREFIX: &str = "loomcl_";
/// Starts the token of a link that a tool was given. The host finds such tokens in text by this prefix.
pub(super) const TOOL_PREFIX: &str = "loomtl_";
/// Ends every token. Mail programs take a final `-` or `_` for punctuation, and leave it out of the link.
const END: char = 'z';

/// One opening of one gate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opening {
    /// The execution that has opened the gate.
    #[serde(rename = "e")]
    pub execution: ExecutionId,
    /// The gate's frame.
    #[serde(rename = "f")]
    pub frame: FrameNo,
    /// The gate's id.
    #[serde(rename = "i")]
    pub gate_id: Arc<str>,
    #[serde(rename = "d")]
    digest: Digest,
    /// The name by which a step has asked for the gate, if it gave no id.
    #[serde(rename = "n", default, skip_serializing_if = "Option::is_none")]
    asked_by_name: Option<String>,
}

impl Opening {
    /// The opening that the gate `frame` of the exact `state` is.
    pub fn of(state: &State, frame: FrameNo) -> Self {
        // A fork copies its gates with their times, and may get the id of a deleted execution. Only its seed is new.
        let mut digest = state.start.seed.derive("link", &state.view_digest(frame).to_string());
        // A failure closes every gate, and `loom retry` opens them again in the same frames.
        if let Some(sequence) = state.revived_at {
            digest = digest.derive("revival", &sequence.to_string());
        }
        let gate_id = state[frame].id.clone();
        Self { execution: state.id.clone(), frame, gate_id, digest, asked_by_name: None }
    }

    /// Notes that a step has asked for the gate by `name`. A later gate with that name then closes the link.
    pub(super) fn asked_by(self, name: &str) -> Self {
        Self { asked_by_name: Some(name.into()), ..self }
    }

    /// The gate, if `state` has this very opening. The gate may have closed.
    pub fn gate_in<'a>(&self, state: &'a State) -> Option<&'a Gate> {
        let Work::Gate(gate) = &state.frame(self.frame)?.work else { return None };
        // The step may have meant the later gate, and this one may be somebody else's.
        let is_ambiguous = self.asked_by_name.as_ref().is_some_and(|name| {
            state.frames[self.frame.0 as usize + 1..].iter().any(|later| is_gate_called(later, name))
        });
        (!is_ambiguous && Self::of(state, self.frame).digest == self.digest).then_some(gate)
    }
}

/// Who a link is for, and how long it lasts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkTerms {
    recipient: Option<String>,
    lifetime: Option<Span>,
    gate_deadline: Option<Millis>,
}

impl LinkTerms {
    /// Checks what a caller or a flow has asked for. The error quotes neither value.
    pub fn new(gate: &Gate, recipient: Option<String>, lifetime: Option<Span>) -> Result<Self, String> {
        recipient.as_deref().map_or(Ok(()), check_recipient)?;
        if lifetime == Some(Span(0)) {
            return Err("`expires` must be longer than zero".into());
        }
        Ok(Self { recipient, lifetime, gate_deadline: gate.deadline })
    }

    /// When a link that is made at `time` expires.
    pub(super) fn expiry(&self, time: Millis) -> Millis {
        match (self.lifetime, self.gate_deadline) {
            (Some(lifetime), Some(deadline)) => after(time, lifetime.0).min(deadline),
            (Some(lifetime), None) => after(time, lifetime.0),
            (None, Some(deadline)) => deadline,
            (None, None) => after(time, DEFAULT_LIFETIME.0),
        }
    }
}

/// The claims of a link. Their serialised names are short, because they are part of the URL.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    /// What the link answers.
    #[serde(rename = "o")]
    pub opening: Opening,
    /// Who the link is for.
    #[serde(rename = "r", default, skip_serializing_if = "Option::is_none")]
    pub recipient: Option<String>,
    /// From this time on, the link does nothing.
    #[serde(rename = "x")]
    pub expires_at: Millis,
    /// The caller who made the link, in the API's own form. A link that a tool was given has none.
    #[serde(rename = "m", default, skip_serializing_if = "Option::is_none")]
    pub maker: Option<Json>,
}

impl Link {
    /// A link that is made at `time`.
    pub fn new(opening: Opening, terms: &LinkTerms, time: Millis, maker: Option<Json>) -> Self {
        Self { opening, recipient: terms.recipient.clone(), expires_at: terms.expiry(time), maker }
    }

    /// The link's URL on the server at `public_url`. The same claims always give the same URL.
    pub fn url(&self, notary: &Notary<'_>, public_url: &str) -> String {
        let prefix = if self.maker.is_some() { CALLER_PREFIX } else { TOOL_PREFIX };
        format!("{public_url}/links/{prefix}{}{END}", notary.issue(prefix, self))
    }

    /// The claims of `token`, which is the last segment of a link's URL. This does not check the expiry.
    pub fn from_token(notary: &Notary<'_>, token: &str) -> Option<Self> {
        let token = token.strip_suffix(END)?;
        [CALLER_PREFIX, TOOL_PREFIX]
            .into_iter()
            .find_map(|prefix| notary.check(prefix, token.strip_prefix(prefix)?))
    }
}
