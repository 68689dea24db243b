//! Filling in a layout's values.
//!
//! Drawing never fails. A value that is missing, or has the wrong type, is drawn as if it were empty.

use std::collections::BTreeMap;

use loom_journal::{Json, Sequence, syntax::pointer::MASKED};
use serde::{
    Deserialize, Serialize,
    de::{IntoDeserializer, value::Error as ValueError},
};
use serde_json::value::RawValue;

use super::{
    MAX_ROWS, MAX_TEXT_BYTES,
    control::{Control, ControlField, Target},
    drawn::{Drawn, DrawnComponent, DrawnField, FieldKind, TimelineItem, Tone},
    layout::{Action, Binding, Column, Component, Field, Kind, Layout, Template},
    node::Node,
};

/// A text keeps this much even when the drawing is full, so that every label can be read.
const MIN_TEXT_BYTES: usize = 200;
/// The size of all the payloads of a drawing together.
const MAX_PAYLOAD_BYTES: usize = 4 << 20;
/// Stands for `$sequence` in a payload until the payload is part of the substance. JSON text cannot contain it.
const SEQUENCE_MARK: &str = "\0";
const DEFAULT_PROGRESS_MAX: f64 = 100.0;

/// A layout with its values filled in.
#[derive(Clone, Debug)]
pub struct Drawing {
    /// What a renderer shows.
    pub root: Drawn,
    /// The buttons and forms that are visible, by their ids.
    pub controls: BTreeMap<String, Control>,
    /// What a user decides by, and what each control would send. An action is stale if this has changed.
    ///
    /// It leaves out progress bars, streams and timelines, which change while a user reads. It also leaves out
    /// whether a control is enabled, which depends on who is looking, and the value of `$sequence`, which every
    /// event changes.
    pub substance: Vec<u8>,
    /// True if the payload of a control binds `$sequence`.
    pub binds_sequence: bool,
}

impl Drawing {
    /// The drawing of a view that has no layout yet.
    pub fn empty() -> Self {
        Self { root: Drawn::empty(), controls: BTreeMap::new(), substance: Vec::new(), binds_sequence: false }
    }
}

impl Layout {
    /// Draws the layout with `data`. `sequence` is the value of `$sequence`. `is_enabled` says whether the viewer
    /// can act on a target now.
    pub fn draw(&self, data: &RawValue, sequence: Sequence, is_enabled: &dyn Fn(&Target) -> bool) -> Drawing {
        let mut painter = Painter {
            data: Node::new(data),
            sequence,
            binds_sequence: false,
            is_enabled,
            text_room: Room(MAX_TEXT_BYTES),
            live_room: Room(MAX_TEXT_BYTES),
            form_room: Room(MAX_TEXT_BYTES),
            payload_room: Room(MAX_PAYLOAD_BYTES),
            controls: BTreeMap::new(),
            substance: Vec::new(),
        };
        let root = painter.component(&self.root).unwrap_or_else(Drawn::empty);
        Drawing {
            root,
            controls: painter.controls,
            substance: painter.substance,
            binds_sequence: painter.binds_sequence,
        }
    }
}

/// The bytes that are left. A small layout can bind one large value many times, so the output needs its own limit.
struct Room(usize);

impl Room {
    fn is_full(&self) -> bool {
        self.0 == 0
    }

    /// Returns the text of `node`, cut short with `…` if there is no room for all of it.
    fn show(&mut self, node: &Node) -> String {
        let text = node.display();
        let kept = &text[..text.floor_char_boundary(self.0.max(MIN_TEXT_BYTES))];
        // Even an empty text costs its quotes and its comma.
        self.0 = self.0.saturating_sub(kept.len() + 3);
        if kept.len() < text.len() { format!("{kept}…") } else { kept.into() }
    }

    /// Returns false, and takes nothing, if `bytes` do not fit.
    fn take(&mut self, bytes: usize) -> bool {
        let fits = bytes <= self.0;
        if fits {
            self.0 -= bytes;
        }
        fits
    }
}

struct Painter<'a> {
    data: Node<'a>,
    sequence: Sequence,
    binds_sequence: bool,
    is_enabled: &'a dyn Fn(&Target) -> bool,
    text_room: Room,
    /// Streams and timelines have their own room, so that their growth cannot change the substance.
    live_room: Room,
    form_room: Room,
    payload_room: Room,
    controls: BTreeMap<String, Control>,
    substance: Vec<u8>,
}

impl<'a> Painter<'a> {
    fn value(&self, binding: &'a Binding) -> Node<'a> {
        match binding {
            Binding::Literal(raw) => Node::new(raw),
            Binding::Path(path) => self.data.at(path),
            // Only a payload can bind it, and `fill` handles that.
            Binding::Sequence => Node::null(),
        }
    }

    fn value_or_null(&self, binding: &'a Option<Binding>) -> Node<'a> {
        binding.as_ref().map_or_else(Node::null, |binding| self.value(binding))
    }

    fn text(&mut self, binding: &'a Binding) -> String {
        self.text_room.show(&self.value(binding))
    }

    fn add_to_substance(&mut self, id: &str, value: &impl Serialize) {
        self.substance.extend(Json::of(&(id, value)).text().bytes());
    }

    fn component(&mut self, component: &'a Component) -> Option<Drawn> {
        let is_visible = component.visible.as_ref().is_none_or(|visible| self.value(visible).is_truthy());
        if !is_visible || self.value_or_null(&component.hidden).is_truthy() {
            return None;
        }
        let id = &component.id;
        let mut drawn = self.kind(id, &component.kind);
        if !matches!(
            component.kind,
            Kind::Column(_)
                | Kind::Row(_)
                | Kind::Progress { .. }
                | Kind::Stream { .. }
                | Kind::Timeline { .. }
        ) {
            self.add_to_substance(id, &drawn);
        }
        if let DrawnComponent::Button { enabled, .. } | DrawnComponent::Form { enabled, .. } = &mut drawn {
            let control = &self.controls[id];
            *enabled = control.fixed.is_ok() && (self.is_enabled)(&control.target);
        }
        Some(Drawn { id: id.clone(), component: drawn })
    }

    fn kind(&mut self, id: &str, kind: &'a Kind) -> DrawnComponent {
        match kind {
            Kind::Column(children) => DrawnComponent::Column { children: self.children(children) },
            Kind::Row(children) => DrawnComponent::Row { children: self.children(children) },
            Kind::Text { text, style } => DrawnComponent::Text { text: self.text(text), style: *style },
            Kind::Badge { text, tone } => {
                DrawnComponent::Badge { text: self.text(text), tone: tone_of(&self.value_or_null(tone)) }
            }
            Kind::Metric { label, value, unit } => DrawnComponent::Metric {
                label: self.text(label),
                value: self.text(value),
                unit: unit.as_ref().map(|unit| self.text(unit)),
            },
            Kind::Progress { label, value, max } => {
                let max = self.value_or_null(max).number().filter(|max| *max > 0.0);
                let max = max.unwrap_or(DEFAULT_PROGRESS_MAX);
                let value = self.value(value).number().unwrap_or(0.0).clamp(0.0, max);
                DrawnComponent::Progress {
                    label: self.live_room.show(&self.value_or_null(label)),
                    value,
                    max,
                }
            }
            Kind::Table { rows, columns } => self.table(&self.value(rows), columns),
            Kind::Timeline { items } => self.timeline(&self.value(items)),
            Kind::Stream { text, step } => DrawnComponent::Stream {
                text: self.live_room.show(&self.value_or_null(text)),
                step: step.clone(),
            },
            Kind::Button { label, tone, action } => {
                self.add_control(id, action, Vec::new());
                let tone = tone_of(&self.value_or_null(tone));
                DrawnComponent::Button { label: self.text(label), tone, enabled: false }
            }
            Kind::Form { fields, submit, action } => {
                let fields: Vec<_> = fields.iter().map(|field| self.field(field)).collect();
                let drawn = fields.iter().map(|field| field.drawn.clone()).collect();
                self.add_control(id, action, fields);
                DrawnComponent::Form { fields: drawn, submit: self.text(submit), enabled: false }
            }
        }
    }

    fn children(&mut self, children: &'a [Component]) -> Vec<Drawn> {
        children.iter().filter_map(|child| self.component(child)).collect()
    }

    fn table(&mut self, list: &Node<'a>, columns: &'a [Column]) -> DrawnComponent {
        let labels = columns.iter().map(|column| self.text(&column.label)).collect();
        let count = list.items().map_or(0, <[_]>::len);
        let mut rows = Vec::new();
        for index in 0..count.min(MAX_ROWS) {
            if self.text_room.is_full() {
                break;
            }
            let row = list.at(&index.to_string());
            rows.push(columns.iter().map(|column| self.text_room.show(&row.at(&column.field))).collect());
        }
        DrawnComponent::Table { columns: labels, omitted: count - rows.len(), rows }
    }

    fn timeline(&mut self, list: &Node<'a>) -> DrawnComponent {
        let count = list.items().map_or(0, <[_]>::len);
        let mut items = Vec::new();
        for index in (0..count).rev().take(MAX_ROWS) {
            if self.live_room.is_full() {
                break;
            }
            let item = list.at(&index.to_string());
            let text = if item.is_scalar() { item.clone() } else { item.at("text") };
            items.push(TimelineItem {
                text: self.live_room.show(&text),
                at: time_of(&item.at("at")),
                tone: tone_of(&item.at("tone")),
            });
        }
        items.reverse();
        DrawnComponent::Timeline { omitted: count - items.len(), items }
    }

    /// A form sends back what it shows. So a value that is masked, or that does not fit, is left out and never cut.
    fn field(&mut self, field: &'a Field) -> ControlField {
        let list = self.value_or_null(&field.options);
        let mut options = Vec::new();
        let mut choices = Vec::new();
        for index in 0..list.items().map_or(0, <[_]>::len).min(MAX_ROWS) {
            let option = list.at(&index.to_string());
            if let Some(text) = self.editable(&option) {
                options.push(text);
                choices.push(option.raw().get().into());
            }
        }
        let initial = self.value_or_null(&field.value);
        let value = match field.kind {
            FieldKind::Checkbox if is_masked(&initial) || initial.is_null() => None,
            FieldKind::Checkbox => Some(initial.is_truthy().to_string()),
            FieldKind::Choice => self.editable(&initial).filter(|text| options.contains(text)),
            _ => self.editable(&initial),
        };
        let drawn = DrawnField {
            name: field.name.clone(),
            label: self.text(&field.label),
            kind: field.kind,
            options: (field.kind == FieldKind::Choice).then_some(options),
            required: field.required,
            value,
        };
        ControlField { drawn, choices }
    }

    fn editable(&mut self, node: &Node) -> Option<String> {
        let is_usable = node.is_scalar() && !node.display().is_empty() && !is_masked(node);
        (is_usable && self.form_room.take(node.raw().get().len())).then(|| node.display().into())
    }

    fn add_control(&mut self, id: &str, action: &'a Action, fields: Vec<ControlField>) {
        let fixed = match &action.payload {
            Some(template) => self.fill(template),
            None if fields.is_empty() => Ok("null".into()),
            None => Ok("{}".into()),
        };
        let mut control = Control { target: action.target.clone(), fixed, fields };
        self.add_to_substance(id, &control);
        if let Ok(json) = &mut control.fixed
            && json.contains(SEQUENCE_MARK)
        {
            *json = json.replace(SEQUENCE_MARK, &self.sequence.0.to_string());
            self.binds_sequence = true;
        }
        self.controls.insert(id.into(), control);
    }

    /// Returns the JSON text of `template`, with [`SEQUENCE_MARK`] for `$sequence`.
    fn fill(&mut self, template: &'a Template) -> Result<String, String> {
        let mut parts = Vec::new();
        match template {
            Template::Value(Binding::Sequence) => Ok(SEQUENCE_MARK.into()),
            Template::Value(binding) => {
                let value = self.value(binding);
                let json = value.raw().get();
                if !self.payload_room.take(json.len()) {
                    return Err(format!("the view's payloads have more than {MAX_PAYLOAD_BYTES} bytes"));
                }
                // The flow would take the mask for the value.
                if let Binding::Path(path) = binding
                    && json.contains(&format!("\"{MASKED}\""))
                {
                    return Err(format!("the payload binds `{path}`, which holds a masked value"));
                }
                Ok(if value.is_scalar() { json } else { value.display() }.into())
            }
            Template::Array(items) => {
                for item in items {
                    parts.push(self.fill(item)?);
                }
                Ok(format!("[{}]", parts.join(",")))
            }
            Template::Object(members) => {
                for (key, member) in members {
                    parts.push(format!("{}:{}", Json::of(key).text(), self.fill(member)?));
                }
                Ok(format!("{{{}}}", parts.join(",")))
            }
        }
    }
}

fn is_masked(node: &Node) -> bool {
    node.string() == Some(MASKED)
}

/// A short string, which is cheap to parse and to quote in an error.
fn word<'n>(node: &'n Node) -> Option<&'n str> {
    node.string().filter(|text| text.len() <= MIN_TEXT_BYTES)
}

fn tone_of(node: &Node) -> Tone {
    let parsed: Result<_, ValueError> = Tone::deserialize(word(node).unwrap_or_default().into_deserializer());
    parsed.unwrap_or_default()
}

/// Reads milliseconds since 1970, or a time such as `2030-01-02T03:04:05Z`.
fn time_of(node: &Node) -> Option<i64> {
    let time = match node.number() {
        Some(millis) => jiff::Timestamp::from_millisecond(millis as i64),
        None => word(node)?.parse(),
    };
    time.ok().map(jiff::Timestamp::as_millisecond)
}
