//! A client's `action` message, as the operation that presses a button or submits a form.

use loom_api::{ErrorCode, Result, operations::Act};
use loom_journal::{Digest, Sequence, excerpt};
use loom_manifest::view::FieldValues;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::VERSION;
use crate::http::json::parse_json;

/// Starts each key of an action's context that holds a form's field. The field's name follows it.
pub(super) const FIELD_PREFIX: &str = "field:";

#[derive(Deserialize)]
struct Message<'a> {
    version: String,
    #[serde(borrow)]
    action: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    /// The id of the view's button or form.
    name: String,
    surface_id: String,
    timestamp: String,
    context: Context,
}

#[derive(Deserialize)]
struct Context {
    sequence: Sequence,
    digest: Digest,
    #[serde(flatten)]
    fields: FieldValues,
}

/// Parses `body` as an action on the view `name`.
pub(super) fn parse(name: String, execution: String, body: &[u8]) -> Result<Act> {
    let message: Message = parse_json("the A2UI message", body)?;
    if message.version != VERSION {
        let version = excerpt(&message.version);
        return Err(ErrorCode::Invalid.with(format!("Loom speaks A2UI {VERSION}, and not {version:?}")));
    }
    let Some(action) = message.action else {
        return Err(ErrorCode::Invalid.with("this route takes only A2UI's `action` message"));
    };
    let action: Action = parse_json("the action", action.get().as_bytes())?;
    // A2UI gives an action no id. Its surface and its time tell it from every other press of the same button.
    let action_id = Digest::of(&[action.surface_id.as_bytes(), action.timestamp.as_bytes()]).to_string();
    Ok(Act {
        name,
        execution,
        component: action.name,
        sequence: action.context.sequence,
        digest: action.context.digest,
        action_id,
        values: Some(action.context.fields.into_iter().filter_map(field_value).collect()),
        wait: None,
    })
}

/// Converts one entry of a context to a field's name and value. Returns `None` if the entry is not a field.
fn field_value((key, value): (String, Value)) -> Option<(String, Value)> {
    let name = key.strip_prefix(FIELD_PREFIX)?;
    let value = match value {
        // A `ChoicePicker` holds a list, even if only one option can be picked.
        Value::Array(mut picked) if picked.len() <= 1 => picked.pop().unwrap_or_else(|| "".into()),
        // Some renderers store what is typed in a number field as a number.
        Value::Number(number) => number.to_string().into(),
        Value::Null => "".into(),
        value => value,
    };
    Some((name.into(), value))
}
