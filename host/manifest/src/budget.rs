//! The budget of a flow or a tenant.

use loom_journal::Dollars;
use serde::{Deserialize, Serialize};

use crate::{Size, Span};

/// Limits on what a group of tool attempts may use together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct BudgetSpec {
    /// The most time that the attempts may run for.
    pub time: Option<Span>,
    /// The most bytes that their inputs, outputs and HTTP bodies may have.
    pub bytes: Option<Size>,
    /// The most tokens that the attempts may report having used.
    pub tokens: Option<u64>,
    /// The highest cost that the attempts may report.
    pub cost_usd: Option<Dollars>,
    /// The count starts again at each multiple of this time since the Unix epoch. By default it never does.
    pub per: Option<Span>,
}
