//! What a link's page shows for a gate: the view that the manifest declares, or else a generated one.

use std::{collections::BTreeMap, sync::Arc};

use loom_journal::{Json, Sequence, payload::Gate};
use loom_manifest::{
    Size,
    view::{Control, Drawing, FieldValues, Layout, Target, ViewSpec},
};
use serde_json::{Value, json, value::RawValue};

use super::{
    form::{AnswerForm, Conversion},
    summary::{MAX_ENTRIES, entries_of, label_of},
};

/// A drawing cuts its text short at twice this size, and nobody should approve what they cannot see.
const MAX_GENERATED_VIEW: Size = Size(256 << 10);

/// The page of one gate.
pub struct GatePage {
    /// The name of the declared view, if the page has one.
    pub view_name: Option<String>,
    target: Target,
    layout: Layout,
    conversion: Conversion,
}

impl GatePage {
    /// The page of `gate` in an execution of `flow`. The error says why no page can answer the gate.
    pub fn of(views: &BTreeMap<String, Arc<ViewSpec>>, flow: &str, gate: &Gate) -> Result<Self, String> {
        let target = Target::Gate(gate.on.to_string());
        let mut without_control = None;
        for (name, spec) in views {
            if spec.shows(flow)
                && spec.gate.as_deref() == Some(&gate.on)
                && let Some(layout) = spec.declared_layout()?
            {
                if layout.targets().any(|it| *it == target) {
                    let view_name = Some(name.clone());
                    return Ok(Self { view_name, target, layout, conversion: Conversion::default() });
                }
                without_control = Some(name);
            }
        }
        // A generated page would show the data that this view leaves out.
        if let Some(name) = without_control {
            return Err(format!("[views.{name}] shows {target}, and has no button or form that answers it"));
        }
        let cannot_generate = |why| {
            format!(
                "no page can be generated for {target}, because {why}; declare a view with `gate = {:?}`",
                gate.on
            )
        };
        if gate.view.as_ref().is_some_and(|view| view.text().len() as u64 > MAX_GENERATED_VIEW.0) {
            return Err(cannot_generate(format!("its `view` is larger than {MAX_GENERATED_VIEW}")));
        }
        let AnswerForm { components, conversion } = AnswerForm::of(gate).map_err(cannot_generate)?;
        let layout = Layout::parse(&generated_layout(&gate.on, components)).map_err(cannot_generate)?;
        Ok(Self { view_name: None, target, layout, conversion })
    }

    /// Draws the page with the gate's `view`. Only the controls that answer the gate are enabled.
    pub fn draw(&self, view: Option<&Json>, sequence: Sequence) -> Drawing {
        let view = view.map(Json::raw);
        let data = match (&self.view_name, view) {
            (Some(_), Some(view)) => view,
            (None, Some(view)) if view.get() != "null" => Json::of(&entries_of(&view)).raw(),
            _ => RawValue::NULL.to_owned().into(),
        };
        self.layout.draw(&data, sequence, &|target| *target == self.target)
    }

    /// Returns the answer that `control` gives with the `values` that were entered.
    pub fn answer(&self, control: &Control, values: &FieldValues) -> Result<Json, String> {
        if control.target != self.target {
            return Err("a link can only answer its own gate".into());
        }
        control.payload(values).map(|payload| self.conversion.apply(payload))
    }
}

/// A heading, a place for each entry that the view may have, and the controls.
fn generated_layout(gate: &str, controls: Vec<Value>) -> Json {
    let mut children = vec![json!({"type": "text", "style": "heading", "text": label_of(gate)})];
    for index in 0..MAX_ENTRIES {
        let label = json!({"path": format!("{index}.label")});
        let value = json!({"path": format!("{index}.value")});
        children.push(json!({"type": "text", "style": "caption", "text": label, "visible": label}));
        children.push(json!({"type": "text", "text": value, "visible": {"path": index.to_string()}}));
    }
    children.extend(controls);
    Json::of(&json!({"type": "column", "children": children}))
}
