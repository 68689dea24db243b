//! `loom.publish`: starts every flow that subscribes to an event, for the same tenant.

use std::sync::Arc;

use async_trait::async_trait;
use loom_engine::tools::{
    Denial, InlineOutcome, InlineProvider, InlineStep, Provider, PublishedEvent, ToolDescription,
};
use loom_journal::Json;
use loom_manifest::{ToolKind, ToolSpec};
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use crate::input::{any_schema, parse, string_schema};

pub(crate) struct PublishTool;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    #[serde(rename = "type")]
    event_type: String,
    payload: Option<Arc<RawValue>>,
    id: Option<String>,
    subject: Option<String>,
}

impl Provider for PublishTool {
    fn handles(&self, kind: &ToolKind) -> bool {
        matches!(kind, ToolKind::Publish)
    }

    fn describe(&self, _: &ToolSpec) -> Option<ToolDescription> {
        Some(ToolDescription::new(
            "Publishes an event, which starts every flow that subscribes to its type.",
            &["type"],
            json!({"type": string_schema(), "payload": any_schema()}),
        ))
    }
}

#[async_trait]
impl InlineProvider for PublishTool {
    async fn run(&self, step: InlineStep<'_>) -> Result<InlineOutcome, Denial> {
        let Input { event_type, payload, id, subject } = parse(step.input)?;
        let own_subject = step.state.start.subject.as_ref().map(|subject| subject.name.to_string());
        Ok(InlineOutcome::Publish(PublishedEvent {
            event_type,
            id: id.unwrap_or_else(|| step.idempotency_key.to_string()),
            payload: payload.map_or_else(Json::null, Into::into),
            tenant: step.state.id.tenant().map(Into::into),
            // The payload is likely to hold the publisher's data, which its subject's erasure must reach.
            subject: subject.or(own_subject),
        }))
    }
}
