//! A view's components, as components of A2UI's basic catalog.
//!
//! A2UI lists components flat, and a parent names its children by id. Lists, and whatever a user can edit, live in a
//! separate data model that components bind to. Each entry of that model has the id of the component that reads it.

use std::collections::BTreeMap;

use loom_manifest::view::{Drawn, DrawnComponent, DrawnField, FieldKind, TextStyle, TimelineItem, Tone};
use serde_json::{Value, json};

use super::{action::FIELD_PREFIX, markdown};

/// The key in the data model of the `sequence` and the `digest` of the frame that is shown.
pub(super) const SEEN: &str = "seen";
/// The number of characters in a progress bar.
const BAR_WIDTH: usize = 10;

/// Everything that a client needs to draw one frame.
#[derive(Default)]
pub(super) struct Scene {
    pub(super) components: BTreeMap<String, Value>,
    /// The top-level entries of the data model.
    pub(super) data: BTreeMap<String, Value>,
    /// The `stream` components, by their key in `data`.
    pub(super) streams: BTreeMap<String, Drawn>,
}

impl Scene {
    /// Adds `drawn` and its descendants, and returns its id.
    pub(super) fn add_view(&mut self, drawn: &Drawn) -> String {
        // An A2UI id must be an identifier. The prefix keeps the view's ids apart from A2UI's `root`.
        let id = format!("view_{}", drawn.id.replace('-', "_"));
        let component = match &drawn.component {
            DrawnComponent::Column { children } => column(self.add_views(children)),
            DrawnComponent::Row { children } => row(self.add_views(children)),
            DrawnComponent::Text { text: words, style } => match style {
                TextStyle::Heading => text(markdown::heading(words)),
                TextStyle::Body => text(markdown::plain(words)),
                TextStyle::Caption => caption(words),
            },
            DrawnComponent::Badge { text: words, tone } => text(markdown::bold(&with_mark(*tone, words))),
            DrawnComponent::Metric { label, value, unit } => {
                let figure = format!("{value} {}", unit.as_deref().unwrap_or_default());
                self.labelled(&id, label, text(markdown::bold(&figure)))
            }
            DrawnComponent::Progress { label, value, max } => {
                self.labelled(&id, label, text(bar(value / max)))
            }
            DrawnComponent::Table { columns, rows, omitted } => self.table(&id, columns, rows, *omitted),
            DrawnComponent::Timeline { items, omitted } => self.timeline(&id, items, *omitted),
            DrawnComponent::Stream { text, step } => {
                self.streams.insert(id.clone(), drawn.clone());
                self.stream(&id, text, step.as_deref())
            }
            DrawnComponent::Button { label, tone, enabled } => {
                let mut button = self.button(&id, &drawn.id, label, *enabled);
                if matches!(tone, Tone::Info | Tone::Success) {
                    button["variant"] = "primary".into();
                }
                button
            }
            DrawnComponent::Form { fields, submit, enabled } => {
                self.form(&id, &drawn.id, fields, submit, *enabled)
            }
        };
        self.add(id, component)
    }

    /// Adds one component, and returns its id.
    pub(super) fn add(&mut self, id: String, mut component: Value) -> String {
        component["id"] = id.as_str().into();
        self.components.insert(id.clone(), component);
        id
    }

    fn add_views(&mut self, children: &[Drawn]) -> Vec<String> {
        children.iter().map(|child| self.add_view(child)).collect()
    }

    fn labelled(&mut self, id: &str, label: &str, figure: Value) -> Value {
        column([self.add(format!("{id}_label"), caption(label)), self.add(format!("{id}_figure"), figure)])
    }

    fn table(&mut self, id: &str, columns: &[String], rows: &[Vec<String>], omitted: usize) -> Value {
        let line = |cells: &[String], style: fn(&str) -> String| json!({"cells": Value::from_iter(cells.iter().map(|cell| json!({"text": style(cell)})))});
        let mut lines = vec![line(columns, markdown::bold)];
        lines.extend(rows.iter().map(|cells| line(cells, markdown::plain)));
        self.data.insert(id.into(), lines.into());

        let mut cell = text(bind("text"));
        // Equal weights line the cells up in columns.
        cell["weight"] = 1.into();
        let cell = self.add(format!("{id}_cell"), cell);
        let line = self.add(format!("{id}_line"), row(for_each("cells", &cell)));
        let mut parts = vec![self.add(format!("{id}_lines"), column(for_each(&format!("/{id}"), &line)))];
        if omitted > 0 {
            parts.push(self.add(format!("{id}_omitted"), caption(&format!("{omitted} more"))));
        }
        column(parts)
    }

    fn timeline(&mut self, id: &str, items: &[TimelineItem], omitted: usize) -> Value {
        let entry = |item: &TimelineItem| {
            let time = item.at.and_then(|at| jiff::Timestamp::from_millisecond(at).ok());
            let time = time.map(|time| time.strftime("%Y-%m-%d %H:%M UTC").to_string()).unwrap_or_default();
            json!({"text": markdown::plain(&with_mark(item.tone, &item.text)), "time": time})
        };
        self.data.insert(id.into(), items.iter().map(entry).collect());

        let mut words = text(bind("text"));
        words["weight"] = 1.into();
        let words = self.add(format!("{id}_text"), words);
        let time = json!({"component": "Text", "variant": "caption", "text": bind("time")});
        let time = self.add(format!("{id}_time"), time);
        let item = self.add(format!("{id}_item"), row([words, time]));
        let mut parts = Vec::new();
        if omitted > 0 {
            parts.push(self.add(format!("{id}_omitted"), caption(&format!("{omitted} earlier"))));
        }
        parts.push(self.add(format!("{id}_items"), column(for_each(&format!("/{id}"), &item))));
        column(parts)
    }

    /// The entry is sent again when `words` or `step` changes, which empties the drafts that the client has.
    fn stream(&mut self, id: &str, words: &str, step: Option<&str>) -> Value {
        self.data.insert(id.into(), json!({"text": markdown::plain(words), "step": step, "drafts": []}));
        let line = self.add(format!("{id}_line"), text(bind("text")));
        let draft = self.add(format!("{id}_draft"), column(for_each("lines", &line)));
        column([
            self.add(format!("{id}_text"), text(bind(&format!("/{id}/text")))),
            self.add(format!("{id}_drafts"), column(for_each(&format!("/{id}/drafts"), &draft))),
        ])
    }

    /// Returns a button whose action is named after `control`, which is the id of the view's button or form.
    fn button(&mut self, id: &str, control: &str, label: &str, enabled: bool) -> Value {
        let context = json!({"sequence": bind(&format!("/{SEEN}/sequence")), "digest": bind(&format!("/{SEEN}/digest"))});
        // A2UI disables a button while one of its checks fails.
        let checks = if enabled { vec![] } else { vec![json!({"condition": call("not", true.into())})] };
        json!({
            "component": "Button",
            "child": self.add(format!("{id}_label"), text(markdown::plain(label))),
            "action": {"event": {"name": control, "context": context}},
            "@checks": checks,
        })
    }

    fn form(&mut self, id: &str, control: &str, fields: &[DrawnField], submit: &str, enabled: bool) -> Value {
        let mut button = self.button(id, control, submit, enabled);
        button["variant"] = "primary".into();
        let mut parts = Vec::new();
        for (position, field) in fields.iter().enumerate() {
            let field_id = format!("{id}_field_{position}");
            let value = bind(&format!("/{field_id}/value"));
            // The entry is sent again only if it changes here. Until then, the client keeps what the user has entered.
            self.data.insert(field_id.clone(), json!({"name": field.name, "value": initial_value(field)}));
            button["action"]["event"]["context"][format!("{FIELD_PREFIX}{}", field.name)] = value.clone();
            if field.required {
                let is_checkbox = field.kind == FieldKind::Checkbox;
                let condition = if is_checkbox { value.clone() } else { call("required", value.clone()) };
                let checks = button["@checks"].as_array_mut().expect("`button` adds the list");
                checks.push(
                    json!({"condition": condition, "message": format!("{} is required.", field.label)}),
                );
            }
            parts.push(self.add(field_id, input(field, value)));
        }
        parts.push(self.add(format!("{id}_submit"), button));
        column(parts)
    }
}

fn input(field: &DrawnField, value: Value) -> Value {
    let mut input = match field.kind {
        FieldKind::Text => json!({"component": "TextField", "variant": "shortText"}),
        FieldKind::Multiline => json!({"component": "TextField", "variant": "longText"}),
        FieldKind::Number => json!({"component": "TextField", "variant": "number"}),
        FieldKind::Checkbox => json!({"component": "CheckBox"}),
        FieldKind::Choice => {
            let options =
                field.options.iter().flatten().map(|option| json!({"label": option, "value": option}));
            json!({"component": "ChoicePicker", "variant": "mutuallyExclusive", "options": Value::from_iter(options)})
        }
    };
    // Only `Text` takes Markdown, so a label needs no escapes.
    input["label"] =
        if field.required { format!("{} (required)", field.label) } else { field.label.clone() }.into();
    input["value"] = value;
    input
}

fn initial_value(field: &DrawnField) -> Value {
    let value = field.value.as_deref();
    match field.kind {
        FieldKind::Checkbox => (value == Some("true")).into(),
        FieldKind::Choice => Value::from_iter(value),
        FieldKind::Text | FieldKind::Multiline | FieldKind::Number => value.unwrap_or_default().into(),
    }
}

/// The basic catalog has no colours, so a sign stands for the tone.
fn with_mark(tone: Tone, words: &str) -> String {
    let mark = match tone {
        Tone::Neutral => "",
        Tone::Info => "● ",
        Tone::Success => "✓ ",
        Tone::Warning => "⚠ ",
        Tone::Danger => "✕ ",
    };
    format!("{mark}{words}")
}

/// The basic catalog has no progress bar, and a user could drag its `Slider`.
fn bar(fraction: f64) -> String {
    let percent = ((fraction * 100.0).round() as usize).min(100);
    let filled = percent * BAR_WIDTH / 100;
    format!("{}{} {percent}%", "█".repeat(filled), "░".repeat(BAR_WIDTH - filled))
}

fn text(markdown: impl Into<Value>) -> Value {
    json!({"component": "Text", "text": markdown.into()})
}

/// Some renderers read a caption as Markdown, and others do not. So a text that needs an escape is sent as a body.
fn caption(words: &str) -> Value {
    let escaped = markdown::plain(words);
    let variant = if escaped == words { "caption" } else { "body" };
    json!({"component": "Text", "text": escaped, "variant": variant})
}

pub(super) fn column(children: impl Into<Value>) -> Value {
    json!({"component": "Column", "children": children.into()})
}

fn row(children: impl Into<Value>) -> Value {
    json!({"component": "Row", "children": children.into()})
}

/// Returns children that repeat the component `template` for each item of the list at `path`.
pub(super) fn for_each(path: &str, template: &str) -> Value {
    json!({"path": path, "componentId": template})
}

/// Returns a binding. A path without a leading slash starts at the item of a list.
fn bind(path: &str) -> Value {
    json!({"@path": path})
}

fn call(function: &str, value: Value) -> Value {
    json!({"@call": function, "args": {"value": value}})
}
