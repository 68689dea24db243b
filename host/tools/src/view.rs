//! `loom.view`: publishes the layout of a view that has none in the manifest.

use async_trait::async_trait;
use loom_engine::tools::{Denial, InlineOutcome, InlineProvider, InlineStep, Provider, ToolDescription};
use loom_journal::{Json, SURFACE_PATCH, excerpt};
use loom_manifest::{
    ToolKind, ToolSpec, suggest,
    view::{Layout, MAX_COMPONENTS, MAX_DEPTH, ViewSpec, layout_surface},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::input::{invalid, parse};

/// The catalogue, for a model. Not every provider takes a recursive schema, so this is a description.
const CATALOGUE: &str = r#"One component, usually a column. A component is an object with `type` and that type's keys. `?` marks an optional key.
V is a literal, or {"path": "a.b"} for a value in the view's data. All text is shown as it is, with no Markdown or HTML.
- column, row: children: [component]
- text: text: V, style?: heading|body|caption
- badge: text: V, tone?: neutral|info|success|warning|danger
- metric: label: V, value: V, unit?: V
- progress: value: V, max?: V (100), label?: V
- table: rows: V (an array of objects), columns: [{label, field}]
- timeline: items: V (an array of strings, or of {text, at?, tone?})
- stream: text?: V, step?: the name of a step whose live output follows the text
- button: label: V, tone?, gate or request: an action's name, payload?: any JSON
- form: fields: [{name, label, kind?: text|multiline|number|checkbox|choice, options?: [string], required?, value?: V}], submit: V, gate or request: an action's name, payload?: an object
Any component may have visible: V or hidden: V."#;

pub(crate) struct ViewTool;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    name: Option<String>,
    layout: Json,
}

#[derive(Serialize)]
struct Patch<'a> {
    surface: String,
    op: &'a str,
    path: &'a str,
    value: &'a Json,
}

impl Provider for ViewTool {
    fn handles(&self, kind: &ToolKind) -> bool {
        matches!(kind, ToolKind::View)
    }

    fn describe(&self, _: &ToolSpec) -> Option<ToolDescription> {
        let limits = format!("Use at most {MAX_COMPONENTS} components, nested at most {MAX_DEPTH} deep.");
        let properties = json!({
            "name": {"type": "string", "description": "The view to fill. Leave it out if there is only one."},
            "layout": {
                "type": "object",
                "description": format!("{CATALOGUE}\n{limits}"),
                "required": ["type"],
                "properties": {"type": {"type": "string", "enum": Layout::component_types()}},
                "additionalProperties": true,
            },
        });
        let text = "Shows the user a view of text, figures, tables, buttons and forms. It replaces what that view showed.";
        Some(ToolDescription::new(text, &["layout"], properties))
    }
}

#[async_trait]
impl InlineProvider for ViewTool {
    async fn run(&self, step: InlineStep<'_>) -> Result<InlineOutcome, Denial> {
        let input: Input = parse(step.input)?;
        let (name, spec) = find_view(&step, input.name.as_deref()).map_err(invalid)?;
        let layout = spec.composed_layout(&input.layout).map_err(invalid)?;
        layout.check_targets(|target| step.check_target(target)).map_err(invalid)?;
        let value = Json::parse(&input.layout.minified()).expect("it was JSON with its white space");
        let patch = Patch { surface: layout_surface(name), op: "set", path: "", value: &value };
        Ok(InlineOutcome::Emit {
            event_type: SURFACE_PATCH.into(),
            payload: Json::of(&patch),
            output: Json::of(&json!({"published": name})),
        })
    }
}

/// The views whose layouts the calling execution may publish.
fn composable_views<'a>(step: &InlineStep<'a>) -> Vec<(&'a str, &'a ViewSpec)> {
    let views = step.catalog.views.iter().map(|(name, spec)| (name.as_str(), &**spec));
    views.filter(|(_, spec)| spec.layout.is_none() && spec.shows(&step.state.flow)).collect()
}

fn find_view<'a>(step: &InlineStep<'a>, name: Option<&str>) -> Result<(&'a str, &'a ViewSpec), String> {
    let views = composable_views(step);
    let names = || views.iter().map(|(name, _)| name);
    match (name, &views[..]) {
        (_, []) => Err(format!(
            "`{}` has no view to publish; add a [views.NAME] that lists it in `flows` and has no `layout`",
            step.state.flow
        )),
        (None, [only]) => Ok(*only),
        (None, _) => Err(format!("`name` is missing; {}", suggest("", names()))),
        (Some(name), _) => views.iter().find(|(known, _)| *known == name).copied().ok_or_else(|| {
            let name = excerpt(name);
            format!("there is no view `{name}` to publish; {}", suggest(&name, names()))
        }),
    }
}

/// Tells a model which views it can fill, and which actions each of them has.
pub(crate) fn describe_views(step: &InlineStep<'_>) -> String {
    let mut text = String::new();
    for (name, spec) in composable_views(step) {
        text += &match &spec.actions[..] {
            [] => format!(" The view `{name}` has no actions, so it takes no button or form."),
            actions => format!(" The view `{name}` has the actions `{}`.", actions.join("`, `")),
        };
    }
    text
}
