use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Something that a token may be allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// Start an execution, and wait for its result.
    Start,
    /// List executions, and read their state, events and surfaces.
    Read,
    /// Answer a gate.
    Answer,
    /// Send a message.
    Send,
    /// Cancel an execution.
    Cancel,
    /// Settle a step in doubt, or retry an execution.
    Resolve,
    /// Scrape `/metrics`.
    Metrics,
    /// All of those, and deploy, pause, back up, erase and manage tokens.
    Operate,
    /// See the fields that schemas mark as sensitive. No other action includes it.
    Reveal,
}

impl std::fmt::Display for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

loom_journal::documents! {
    derive(Default, Deserialize, JsonSchema);

    /// What a token may do.
    #[serde(deny_unknown_fields)]
    Grant {
        /// Its actions.
        actions: Vec<Action>,
        /// The only flows that they apply to, if there are any.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        flows: Vec<String>;
        /// The only tenant that they apply to.
        tenant: String
    }
}
