//! Approval links: making one, and the two requests of its page.
//!
//! The page's requests are not in the registry. Their credential is the link's token, so the server gives them
//! public routes of its own.

mod create;
mod follow;

pub use create::{CreateLink, NewLink};
pub use follow::{AnswerLink, LinkPage, LinkState, OpenLink};

use super::OperationVisitor;

pub(super) fn visit_all(visitor: &mut impl OperationVisitor) {
    visitor.visit::<CreateLink>();
}
