//! Entities, and a flow that calls them.

use loom::{Failure, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::tools::double;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Counter {
    total: u64,
}

/// Keeps a total for each key.
#[loom::entity]
impl Counter {
    #[handler]
    pub async fn add(&mut self, amount: u64) -> Result<u64> {
        self.total += double::step(&amount).await?;
        Ok(self.total)
    }

    #[query]
    pub fn total(&self) -> Result<u64> {
        Ok(self.total)
    }
}

/// Adds to a counter, and reads it back.
#[loom::flow]
pub async fn count(key: String) -> Result<u64> {
    let counter = Counter::entity(&key);
    counter.add(&3).await?;
    counter.total().await
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct FragileList {
    items: Vec<String>,
    /// Is not in the JSON, so no request may see what an earlier one stored here.
    #[serde(skip)]
    scratch: u64,
    /// Is written to the JSON but refused when it is read.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "refuse")]
    unreadable: Option<u8>,
}

fn refuse<'de, D: serde::Deserializer<'de>>(_: D) -> Result<Option<u8>, D::Error> {
    Err(serde::de::Error::custom("unreadable"))
}

#[loom::entity]
impl FragileList {
    /// Appends `item`, and then does what the item says.
    #[handler]
    async fn push(&mut self, item: String) -> Result<u64> {
        self.items.push(item.clone());
        self.scratch += 1;
        match item.as_str() {
            "fail" => return Err(Failure::permanent("refused", "no")),
            "panic" => panic!("as asked"),
            "huge" => self.items.push("x".repeat(100_000)),
            "unreadable" => self.unreadable = Some(1),
            "misuse" => loom::handle("more", async |n: u64| double::step(&n).await),
            "stuck" => loom::until(|| false).await?,
            "pending" => std::future::pending().await,
            "cycle" => drop(Self::entity(&loom::entity_key()).push(&"again".into()).await?),
            "wait" => loom::gate("go").await?,
            "leak" => {
                let mut gate = loom::gate::<()>("leaked");
                assert!(loom::futures::poll!(&mut gate).is_pending());
                std::mem::forget(gate);
            }
            _ => {}
        }
        Ok(self.scratch)
    }

    #[handler(name = "readInTurn")]
    fn read_in_turn(&mut self) -> Result<Self> {
        Ok(self.clone())
    }

    #[query]
    fn read(&self) -> Result<(String, Vec<String>)> {
        Ok((loom::entity_key(), self.items.clone()))
    }
}
