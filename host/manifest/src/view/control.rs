//! Building the payload of a button or a form.

use std::{collections::BTreeMap, fmt};

use loom_journal::{Json, excerpt};
use serde::Serialize;
use serde_json::{Value, value::RawValue};

use super::drawn::{DrawnField, FieldKind};
use crate::suggest;

/// What a user has entered in a form, by field. Each value is text, or a boolean for a checkbox.
pub type FieldValues = BTreeMap<String, Value>;

/// What a button or a form acts on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Target {
    /// It answers the oldest open gate with this name.
    Gate(String),
    /// It makes a request of the handler with this name.
    Request(String),
}

impl Target {
    /// The name of the gate or the handler.
    pub fn name(&self) -> &str {
        match self {
            Self::Gate(name) | Self::Request(name) => name,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gate(name) => write!(f, "the gate `{name}`"),
            Self::Request(name) => write!(f, "the request `{name}`"),
        }
    }
}

/// A button or a form that has been drawn.
#[derive(Clone, Debug, Serialize)]
pub struct Control {
    /// What it acts on.
    pub target: Target,
    /// The JSON of the layout's `payload` with its bindings filled in, or why that cannot be sent.
    pub(super) fixed: Result<String, String>,
    /// A button has none.
    pub(super) fields: Vec<ControlField>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct ControlField {
    pub(super) drawn: DrawnField,
    /// The JSON that each of the drawn options stands for.
    pub(super) choices: Vec<String>,
}

impl Control {
    /// Returns what the gate or the handler receives. An error names the field at fault.
    pub fn payload(&self, values: &FieldValues) -> Result<Json, String> {
        let names = || self.fields.iter().map(|field| &field.drawn.name);
        if let Some(unknown) = values.keys().find(|key| !names().any(|name| name == *key)) {
            let unknown = excerpt(unknown);
            return Err(format!("there is no field `{unknown}`; {}", suggest(&unknown, names())));
        }
        let fixed = self.fixed.as_ref()?;
        if self.fields.is_empty() {
            return Json::parse(fixed).map_err(|error| error.to_string());
        }
        let mut members: BTreeMap<String, Box<RawValue>> =
            serde_json::from_str(fixed).map_err(|error| error.to_string())?;
        for field in &self.fields {
            let name = &field.drawn.name;
            let entered = field.read(values.get(name)).map_err(|why| format!("the field `{name}` {why}"))?;
            if let Some(json) = entered {
                members.insert(name.clone(), RawValue::from_string(json).map_err(|error| error.to_string())?);
            }
        }
        Ok(Json::of(&members))
    }
}

impl ControlField {
    /// Returns the field's JSON, or `None` if it is empty. A field that was not sent has the value that it showed.
    fn read(&self, entered: Option<&Value>) -> Result<Option<String>, &'static str> {
        let field = &self.drawn;
        let is_checkbox = field.kind == FieldKind::Checkbox;
        let text = match entered {
            None => field.value.as_deref().unwrap_or_default(),
            Some(Value::String(text)) => text,
            Some(Value::Bool(true)) if is_checkbox => "true",
            Some(Value::Bool(false)) if is_checkbox => "false",
            Some(_) if is_checkbox => return Err("must be true or false"),
            Some(_) => return Err("must be sent as text"),
        };
        let json = match field.kind {
            FieldKind::Checkbox => match text {
                "true" => "true".into(),
                "false" | "" if field.required => return Err("must be ticked"),
                "false" | "" => "false".into(),
                _ => return Err("must be true or false"),
            },
            _ if text.trim().is_empty() => return if field.required { Err("is required") } else { Ok(None) },
            FieldKind::Text if text.contains(['\n', '\r']) => return Err("must be one line"),
            FieldKind::Text | FieldKind::Multiline => Json::of(&text).text().into(),
            FieldKind::Number => json_number(text.trim()).ok_or("must be a number, such as 12 or 0.5")?,
            FieldKind::Choice => {
                let position = field.options.iter().flatten().position(|option| option == text);
                self.choices[position.ok_or("must be one of its options")?].clone()
            }
        };
        Ok(Some(json))
    }
}

/// Converts a number as people type it, such as `+7`, `007` or `.5`, to JSON. No digit is rounded.
fn json_number(typed: &str) -> Option<String> {
    typed.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let sign = if typed.starts_with('-') { "-" } else { "" };
    let digits = typed.trim_start_matches(['-', '+']).trim_start_matches('0');
    let zero = if digits.starts_with(|first: char| first.is_ascii_digit()) { "" } else { "0" };
    let json = format!("{sign}{zero}{}", digits.trim_end_matches('.'));
    Json::parse(&json).is_ok().then_some(json)
}
