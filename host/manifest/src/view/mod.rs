//! Views: trees of components from one small catalogue, bound to an execution's data. `docs/views.md` is the
//! reference.
//!
//! A [`ViewSpec`] says where a view's data comes from. Its [`Layout`] says what to show. Drawing a layout with
//! the data gives a [`Drawing`], which has two parts:
//!
//! - The [`Drawn`] tree goes to a renderer. It holds only the values that the layout binds, as display text.
//! - Each [`Control`] stays in the host. It knows the gate or the request of one button or form, and builds the
//!   payload, so that a client can choose neither.
//!
//! A layout may come from a model and the data from any user, so the cost of drawing is bounded by the
//! constants here and by the size of the data.

mod control;
mod draw;
mod drawn;
mod layout;
mod node;
mod parse;
mod spec;

pub use control::{Control, FieldValues, Target};
pub use draw::Drawing;
pub use drawn::{Drawn, DrawnComponent, DrawnField, FieldKind, TextStyle, TimelineItem, Tone};
pub use layout::Layout;
pub use spec::{DataSource, ViewSpec, layout_surface};

/// The name of the built-in tool that publishes a layout.
pub const TOOL: &str = "loom.view";
/// The size of the largest layout, as JSON without white space.
pub const MAX_LAYOUT_BYTES: usize = 64 << 10;
/// The most components in a layout.
pub const MAX_COMPONENTS: usize = 200;
/// How deeply components may nest. The arrays and objects of a payload may nest as deeply again.
pub const MAX_DEPTH: usize = 12;
/// The most columns of a table, and the most fields of a form.
pub const MAX_FIELDS: usize = 32;
/// The most rows of a table, items of a timeline and options of a choice that are drawn.
pub const MAX_ROWS: usize = 200;
/// How much text a drawing holds. Its streams and timelines may hold as much again, and so may its forms.
pub const MAX_TEXT_BYTES: usize = 512 << 10;
