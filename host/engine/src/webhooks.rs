//! Running a webhook's verifying tool. It is pure, so it needs no execution and no log.

use std::sync::Arc;

use loom_journal::{ExecutionId, Failure, Json, Outcome, code};
use serde_json::{Map, Value};

use crate::{Engine, Report, SpanId, ToolCall, catalog::Tool, driver::Ticket, manifest::WebhookSpec};

/// Whoever sent the request is waiting.
const TIMEOUT_MS: u64 = 10_000;

impl Engine {
    /// The entry of the webhook `name`, as it is deployed.
    pub fn webhook(&self, name: &str) -> Option<WebhookSpec> {
        self.host.catalog().webhooks.get(name).cloned()
    }

    /// Gives a request to the webhook's tool. An error says why that could not be run to its verdict.
    pub async fn verify(
        &self,
        name: &str,
        hook: &WebhookSpec,
        request: Map<String, Value>,
    ) -> Result<Outcome, String> {
        let (host, catalog) = (&self.host, self.host.catalog());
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
        let ticket = Ticket::new(host, &execution, project, &hook.tool, tool.clone()).await?;
        let key = host.clock.entropy();
        let call = Arc::new(ToolCall {
            execution: format!("webhook:{name}").as_str().into(),
            step: hook.tool.as_str().into(),
            number: 1,
            idempotency_key: key,
            span: SpanId { trace: key.0, span: 1 },
            tool: hook.tool.as_str().into(),
            export: tool.export.clone(),
            spec: tool.spec.clone(),
            limits: project.map_or(catalog.limits, |project| project.entries.limits),
            input: request,
            key: None,
            guards: tool.guards.clone(),
            lease: host.lease(),
            trail: Default::default(),
            host: host.clone(),
        });
        match ticket.report(host, &call, Some(TIMEOUT_MS)).await {
            Report::Output(output) => Ok(Ok(output)),
            Report::Failed(failure) => Ok(Err(failure)),
            Report::BrokeOff(Failure { code, message, .. }) if code == code::TIMEOUT => Err(message),
            Report::Unusable(failure) | Report::BrokeOff(failure) => Ok(Err(failure)),
        }
    }
}

/// Loom chooses the fields of a request, so a tool whose schema allows no others gets only those that it lists.
fn input_for(tool: &Tool, mut request: Map<String, Value>) -> Json {
    let schema = tool.guards[0].schema.as_ref();
    let schema = schema.and_then(|schema| serde_json::from_str::<Value>(schema.text().text()).ok());
    if let Some(schema) = schema.filter(|schema| schema["additionalProperties"] == false) {
        request.retain(|name, _| schema["properties"].get(name).is_some());
    }
    Json::of(&request)
}
