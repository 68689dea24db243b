//! `loom.state`: keyed values that all the executions of a tenant share.
//!
//! A value that a subject's execution writes is sealed, and is stored with the seal that opens it. So other
//! executions can read the value until that subject is erased.

use async_trait::async_trait;
use loom_engine::{
    Engine, Error,
    storage::{Keys, open_text, seal_text},
    tools::{Denial, InlineOutcome, InlineProvider, InlineStep, Provider, ToolDescription},
};
use loom_journal::{Failure, Json, code};
use loom_manifest::{ToolKind, ToolSpec};
use loom_store::{Change, Condition, VersionedValue, WrappedKey};
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};

use crate::input::{any_schema, invalid, parse, string_schema, text_or_null};

/// A sealed value is stored as `~kSUBJECT WRAPPED_KEY SEALED_TEXT`.
const SEALED: &str = "~k";

pub(crate) struct StateTool;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Input {
    op: Op,
    key: String,
    value: Option<Box<RawValue>>,
    expected_revision: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Op {
    Get,
    Set,
    Delete,
}

fn output(revision: u64, value: Option<Box<RawValue>>) -> Json {
    #[derive(Serialize)]
    struct Output {
        revision: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        value: Option<Box<RawValue>>,
    }

    Json::of(&Output { revision, value })
}

/// How the stored keys of `tenant` begin. A tenant's name holds no `/`, so two tenants never share a key.
fn key_prefix(tenant: Option<&str>) -> String {
    format!("{}/", tenant.unwrap_or_default())
}

impl Provider for StateTool {
    fn handles(&self, kind: &ToolKind) -> bool {
        matches!(kind, ToolKind::State)
    }

    fn describe(&self, _: &ToolSpec) -> Option<ToolDescription> {
        Some(ToolDescription::new(
            "Gets, sets or deletes the value of a key.",
            &["op", "key"],
            json!({"op": {"enum": ["get", "set", "delete"]}, "key": string_schema(), "value": any_schema()}),
        ))
    }
}

#[async_trait]
impl InlineProvider for StateTool {
    async fn run(&self, step: InlineStep<'_>) -> Result<InlineOutcome, Denial> {
        let input: Input = parse(step.input)?;
        step.limits.check_name("the key", &input.key).map_err(invalid)?;
        let key = key_prefix(step.state.id.tenant()) + &input.key;
        let VersionedValue { revision, value } =
            step.storage.retry_store(|| step.storage.store().get_value(&key)).await?;
        if let Some(expected) = input.expected_revision.filter(|expected| *expected != revision) {
            let message = format!("the key {:?} is at revision {revision}, not {expected}", input.key);
            let data = Some(output(revision, None));
            return Err(Failure { data, ..Failure::permanent(code::CONFLICT, message) }.into());
        }
        let value = match input.op {
            Op::Get => {
                return Ok(InlineOutcome::output_only(output(revision, read_value(&step, value).await?)));
            }
            Op::Set => Some(seal_value(&step, text_or_null(input.value))),
            Op::Delete => None,
        };
        let put = Change::PutValue(key.clone(), VersionedValue { revision: revision + 1, value });
        Ok(InlineOutcome::write(output(revision + 1, None), put, Some(Condition::Revision(key, revision))))
    }
}

async fn read_value(step: &InlineStep<'_>, stored: Option<String>) -> Result<Option<Box<RawValue>>, Denial> {
    let text = step.storage.retry_store_errors(|| open_value(step.keys, stored.clone())).await?;
    // A damaged value must not pass for a key that holds nothing.
    let damaged = |_| Denial::Unavailable("the stored value of a key of `loom.state` is damaged".into());
    text.map(RawValue::from_string).transpose().map_err(damaged)
}

fn seal_value(step: &InlineStep<'_>, value: String) -> String {
    let prefix =
        step.wrapped_key.map(|seal| format!("{SEALED}{} {} ", seal.subject, seal.key)).unwrap_or_default();
    prefix + &seal_text(step.key, value)
}

/// Undoes [`seal_value`]. Returns `None` if the value's subject has been erased.
async fn open_value(keys: &Keys, stored: Option<String>) -> Result<Option<String>, Error> {
    let sealed = stored.as_deref().and_then(|text| text.strip_prefix(SEALED));
    let parts = sealed.map(|rest| Vec::from_iter(rest.splitn(3, ' ')));
    let Some([subject, key, text]) = parts.as_deref() else { return Ok(stored) };
    let Some(key) = keys.unseal(&WrappedKey { subject: (*subject).into(), key: (*key).into() }).await? else {
        return Ok(None);
    };
    let opened = open_text(Some(&key), (*text).into());
    opened.map(Some).ok_or_else(|| Error::Locked("the seal of the key's value is broken".into()))
}

/// The keys and values that the executions of the subject with the id `subject` have written.
pub async fn values_of(
    engine: &Engine,
    tenant: Option<&str>,
    subject: &str,
) -> Result<Vec<(String, Json)>, Error> {
    let prefix = key_prefix(tenant);
    let own = format!("{SEALED}{subject} ");
    let mut found = Vec::new();
    for (key, VersionedValue { value, .. }) in engine.store().list_values(&prefix).await? {
        let text = open_value(engine.keys(), value.filter(|text| text.starts_with(&own))).await?;
        if let Some(value) = text.and_then(|text| Json::parse(&text).ok()) {
            found.push((key[prefix.len()..].into(), value));
        }
    }
    Ok(found)
}
