//! Cancelling, deadlines and abandoning.

use loom_engine::commands;
use loom_journal::Status;
use serde_json::{Value, json};

use crate::support::{mock::Answer, ops::*, project::Project, sim::*};

/// What a cancelled script had seen when it returned.
fn seen(project: &Project, id: &str) -> Value {
    let ends = project.events_of(id, "EXECUTION_CANCELLED");
    assert_eq!(ends.len(), 1);
    codes(&ends[0]["payload"]["returned"]["completed"])
}

#[test]
fn every_open_wait_fails_once_and_later_calls_work() {
    let project = Project::new();
    let waits = [gate("g"), receive("x"), sleep(9_000_000), child("c", json!([call(gate("g"))]))].map(open);
    project
        .run(
            "e",
            &json!([waits.to_vec(), vec![json!(DRAIN), call(ask("once", "undo")), call(sleep(1))]].concat()),
        )
        .exits(3);
    project.loom(&["cancel", "e", "--reason", "no longer needed"]).exits(1).says("no longer needed");
    assert_eq!(
        seen(&project, "e"),
        json!([vec![json!("loom.cancelled"); 4], vec![json!("undo"), json!(null)]].concat())
    );
    assert_eq!(project.show("e/c")["status"], "cancelled");
    project.loom(&["cancel", "e"]).exits(2).says("too late");
    project.loom(&["retry", "e"]).exits(2).says("only a failed or blocked");
}

#[test]
fn with_no_wait_open_the_next_fallible_call_fails_and_there_is_no_successor() {
    let project = Project::new();
    let ops = json!([{"nativeSleep": 9_000_000}, emit("woke"), call(ask("once", "never")), call(ask("once", "undo")), continue_as(json!([]))]);
    project.run("e", &ops).exits(3);
    project.loom(&["cancel", "e"]).exits(1);
    assert_eq!(project.mock.names(), ["undo"]);
    assert_eq!(project.domain_events("e"), ["woke null"]);
    assert_eq!(project.loom(&["ls", "--json"]).lines().len(), 1);
}

#[test]
fn case_cancel_lost() {
    // The child continues as new at 1,000 ms. Its successor's effect would start then too.
    for cancel_at in [999, 1000] {
        at_every_write(async |sim| {
            let successor = json!([call(sleep(1)), on_failure(json!([])), call(ask("safe", "effect"))]);
            let rolling = json!([call(sleep(1000)), continue_as(successor)]);
            sim.start(
                "e",
                &json!([open(child("c", rolling)), NEXT, on_failure(json!([])), call(ask("safe", "effect"))]),
            )
            .await;
            sim.run_until(cancel_at).await;
            assert!(sim.cancel("e").await);
            sim.run_until(9000).await;
            assert_eq!([sim.state("e").await.status, sim.state("e/c").await.status], [Status::Cancelled; 2]);
            assert_eq!(sim.requests(), [""; 0]);
        });
    }
}

#[test]
fn a_cancel_acknowledged_before_a_steps_commit_stops_its_effect() {
    simulate(async {
        let mut sim = Sim::new(config(), None).await;
        let first = step("first", "once", json!({"name": "first", "ms": 5}));
        sim.start("e", &json!([call(first), call(ask("once", "effect"))])).await;
        // Cancel through another node, so the owner learns of the cancellation only when it next commits.
        commands::cancel(&sim.other_node().await, "e", "test".into(), false, None).await.unwrap();
        tokio::time::sleep(std::time::Duration::from_millis(6)).await;
        sim.run_until(10).await;
        assert_eq!((sim.state("e").await.status, sim.requests()), (Status::Cancelled, vec!["first".into()]));
    });
}

#[test]
fn case_cancel_and_cleanup() {
    let project = Project::new();
    let ops = json!([
        open(ask("once", "charge")),
        open(child("c", json!([call(ask("safe", "pack")), call(gate("g"))]))),
        DRAIN,
        call(ask("safe", "refund"))
    ]);
    ["charge", "pack", "refund"].iter().for_each(|name| project.mock.hold(name));
    let owner = project.spawn_run("e", &ops);
    ["charge", "pack"].iter().for_each(|name| project.mock.await_request(name, 1));
    let canceller = project.spawn(&["cancel", "e"]);
    project.await_event("e/c", "CANCEL_REQUESTED");
    assert_eq!(project.events_of("e", "CANCEL_DELIVERED").len(), 0, "the step and the child settle first");
    canceller.kill();
    ["charge", "pack"].iter().for_each(|name| project.mock.release(name));
    project.mock.await_request("refund", 1);
    owner.kill();

    project.mock.release("refund");
    project.run("e", &ops).exits(1);
    assert_eq!(seen(&project, "e"), json!(["charge", "loom.cancelled", "refund"]));
    assert_eq!(seen(&project, "e/c"), json!(["pack", "loom.cancelled"]));
    assert_eq!(project.mock.count("charge"), 1);

    // A forced cancellation runs no guest code, so it works even after the modules are deleted.
    let ops = json!([
        open(ask("once", "stuck")),
        open(child("c", json!([call(gate("g"))]))),
        DRAIN,
        call(ask("safe", "cleanup"))
    ]);
    project.mock.hold("stuck");
    let owner = project.spawn_run("f", &ops);
    project.mock.await_request("stuck", 1);
    project.await_event("f/c", "EXECUTION_SUSPENDED");
    owner.kill();
    project.sql("DELETE FROM modules");
    project.loom(&["cancel", "f", "--force"]).exits(1);
    assert_eq!(
        ["f", "f/c"].map(|id| project.events_of(id, "EXECUTION_CANCELLED")[0]["payload"]["forced"].take()),
        [true; 2]
    );
    assert_eq!((project.events_of("f", "EFFECT_INDOUBT").len(), project.mock.count("cleanup")), (1, 0));
}

#[test]
fn force_stops_a_flow_that_is_computing() {
    let project = Project::new();
    project.set_limits("cpu = \"1h\"");
    let owner = project.spawn_run("e", &json!([{"print": "spinning"}, {"mischief": "spin"}]));
    owner.await_stderr("spinning");
    project.loom(&["cancel", "e", "--force"]).exits(1);
    owner.wait().exits(1);
}

#[test]
fn a_cancellation_waits_for_a_step_in_doubt() {
    let project = Project::new();
    project.mock.answer("charge", [Answer::HangUp]);
    project
        .run(
            "e",
            &json!([call(ask("once", "charge")), call(ask("once", "ship")), call(ask("once", "refund"))]),
        )
        .exits(3);
    project.loom(&["cancel", "e"]).exits(3).says("loom resolve");
    project.loom(&["resolve", "e", "charge", "--output", "1"]).exits(1);
    assert_eq!(seen(&project, "e"), json!([1, "loom.cancelled", "refund"]));
}

#[test]
fn a_deadline_cancels_a_chain_and_the_grace_period_ends_its_cleanup() {
    let project = Project::new();
    project.edit("#FLOW", "deadline = \"2s\"\ncancel-grace = \"2s\"");
    let ops = json!([continue_as(json!([call(gate("g")), emit("cleanup"), call(gate("for-ever"))]))]);
    project.run("e", &ops).exits(1).says("its deadline passed, and its cleanup ran out of time");
    assert_eq!(project.domain_events("e"), ["cleanup null"]);
    assert_eq!(
        project.events("e~0")[0]["payload"]["deadline"],
        project.events("e~1")[0]["payload"]["deadline"]
    );
}

#[test]
fn returning_waits_for_running_effects_and_attached_children_and_nothing_else() {
    at_every_write(async |sim| {
        let effect = step("slow", "safe", json!({"name": "slow", "ms": 500}));
        let tidy = json!([call(gate("g")), call(sleep(700))]);
        let detached = with(child("free", json!([call(sleep(5000))])), "detached", true);
        let ops = json!([
            open(effect),
            open(child("c", tidy)),
            open(detached),
            open(sleep(8000)),
            open(gate("g")),
            call(sleep(100))
        ]);
        sim.start("e", &ops).await;
        sim.run_until(9000).await;
        let mut ends = Vec::new();
        for id in ["e", "e/c", "e/free"] {
            let state = sim.state(id).await;
            ends.push((state.status, state.updated_at - EPOCH));
        }
        assert_eq!(ends, [(Status::Completed, 800), (Status::Cancelled, 800), (Status::Completed, 5000)]);
        assert!(sim.state("e").await.frames[0].settled.is_some());
    });
}

#[test]
fn abandoning_a_step_stops_its_retries() {
    let project = Project::new();
    project.mock.answer("busy", [Answer::Http(503, "retry-after: 3000\r\n", String::new())]);
    project.mock.answer("lost", [Answer::HangUp]);
    project.mock.hold("lost");
    let ops = json!([open(ask("safe", "busy")), open(ask("safe", "lost")), call(gate("g")), {"abandon": 0}, {"abandon": 0}, emit("gone")]);
    let owner = project.spawn_run("e", &ops);
    project.await_event("e", "STEP_RETRYING");
    let answerer = project.spawn(&["resume", "e", "g"]);
    project.await_event("e", "EXECUTION_RETURNED");
    project.mock.release("lost");
    owner.wait().exits(3).says("the step `lost` is unknown");
    answerer.wait().exits(3);
    project.loom(&["resolve", "e", "lost", "--fail", "it never arrived"]).exits(0);
    assert_eq!(project.mock.names().len(), 2);
}

#[test]
fn a_retry_counts_the_deadline_afresh() {
    simulate(async {
        let mut sim = Sim::new(config(), None).await;
        sim.deploy("", "deadline = '1s'").await;
        let fail = call(step("s", "act", json!({"fail": ["down", "permanent", 1]})));
        sim.start("e", &json!([fail, on_failure(json!([])), call(gate("g"))])).await;
        sim.run_until(5000).await;
        commands::retry(&sim.engine, "e", None, None).await.unwrap();
        sim.run_until(9000).await;
        let state = sim.state("e").await;
        assert_eq!((state.status, state.updated_at - EPOCH), (Status::Cancelled, 6000));
    });
}
