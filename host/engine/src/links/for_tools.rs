//! Adding a link to a tool's input, and keeping it out of all that the tool gives back.

use std::{borrow::Cow, collections::BTreeMap, ops::Range, sync::Arc};

use loom_journal::{Failure, FrameNo, Json, MASKED, Millis, State, Work, payload::Gate};
use loom_manifest::Span;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{Link, LinkTerms, Opening, gate_names::gate_at_step, token::TOOL_PREFIX};
use crate::storage::Notary;

/// The field `link` of a step's input.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct LinkField {
    gate: String,
    #[serde(rename = "for")]
    recipient: Option<String>,
    expires: Option<Span>,
    // A flow that shares the tool's type sends defaults for these. The host replaces them.
    #[serde(rename = "url")]
    _url: Option<IgnoredAny>,
    #[serde(rename = "expiresAt")]
    _expires_at: Option<IgnoredAny>,
}

/// The link that a step asks for. It holds no token, so a worker's task may store it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StepLink {
    opening: Opening,
    terms: LinkTerms,
    asked_at: Millis,
    public_url: Arc<str>,
}

/// What a step's input asks for, once it has been checked against the execution's gates.
pub(crate) struct LinkRequest<'a> {
    pub(crate) gate: &'a Gate,
    opening: Opening,
    terms: LinkTerms,
    asked_at: Millis,
}

impl LinkRequest<'_> {
    /// The gate's frame.
    pub(crate) fn frame(&self) -> FrameNo {
        self.opening.frame
    }

    pub(crate) fn at(self, public_url: Arc<str>) -> StepLink {
        StepLink { opening: self.opening, terms: self.terms, asked_at: self.asked_at, public_url }
    }
}

impl StepLink {
    /// True if a step's `input` asks for a link.
    pub(crate) fn is_asked_for(input: &Json) -> bool {
        matches!(find_field(input.text()), Ok(Some(_)))
    }

    /// Reads the `input` of the step `step`. Returns `None` if the input asks for no link. `gets_links` tells
    /// whether a tool has `links`.
    pub(crate) fn request<'a>(
        state: &'a State,
        step: FrameNo,
        input: &Json,
        gets_links: &dyn Fn(&str) -> bool,
    ) -> Result<Option<LinkRequest<'a>>, String> {
        let Some(range) = find_field(input.text())? else { return Ok(None) };
        let field: LinkField = serde_json::from_str(&input.text()[range]).map_err(|_| {
            // Serde's message may quote a sensitive value.
            "`link` must be like {\"gate\": \"approval\", \"for\": \"ann@example.com\", \"expires\": \"3d\"}, \
             with no other field"
        })?;
        let opening = gate_at_step(state, step, &field.gate, gets_links)?;
        let Work::Gate(gate) = &state[opening.frame].work else { unreachable!("an opening is a gate's") };
        Ok(Some(LinkRequest {
            gate,
            opening,
            terms: LinkTerms::new(gate, field.recipient, field.expires)?,
            asked_at: state[step].issued_at,
        }))
    }

    /// Returns `input` with `url` and `expiresAt` in its field `link`. Every other byte stays as it is.
    pub(crate) fn add_to(&self, input: &Json, notary: &Notary<'_>, now: Millis) -> Json {
        // Every attempt gets the same link, because a mail service refuses a second body under one idempotency key.
        // The exception is a step that has waited for so long that its link would arrive expired.
        let made_at = if self.terms.expiry(self.asked_at) > now { self.asked_at } else { now };
        let link = Link::new(self.opening.clone(), &self.terms, made_at, None);

        let mut text = input.text().to_owned();
        let Ok(Some(range)) = find_field(&text) else { return input.clone() };
        let mut field: BTreeMap<String, Arc<RawValue>> =
            serde_json::from_str(&text[range.clone()]).unwrap_or_default();
        field.insert("url".into(), Json::of(&link.url(notary, &self.public_url)).raw());
        field.insert("expiresAt".into(), Json::of(&link.expires_at).raw());
        text.replace_range(range, Json::of(&field).text());
        Json::parse(&text).expect("one value has replaced another")
    }
}

/// The place of the value of `link` in the JSON text `input`, unless that value is missing or null.
fn find_field(input: &str) -> Result<Option<Range<usize>>, String> {
    #[derive(Deserialize)]
    struct Input<'a> {
        #[serde(borrow)]
        link: Option<&'a RawValue>,
    }
    if !input.trim_start().starts_with('{') {
        return Ok(None);
    }
    let Input { link } = serde_json::from_str(input).map_err(|error| error.to_string())?;
    let Some(link) = link.map(RawValue::get) else { return Ok(None) };
    if !link.starts_with('{') {
        return Err("`link` must be an object, such as {\"gate\": \"approval\"}".into());
    }
    let start = link.as_ptr().addr() - input.as_ptr().addr();
    Ok(Some(start..start + link.len()))
}

/// The tokens in `text` that tools were given. A token that was cut short counts too.
pub(crate) fn tool_tokens_in(text: &str) -> impl Iterator<Item = &str> {
    token_ranges(text).map(|range| &text[range])
}

fn token_ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_past_token = |c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_';
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + text[end..].find(TOOL_PREFIX)?;
        end = text[start..].find(is_past_token).map_or(text.len(), |length| start + length);
        Some(start..end)
    })
}

fn without_tokens(text: &str) -> Cow<'_, str> {
    let mut scrubbed = String::new();
    let mut end = 0;
    for range in token_ranges(text) {
        scrubbed.extend([&text[end..range.start], MASKED]);
        end = range.end;
    }
    if end == 0 { text.into() } else { (scrubbed + &text[end..]).into() }
}

/// Masks each token in `text` that a tool was given.
pub(crate) fn scrub_text(text: &mut String) {
    if let Cow::Owned(scrubbed) = without_tokens(text) {
        *text = scrubbed;
    }
}

/// Like [`scrub_text`], for the strings in `value`.
pub(crate) fn scrub_json(value: &mut Json) {
    if let Cow::Owned(scrubbed) = without_tokens(value.text()) {
        // A token's first letter is in no escape, so the token starts and ends between two characters of a string.
        *value = Json::parse(&scrubbed).expect("only the contents of strings have changed");
    }
}

/// Like [`scrub_text`], for every part of `failure`.
pub(crate) fn scrub_failure(failure: &mut Failure) {
    scrub_text(&mut failure.code);
    scrub_text(&mut failure.message);
    failure.data.iter_mut().for_each(scrub_json);
}
