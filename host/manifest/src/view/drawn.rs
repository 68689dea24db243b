//! What a renderer receives. These types are a public format, and their doc comments are the descriptions in the
//! OpenAPI document.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

/// A component with its values filled in. Every string is plain text, and never markup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Drawn {
    /// The component's place in its layout. It is `root` for the outermost component.
    pub id: String,
    /// What to show.
    #[serde(flatten)]
    pub component: DrawnComponent,
}

/// One component of the catalogue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum DrawnComponent {
    /// Components from top to bottom.
    Column {
        /// The components that are visible.
        children: Vec<Drawn>,
    },
    /// Components side by side.
    Row {
        /// The components that are visible.
        children: Vec<Drawn>,
    },
    /// A heading, a paragraph or a caption.
    Text {
        /// What it says.
        text: String,
        /// Which of the three it is.
        style: TextStyle,
    },
    /// A short status.
    Badge {
        /// What it says.
        text: String,
        /// Its colour.
        tone: Tone,
    },
    /// One figure with its label.
    Metric {
        /// What the figure measures.
        label: String,
        /// The figure.
        value: String,
        /// What follows the figure.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        unit: Option<String>,
    },
    /// A progress bar.
    Progress {
        /// What is in progress. It may be empty.
        label: String,
        /// From 0 to `max`.
        #[serde(serialize_with = "plain_number")]
        value: f64,
        /// The value of a full bar. It is above 0.
        #[serde(serialize_with = "plain_number")]
        max: f64,
    },
    /// Rows under a line of labels.
    Table {
        /// The label of each column.
        columns: Vec<String>,
        /// The first rows, each with one cell for each column.
        rows: Vec<Vec<String>>,
        /// How many later rows are left out.
        omitted: usize,
    },
    /// What has happened, oldest first.
    Timeline {
        /// The last items.
        items: Vec<TimelineItem>,
        /// How many earlier items are left out.
        omitted: usize,
    },
    /// Text that the progress of running steps adds to.
    Stream {
        /// The text so far.
        text: String,
        /// The name of the steps whose progress follows the text. Without it, the progress of any step does.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        step: Option<String>,
    },
    /// Answers a gate or makes a request.
    Button {
        /// What it says.
        label: String,
        /// Its colour.
        tone: Tone,
        /// True if the caller can use it now.
        enabled: bool,
    },
    /// Answers a gate or makes a request, with values that the user enters.
    Form {
        /// What the user enters.
        fields: Vec<DrawnField>,
        /// The label of its button.
        submit: String,
        /// True if the caller can use it now.
        enabled: bool,
    },
}

/// One item of a timeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TimelineItem {
    /// What happened.
    pub text: String,
    /// When it happened, in milliseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<i64>,
    /// Its colour.
    pub tone: Tone,
}

/// One field of a form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DrawnField {
    /// The field's key in an action's `values`.
    pub name: String,
    /// What the user is asked for.
    pub label: String,
    /// How the user enters it.
    pub kind: FieldKind,
    /// What the user can pick, if the field is a choice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub options: Option<Vec<String>>,
    /// True if the field may not be empty. A required checkbox must be ticked.
    pub required: bool,
    /// What the field holds at first. For a checkbox it is `true` or `false`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
}

/// The role of a text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TextStyle {
    /// A title.
    Heading,
    /// A paragraph.
    #[default]
    Body,
    /// A remark in small type.
    Caption,
}

/// What a colour says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    /// Nothing.
    #[default]
    Neutral,
    /// This is worth noticing.
    Info,
    /// This went well.
    Success,
    /// This needs attention.
    Warning,
    /// This went wrong, or cannot be undone.
    Danger,
}

/// How a user enters a field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FieldKind {
    /// One line of text.
    #[default]
    Text,
    /// Any number of lines.
    Multiline,
    /// A number. It travels as text, so that it keeps its digits.
    Number,
    /// Yes or no.
    Checkbox,
    /// One of the field's options.
    Choice,
}

impl Drawn {
    /// A view that shows nothing.
    pub fn empty() -> Self {
        Self { id: super::layout::ROOT.into(), component: DrawnComponent::Column { children: Vec::new() } }
    }

    /// The components of a column or a row. Any other component has none.
    pub fn children(&self) -> &[Self] {
        match &self.component {
            DrawnComponent::Column { children } | DrawnComponent::Row { children } => children,
            _ => &[],
        }
    }

    /// True if the tree has a stream that shows the progress of the step with the id `step_id`.
    pub fn shows_progress_of(&self, step_id: &str) -> bool {
        match &self.component {
            DrawnComponent::Stream { step: None, .. } => true,
            DrawnComponent::Stream { step: Some(name), .. } => {
                name == loom_journal::syntax::id::frame_name(step_id)
            }
            _ => self.children().iter().any(|child| child.shows_progress_of(step_id)),
        }
    }
}

/// Writes 3 as `3`, and not as `3.0`.
fn plain_number<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    let whole = *number as i64;
    if whole as f64 == *number { serializer.serialize_i64(whole) } else { serializer.serialize_f64(*number) }
}
