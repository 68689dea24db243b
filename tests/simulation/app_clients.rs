//! The callers, publishers and workers of [`app_flows`](crate::app_flows), and the check that whatever they
//! were told has happened exactly once.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use loom_engine::{
    Error,
    commands::{self, CallOptions, CallResult, Claim, Completion, Placement, StartRequest},
    tools::{Callee, EntityRef, OutgoingRequest, PublishedEvent},
};
use loom_journal::{Digest, Json, Usage};
use loom_manifest::Span;
use loom_store::{Filter, Queries};

use crate::{
    app_flows::{KEYS, key_of},
    cluster::Cluster,
    flows::parse,
    world::{World, pause},
};

/// What the clients have been told about one name.
#[derive(Debug)]
pub enum Promise {
    /// The name is in its ledger once, at this position if that is known.
    Once(Option<usize>),
    Never,
    AtMostOnce,
}

fn promise(world: &World, name: &str, promise: Promise) {
    world.state().promises.insert(name.into(), promise);
}

fn ledger(key: &str) -> Callee {
    Callee::Entity(EntityRef { tenant: None, flow: "ledger".into(), key: key.into() })
}

fn options(id: &str, wait: u64) -> CallOptions {
    CallOptions { id: id.into(), wait: Span(wait), by: None, reveals: false }
}

/// Makes one try at a request whose id and payload are `name`.
async fn try_call(
    cluster: &Cluster,
    callee: &Callee,
    handler: &str,
    name: &str,
    wait: u64,
) -> Option<CallResult> {
    let request = OutgoingRequest { callee: callee.clone(), name: handler.into(), payload: Json::of(&name) };
    let options = options(name, wait);
    match cluster
        .ask(|engine| Box::pin(async move { commands::call(engine, &request, &options).await }))
        .await?
    {
        Ok(result) => Some(result),
        Err(Error::Store(_) | Error::StoreRefused(_) | Error::Locked(_)) => None,
        Err(error) => {
            cluster.world.check(false, || format!("{name} was refused: {error}"));
            None
        }
    }
}

/// Two callers repeat one request until each has a reply.
async fn call_until_answered(cluster: &Cluster, callee: &Callee, handler: &str, name: &str) {
    let world = &cluster.world;
    let call = async || loop {
        match try_call(cluster, callee, handler, name, world.draw(1..2500)).await {
            Some(CallResult::Replied(outcome)) => break outcome,
            Some(CallResult::Running) => {
                world.note("running request", name);
            }
            _ => {}
        }
    };
    let (first, second) = tokio::join!(biased; call(), call());
    world.note("request", name);
    world.check(first == second, || format!("{name} got both {first:?} and {second:?}"));
    world.check(first.is_err() == (handler == "fail"), || format!("{name} got {first:?}"));
    promise(world, name, first.map_or(Promise::Never, |position| Promise::Once(Some(parse(&position)))));
}

async fn call_once(cluster: &Cluster, name: &str) {
    let world = &cluster.world;
    let told = match try_call(cluster, &ledger(key_of(name)), "add", name, 1 << world.draw(0..9)).await {
        Some(CallResult::Replied(Ok(position))) => Promise::Once(Some(parse(&position))),
        Some(CallResult::Expired) => {
            world.note("expired request", name);
            Promise::Never
        }
        _ => Promise::AtMostOnce,
    };
    promise(world, name, told);
}

async fn publish(cluster: &Cluster, name: &str) {
    let payload = Json::of(&name);
    let event =
        PublishedEvent { event_type: "noted".into(), id: name.into(), payload, tenant: None, subject: None };
    loop {
        let event = event.clone();
        let published = cluster.ask(|engine| {
            Box::pin(async move { commands::publish(engine, &event, &None, Placement::Here).await.is_ok() })
        });
        if published.await == Some(true) {
            cluster.world.note("event", name);
            return promise(&cluster.world, name, Promise::Once(None));
        }
    }
}

async fn start(cluster: &Cluster, flow: &str, id: &str) {
    loop {
        let request = StartRequest::new(flow, Json::of(&id), Some(id));
        let started = cluster.ask(|engine| {
            Box::pin(async move { commands::start(engine, &request, None, Placement::Here).await })
        });
        if let Some(Ok(_)) = started.await {
            return;
        }
    }
}

async fn act(cluster: &Cluster, name: String, spread: u64) {
    let world = &cluster.world;
    let own_ledger = ledger(key_of(&name));
    match world.draw(0..10) {
        // Two of these begin together, so that they may close a cycle.
        0 => {
            let names = [format!("{name}0"), format!("{name}1")];
            join_all(names.iter().map(async |name| {
                call_until_answered(cluster, &ledger(key_of(name)), "ping", name).await;
            }))
            .await;
        }
        choice => {
            pause(world.draw(0..spread)).await;
            match choice {
                1 => call_until_answered(cluster, &own_ledger, "add", &name).await,
                2 => call_until_answered(cluster, &own_ledger, "work", &name).await,
                3 => call_until_answered(cluster, &own_ledger, "fail", &name).await,
                4 | 5 => call_once(cluster, &name).await,
                6 => drop(tokio::join!(biased; publish(cluster, &name), publish(cluster, &name))),
                7 => {
                    start(cluster, "job", &name).await;
                    promise(world, &name, Promise::Once(None));
                    promise(world, &format!("{name} published"), Promise::Once(None));
                }
                _ => {
                    start(cluster, "desk", "desk").await;
                    call_until_answered(cluster, &Callee::Execution("desk".into()), "add", &name).await;
                }
            }
        }
    }
}

/// Does some random things within `spread` milliseconds, and waits until the flows that they start have ended.
pub async fn run(cluster: &Cluster, spread: u64) {
    let world = &cluster.world;
    join_all((0..world.draw(0..16)).map(|no| act(cluster, format!("r{no}."), spread))).await;
    let filter = Filter { flows: vec!["job".into(), "listener".into()], limit: 1000, ..Filter::default() };
    while world.store.list(&filter).await.unwrap().iter().any(|row| !row.listing.status.is_terminal()) {
        pause(500).await;
    }
}

/// Acts as a worker, for ever. It may die with a task, or finish it after it has been lost.
pub async fn work(cluster: &Cluster) {
    let world = &cluster.world;
    let mut id = world.entropy();
    loop {
        let claim = Claim { queue: "q".into(), id: Some(id), limit: 1, tenant: None, flows: Vec::new() };
        let claimed = cluster.ask(|engine| Box::pin(commands::claim_tasks(engine, claim, pause(2000)))).await;
        let Some(Ok(mut tasks)) = claimed else {
            pause(200).await;
            continue;
        };
        id = world.entropy();
        let Some(task) = tasks.pop() else { continue };
        // An operator decides a lost task by its effect, so only a worker that still holds the task may have one.
        if world.one_in(6) || commands::heartbeat(&world.observer(), &task.task, None, None).await.is_err() {
            world.note("lost task", &task.step);
            continue;
        }
        world.note("task", &task.step);
        let key = Digest::of(&[task.idempotency_key.as_bytes()]);
        let runs = {
            let mut state = world.state();
            let runs = state.effects.entry(task.step.to_string()).or_default();
            runs.push(key);
            runs.len()
        };
        world.check(runs == 1, || format!("a worker ran {} twice", task.step));
        pause(1 << world.draw(0..13)).await;
        loop {
            let completion =
                Completion { outcome: Ok(Json::null()), progress: None, usage: Usage::default() };
            let task = task.task.clone();
            match cluster
                .ask(|engine| {
                    Box::pin(async move { commands::complete_task(engine, &task, completion).await })
                })
                .await
            {
                Some(Ok(())) => break,
                Some(Err(Error::Conflict(_))) => {
                    world.note("stale task", ());
                    break;
                }
                _ => {}
            }
        }
    }
}

/// Checks that the ledgers hold what the clients were promised, and nothing twice.
pub async fn check_ledgers(world: &World) {
    let mut positions = BTreeMap::new();
    for key in KEYS {
        let request = OutgoingRequest { callee: ledger(key), name: "names".into(), payload: Json::null() };
        let names = commands::call(&world.observer(), &request, &options("names", 1)).await;
        let Ok(CallResult::Replied(Ok(names))) = names else {
            return world.check(false, || format!("the ledger {key} gave {names:?}"));
        };
        for (position, name) in parse::<Vec<String>>(&names).into_iter().enumerate() {
            if name.ends_with("loom.cycle") {
                world.note("cycle", &name);
            }
            let earlier = positions.insert(name.clone(), position);
            world.check(earlier.is_none(), || format!("{name} took effect twice"));
        }
    }
    let promises = std::mem::take(&mut world.state().promises);
    for (name, promise) in promises {
        let position = positions.get(&name).copied();
        let is_kept = match promise {
            Promise::Once(None) => position.is_some(),
            Promise::Once(promised) => position == promised,
            Promise::Never => position.is_none(),
            Promise::AtMostOnce => true,
        };
        world.check(is_kept, || format!("{name} is at {position:?}, but was promised {promise:?}"));
    }
}
