//! The chores of a node that serves.

pub(crate) mod early_mail;
mod housekeeping;
