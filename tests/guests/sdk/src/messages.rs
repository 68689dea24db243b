//! A receive that loses a race must not cost a message.

use std::time::Duration;

use loom::Result;

/// Lets a receive time out, waits on the gate `go`, then reads two messages of `note`.
#[loom::flow]
pub async fn stale_receive() -> Result<(bool, String, String)> {
    let early = loom::timeout(Duration::from_millis(10), loom::receive::<String>("note")).await;
    loom::gate::<()>("go").await?;
    let timed_out = early.is_err_and(|failure| failure.is_timeout());
    Ok((timed_out, loom::receive("note").await?, loom::receive("note").await?))
}

/// Keeps the loser of a race alive while it waits on the gate `go`. A new receive still gets the first
/// message of `note`, and the old one, awaited again, gets the second.
#[loom::flow]
pub async fn set_aside() -> Result<(String, String)> {
    let mut old = loom::receive::<String>("note");
    loom::select! {
        early = old => return Ok((early?, "too early".to_owned())),
        timer = loom::sleep(Duration::from_millis(10)) => timer?,
    }
    loom::gate::<()>("go").await?;
    Ok((loom::receive("note").await?, old.await?))
}

/// Keeps a hundred receives that it no longer awaits, waits on the gate `go`, then reads a message of `note`.
#[loom::flow]
pub async fn many_set_aside() -> Result<String> {
    let mut kept: Vec<_> = (0..100).map(|_| loom::receive::<String>("note")).collect();
    for receive in &mut kept {
        assert!(loom::futures::poll!(receive).is_pending());
    }
    loom::gate::<()>("go").await?;
    loom::receive("note").await
}
