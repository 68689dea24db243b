//! Approval links.

use super::OperationVisitor;

pub(super) fn visit_all(_visitor: &mut impl OperationVisitor) {}
