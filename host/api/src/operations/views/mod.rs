//! Drawing views, and carrying out what their buttons and forms ask for.

use super::OperationVisitor;

pub(super) fn visit_all(_visitor: &mut impl OperationVisitor) {}
