//! The properties that must hold at each effect of a tool, and at the end of a run.

use loom_engine::{attempt::ToolCall, commands};
use loom_journal::{Phase, Status, payload::Ending};
use loom_store::{Filter, MailNo, Mailbox, Queries, Queues, StateStore};

use crate::{
    faults::NodeProcess,
    flows::{Op, parse},
    world::World,
};

/// Records that a tool's request is being delivered, and checks that the request is allowed.
pub async fn effect(process: &NodeProcess, call: &ToolCall) {
    let world = &process.world;
    let observer = process.world.observer();
    let name = &call.step;
    world.note("effect", (process.number, name));
    world.state().effects.entry(name.to_string()).or_default().push(call.idempotency_key);
    world.check(call.spec.kind.endpoint().map(|endpoint| &*endpoint.url) == Some("http://simulated"), || {
        format!("{name} went to another project's URL")
    });
    let owner = world.state().owners.get(&call.execution).map(|owner| owner.process);
    world.check(owner.is_none_or(|owner| owner == process.number), || {
        format!("{name} ran after its node was replaced")
    });

    let row = observer.history().locate(&call.execution.with_generation()).await.unwrap();
    let Ok(state) = observer.history().state(&row, None).await else { return };
    let frame = state.frames.iter().find(|frame| frame.id == *name);
    world.check(frame.is_none_or(|it| it.settled.is_none()), || format!("{name} ran after it had completed"));
    let is_announced =
        |phase: &Phase| matches!(phase, Phase::Running(attempt) if attempt.number == call.number);
    let phase = frame.and_then(|frame| frame.step()).map(|step| &step.phase);
    world.check(phase.is_some_and(is_announced), || format!("{name} ran before its commit"));
}

/// Adds the output that `ops` must produce to `seen`, and checks the effects of their steps. Returns how
/// much `ops` add to the shared counter.
fn expect(world: &World, ops: &[Op], seen: &mut Vec<String>) -> u64 {
    let mut count = 0;
    for op in ops {
        match op {
            Op::Steps(steps) => {
                for (name, tool, _) in steps {
                    let keys = world.state().effects.get(name).cloned().unwrap_or_default();
                    let fits = match &**tool {
                        "pure" => keys.is_empty(),
                        "safe" => !keys.is_empty() && keys.iter().all(|key| *key == keys[0]),
                        _ => keys.len() == 1,
                    };
                    world.check(fits, || {
                        format!("{name}, a step of `{tool}`, was sent under the keys {keys:?}")
                    });
                    seen.push(name.clone());
                }
            }
            Op::Receive(name) => seen.push(name.clone()),
            Op::Gate(name) => {
                let answers = world.state().answers.get(name).cloned().unwrap_or_default();
                world.check(answers.len() <= 1, || format!("a gate took {answers:?}"));
                // The node that took the answer may have crashed before acknowledging it. Any answer to
                // this gate is then correct. The trailing space tells `end` to match only the prefix.
                seen.push(answers.first().cloned().unwrap_or(format!("{name} ")));
            }
            Op::Count => count += 1,
            Op::Child(name, _, ops) => {
                count += expect(world, ops, seen);
                seen.push(name.clone());
            }
            Op::Sleep(_) | Op::Continue => {}
        }
    }
    count
}

/// Checks every log, the output of each flow, and the shared counter.
pub async fn end(world: &World, flows: &[(Vec<Op>, String)]) {
    let observer = world.observer();
    let mut count = 0;
    for row in world.store.list(&Filter { limit: 10_000, ..Filter::default() }).await.unwrap() {
        let id = &row.id;
        world.note("execution", id);
        let broken = loom_admin::audit(&observer, &id.with_generation(), &[], None).await.unwrap().broken;
        world.check(broken.is_none(), || format!("the log of {id} is not whole: {broken:?}"));
        let never_ends = ["ledger", "desk"].contains(&&*row.flow);
        world.check(never_ends || row.listing.status.is_terminal(), || {
            format!("{id} never ended: {:?}", row.listing)
        });
        if broken.is_none() && row.listing.status.is_terminal() {
            let difference =
                commands::replay(&observer, &observer.history().state(&row, None).await.unwrap(), None)
                    .await
                    .unwrap();
            world.check(difference.is_none(), || format!("{id} does not replay: {difference:?}"));
            let left = world.store.read_mailbox(id, MailNo(0), MailNo(0)).await.unwrap().topics;
            world.check(never_ends || left.is_empty(), || format!("{id} has messages of {left:?} left over"));
        }
    }
    for (ops, id) in flows {
        let mut expected = Vec::new();
        count += expect(world, ops, &mut expected);
        let state = async { observer.history().state(&observer.history().head(id).await?, None).await }.await;
        let ending =
            state.ok().filter(|state| state.status == Status::Completed).and_then(|state| state.ending);
        let output: Vec<String> =
            if let Some(Ending::Completed(output)) = &ending { parse(output) } else { Vec::new() };
        let agrees = |(seen, wanted): (&String, &String)| {
            seen == wanted || (wanted.ends_with(' ') && seen.starts_with(wanted))
        };
        let is_right =
            ending.is_some() && output.len() == expected.len() && output.iter().zip(&expected).all(agrees);
        world.check(is_right, || format!("{id} gave {output:?}, and not {expected:?}"));
    }
    for queue in world.store.queue_sizes(world.now()).await.unwrap() {
        world.check(queue.waiting + queue.running == 0, || format!("a queue is not empty: {queue:?}"));
    }
    let counted = world.store.get_value("/n").await.unwrap().value.unwrap_or("0".into());
    world.check(counted == count.to_string(), || format!("the flows counted to {counted}, and not {count}"));
}
