//! Expanding a tool that has a `model` into a tool of the embedded component.

use super::Tools;
use crate::{AGENTS_MODULE, FlowSpec, RetrySpec, SecretSpec, Span, ToolEntry};

/// If the entry has a `model`, fills in its component, its egress, its secret and its retry policy.
pub(super) fn expand(entry: &mut ToolEntry) -> Result<(), String> {
    let Some(model) = &mut entry.model else { return Ok(()) };
    let has_own_code =
        entry.module.is_some() || entry.export.is_some() || entry.url.is_some() || entry.mcp.is_some();
    let has_other_grants = !entry.egress.is_empty()
        || !entry.dirs.is_empty()
        || !entry.plain_secrets.is_empty()
        || entry.secrets.len() > 1;
    if has_own_code || has_other_grants {
        return Err(
            "a model reaches only its `model.url`, and has at most one item in `secrets`; it takes no `module`, \
            `export`, `url`, `mcp`, `egress`, `dirs` or `plain-secrets`"
                .into(),
        );
    }

    let defaults = model.provider.defaults();
    // The provider's key is sent to another server only if the entry lists that key.
    if model.url.is_none() && entry.secrets.is_empty() {
        entry.secrets.push(SecretSpec::Name(defaults.secret.into()));
    }
    let url = model.url.as_deref().unwrap_or(defaults.url).trim_end_matches('/').to_owned();
    let Some(origin) = origin_of(&url) else {
        return Err(format!(
            "`model.url` must be the API's base URL, such as {}, with no query",
            defaults.url
        ));
    };
    model.url = Some(url);
    entry.egress.push(origin);
    entry.module = Some(AGENTS_MODULE.into());
    entry.export = Some(defaults.export.into());

    // Asking a model twice costs money, but has no other effect.
    entry.idempotent = entry.idempotent.or(Some(true));
    // After a cancellation nobody reads the answer, so the call does not need to finish.
    entry.interruptible = true;
    if entry.retry == RetrySpec::default() {
        entry.retry = RetrySpec { max_attempts: 6, backoff: Span(1000), ..entry.retry };
    }
    Ok(())
}

/// The scheme, host and port of `url`. Returns `None` if the URL has no scheme, or has a query, a fragment or a `*`.
fn origin_of(url: &str) -> Option<String> {
    if url.contains(['?', '#', '*']) {
        return None;
    }
    let (scheme, rest) = url.split_once("://")?;
    let authority = rest.split('/').next().unwrap_or_default();
    Some(format!("{scheme}://{authority}"))
}

/// Checks that every model which `flow` may call has a price. A limit on cost cannot count a model that has none.
pub(super) fn require_prices(flow: &FlowSpec, tools: &Tools) -> Result<(), String> {
    for name in &flow.tools {
        let model = tools.get(name).and_then(|tool| tool.model.as_ref());
        if model.is_some_and(|model| model.price.is_none()) {
            return Err(format!(
                "no limit on cost could stop `{name}`, because its `model` has no price; give the price of a \
                 million tokens, as in `price = {{ input = 3, output = 15 }}`"
            ));
        }
    }
    Ok(())
}
