//! A stand-in for every `url` tool. The fields of a step's input choose the answer:
//!
//! - `name` is the output. If it starts with `bad`, it is the code of a permanent failure instead.
//! - `busyFor` is how many milliseconds the tool refuses requests for, with a transient failure.
//! - `downUntil` is the time until which it does that without saying when to try again, counted from the start.
//! - `ms` is how many milliseconds the answer takes after that.
//! - `tokens` is the usage that the tool reports.
//!
//! Time counts from the first request with the same idempotency key. A retry after a crash
//! therefore changes no timing.

use std::sync::Arc;

use async_trait::async_trait;
use loom_engine::{
    Clock,
    attempt::{Report, Runner, ToolCall},
    tools::{AttemptProvider, Provider},
};
use loom_journal::{Failure, FailureKind, Json, Record, Sequence};
use loom_manifest::{ToolKind, ToolSpec};
use loom_store::EventLog;
use serde_json::Value;

use super::world::World;

pub struct UrlTools(pub Arc<World>);

impl Provider for UrlTools {
    fn handles(&self, kind: &ToolKind) -> bool {
        matches!(kind, ToolKind::Url(_))
    }
}

#[async_trait]
impl AttemptProvider for UrlTools {
    async fn prepare(&self, _: &Arc<ToolSpec>) -> Result<Runner, String> {
        let world = self.0.clone();
        Ok(Box::new(|call| Box::pin(answer(world, call))))
    }
}

async fn answer(world: Arc<World>, call: Arc<ToolCall>) -> Report {
    call.note_sending();
    let log = world.store.events(&call.execution, Sequence(0), usize::MAX >> 1).await.unwrap();
    let is_of_this_step =
        |record: &Record| record.decode().is_ok_and(|event| event.meta.id.as_ref() == Some(&call.step));
    assert!(log.iter().any(is_of_this_step), "an effect ran before its commit");

    let input: Value = serde_json::from_str(call.input.text()).unwrap();
    let name = input["name"].as_str().unwrap();
    let number = |key: &str| input[key].as_u64().unwrap_or(0);
    world.requests.lock().unwrap().push((name.into(), world.now()));
    if world.now() < world.epoch + number("downUntil") {
        return Report::Failed(Failure::new(FailureKind::Transient, "down", ""));
    }
    let first = *world.first_requests.lock().unwrap().entry(call.idempotency_key.0).or_insert(world.now());
    if let wait @ 1.. = (first + number("busyFor")).saturating_sub(world.now()) {
        return Report::Failed(Failure {
            retry_after_ms: Some(wait),
            ..Failure::new(FailureKind::Transient, "busy", "")
        });
    }
    world.sleep_until(first + number("busyFor") + number("ms")).await;
    call.emit("loom.usage", Json::of(&serde_json::json!({"tokens": number("tokens")}))).unwrap();
    if name.starts_with("bad") {
        Report::Failed(Failure::permanent(name, ""))
    } else {
        Report::Output(Json::of(&name))
    }
}
