//! `loom.call`: makes a request of another execution or an entity of the same tenant, and waits for the reply.

use std::sync::Arc;

use async_trait::async_trait;
use loom_engine::tools::{
    Callee, Denial, EntityRef, InlineOutcome, InlineProvider, InlineStep, OutgoingRequest, Prerequisite,
    Provider, ToolDescription,
};
use loom_journal::{ExecutionId, Failure, Json, code, excerpt};
use loom_manifest::{ToolKind, ToolSpec};
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use crate::input::{any_schema, invalid, parse, string_schema};

pub(crate) struct CallTool;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    to: Option<String>,
    entity: Option<String>,
    key: Option<String>,
    name: Arc<str>,
    payload: Option<Arc<RawValue>>,
}

impl Provider for CallTool {
    fn handles(&self, kind: &ToolKind) -> bool {
        matches!(kind, ToolKind::Call)
    }

    fn describe(&self, _: &ToolSpec) -> Option<ToolDescription> {
        let text = string_schema();
        Some(ToolDescription::new(
            "Calls the handler `name` of the execution `to`, or of the `entity` that has `key`.",
            &["name"],
            json!({"to": text, "entity": text, "key": text, "name": text, "payload": any_schema()}),
        ))
    }
}

#[async_trait]
impl InlineProvider for CallTool {
    /// The callee may be a child that the caller has spawned, and that is not in the store yet.
    fn prerequisite(&self) -> Prerequisite {
        Prerequisite::Committed
    }

    async fn run(&self, step: InlineStep<'_>) -> Result<InlineOutcome, Denial> {
        let Input { to, entity, key, name, payload } = parse(step.input)?;
        let tenant = step.state.id.tenant();
        let callee = match (to, entity, key) {
            (Some(to), None, None) => Callee::Execution(ExecutionId::for_tenant(tenant, &to)),
            (None, Some(flow), Some(key)) => {
                Callee::Entity(EntityRef { tenant: tenant.map(Into::into), flow, key })
            }
            _ => return Err(invalid("a call needs either `to`, or both `entity` and `key`").into()),
        };
        let request = OutgoingRequest { callee, name, payload: payload.map_or_else(Json::null, Into::into) };
        if request.chain().tenant() != tenant {
            let message = format!("there is no execution {:?}", excerpt(&request.chain().0));
            return Err(Failure::permanent(code::UNDELIVERABLE, message).into());
        }
        Ok(InlineOutcome::Call(request))
    }
}
