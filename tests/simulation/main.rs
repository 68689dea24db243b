//! A deterministic simulation of a cluster: the real engine and the store's real SQL on three nodes.
//!
//! One seed decides everything that could differ between two runs: the flows, the clocks and the faults.
//! `SEEDS=FROM..TO` chooses the seeds, and `TRACE=1` prints everything that happens.
//!
//! Every seed runs the same test, so you test something new by extending the simulation:
//!
//! | To add | Change |
//! |---|---|
//! | Something that a flow or a tool does | [`flows`] |
//! | A request from a client or an operator | [`clients`] |
//! | A use of requests, entities, workers or events | [`app_flows`] and [`app_clients`] |
//! | A fault of a whole node | [`cluster`] |
//! | A fault of one call of the store | [`faults`] |
//! | A property that must hold | [`checks`], or [`limits`] if it is about a queue |
//!
//! Take all randomness and time from [`world::World`], or a seed will not repeat. Report a broken property
//! with `World::check`. To show that a check works, plant a [`Bug`] and add a test that calls [`is_caught`].

mod app_clients;
mod app_flows;
mod checks;
mod clients;
mod cluster;
mod faults;
mod flows;
#[path = "../support/intercept.rs"]
mod intercept;
mod limits;
mod world;

use std::{collections::BTreeMap, ops::Range, sync::Mutex};

use cluster::{Outcome, simulate};
use world::Bug;

fn seeds() -> Range<u64> {
    let text = std::env::var("SEEDS").unwrap_or("0..300".into());
    let (from, to) = text.split_once("..").expect("SEEDS is FROM..TO");
    from.parse().unwrap()..to.parse().unwrap()
}

#[test]
fn nothing_is_lost_or_doubled() {
    let unclaimed_seeds = Mutex::new(seeds());
    let outcomes = Mutex::new(BTreeMap::new());
    let next = || unclaimed_seeds.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let outcome = simulate(seed, None);
                    outcomes.lock().unwrap().insert(seed, outcome);
                }
            });
        }
    });
    let mut totals = BTreeMap::<_, u64>::new();
    let mut failures = Vec::new();
    for (seed, Outcome { violations, counts, .. }) in outcomes.into_inner().unwrap() {
        counts.into_iter().for_each(|(what, count)| *totals.entry(what).or_default() += count);
        failures.extend(violations.first().map(|first| format!("SEEDS={seed}..{}: {first}", seed + 1)));
    }
    println!("seeds {:?}: {totals:#?}", seeds());
    assert!(failures.is_empty(), "{} seeds failed:\n{}", failures.len(), failures.join("\n"));
    if seeds().count() >= 100 {
        for what in [
            "crash",
            "stall",
            "outage",
            "skew",
            "lost acknowledgement",
            "takeover",
            "refused append",
            "verdict",
            "stale verdict",
            "failure after a write",
            "revival",
            "permanent fault",
            "redeployment",
            "rate reached",
            "concurrency reached",
            "request",
            "running request",
            "expired request",
            "cycle",
            "event",
            "task",
            "lost task",
            "stale task",
        ] {
            assert!(totals.contains_key(what), "no seed had a {what}");
        }
    }
}

#[test]
fn a_seed_repeats_exactly() {
    let traces = [0, 0, 1, 1, 2, 2, 3, 3, 4, 4].map(|seed| simulate(seed, None).trace);
    assert!(traces.chunks(2).all(|pair| pair[0] == pair[1]), "{traces:?}");
    assert_ne!(traces[0], traces[2]);
}

/// Asserts that, with `bug` planted, some seed has a violation that contains `symptom`.
fn is_caught(bug: Bug, symptom: &str) {
    let shows = |seed: &u64| simulate(*seed, Some(bug)).violations.iter().any(|it| it.contains(symptom));
    let seed = (0..300).find(shows).expect("no seed shows it");
    println!("seed {seed} shows {bug:?}");
    assert_eq!(simulate(seed, None).violations, [""; 0], "that seed fails without the bug too");
}

#[test]
fn a_missing_fence_check_is_caught() {
    is_caught(Bug::NoFence, "is not whole");
}

#[test]
fn an_effect_before_its_commit_is_caught() {
    is_caught(Bug::EffectBeforeCommit, "before its commit");
}

#[test]
fn a_message_consumed_outside_its_transaction_is_caught() {
    is_caught(Bug::ConsumedOutsideTransaction, "never ended");
}

#[test]
fn a_limit_that_is_not_kept_is_caught() {
    is_caught(Bug::LimitsDoubled, "the concurrency of");
    is_caught(Bug::LimitsDoubled, "the rate of");
}

#[test]
fn a_key_that_loses_its_order_is_caught() {
    is_caught(Bug::KeysDropped, "out of order");
}

#[test]
fn a_forgotten_request_id_is_caught() {
    is_caught(Bug::RequestIdsForgotten, "took effect twice");
}
