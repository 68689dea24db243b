//! Running a webhook's verifying tool. It is pure, so it needs no execution and no log.

use loom_journal::{ExecutionId, Failure, Json, Outcome, code};
use loom_manifest::WebhookSpec;
use serde_json::{Map, Value};

use crate::{
    attempt::{CallOrigin, Report},
    catalog::Tool,
    engine::Engine,
    notify::SpanId,
};

/// Whoever sent the request is waiting.
const TIMEOUT_MS: u64 = 10_000;

/// The entry of the webhook `name`, as it is deployed.
pub fn webhook(engine: &Engine, name: &str) -> Option<WebhookSpec> {
    engine.catalog().webhooks.get(name).cloned()
}

/// Gives a request to the webhook's tool. An error says why that could not be run to its verdict.
pub async fn verify_webhook(
    engine: &Engine,
    name: &str,
    hook: &WebhookSpec,
    request: Map<String, Value>,
) -> Result<Outcome, String> {
    let catalog = engine.catalog();
    let project = catalog.projects.iter().find(|project| project.entries.webhooks.contains_key(name));
    let tool =
        project.and_then(|it| it.entries.tools.get(&hook.tool)).filter(|tool| !tool.spec.has_effects());
    let tool =
        tool.ok_or_else(|| format!("the tool `{}` is no longer deployed without effects", hook.tool))?;
    if catalog.pauses.all || catalog.pauses.tools.contains(&hook.tool) {
        return Err(format!("the tool `{}` is paused", hook.tool));
    }
    let request = input_for(tool, request);
    if let Err(failure) = tool.check_input(&request) {
        return Ok(Err(failure));
    }
    // Anybody can send a request, so each webhook has a share of its own, as a tenant does.
    let execution = ExecutionId::within(Some(&format!("#{name}")), "webhook");
    let admitted =
        engine.context().tools.admit(&catalog, project, &execution, &hook.tool, tool.clone()).await?;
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
    let call = admitted.call(origin, request);
    match admitted.run(&call, Some(TIMEOUT_MS)).await {
        Report::Output(output) => Ok(Ok(output)),
        Report::Failed(failure) => Ok(Err(failure)),
        Report::Interrupted(Failure { code, message, .. }) if code == code::TIMEOUT => Err(message),
        Report::Unusable(failure) | Report::Interrupted(failure) => Ok(Err(failure)),
    }
}

/// Loom chooses the fields of a request, so a tool whose schema allows no others gets only those that it lists.
fn input_for(tool: &Tool, mut request: Map<String, Value>) -> Json {
    let schema = tool.guards.input.schema.as_ref();
    let schema = schema.and_then(|schema| serde_json::from_str::<Value>(schema.text().text()).ok());
    if let Some(schema) = schema.filter(|schema| schema["additionalProperties"] == false) {
        request.retain(|name, _| schema["properties"].get(name).is_some());
    }
    Json::of(&request)
}
