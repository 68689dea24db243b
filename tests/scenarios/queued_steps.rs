//! A tool's keyed `rate` and `concurrency`, and its `breaker`, in virtual time.

use loom_engine::{
    Config,
    commands::{self, PauseScope},
};
use loom_journal::{Status, payload::SuspendReason};
use loom_manifest::Span;
use serde_json::{Value, json};

use crate::support::{assert_has, ops::*, sim::*};

/// A step whose key is the first letter of its name.
fn keyed(name: &str, ms: u64) -> Value {
    step(name, "tool", json!({"name": name, "ms": ms, "account": &name[..1]}))
}

#[test]
fn a_key_keeps_its_order_across_executions() {
    simulate(async {
        let mut sim = Sim::with_tool(config(), None, "concurrency = { key = 'account', limit = 1 }").await;
        sim.start(
            "x",
            &json!([open(keyed("a1", 100)), open(keyed("a2", 100)), open(keyed("b1", 150)), DRAIN]),
        )
        .await;
        sim.run_until(1).await;
        sim.start("y", &json!([open(keyed("b2", 100)), open(keyed("a3", 100)), DRAIN])).await;
        sim.run_until(1000).await;
        assert_eq!(sim.timeline(), "a1@0 b1@0 a2@100 b2@150 a3@200");
    });
}

#[test]
fn a_rate_holds_through_a_crash_at_any_write() {
    at_every_write(async |sim| {
        sim.deploy("idempotent = true, rate = { key = 'account', limit = '1/s' }, concurrency = 1", "").await;
        sim.start("e", &json!([open(keyed("a1", 10)), open(keyed("a2", 10)), DRAIN])).await;
        sim.run_until(60_000).await;
        assert_eq!(sim.output("e").await.as_array().unwrap().len(), 2);
        assert!(
            sim.request_times().is_sorted_by(|earlier, later| earlier + 1000 <= *later),
            "{}",
            sim.timeline()
        );
    });
}

#[test]
fn a_backlog_at_one_tool_holds_no_instance_and_delays_no_other_flow() {
    simulate(async {
        let mut sim = Sim::with_tool(Config { flow_slots: 4, ..config() }, None, "rate = '1/s'").await;
        for id in 0..100 {
            sim.start(&format!("e{id}"), &json!([call(ask("tool", "slow"))])).await;
        }
        sim.run_until(500).await;
        let is_queued = |row: &&loom_store::Row| row.listing.reason == Some(SuspendReason::Queued);
        assert_eq!((sim.rows().await.iter().filter(is_queued).count(), sim.engine.busy()), (99, 0));
        sim.start("other", &json!([call(ask("once", "other"))])).await;
        sim.run_until(200_000).await;
        assert!(sim.timeline().starts_with("slow@0 other@500 slow@1000 slow@2000"), "{}", sim.timeline());
        assert_eq!(sim.request_times().last(), Some(&99_000));
    });
}

#[test]
fn an_open_breaker_makes_steps_wait_and_uses_no_attempts() {
    simulate(async {
        let settings =
            "breaker = { failures = 2, cooldown = '30s' }, retry = { max-attempts = 9, backoff = '1ms' }";
        let mut sim = Sim::with_tool(config(), None, settings).await;
        let failing = |name| call(step("s", "tool", json!({"name": name, "downUntil": 50_000})));
        sim.start("declined", &json!([{"repeat": [3, [call(ask("tool", "bad"))]]}])).await;
        sim.run_until(100).await;
        sim.start("a", &json!([failing("a")])).await;
        sim.run_until(1000).await;
        sim.start("b", &json!([failing("b")])).await;
        sim.start("c", &json!([failing("c")])).await;
        sim.run_until(40_000).await;
        sim.crash(0).await;
        assert_eq!(sim.state("c").await.frames[0].step().unwrap().attempts, 0);
        sim.run_until(100_000).await;
        assert_eq!(sim.timeline(), "bad@0 bad@0 bad@0 a@100 a@101 a@30101 a@60101 b@60101 c@60101");
        assert_eq!(sim.output("a").await, json!(["a"]));
    });
}

#[test]
fn a_paused_tool_keeps_its_order() {
    simulate(async {
        let mut sim = Sim::with_tool(config(), None, "concurrency = { key = 'account', limit = 1 }").await;
        for (at, name) in (0..).zip(["a1", "a3", "a2"]) {
            sim.start(name, &json!([call(keyed(name, 100))])).await;
            sim.run_until(at + 1).await;
        }
        let tool = PauseScope::Tool("tool".into());
        commands::set_paused(&sim.engine, &tool, true).await.unwrap();
        sim.run_until(500).await;
        commands::set_paused(&sim.engine, &tool, false).await.unwrap();
        sim.run_until(1000).await;
        assert_eq!(sim.timeline(), "a1@0 a3@500 a2@600");
    });
}

#[test]
fn a_step_that_nobody_runs_loses_its_turn_after_a_minute() {
    simulate(async {
        let mut sim = Sim::with_tool(
            Config { poll: Span(250), ..config() },
            None,
            "concurrency = 1, idempotent = true",
        )
        .await;
        for id in ["running", "abandoned", "also"] {
            sim.start(id, &json!([call(timed("tool", id, 1000))])).await;
        }
        sim.run_until(100).await;
        sim.crash(0).await;
        // Like `loom run`, this runs one family and no other.
        sim.start("e", &json!([call(ask("tool", "e"))])).await;
        let head = sim.engine.drive(&"e".into(), Span(0)).await.unwrap();
        assert_eq!((head.listing.status, sim.timeline().as_str()), (Status::Completed, "running@0 e@62100"));
        sim.run_until(100_000).await;
        assert_eq!(sim.output("abandoned").await, json!(["abandoned"]));
    });
}

#[test]
fn a_step_without_its_key_fails() {
    simulate(async {
        let mut sim = Sim::with_tool(config(), None, "rate = { key = 'account', limit = '1/h' }").await;
        sim.start("e", &json!([call(ask("tool", "keyless")), call(keyed("a", 0))])).await;
        sim.run_until(1).await;
        assert_has(
            &sim.output("e").await[0]["message"],
            "[tools.tool] takes the key of its `rate` from `account`",
        );
        assert_eq!(sim.requests(), ["a"]);
    });
}

#[test]
fn a_pure_step_may_be_cancelled_at_any_point_between_its_queue_and_its_launch() {
    for (delay, force) in (0..40).flat_map(|delay| [(delay, false), (delay, true)]) {
        simulate(async {
            let mut sim = Sim::new(config(), None).await;
            sim.deploy("", "").await;
            sim.start("e", &json!([call(step("s", "pure", 1)), call(gate("never"))])).await;
            for _ in 0..delay {
                tokio::task::yield_now().await;
            }
            commands::cancel(&sim.engine, "e", "stop".into(), force, None).await.unwrap();
            sim.run_until(1000).await;
            sim.start("next", &json!([call(step("s", "pure", "next"))])).await;
            sim.run_until(2000).await;
            assert!(sim.state("e").await.cancel.is_some() || force, "after {delay}");
            assert_eq!(sim.output("next").await, json!(["next"]));
        });
    }
}
