//! The work that a serving node does without a request.
//!
//! This code acts through ordinary operations, each with a caller of its own. It logs a failure and tries
//! again on its next pass. No operation may import this folder.

pub(crate) mod early_mail;
pub(crate) mod housekeeping;
pub(crate) mod projections;
