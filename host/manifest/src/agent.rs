//! The `agent` table, which makes a flow run the agent loop that Loom ships.

use std::num::NonZeroU32;

use loom_journal::Dollars;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{
        self,
        value::{MapAccessDeserializer, SeqAccessDeserializer},
    },
};

use crate::{Size, Span};

/// The path that stands for the component which the host embeds. It holds the agent loop and the models' tools.
pub const AGENTS_MODULE: &str = "loom:agents";
/// The name of the built-in agent flow, which any flow may list among its `children`.
pub const AGENT: &str = "loom.agent";

/// `[flows.NAME.agent]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct AgentSpec {
    /// The tools that the agent uses as its models, with the cheapest first.
    pub models: Vec<String>,
    /// The agent's system prompt.
    #[serde(default)]
    pub instructions: String,
    /// True if the agent answers each message in its inbox. Otherwise it answers one prompt and ends.
    #[serde(default)]
    pub conversation: bool,
    /// The calls that a person must approve.
    #[serde(default)]
    pub approve: Approvals,
    /// A call that has waited this long for its approval counts as refused.
    pub approval_timeout: Option<Span>,
    /// The most times that the agent may ask a model, for one prompt.
    pub max_turns: Option<NonZeroU32>,
    /// The most that the agent may spend on one prompt.
    pub max_cost_usd: Option<Dollars>,
    /// When the messages grow past this size, the older ones are summarised.
    pub summarize_over: Option<Size>,
    /// The scope of `loom.memory` that all of the agent's executions share.
    pub memory: Option<String>,
}

/// An agent's `approve`, which is written either as this table or as just the list of tools.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Approvals {
    /// A person must approve every call of these tools.
    pub tools: Vec<String>,
    /// The tool that the agent calls when it has opened a gate.
    pub notify: Option<String>,
    /// Who `notify` is to tell.
    #[serde(rename = "for")]
    pub recipient: Option<String>,
}

impl Serialize for Approvals {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.notify.is_none() && self.recipient.is_none() {
            // Deployments have always stored the list.
            return self.tools.serialize(serializer);
        }
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Approvals {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListOrTable)
    }
}

/// Unlike an untagged enum, this keeps the error that names a misspelt key.
struct ListOrTable;

impl<'de> de::Visitor<'de> for ListOrTable {
    type Value = Approvals;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a list of tools, or a table with `tools` and `notify`")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Approvals, A::Error> {
        Ok(Approvals { tools: Vec::deserialize(SeqAccessDeserializer::new(list))?, ..Approvals::default() })
    }

    fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Approvals, A::Error> {
        Approvals::deserialize(MapAccessDeserializer::new(table))
    }
}
