//! Mailing an approval link. The Python probe has the same flow.

use loom::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize, JsonSchema)]
struct Approval {
    approved: bool,
}

#[loom::flow]
pub async fn mailed(cents: u64) -> Result<bool> {
    let gate = loom::gate::<Approval>("approval").view(&json!({"cents": cents}));
    let mail = loom::step::<Value>("mail", &json!({"link": {"gate": "approval", "for": "ann@example.com"}}));
    let (answer, _) = loom::try_join!(gate, mail)?;
    Ok(answer.approved)
}
