//! Drawing views, and carrying out what their buttons and forms ask for.
//!
//! An action draws its view again, and goes ahead only if the digest is the one that the user saw. So a client
//! needs to be trusted with nothing but the values of a form.

mod act;
mod folded_log;
mod frame;
mod gates;
mod list;
mod reader;
mod shown;
mod snapshot;

pub use act::{Act, ActOutcome, ActStatus};
pub use frame::{ShowView, ViewFrame};
pub use list::{ListViews, ViewList, ViewSummary};
pub use reader::ViewReader;

use super::OperationVisitor;

pub(super) fn visit_all(visitor: &mut impl OperationVisitor) {
    visitor.visit::<ListViews>();
    visitor.visit::<ShowView>();
    visitor.visit::<Act>();
}
