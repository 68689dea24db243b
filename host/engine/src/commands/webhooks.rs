//! Running the tool that verifies a webhook's requests. The tool is pure, so it needs no execution and no log.

use loom_journal::{Failure, Json, Outcome, code};
use loom_manifest::WebhookSpec;
use serde_json::{Map, Value};

use crate::{
    attempt::{CallOrigin, Report},
    capacity::Parties,
    catalog::Tool,
    engine::Engine,
    notify::SpanId,
    tools::Requester,
};

/// The time limit of the tool. It is short, because the sender of the request is waiting.
const TIMEOUT_MS: u64 = 10_000;

/// The entry of the deployed webhook `name`.
pub fn webhook(engine: &Engine, name: &str) -> Option<WebhookSpec> {
    engine.catalog().webhooks.get(name).cloned()
}

/// Runs the tool of the webhook `name` on an HTTP request, and returns the tool's outcome.
///
/// An `Err` means that the tool gave no outcome, for example because it is paused or has timed out.
pub async fn verify_webhook(
    engine: &Engine,
    name: &str,
    hook: &WebhookSpec,
    request: Map<String, Value>,
) -> Result<Outcome, String> {
    let catalog = engine.catalog();
    let project = catalog.projects.iter().find(|project| project.entries.webhooks.contains_key(name));
    // The caller may have read `hook` from an earlier deployment.
    let tool = match project.and_then(|project| project.entries.tools.get(&hook.tool)) {
        Some(tool) if !tool.spec.has_effects() => tool,
        _ => return Err(format!("the tool `{}` has been removed, or is no longer pure", hook.tool)),
    };
    if catalog.pauses.all || catalog.pauses.tools.contains(&hook.tool) {
        return Err(format!("the tool `{}` is paused", hook.tool));
    }
    let input = tool_input(tool, request);
    if let Err(failure) = tool.check_input(&input) {
        return Ok(Err(failure));
    }
    // Anybody can send a request, so each webhook gets its own share of the node, as if it were a tenant.
    let requester = Requester { parties: Parties::of_flow(Some(&format!("#{name}")), ""), head_start: 0 };
    let admitted = engine.context().tools.admit(project, requester, &hook.tool, tool.clone()).await?;
    let idempotency_key = engine.clock().entropy();
    let origin = CallOrigin {
        execution: format!("webhook:{name}").as_str().into(),
        step: hook.tool.as_str().into(),
        number: 1,
        idempotency_key,
        span: SpanId { trace: idempotency_key.0, span: 1 },
        tool: hook.tool.as_str().into(),
        limits: project.map_or(catalog.limits, |project| project.entries.limits),
        key: None,
        lease: engine.storage().lease(),
        driver: None,
    };
    let call = admitted.call(origin, input);
    match admitted.run(&call, Some(TIMEOUT_MS)).await {
        Report::Output(output) => Ok(Ok(output)),
        Report::Failed(failure) => Ok(Err(failure)),
        Report::Interrupted(Failure { code, message, .. }) if code == code::TIMEOUT => Err(message),
        Report::Unusable(failure) | Report::Interrupted(failure) => Ok(Err(failure)),
    }
}

/// Turns a request into the tool's input.
///
/// Loom chooses which fields a request has, and the tool's source does not. So if the tool's schema forbids
/// additional properties, this drops the fields that the schema does not list.
fn tool_input(tool: &Tool, mut request: Map<String, Value>) -> Json {
    let schema = tool.guards.input.schema.as_ref();
    let schema = schema.and_then(|schema| serde_json::from_str::<Value>(schema.text().text()).ok());
    if let Some(schema) = schema
        && schema["additionalProperties"] == false
    {
        request.retain(|name, _| schema["properties"].get(name).is_some());
    }
    Json::of(&request)
}
