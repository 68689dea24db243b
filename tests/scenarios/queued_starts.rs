//! A flow's `concurrency`, `rate`, `debounce` and `priority`, and delayed starts, in virtual time.

use loom_engine::commands::{self, PauseScope, StartRequest};
use loom_journal::{Json, Status, payload::SuspendReason};
use serde_json::{Value, json};

use crate::support::{assert_has, ops::*, sim::*};

async fn with_flow(settings: &str) -> Sim {
    let sim = Sim::new(config(), None).await;
    sim.deploy("", settings).await;
    sim
}

/// The input of a flow that makes one request named `id`, which takes `ms`. Its key is the first letter of `id`.
fn job(id: &str, ms: u64) -> Value {
    json!({"customer": {"id": &id[..1]}, "ops": [call(timed("safe", id, ms))]})
}

fn request(id: &str, ms: u64) -> StartRequest {
    StartRequest::new("script", Json::of(&job(id, ms)), Some(id))
}

async fn start_all(sim: &Sim, ids: &str, ms: u64) {
    for id in ids.split(' ') {
        sim.start(id, &job(id, ms)).await;
    }
}

#[test]
fn each_key_runs_in_order_and_waits_for_no_other_key() {
    simulate(async {
        let mut sim = with_flow("concurrency = { key = 'customer.id', limit = 1 }").await;
        start_all(&sim, "a1 a2 a3 b1 b2", 100).await;
        sim.run_until(50).await;
        let row = sim.engine.history().locate("a3").await.unwrap();
        assert_eq!((row.listing.status, row.listing.reason), (Status::Pending, Some(SuspendReason::Queued)));
        assert_eq!(
            (sim.instances(), sim.engine.busy()),
            (2, 2),
            "a queued start has an instance or a driver"
        );
        sim.run_until(1000).await;
        assert_eq!(sim.timeline(), "a1@0 b1@0 a2@100 b2@100 a3@200");
    });
}

#[test]
fn keys_take_turns_at_a_shared_limit() {
    simulate(async {
        let mut sim = with_flow("concurrency = { key = 'customer.id', limit = 9 }\nrate = '1/s'").await;
        start_all(&sim, "a1 a2 a3 a4 b1 c1 b2", 0).await;
        sim.run_until(9000).await;
        assert_eq!(sim.requests(), ["a1", "a2", "b1", "c1", "a3", "b2", "a4"]);
    });
}

#[test]
fn a_rate_for_each_key_drops_nothing_and_the_deadline_waits() {
    simulate(async {
        let mut sim = with_flow("rate = { key = 'customer.id', limit = '2/m' }\ndeadline = '1s'").await;
        start_all(&sim, "a1 a2 a3 a4 a5 b1", 10).await;
        sim.run_until(30_000).await;
        sim.crash(0).await;
        sim.run_until(200_000).await;
        assert_eq!(sim.timeline(), "a1@0 a2@0 b1@0 a3@60000 a4@60000 a5@120000");
        assert_eq!(sim.output("a5").await, json!(["a5"]));
    });
}

#[test]
fn a_chain_holds_its_place_through_a_crash_at_any_write() {
    at_every_write(async |sim| {
        sim.deploy("", "concurrency = 1").await;
        let rest = json!([call(sleep(100)), call(timed("safe", "a2", 10))]);
        sim.start("a", &json!([call(timed("safe", "a1", 10)), continue_as(rest)])).await;
        sim.start("b", &json!([call(timed("safe", "b", 10))])).await;
        sim.run_until(60_000).await;
        let mut requests = sim.requests();
        requests.dedup();
        assert_eq!(requests, ["a1", "a2", "b"]);
        assert_eq!(sim.output("b").await, json!(["b"]));
    });
}

#[test]
fn priority_moves_a_start_forward_by_a_bounded_amount() {
    simulate(async {
        let mut sim = with_flow("concurrency = 1").await;
        let urgent = |id| StartRequest { priority: Some(2.try_into().unwrap()), ..request(id, 0) };
        start_all(&sim, "first", 600_000).await;
        start_all(&sim, "old", 0).await;
        sim.run_until(110_000).await;
        sim.start_request(urgent("ahead")).await.unwrap();
        sim.run_until(130_000).await;
        start_all(&sim, "plain", 0).await;
        sim.start_request(urgent("behind")).await.unwrap();
        sim.run_until(700_000).await;
        assert_eq!(sim.requests(), ["first", "ahead", "old", "behind", "plain"]);
    });
}

#[test]
fn the_last_input_wins_a_debounce_and_max_bounds_the_wait() {
    simulate(async {
        let mut sim = with_flow("debounce = { key = 'customer.id', period = '5s', max = '12s' }").await;
        for (at, id) in [(0, "a1"), (1000, "b1"), (4000, "a2"), (8000, "a3"), (11_000, "a4"), (13_000, "a5")]
        {
            sim.run_until(at).await;
            start_all(&sim, id, 0).await;
        }
        sim.run_until(60_000).await;
        assert_eq!(sim.timeline(), "b1@6000 a4@12000 a5@18000");
        let replaced = sim.state("a2").await;
        assert_eq!((replaced.status, replaced.frames.len()), (Status::Cancelled, 0));
        assert_has(replaced.cancel.unwrap().request.reason, "the later start a3 has replaced it");
    });
}

#[test]
fn a_delayed_start_joins_the_queue_at_its_time_unless_it_is_cancelled() {
    simulate(async {
        let mut sim = with_flow("concurrency = 1\ndeadline = '1h'").await;
        for id in ["later", "never"] {
            sim.start_request(StartRequest { not_before: Some(EPOCH + 7_200_000), ..request(id, 0) })
                .await
                .unwrap();
        }
        sim.run_until(10).await;
        assert!(sim.send("later", "t", 1).await && sim.cancel("never").await);
        sim.run_until(7_199_000).await;
        start_all(&sim, "busy", 5000).await;
        sim.crash(0).await;
        sim.run_until(9_000_000).await;
        assert_eq!(sim.timeline(), "busy@7199000 later@7204000");
        assert_eq!(sim.state("never").await.status, Status::Cancelled);
    });
}

#[test]
fn cancelling_a_queued_start_runs_none_of_it_and_lets_the_next_go() {
    simulate(async {
        let mut sim = with_flow("concurrency = { key = 'customer.id', limit = 1 }").await;
        start_all(&sim, "a1 a2 a3", 100).await;
        sim.run_until(10).await;
        assert!(sim.cancel("a2").await);
        sim.run_until(1000).await;
        assert_eq!((sim.timeline().as_str(), sim.instances()), ("a1@0 a3@100", 2));
    });
}

#[test]
fn a_pause_keeps_the_order_and_a_new_limit_covers_what_has_not_begun() {
    simulate(async {
        let mut sim = with_flow("").await;
        let flow = PauseScope::Flow("script".into());
        commands::set_paused(&sim.engine, &flow, true).await.unwrap();
        start_all(&sim, "old1 old2", 100).await;
        sim.run_until(10).await;
        sim.deploy("", "concurrency = { key = 'customer.id', limit = 1 }").await;
        start_all(&sim, "a1 a2 a3", 100).await;
        sim.run_until(1000).await;
        commands::set_paused(&sim.engine, &flow, false).await.unwrap();
        sim.run_until(1050).await;
        commands::set_paused(&sim.engine, &flow, true).await.unwrap();
        sim.run_until(2000).await;
        commands::set_paused(&sim.engine, &flow, false).await.unwrap();
        sim.run_until(3000).await;
        let mut timeline = Vec::from_iter(sim.timeline().split(' ').map(String::from));
        timeline.sort();
        assert_eq!(timeline, ["a1@1000", "a2@2000", "a3@2100", "old1@1000", "old2@2000"]);
    });
}

#[test]
fn removing_a_limit_lets_its_backlog_go() {
    simulate(async {
        let mut sim = with_flow("rate = { key = 'customer.id', limit = '1/d' }").await;
        start_all(&sim, "a1 a2 a3", 0).await;
        sim.run_until(500).await;
        sim.deploy("", "").await;
        sim.run_until(1000).await;
        assert_eq!(sim.timeline(), "a1@0 a2@500 a3@500");
    });
}

#[test]
fn a_retry_and_a_fork_wait_for_a_place_too() {
    simulate(async {
        let mut sim = with_flow("concurrency = 1").await;
        sim.start("failed", &json!([call(timed("safe", "bad", 0)), on_failure(json!([]))])).await;
        sim.run_until(10).await;
        start_all(&sim, "busy", 990).await;
        sim.run_until(20).await;
        commands::retry(&sim.engine, "failed", None, None).await.unwrap();
        sim.run_until(30).await;
        let request =
            loom_admin::ForkRequest { at: Some(loom_journal::Sequence(1)), id: None, branch: None, by: None };
        loom_admin::fork(&sim.engine, "busy", request, None).await.unwrap();
        sim.run_until(5000).await;
        assert_eq!(sim.timeline(), "bad@0 busy@10 bad@1000 busy@1000");
    });
}

#[test]
fn a_child_that_needs_its_parents_place_is_refused() {
    simulate(async {
        let mut sim = with_flow("concurrency = { key = 'customer.id', limit = 1 }").await;
        let spawn = |id: &str| child(id, job(id, 0));
        let through_b =
            child("b", json!({"customer": {"id": "b"}, "ops": [open(spawn("a-grandchild")), NEXT]}));
        let ops = json!([
            open(spawn("a-child")),
            NEXT,
            open(through_b),
            NEXT,
            open(with(spawn("a-detached"), "detached", true))
        ]);
        sim.start("a", &json!({"customer": {"id": "a"}, "ops": ops})).await;
        sim.run_until(1000).await;
        let output = sim.output("a").await;
        assert_has(&output[0]["message"], "the child could deadlock");
        assert_has(&output[1][0]["message"], "the child could deadlock");
        assert_eq!(sim.requests(), ["a-detached"]);
    });
}

#[test]
fn an_input_without_its_key_is_refused() {
    simulate(async {
        let mut sim = with_flow("debounce = { key = 'customer.id', period = '1ms' }").await;
        let refusal = sim.start_flow("script", "e", &json!({"customer": {"id": null}, "ops": []})).await;
        assert_has(refusal.unwrap_err(), "[flows.script] takes the key of its `debounce` from `customer.id`");
        sim.start("e", &json!({"customer": {"id": 7}, "ops": [open(child("c", json!([]))), NEXT]})).await;
        sim.run_until(10).await;
        assert_eq!(codes(&sim.output("e").await), json!(["loom.invalid"]));
    });
}

#[test]
fn a_retried_start_replaces_no_later_start() {
    simulate(async {
        let mut sim = with_flow("debounce = { period = '1s' }").await;
        sim.start("failed", &json!([{"mischief": {"panic": "broken"}}])).await;
        sim.run_until(2000).await;
        start_all(&sim, "later", 0).await;
        commands::retry(&sim.engine, "failed", None, None).await.unwrap();
        sim.run_until(5000).await;
        assert_eq!(sim.timeline(), "later@3000");
    });
}
