//! The buttons and the form that a page offers for a gate's answer schema.

use std::{collections::BTreeMap, sync::Arc};

use loom_journal::{Json, excerpt, payload::Gate};
use loom_manifest::{
    Schema,
    view::{MAX_FIELDS, MAX_ROWS},
};
use serde_json::{Map, Value, json, value::RawValue};

use super::{
    input_kind::{Input, InputKind},
    summary::label_of,
};

/// The boolean properties that `Approve` may set to true. For a name such as `rejected`, that label would mislead.
const DECISIONS: [&str; 5] = ["approved", "approve", "accepted", "accept", "ok"];
const APPROVE_OR_REJECT: [&str; 2] = ["Approve", "Reject"];
const YES_OR_NO: [&str; 2] = ["Yes", "No"];
/// An enumeration with more values than this is a list to pick from.
const MAX_BUTTONS: usize = 6;
/// The name of the only field, if the answer is not an object.
const WHOLE_ANSWER: &str = "answer";

/// The components that answer one gate.
pub(super) struct AnswerForm {
    pub(super) components: Vec<Value>,
    pub(super) conversion: Conversion,
}

/// Turns the payload of one of those components into the answer.
#[derive(Default)]
pub(super) struct Conversion {
    /// True if the answer is the value of [`WHOLE_ANSWER`].
    is_wrapped: bool,
    /// The fields that are a choice between two labels, each with the label that means true.
    booleans: Vec<(String, &'static str)>,
    /// The values of the properties that the payload leaves out.
    defaults: Map<String, Value>,
}

impl Conversion {
    pub(super) fn apply(&self, payload: Json) -> Json {
        let is_needed = self.is_wrapped || !self.booleans.is_empty() || !self.defaults.is_empty();
        let members = serde_json::from_str::<BTreeMap<String, Arc<RawValue>>>(payload.text());
        let (true, Ok(mut members)) = (is_needed, members) else { return payload };
        if self.is_wrapped {
            return members.remove(WHOLE_ANSWER).map_or_else(Json::null, Json::from);
        }
        for (name, true_label) in &self.booleans {
            if let Some(label) = members.get_mut(name) {
                *label = Json::of(&(label.get() == Json::of(true_label).text())).raw();
            }
        }
        for (name, value) in &self.defaults {
            members.entry(name.clone()).or_insert_with(|| Json::of(value).raw());
        }
        Json::of(&members)
    }
}

impl AnswerForm {
    /// The error says what keeps a page from answering `gate`.
    pub(super) fn of(gate: &Gate) -> Result<Self, String> {
        let mut builder = Builder { gate: &gate.on, conversion: Conversion::default() };
        let components = match &gate.answer_schema {
            Some(schema) => builder.components(schema)?,
            None => vec![builder.button("Confirm", "success", &Value::Null)],
        };
        Ok(Self { components, conversion: builder.conversion })
    }
}

struct Builder<'a> {
    gate: &'a str,
    conversion: Conversion,
}

impl Builder<'_> {
    fn button(&self, label: &str, tone: &str, payload: &Value) -> Value {
        json!({"type": "button", "label": label, "tone": tone, "gate": self.gate, "payload": {"literal": payload}})
    }

    fn form(&self, submit: &str, fields: Vec<Value>) -> Value {
        json!({"type": "form", "submit": submit, "gate": self.gate, "fields": fields})
    }

    fn components(&mut self, schema: &Json) -> Result<Vec<Value>, String> {
        let root: Value = serde_json::from_str(schema.text()).map_err(|error| error.to_string())?;
        let input = Input::of(&root, &root);
        let row = |buttons: Vec<Value>| vec![json!({"type": "row", "children": buttons})];
        match &input.kind {
            InputKind::Object => self.for_object(input.schema, &root),
            InputKind::Boolean => {
                let [yes, no] = YES_OR_NO;
                Ok(row(vec![
                    self.button(yes, "success", &true.into()),
                    self.button(no, "danger", &false.into()),
                ]))
            }
            InputKind::OneOf(values) if values.len() <= MAX_BUTTONS => {
                let label = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
                Ok(row(values.iter().map(|value| self.button(&label(value), "neutral", value)).collect()))
            }
            InputKind::Other => match Schema::new(schema.clone()).check("null", &Json::null()) {
                Ok(()) => Ok(vec![self.button("Confirm", "success", &Value::Null)]),
                Err(_) => Err("its answer is not a boolean, a number, a string or an object of those".into()),
            },
            InputKind::OneOf(_) | InputKind::Number | InputKind::Text => {
                self.conversion.is_wrapped = true;
                let field = self.field(WHOLE_ANSWER, &Value::Null, &input, true);
                Ok(vec![self.form("Send", Vec::from_iter(field))])
            }
        }
    }

    fn for_object(&mut self, schema: &Value, root: &Value) -> Result<Vec<Value>, String> {
        let no_properties = Map::new();
        let properties = schema["properties"].as_object().unwrap_or(&no_properties);
        let required =
            Vec::from_iter(schema["required"].as_array().into_iter().flatten().flat_map(Value::as_str));
        let too_many = || format!("its answer has more than {MAX_FIELDS} fields");
        if properties.len().max(required.len()) > MAX_ROWS {
            return Err(too_many());
        }
        let cannot_ask =
            |name| format!("its answer needs `{}`, which is no boolean, number or string", excerpt(name));
        if let Some(name) = required.iter().find(|name| !properties.contains_key(**name)) {
            return Err(cannot_ask(name));
        }

        let mut decision = None;
        let mut fields = Vec::new();
        for (name, property) in properties {
            let input = Input::of(property, root);
            let is_required = required.contains(&name.as_str());
            if is_required && input.is_nullable {
                self.conversion.defaults.insert(name.clone(), Value::Null);
            }
            match &input.kind {
                InputKind::Boolean if decision.is_none() && DECISIONS.contains(&name.as_str()) => {
                    decision = Some(name.as_str());
                }
                InputKind::OneOf(values) if is_required && !input.is_nullable && values.len() == 1 => {
                    self.conversion.defaults.insert(name.clone(), values[0].clone());
                }
                _ => match self.field(name, property, &input, is_required) {
                    Some(_) if fields.len() + 1 == MAX_FIELDS => return Err(too_many()),
                    Some(field) => fields.push(field),
                    None if is_required && !input.is_nullable => return Err(cannot_ask(name)),
                    None => {}
                },
            }
        }
        Ok(match decision {
            Some(name) => self.for_decision(name, fields),
            None if fields.is_empty() => vec![self.button("Confirm", "success", &json!({}))],
            None => vec![self.form("Send", fields)],
        })
    }

    /// The controls for an answer that has the boolean `name`, and the further `fields`.
    fn for_decision(&mut self, name: &str, mut fields: Vec<Value>) -> Vec<Value> {
        let [approve, reject] = APPROVE_OR_REJECT;
        let approve_button = self.button(approve, "success", &json!({name: true}));
        match &fields[..] {
            [] => {
                let reject_button = self.button(reject, "danger", &json!({name: false}));
                vec![json!({"type": "row", "children": [approve_button, reject_button]})]
            }
            [reason] if reason["name"] == "reason" && reason["required"] == false => {
                let mut reject_form = self.form(reject, fields);
                reject_form["payload"] = json!({name: false});
                vec![approve_button, reject_form]
            }
            // A form has one button, and Enter in any of its fields presses that. So it must not mean `Approve`.
            _ => {
                self.conversion.booleans.push((name.into(), approve));
                fields.push(json!({"name": name, "label": "Decision", "options": APPROVE_OR_REJECT, "required": true}));
                vec![self.form("Send", fields)]
            }
        }
    }

    /// The form's field for the property `name`, unless a person cannot enter its value.
    fn field(&mut self, name: &str, property: &Value, input: &Input<'_>, is_required: bool) -> Option<Value> {
        let label = property["title"].as_str().map_or_else(|| label_of(name), String::from);
        let mut field = json!({"name": name, "label": label, "required": is_required && !input.is_nullable});
        match &input.kind {
            // A required checkbox would have to be ticked.
            InputKind::Boolean if is_required => {
                self.conversion.booleans.push((name.into(), YES_OR_NO[0]));
                field["options"] = json!(YES_OR_NO);
                return Some(field);
            }
            InputKind::Boolean => field["kind"] = "checkbox".into(),
            InputKind::Number => field["kind"] = "number".into(),
            InputKind::Text => field["kind"] = "text".into(),
            InputKind::OneOf(values) => field["options"] = json!(values),
            InputKind::Object | InputKind::Other => return None,
        }
        let default = property.get("default").or(input.schema.get("default"));
        if let Some(default) = default.filter(|value| !value.is_object() && !value.is_array()) {
            field["value"] = default.clone();
        }
        Some(field)
    }
}
