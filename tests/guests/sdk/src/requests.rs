//! Flows that handle requests, make requests and publish events.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use loom::{Ending, Failure, Request, Result, Topic};
use serde_json::json;

use crate::tools::{double, undo};

const DEPOSIT: Request<u64, u64> = Request::new("deposit");

/// Collects deposits until they reach the goal.
#[loom::flow(requests = [DEPOSIT])]
pub async fn fund(goal: u64) -> Result<u64> {
    let total = Rc::new(Cell::new(0));
    let shared = total.clone();
    DEPOSIT.handle(async move |amount| {
        let matched = double::step(&amount).await?;
        shared.set(shared.get() + matched);
        Ok(shared.get())
    });
    loom::until(|| total.get() >= goal).await?;
    loom::finish_requests().await?;
    Ok(total.get())
}

/// Handles requests until `end`, whose payload says whether to return, fail or continue as new.
#[loom::flow]
pub async fn desk(generation: u64) -> Result<Ending<u64, u64>> {
    let ending = Rc::new(RefCell::new(None));
    let shared = ending.clone();
    loom::handle("end", async move |how: String| -> Result<()> {
        shared.replace(Some(how));
        Ok(())
    });
    loom::handle("generation", async move |()| -> Result<u64> { Ok(generation) });
    loom::handle("ask", async |gate: String| loom::gate::<String>(&gate).await);
    loom::handle("refuse", async |()| -> Result<()> { Err(Failure::permanent("refused", "no")) });
    loom::handle("stuck", async |()| loom::until(|| false).await);
    loom::handle("misuse", async |gate: String| {
        let answer = loom::gate::<String>(&gate);
        // The mistake is made while the gate is open, so it stays unreported while other handlers run.
        loom::join!(answer, async { loom::emit("", &()) }).0
    });
    loom::handle("work", async |n: u64| double::step(&n).await);
    if let Err(failure) = loom::until(|| ending.borrow().is_some()).await {
        undo::step(&generation).await?;
        return Err(failure);
    }
    match ending.take().as_deref() {
        Some("continue") => Ok(Ending::Continue(generation + 1)),
        Some("fail") => Err(Failure::permanent("gave_up", "as asked")),
        _ => Ok(Ending::Done(generation)),
    }
}

/// Counts the handlers that have ended, including those that were running when `end` arrived.
#[loom::flow]
pub async fn closing() -> Result<u64> {
    let ended = Rc::new(Cell::new(0));
    let is_closed = Rc::new(Cell::new(false));
    let shared = ended.clone();
    loom::handle("ask", async move |gate: String| -> Result<()> {
        loom::gate::<String>(&gate).await?;
        shared.set(shared.get() + 1);
        Ok(())
    });
    let shared = ended.clone();
    loom::handle("stuck", async move |()| {
        let result = loom::until(|| false).await;
        double::step(&1).await?;
        shared.set(shared.get() + 1);
        result
    });
    let shared = is_closed.clone();
    loom::handle("end", async move |()| -> Result<()> {
        shared.set(true);
        Ok(())
    });
    loom::handle("finish", async |()| loom::finish_requests().await);
    loom::until(|| is_closed.get()).await?;
    loom::finish_requests().await?;
    Ok(ended.get())
}

/// Waits for a condition with no handler: first with a time limit, and then until it is cancelled.
#[loom::flow]
pub async fn hopeless() -> Result<()> {
    let early = loom::timeout(Duration::from_millis(1), loom::until(|| false)).await;
    loom::emit("probe.early", &early.err().map(|failure| failure.code));
    let late = loom::until(|| false).await;
    loom::emit("probe.late", &late.err().map(|failure| failure.code));
    Ok(())
}

/// Each branch meets the condition of the branch that is polled before it.
#[loom::flow]
pub async fn dominoes() -> Result<u64> {
    let fallen = Cell::new(0);
    let fall = async |position| {
        loom::until(|| fallen.get() == position).await?;
        fallen.set(position + 1);
        Ok(())
    };
    loom::parallel(4, [3, 2, 1, 0].map(fall)).await?;
    Ok(fallen.get())
}

/// Registers a handler whose name the host does not allow.
#[loom::flow]
pub async fn nameless() -> Result<()> {
    loom::handle("", async |n: u64| double::step(&n).await);
    loom::until(|| false).await
}

const VOTES: Topic<u8> = Topic::new("votes");

/// Returns the first vote.
#[loom::flow(topics = [VOTES])]
pub async fn ballot() -> Result<u8> {
    VOTES.receive().await
}

/// Deposits in a fund, and announces the fund's new total.
#[loom::flow]
pub async fn donor(fund_id: String) -> Result<(u64, Vec<String>)> {
    loom::set_attributes(&json!({"fund": fund_id, "draft": true}));
    let total = DEPOSIT.call(&fund_id, &5).await?;
    let started = loom::publish("fund.grew", &total).id("first").await?;
    loom::set_attributes(&json!({"draft": null}));
    Ok((total, started))
}

/// Runs the tool `linger`.
#[loom::flow]
pub async fn lingering() -> Result<()> {
    linger::step().await
}

/// Works until its execution is cancelled.
#[loom::tool]
pub fn linger() -> Result<()> {
    while !loom::tool::is_cancelled() {
        loom::tool::progress(".");
        std::thread::sleep(Duration::from_millis(5));
    }
    loom::tool::emit("probe.noticed", &true);
    Ok(())
}
