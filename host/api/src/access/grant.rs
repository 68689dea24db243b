//! What a token allows.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A permission that a token can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// Start an execution, and wait for its result.
    Start,
    /// List executions, and read their state, events and surfaces.
    Read,
    /// See what an end user may see of an execution: its status, surfaces, views, conversation and progress.
    /// `read` includes this action.
    Watch,
    /// Answer a gate.
    Answer,
    /// Send a message.
    Send,
    /// Make a request of an execution or an entity, and get its reply.
    Call,
    /// Publish an event.
    Publish,
    /// List, make, change and run schedules.
    Schedule,
    /// Claim and complete the tasks of the grant's `queues`.
    Work,
    /// Cancel an execution.
    Cancel,
    /// Settle a step in doubt, or retry an execution.
    Resolve,
    /// Scrape `/metrics`.
    Metrics,
    /// Do what every other action but `reveal` allows, and also deploy, pause, back up, erase and manage tokens.
    Operate,
    /// See the fields that schemas mark as sensitive. No other action includes this one.
    Reveal,
}

impl Action {
    /// The actions that a scoped token can have.
    pub const SCOPABLE: [Self; 5] = [Self::Watch, Self::Send, Self::Call, Self::Answer, Self::Cancel];

    /// True if whoever has this action also has `other`.
    pub(super) fn includes(self, other: Self) -> bool {
        match self {
            Self::Operate => other != Self::Reveal,
            Self::Read => matches!(other, Self::Read | Self::Watch),
            _ => self == other,
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

loom_journal::documents! {
    derive(Default, Deserialize, JsonSchema);

    /// What a token may do.
    #[serde(deny_unknown_fields)]
    Grant {
        /// The actions that the token allows.
        actions: Vec<Action>,
        /// Narrows the actions to these flows. An empty list means every flow.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        flows: Vec<String>,
        /// The queues that the action `work` reaches.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        queues: Vec<String>;
        /// Narrows the actions to this tenant.
        tenant: String
    }
}

impl Grant {
    /// Refuses a grant that allows nothing, or whose parts contradict each other.
    pub fn check(&self) -> Result<(), String> {
        if self.actions.is_empty() {
            return Err("a token needs at least one action".into());
        }
        let global_action =
            self.actions.iter().find(|action| matches!(action, Action::Operate | Action::Metrics));
        if let Some(action) = global_action
            && self.is_narrowed()
        {
            return Err(format!("`{action}` covers every flow and tenant, so it cannot be narrowed"));
        }
        if self.actions.contains(&Action::Work) == self.queues.is_empty() {
            return Err("the action `work` needs `queues`, and `queues` needs that action".into());
        }
        Ok(())
    }

    /// True if the grant applies only to some flows or to one tenant.
    pub(crate) fn is_narrowed(&self) -> bool {
        self.tenant.is_some() || !self.flows.is_empty()
    }
}
