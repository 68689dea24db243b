//! The checks on the limits in [`MANIFEST`](crate::flows::MANIFEST): none is ever exceeded, and each key keeps its order.
//!
//! The checks count committed events and real attempts. They do not use the counts that the queues keep.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::FutureExt;
use loom_engine::attempt::ToolCall;
use loom_journal::{Body, Digest, ExecutionId, FrameNo, Millis};
use loom_store::{
    Change, Commit, FirstWait, NewExecution, Queries, QueueChange, Queues, TicketAction, TicketFor, WaitScope,
};

use crate::world::World;

/// The limits of a flow or a tool, as the manifest sets them.
struct Limits {
    is_keyed: bool,
    concurrency: usize,
    /// At most this many begin in any `period`.
    count: usize,
    period: Millis,
}

fn limits_of(flow_or_tool: &str) -> Option<Limits> {
    match flow_or_tool {
        "scarce" | "crowded" => Some(Limits { is_keyed: false, concurrency: 2, count: 3, period: 2000 }),
        "keyed" | "ordered" | "leaf" => {
            Some(Limits { is_keyed: true, concurrency: 1, count: 2, period: 3000 })
        }
        _ => None,
    }
}

/// The keys that an input has for `concurrency` and for `rate`. They follow from the step's or the flow's name.
pub fn keys_of(name: &str) -> [u8; 2] {
    let hash = Digest::of(&[name.as_bytes()]).0;
    [(hash % 3) as u8, (hash / 3 % 2) as u8]
}

/// A start or a step that is subject to limits.
#[derive(Clone, PartialEq)]
struct Item {
    execution: ExecutionId,
    purpose: TicketFor,
    flow_or_tool: Arc<str>,
    keys: [u8; 2],
}

impl Item {
    fn new(execution: &ExecutionId, purpose: TicketFor, flow_or_tool: Arc<str>, name: &str) -> Option<Self> {
        let keys = if limits_of(&flow_or_tool)?.is_keyed { keys_of(name) } else { [0; 2] };
        Some(Self { execution: execution.clone(), purpose, flow_or_tool, keys })
    }

    fn of_start(id: &ExecutionId, flow: Arc<str>) -> Option<Self> {
        Self::new(id, TicketFor::Start, flow, id.chain().0.rsplit('/').next().unwrap())
    }

    fn shares_key(&self, other: &Self, index: usize) -> bool {
        self.flow_or_tool == other.flow_or_tool && self.keys[index] == other.keys[index]
    }
}

#[derive(Default)]
pub struct Ledger {
    /// The steps that have been started.
    steps: BTreeMap<(ExecutionId, FrameNo), Item>,
    /// The items that have joined a queue and have not begun, in order.
    arrivals: Vec<Item>,
    begins: Vec<(Item, Millis)>,
    open_chains: Vec<Item>,
    attempts: Vec<(Item, Arc<ToolCall>)>,
}

fn arrive(world: &World, item: Option<Item>) {
    let arrivals = &mut world.state().ledger.arrivals;
    arrivals.retain(|earlier| Some(earlier) != item.as_ref());
    arrivals.extend(item);
}

pub fn note_creation(world: &World, new: &NewExecution) {
    if let FirstWait::Queue(_) = new.first_wait {
        arrive(world, Item::of_start(&new.id, new.flow.clone()));
    }
}

/// The tickets that the execution of `commit` has waiting.
pub async fn waiting_tickets(world: &World, commit: &Commit) -> Vec<TicketFor> {
    if !commit.changes.iter().any(|change| matches!(change, Change::Queue(_))) {
        return Vec::new();
    }
    let waits =
        world.store.queue_waits(WaitScope::Execution(commit.id.clone()), world.now(), 99).await.unwrap();
    waits.into_iter().map(|wait| wait.purpose).collect()
}

/// Must be called for each commit that the store has written, at the moment of the write. `waiting` is what
/// [`waiting_tickets`] returned before the write, which tells a repeated join from a new one.
pub async fn note_commit(world: &World, commit: &Commit, mut waiting: Vec<TicketFor>) {
    let id = &commit.id;
    let start = Item::of_start(id, world.store.find(id).await.unwrap().unwrap().flow);
    let step = |frame| world.state().ledger.steps.get(&(id.clone(), frame)).cloned();
    for event in commit.events.iter().map(|record| record.decode().unwrap()) {
        match event.body {
            Body::StepStarted(task) => {
                let frame = event.meta.frame.unwrap();
                if let Some(item) = Item::new(id, TicketFor::Step(frame), task.tool, &event.meta.id.unwrap())
                {
                    world.check(task.attempt.is_none(), || format!("a step of {id} has skipped its queue"));
                    world.state().ledger.steps.insert((id.clone(), frame), item);
                }
            }
            Body::StepAttempted(_) if let Some(item) = step(event.meta.frame.unwrap()) => {
                begin(world, item).await
            }
            Body::Admitted(_) if let Some(item) = start.clone() => {
                let chains = world.state().ledger.open_chains.clone();
                check_concurrency(world, &item, chains.iter());
                world.state().ledger.open_chains.push(item.clone());
                begin(world, item).await;
            }
            Body::Completed(_) | Body::Failed(_) | Body::Cancelled(_) => {
                world.state().ledger.open_chains.retain(|open| open.execution.chain() != id.chain());
            }
            _ => {}
        }
    }
    for change in &commit.changes {
        match change {
            Change::Spawn(child) => note_creation(world, child),
            Change::Queue(QueueChange { ticket, action: TicketAction::Leave(_), .. }) => {
                waiting.retain(|other| other != ticket)
            }
            Change::Queue(QueueChange { ticket, action: TicketAction::Join(_), .. })
                if !waiting.contains(ticket) =>
            {
                arrive(world, if let TicketFor::Step(frame) = ticket { step(*frame) } else { start.clone() });
            }
            _ => {}
        }
    }
}

async fn begin(world: &World, item: Item) {
    let limits = limits_of(&item.flow_or_tool).unwrap();
    let name = &item.flow_or_tool;
    let is_recent =
        |(other, at): &&(Item, Millis)| other.shares_key(&item, 1) && at + limits.period > world.now();
    let recent = world.state().ledger.begins.iter().filter(is_recent).count();
    world.check(recent < limits.count, || format!("the rate of `{name}` is exceeded"));
    if recent + 1 == limits.count {
        world.note("rate reached", name);
    }
    let arrivals = world.state().ledger.arrivals.clone();
    let earlier = arrivals.iter().take_while(|other| **other != item);
    for other in
        earlier.filter(|other| limits.is_keyed && other.shares_key(&item, 0) && other.shares_key(&item, 1))
    {
        // An execution that was set aside has lost its position.
        let scope = WaitScope::Execution(other.execution.clone());
        let waits = world.store.queue_waits(scope, world.now(), 99).await.unwrap();
        world.check(waits.iter().all(|wait| wait.purpose != other.purpose), || {
            format!("{} has begun out of order at `{name}`, before {}", item.execution, other.execution)
        });
    }
    let now = world.now();
    let ledger = &mut world.state().ledger;
    ledger.arrivals.retain(|other| *other != item);
    ledger.begins.push((item, now));
}

fn check_concurrency<'a>(world: &World, item: &Item, others: impl Iterator<Item = &'a Item>) {
    let name = &item.flow_or_tool;
    let limit = limits_of(name).unwrap().concurrency;
    let count = others.filter(|other| other.shares_key(item, 0)).count();
    world.check(count < limit, || format!("the concurrency of `{name}` is exceeded"));
    if count + 1 == limit {
        world.note("concurrency reached", name);
    }
}

/// Counts an attempt as running until it is dropped.
pub struct RunningAttempt(Arc<World>, Arc<ToolCall>);

impl RunningAttempt {
    pub fn begin(world: &Arc<World>, call: &Arc<ToolCall>) -> Self {
        if let Some(item) = Item::new(&call.execution, TicketFor::Start, call.tool.clone(), &call.step) {
            let attempts = world.state().ledger.attempts.clone();
            // Nothing can stop a request that a node sent before it lost its lease.
            let leased = attempts.iter().filter(|(_, call)| call.wait_for_lease().now_or_never().is_some());
            check_concurrency(world, &item, leased.map(|(item, _)| item));
            world.state().ledger.attempts.push((item, call.clone()));
        }
        Self(world.clone(), call.clone())
    }
}

impl Drop for RunningAttempt {
    fn drop(&mut self) {
        let ended = Vec::from_iter(
            self.0.state().ledger.attempts.extract_if(.., |(_, call)| Arc::ptr_eq(call, &self.1)),
        );
        drop(ended);
    }
}
