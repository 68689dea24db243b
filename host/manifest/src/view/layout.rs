//! A layout that has been checked.

use serde_json::value::RawValue;

use super::{
    control::Target,
    drawn::{FieldKind, TextStyle},
};

/// The id of a layout's outermost component.
pub(super) const ROOT: &str = "root";

/// A tree of components from the catalogue. [`Layout::parse`] makes one, and [`Layout::draw`] fills in its values.
#[derive(Clone, Debug)]
pub struct Layout {
    pub(super) root: Component,
    /// The target of each button and form, with its place in the layout.
    pub(super) targets: Vec<(String, Target)>,
}

impl Layout {
    /// The gate or the request of each button and form, visible or not.
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.targets.iter().map(|(_, target)| target)
    }

    /// Runs `check` on each of the [`targets`](Self::targets). An error gets the target's place in the layout.
    pub fn check_targets(&self, check: impl Fn(&Target) -> Result<(), String>) -> Result<(), String> {
        for (place, target) in &self.targets {
            check(target).map_err(|why| format!("at `{place}`, {why}"))?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub(super) struct Component {
    pub(super) id: String,
    pub(super) visible: Option<Binding>,
    pub(super) hidden: Option<Binding>,
    pub(super) kind: Kind,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Column(Vec<Component>),
    Row(Vec<Component>),
    Text { text: Binding, style: TextStyle },
    Badge { text: Binding, tone: Option<Binding> },
    Metric { label: Binding, value: Binding, unit: Option<Binding> },
    Progress { label: Option<Binding>, value: Binding, max: Option<Binding> },
    Table { rows: Binding, columns: Vec<Column> },
    Timeline { items: Binding },
    Stream { text: Option<Binding>, step: Option<String> },
    Button { label: Binding, tone: Option<Binding>, action: Action },
    Form { fields: Vec<Field>, submit: Binding, action: Action },
}

/// Where a value comes from.
#[derive(Clone, Debug)]
pub(super) enum Binding {
    Literal(Box<RawValue>),
    /// The value at this path in the view's data.
    Path(String),
    /// The sequence number of the frame that the user saw.
    Sequence,
}

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub(super) label: Binding,
    /// The path of the column's value inside a row.
    pub(super) field: String,
}

#[derive(Clone, Debug)]
pub(super) struct Field {
    pub(super) name: String,
    pub(super) label: Binding,
    pub(super) kind: FieldKind,
    pub(super) options: Option<Binding>,
    pub(super) required: bool,
    pub(super) value: Option<Binding>,
}

/// What a button or a form does.
#[derive(Clone, Debug)]
pub(super) struct Action {
    pub(super) target: Target,
    pub(super) payload: Option<Template>,
}

/// A JSON value with bindings at any depth.
#[derive(Clone, Debug)]
pub(super) enum Template {
    Value(Binding),
    Array(Vec<Template>),
    Object(Vec<(String, Template)>),
}
