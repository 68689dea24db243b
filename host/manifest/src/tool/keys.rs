//! Which keys of an entry each kind of tool takes.

use super::{ToolEntry, ToolKind, WorkerSpec};
use crate::{Limits, Span};

pub(super) const ONLY_SQL: &str = "only `loom.sql` takes `connections`";

/// A link must reach no model, because its holder can approve what the model has asked for.
pub(super) fn check_links_key(entry: &ToolEntry) -> Result<(), String> {
    if entry.links && (entry.model.is_some() || entry.mcp.is_some()) {
        return Err("a `model` or an `mcp` server takes no `links`".into());
    }
    Ok(())
}

pub(super) fn check_component_keys(entry: &ToolEntry) -> Result<(), String> {
    if !entry.connections.is_empty() {
        return Err(ONLY_SQL.into());
    }
    if !entry.headers.is_empty() {
        return Err("only a `url` tool takes `headers`".into());
    }
    Ok(())
}

pub(super) fn check_url_keys(entry: &ToolEntry) -> Result<(), String> {
    if !entry.connections.is_empty() {
        return Err(ONLY_SQL.into());
    }
    let has_component_keys = (entry.export.is_some() && entry.mcp.is_none())
        || entry.memory.is_some()
        || !entry.dirs.is_empty()
        || !entry.egress.is_empty()
        || !entry.plain_secrets.is_empty();
    if has_component_keys {
        return Err("a `url` tool takes no `export`, `memory`, `dirs`, `egress` or `plain-secrets`".into());
    }
    Ok(())
}

pub(super) fn check_worker_keys(worker: &WorkerSpec, entry: &ToolEntry) -> Result<(), String> {
    const SHORTEST_HEARTBEAT: Span = Span(100);
    Limits::default().check_name("the `worker` queue's name", &worker.queue)?;
    if worker.heartbeat < SHORTEST_HEARTBEAT {
        return Err(format!("`heartbeat` must be at least {SHORTEST_HEARTBEAT}"));
    }
    if *entry != entry.for_worker(&worker.queue) {
        return Err("a worker runs outside the sandbox, so its tool takes no `module`, `url`, `model`, \
                    `export` or `memory`, and no key for egress, folders or secrets"
            .into());
    }
    Ok(())
}

pub(super) fn check_built_in_keys(kind: &ToolKind, entry: &ToolEntry) -> Result<(), String> {
    // A copy of the entry that has only the keys which this tool takes.
    let mut allowed = ToolEntry {
        description: entry.description.clone(),
        timeout: entry.timeout,
        memory: entry.memory,
        rate: entry.rate.clone(),
        concurrency: entry.concurrency.clone(),
        unmetered: entry.unmetered,
        input_schema: entry.input_schema.clone(),
        output_schema: entry.output_schema.clone(),
        deny_input: entry.deny_input.clone(),
        deny_output: entry.deny_output.clone(),
        ..ToolEntry::default()
    };
    if let ToolKind::Sql(connections) = kind {
        if connections.is_empty() {
            return Err("the tool has no database; add one as [tools.\"loom.sql\".connections.NAME]".into());
        }
        allowed.connections = connections.clone();
        allowed.retry = entry.retry;
        allowed.breaker = entry.breaker;
        allowed.on_exhausted = entry.on_exhausted;
        allowed.idempotent_for = entry.idempotent_for;
    }
    if *entry != allowed {
        return Err("a built-in tool takes only `description`, `timeout`, `memory`, `rate`, `concurrency`, \
            `unmetered`, schemas and deny patterns; `loom.sql` also takes `connections`, `retry`, \
            `breaker`, `on-exhausted` and `idempotent-for`"
            .into());
    }
    let takes_memory = matches!(kind, ToolKind::Sandbox);
    let takes_timeout = matches!(kind, ToolKind::Sandbox | ToolKind::Sql(_));
    if (entry.memory.is_some() && !takes_memory) || (entry.timeout.is_some() && !takes_timeout) {
        return Err("of the built-in tools, only `loom.sandbox` takes `memory`, and only \
            `loom.sandbox` and `loom.sql` take `timeout`"
            .into());
    }
    Ok(())
}
