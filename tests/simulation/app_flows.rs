//! A second project, whose flows handle requests, call an entity, publish events and use a worker.
//!
//! Everything that these flows are asked to do ends up as one name in the state of a `ledger`. So
//! [`app_clients`](crate::app_clients) can count how often each thing took effect.

use loom_engine::guest::{HandlerReply, Request, SyscallChannel, Timer};
use loom_journal::{Failure, Json, payload::Ending};
use serde_json::{Value, json};

use crate::flows::{parse, task};

pub const MANIFEST: &str = r#"
name = "apps"
flows.ledger = { module = "m", tools = ["loom.call", "work"] }
flows.desk = { module = "m", tools = ["loom.call"] }
flows.job = { module = "m", tools = ["loom.call", "loom.publish", "work"] }
flows.listener = { module = "m", tools = ["loom.call"], on = ["noted"] }
tools.work = { worker = "q", heartbeat = "2s", concurrency = 3, rate = "5/1s" }
"#;

pub const KEYS: [&str; 2] = ["a", "b"];

pub fn describe() -> Vec<Value> {
    let requests = json!({"add": {}, "work": {}, "fail": {}, "ping": {}});
    vec![
        json!({"id": "ledger", "requests": requests, "entity": {"queries": {"names": {}}}}),
        json!({"id": "desk"}),
        json!({"id": "job"}),
        json!({"id": "listener"}),
    ]
}

pub fn key_of(name: &str) -> &'static str {
    KEYS[name.bytes().map(usize::from).sum::<usize>() % KEYS.len()]
}

async fn call_ledger(
    syscalls: &SyscallChannel,
    key: &str,
    handler: &str,
    name: &str,
) -> Result<Json, Failure> {
    let input = json!({"entity": "ledger", "key": key, "name": handler, "payload": name});
    syscalls.call(task("call", "loom.call", input)).await
}

async fn add(syscalls: &SyscallChannel, name: &str) -> Result<Json, Failure> {
    call_ledger(syscalls, key_of(name), "add", name).await
}

pub async fn run(export: &str, syscalls: SyscallChannel, input: Value) -> Result<Ending, Failure> {
    let name = input.as_str().unwrap_or_default();
    match export {
        "ledger" => return ledger(&syscalls, input).await,
        "desk" => return desk(&syscalls).await,
        "listener" => drop(add(&syscalls, name).await?),
        _ => {
            syscalls.call(task(name, "work", json!(null))).await?;
            let event = json!({"type": "noted", "payload": format!("{name} published")});
            syscalls.call(task("publish", "loom.publish", event)).await?;
            add(&syscalls, name).await?;
        }
    }
    Ok(Ending::Completed(Json::null()))
}

/// An entity whose state is a list of names. A handler adds its payload, and replies with the name's position.
async fn ledger(syscalls: &SyscallChannel, input: Value) -> Result<Ending, Failure> {
    let mut names = input["state"].as_array().cloned().unwrap_or_default();
    if input["query"].is_string() {
        return Ok(Ending::Completed(Json::of(&names)));
    }
    loop {
        let handle = syscalls.issue(Request::Accept).await;
        let request: Value = parse(&syscalls.next().await.1?);
        let name = request["payload"].as_str().unwrap();
        match request["name"].as_str().unwrap() {
            "work" => drop(syscalls.call(task(name, "work", json!(null))).await?),
            // The instance fails, and the host must keep the entity.
            "fail" => return Err(Failure::permanent("refused", name)),
            // Two ledgers that do this at once would wait for each other.
            "ping" => {
                syscalls.call(Request::Sleep(Timer::After(300))).await?;
                let other = KEYS.iter().find(|key| input["key"] != **key).unwrap();
                // A query needs an instance, though both ledgers may hold all of the node's slots.
                call_ledger(syscalls, other, "names", name).await?;
                let result = call_ledger(syscalls, other, "add", &format!("{name} echo")).await;
                names.extend(result.err().map(|failure| format!("{name} {}", failure.code).into()));
            }
            _ => {}
        }
        names.push(name.into());
        let outcome = Ok(Json::of(&(names.len() - 1)));
        syscalls.reply(HandlerReply { request: handle, outcome, state: Some(Json::of(&names)) }).await?;
    }
}

/// A flow that passes each request to a ledger, and continues as new after every second request.
async fn desk(syscalls: &SyscallChannel) -> Result<Ending, Failure> {
    syscalls.issue(Request::Register("add".into(), None)).await;
    for _ in 0..2 {
        let handle = syscalls.issue(Request::Accept).await;
        let request: Value = parse(&syscalls.next().await.1?);
        let outcome = add(syscalls, request["payload"].as_str().unwrap()).await;
        syscalls.reply(HandlerReply { request: handle, outcome, state: None }).await?;
    }
    Ok(Ending::Continued(Json::null()))
}
