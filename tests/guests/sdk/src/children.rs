//! Attached and detached children.

use std::time::Duration;

use loom::Result;
use serde_json::{Value, json};

use crate::basics::countdown;
use crate::failures::code;
use crate::tools::double;

/// A child with the grant that it needs, one without, and one that continues as new.
#[loom::flow]
pub async fn family() -> Result<Value> {
    let granted = doubling::child(&21).id("first").grants(["double"]).await?;
    let denied = doubling::child(&1).grants([]).await;
    Ok(json!([granted, code(denied), countdown::child(&2).await?]))
}

/// Returns its own id, and twice its input.
#[loom::flow]
pub async fn doubling(n: u64) -> Result<(String, u64)> {
    Ok((loom::execution_id(), double::step(&n).await?))
}

/// Ends at once, and leaves a child waiting.
#[loom::flow]
pub async fn forget() -> Result<()> {
    waiting::child().id("background").fire_and_forget();
    Ok(())
}

/// Stops waiting for two children. The attached one is cancelled, and the detached one waits on.
#[loom::flow]
pub async fn impatient() -> Result<[Option<String>; 2]> {
    let patience = Duration::from_millis(50);
    let (attached, detached) = loom::join!(
        loom::timeout(patience, waiting::child().id("attached")),
        loom::timeout(patience, waiting::child().id("detached").detached()),
    );
    Ok([code(attached), code(detached)])
}

/// Returns the answer to the gate `go`.
#[loom::flow]
pub async fn waiting() -> Result<String> {
    loom::gate("go").await
}
