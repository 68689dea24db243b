//! Generated flows: no eviction, crash, compaction or fork changes what a flow sees.

use std::collections::BTreeMap;

use loom_admin::ForkRequest;
use loom_engine::{Config, commands, history::Redaction};
use loom_journal::{Interaction, Packed, Sequence, State};
use loom_manifest::Size;
use loom_store::Row;
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::support::{ops::*, sim::*};

/// The times are spread so widely that no two things happen in the same millisecond. If two did, either
/// order would be correct.
fn millis() -> impl Strategy<Value = u64> {
    (1_000..400_000u64).no_shrink()
}

/// `retries` are left out where there are crashes: after an unknown result, a step that is
/// abandoned between attempts rightly goes into doubt.
fn request(retries: bool) -> impl Strategy<Value = Value> {
    let name = |names: &'static [&'static str]| proptest::sample::select(names);
    let busy = move |(busy, ms): (u64, u64)| {
        step(
            "busy",
            "safe",
            json!({"name": "busy", "busyFor": if retries { 5000 + busy } else { 0 }, "ms": ms}),
        )
    };
    prop_oneof![
        1 => (millis(), millis()).prop_map(busy),
        3 => (name(&["a", "b", "bad"]), millis()).prop_map(|(name, ms)| step(name, "safe", json!({"name": name, "ms": ms}))),
        2 => millis().prop_map(sleep),
        2 => name(&["x", "y"]).prop_map(receive),
        2 => (name(&["g", "h"]), millis()).prop_map(|(on, ms)| with(gate(on), "timeoutMs", ms)),
    ]
}

fn ops(depth: u32, retries: bool) -> BoxedStrategy<Vec<Value>> {
    let plain = prop_oneof![
        3 => request(retries).prop_map(call),
        6 => request(retries).prop_map(open),
        4 => Just(json!(NEXT)),
        2 => (0..4).prop_map(|place| json!({"abandon": place})),
        2 => Just(json!(OBSERVE)),
        1 => Just(call(json!({"step": {"id": "last", "tool": "echo", "input": {"json": 1}}}))),
        1 => Just(json!({"decide": ["route", 7]})),
        1 => Just(json!({"patched": ["fix", [emit("patched")], []]})),
        1 => Just(emit("patched")),
        1 => Just(json!(OBSERVE_ALOUD)),
        1 => millis().prop_map(|ms| json!({"nativeSleep": ms})),
    ];
    if depth == 0 {
        return vec(plain, 1..5).boxed();
    }
    let nested =
        || (millis(), ops(depth - 1, retries)).prop_map(|(ms, ops)| [vec![call(sleep(ms))], ops].concat());
    let spawn = (nested(), any::<bool>())
        .prop_map(|(ops, detached)| open(with(child("c", ops.into()), "detached", detached)));
    let ending = prop_oneof![
        2 => Just(json!(DRAIN)),
        1 => Just(json!(OBSERVE)),
        1 => nested().prop_map(|ops| continue_as(ops.into())),
    ];
    (vec(prop_oneof![9 => plain, 1 => spawn], 3..12), ending)
        .prop_map(|(ops, end)| [ops, vec![end]].concat())
        .boxed()
}

#[derive(Clone, Debug)]
enum Outside {
    Send(&'static str),
    Answer(&'static str),
    Cancel,
}

fn outside() -> impl Strategy<Value = Vec<(u64, Outside)>> {
    use Outside::*;
    let act = proptest::sample::select(vec![
        Send("x"),
        Send("x"),
        Send("y"),
        Send("y"),
        Answer("g"),
        Answer("h"),
        Cancel,
    ]);
    vec((millis().prop_map(|ms| ms / 3), act), 2..9)
}

/// Whether each outside act was accepted, and all that every flow asked, saw and returned.
type Story = (Vec<bool>, BTreeMap<String, Vec<String>>);

fn tell(state: &State) -> Vec<String> {
    let turns = state.interactions.iter().map(|turn| match *turn {
        Interaction::Issue(no) => format!("{} {} {}", state[no].kind, state[no].id, state[no].hash),
        Interaction::HandOver(no) => {
            let outcome = state[no].settled.as_ref().map(|settled| &settled.outcome);
            format!("{} at {:?}: {outcome:?}", state[no].id, state[no].handed_over_at)
        }
    });
    let ended_at = state.status.is_terminal().then_some(state.updated_at);
    turns.chain([format!("{} at {ended_at:?}: {:?}", state.status, state.ending)]).collect()
}

/// An operation that the test applies to every log at some moment.
#[derive(Clone, Debug)]
enum Upkeep {
    Compact {
        keeps: bool,
    },
    /// Forks at about this percentage of the log's length.
    Fork(u64),
    Crash,
}

fn upkeep() -> impl Strategy<Value = Vec<(u64, Upkeep)>> {
    let act = prop_oneof![
        3 => any::<bool>().prop_map(|keeps| Upkeep::Compact { keeps }),
        2 => (50..=120u64).prop_map(|percent| Upkeep::Fork(percent.min(100))),
        1 => Just(Upkeep::Crash),
    ];
    vec((millis().prop_map(|ms| ms / 3), act), 3..12)
}

/// Folds a log's events into a state without using any checkpoint.
async fn fold_all(sim: &Sim, row: &Row, through: Sequence) -> State {
    let first = sim.engine.history().events(row, Sequence(0), 1, Redaction::Exact).await.unwrap()[0]
        .decode()
        .unwrap();
    let mut state = State::new(row.id.clone(), row.flow.clone(), &first).unwrap();
    while state.sequence < through {
        let from = state.sequence.next();
        let count = through.0 - state.sequence.0;
        for record in sim.engine.history().events(row, from, count, Redaction::Exact).await.unwrap() {
            state.apply(&record.decode().unwrap()).unwrap();
        }
    }
    state
}

async fn keep_up(sim: &mut Sim, act: &Upkeep) {
    for (number, row) in sim.rows().await.into_iter().take(6).enumerate() {
        match *act {
            Upkeep::Compact { keeps } => {
                let keep = Vec::from_iter(keeps.then(|| "patched".into()));
                loom_admin::compact(&sim.engine, &row.id.with_generation(), &keep).await.unwrap();
            }
            Upkeep::Fork(percent) => {
                let at = Sequence(row.tip.0 * percent / 100);
                let id = format!("fork-{}-{number}", sim.engine.now());
                let request = ForkRequest { at: Some(at), id: Some(id), ..ForkRequest::default() };
                let there = fold_all(sim, &row, at).await;
                match loom_admin::fork(&sim.engine, &row.id.with_generation(), request, None).await {
                    Ok(id) => assert_eq!(
                        sim.engine
                            .history()
                            .state(
                                &sim.engine.history().locate(&id.id.with_generation()).await.unwrap(),
                                Some(at)
                            )
                            .await
                            .unwrap()
                            .frames,
                        there.frames
                    ),
                    Err(refusal) => {
                        assert!(at < row.compacted || there.fork_obstacle().is_some(), "{refusal}")
                    }
                }
            }
            Upkeep::Crash => return sim.crash(0).await,
        }
    }
}

async fn play(sim: &mut Sim, ops: &[Value], outside: &[(u64, Outside)], upkeep: &[(u64, Upkeep)]) -> Story {
    fn timed<T>(gaps: &[(u64, T)]) -> impl Iterator<Item = (u64, &T)> {
        gaps.iter().scan(0, |now, (gap, act)| Some((std::mem::replace(now, *now + gap) + gap, act)))
    }
    sim.start("e", &ops.into()).await;
    let acts =
        timed(outside).map(|(at, act)| (at, Ok(act))).chain(timed(upkeep).map(|(at, act)| (at, Err(act))));
    let mut acts = Vec::from_iter(acts);
    let mut accepted = Vec::new();
    acts.sort_by_key(|(at, _)| *at);
    for (at, act) in acts {
        sim.run_until(at).await;
        match act {
            Ok(Outside::Send(topic)) => accepted.push(sim.send("e", topic, accepted.len()).await),
            Ok(Outside::Answer(gate)) => accepted.push(sim.resume("e", gate, accepted.len()).await),
            Ok(Outside::Cancel) => accepted.push(sim.cancel("e").await),
            Err(upkeep) => keep_up(sim, upkeep).await,
        }
    }
    sim.run_until(100_000_000).await;
    let mut logs = BTreeMap::new();
    for row in sim.rows().await {
        assert_eq!(row.listing.wake_at, None, "{} has work left", row.id);
        let state = sim.engine.history().state(&row, None).await.unwrap();
        if !upkeep.is_empty() {
            assert_eq!(state, fold_all(sim, &row, row.tip).await);
            assert_eq!(
                (&state.blocked, commands::replay(&sim.engine, &state, None).await.unwrap()),
                (&None, None),
                "{}",
                row.id
            );
        }
        logs.extend((*row.id.root().0 == *"e").then(|| (row.id.to_string(), tell(&state))));
    }
    (accepted, logs)
}

fn story(
    config: Config,
    plan: Option<FaultPlan>,
    ops: &[Value],
    outside: &[(u64, Outside)],
) -> (Story, usize) {
    simulate(async {
        let mut sim = Sim::new(config, plan).await;
        (play(&mut sim, ops, outside, &[]).await, sim.commits())
    })
}

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for a longer or a different run.
fn seeded(cases: u32) -> ProptestConfig {
    let config = ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..Default::default()
    };
    proptest::test_runner::contextualize_config(ProptestConfig { max_shrink_iters: 100, ..config })
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn eviction_is_invisible(ops in ops(1, true), outside in outside()) {
        let (straight, _) = story(config(), None, &ops, &outside);
        let evicting = Config { evict_always: true, ..config() };
        prop_assert_eq!(&story(evicting, None, &ops, &outside).0, &straight);
        let crowded = Config { resident_memory: Size(0), ..event_by_event() };
        prop_assert_eq!(&story(crowded, None, &ops, &outside).0, &straight);
    }

    #[test]
    fn compactions_forks_and_crashes_are_invisible(
        ops in ops(1, false), outside in outside(), upkeep in upkeep(), evict_always in any::<bool>()
    ) {
        let (straight, _) = story(config(), None, &ops, &outside);
        let config = Config { evict_always, ..event_by_event() };
        let tended = simulate(async { play(&mut Sim::new(config, None).await, &ops, &outside, &upkeep).await });
        prop_assert_eq!(tended, straight);
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn recovery_from_every_prefix_is_invisible(ops in ops(1, false), outside in outside()) {
        let (straight, _) = story(config(), None, &ops, &outside);
        let (_, commits) = story(event_by_event(), None, &ops, &outside);
        // Crash only after commits. A crash before the first commit leaves no execution, and the next
        // start would draw a different seed.
        for plan in (0..commits).map(FaultPlan::CrashAfter) {
            prop_assert_eq!(&story(event_by_event(), Some(plan), &ops, &outside).0, &straight, "{:?}", plan);
        }
    }

    #[test]
    fn a_checkpoint_stands_in_for_any_prefix(ops in ops(1, true), outside in outside()) {
        simulate(async {
            let mut sim = Sim::new(config(), None).await;
            play(&mut sim, &ops, &outside, &[]).await;
            for row in sim.rows().await {
                let whole = sim.engine.history().state(&row, None).await.unwrap();
                for at in (0..=row.tip.0).map(Sequence) {
                    let prefix = sim.engine.history().state(&row, Some(at)).await.unwrap();
                    let mut state = Packed::checkpoint(&prefix, None).state(&row.id, None).unwrap();
                    assert_eq!(commands::replay(&sim.engine, &state, None).await.unwrap(), None);
                    for record in sim.engine.store().events(&row.id, at.next(), 9999).await.unwrap() {
                        state.apply(&record.decode().unwrap()).unwrap();
                    }
                    assert_eq!(state, whole);
                }
            }
        });
    }
}
