//! Gates and timers, and races between them.

use loom_engine::commands;
use loom_journal::{Interaction, Sequence};
use serde_json::json;

use crate::support::{assert_has, ops::*, project::Project, sim::*};

#[test]
fn case_race_on_replay() {
    let ops = json!([
        open(receive("a")),
        open(receive("b")),
        open(receive("c")),
        open(sleep(1000)),
        NEXT,
        call(sleep(5000))
    ]);
    // Send just before, at and just after the deadline. At the deadline either the message or the timer may
    // win, but the winner must never change.
    for (sent_at, winner) in [(999, Some(json!("b"))), (1000, None), (1001, Some(json!(null)))] {
        at_every_write(async |sim| {
            sim.start("e", &ops).await;
            sim.run_until(sent_at).await;
            sim.send("e", "b", "b").await;
            sim.run_until(2000).await;
            sim.send("e", "a", "a").await;
            sim.send("e", "c", "c").await;
            sim.run_until(9000).await;
            let won = sim.output("e").await[0].take();
            assert!(winner.as_ref().map_or(won == "b" || won.is_null(), |winner| won == *winner), "{won}");

            // Every arm is ready by now.
            let row = sim.engine.history().locate("e").await.unwrap();
            let whole = sim.state("e").await;
            for at in 0..=row.tip.0 {
                let prefix = sim.engine.history().state(&row, Some(Sequence(at))).await.unwrap();
                assert!(whole.interactions.starts_with(&prefix.interactions));
                assert_eq!(commands::replay(&sim.engine, &prefix, None).await.unwrap(), None);
            }
        });
    }
}

#[test]
fn after_downtime_what_happened_first_is_handed_over_first() {
    simulate(async {
        let mut sim = Sim::new(config(), None).await;
        let slow = step("slow", "safe", json!({"name": "slow", "ms": 900}));
        let ops = json!([
            open(slow),
            open(receive("x")),
            open(sleep(300)),
            open(with(gate("g"), "timeoutMs", 250)),
            open(receive("y")),
            DRAIN
        ]);
        sim.start("e", &ops).await;
        sim.run_until(50).await;
        sim.crash(50).await;
        assert!(sim.send("e", "y", "y").await);
        sim.crash(100).await;
        assert!(sim.resume("e", "g", "g").await);
        sim.crash(200).await;
        assert!(sim.send("e", "x", "x").await);
        sim.crash(5000).await;
        sim.run_until(9000).await;
        assert_eq!(sim.output("e").await, json!(["y", "g", null, "x", "slow"]));
    });
}

#[test]
fn case_lost_timer() {
    at_every_write(async |sim| {
        sim.downtime = 10_000;
        sim.start("e", &json!([call(ask("safe", "before")), call(sleep(2000)), call(ask("safe", "after"))]))
            .await;
        sim.run_until(60_000).await;
        assert_eq!(sim.output("e").await, json!(["before", null, "after"]));

        let state = sim.state("e").await;
        assert_eq!(
            state
                .interactions
                .iter()
                .filter(|turn| matches!(turn, Interaction::HandOver(no) if no.0 == 1))
                .count(),
            1
        );
        // The timer fires at its deadline, or as soon as the node is back. It does not wait another 2 s.
        let set = state.frames[1].issued_at - EPOCH;
        let woke = state.frames[1].handed_over_at.unwrap() - EPOCH;
        let back = sim.crashed_at.map(|at| at + sim.downtime).filter(|back| (set + 1..=woke).contains(back));
        assert_eq!(woke, back.unwrap_or(set + 2000));
    });
}

#[test]
fn case_suspend_identity() {
    let project = Project::new();
    let ops = json!([open(gate("ok")), open(gate("ok")), open(gate("ok")), DRAIN]);
    project.run("e", &ops).exits(3).says("loom resume e 'ok#2'");
    project.loom(&["resume", "e", "ok#2", "--payload", "3"]).exits(3).says("delivered");
    project.loom(&["resume", "e", "ok#2", "--payload", "4"]).exits(2).says("has been answered");
    project.run("twice", &ops).exits(3);
    project.loom(&["resume", "twice", "ok"]).exits(3);
    project.loom(&["resume", "twice", "ok#2"]).exits(3);
    project.loom(&["resume", "twice", "ok"]).exits(2).says("such as `ok#1`");
    project.loom(&["resume", "e", "ok#1", "--payload", "2"]).exits(3);
    assert_eq!(project.loom(&["resume", "e", "ok", "--payload", "1"]).output(), json!([3, 2, 1]));
    let frames = project.show("e")["frames"].take();
    assert_eq!([0, 1, 2].map(|at| frames[at]["output"].clone()), [1, 2, 3]);
}

#[test]
fn resume_says_delivered_queued_or_too_late() {
    let project = Project::new();
    let ops = json!([open(gate("early")), open(gate("dropped")), call(gate("first")), {"abandon": 1}, NEXT, call(with(gate("late"), "timeoutMs", 1)), call(gate("end"))]);
    project.start("e", &ops);
    let resume = |gate| project.loom(&["resume", "e", gate, "--payload", &json!(gate).to_string(), "--json"]);
    assert_eq!(resume("early").exits(3).lines()[0]["delivery"], "queued");
    resume("early").exits(2).says("has been answered");
    resume("frist").exits(2).says("did you mean `first`?");
    resume("end").exits(2).says("no open gate `end`");
    assert_eq!(resume("first").exits(3).lines()[0]["delivery"], "delivered");
    resume("dropped").exits(2).says("too late");
    resume("late").exits(2).says("has timed out");
    assert_eq!(codes(&resume("end").output()["output"]), json!(["first", "early", "loom.timeout", "end"]));
}

#[test]
fn an_answer_that_fails_its_schema_leaves_the_gate_open() {
    let project = Project::new();
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    let unusable = with(gate("bad"), "schema", json!({"$ref": "file:///schema.json"}));
    let ops = json!([call(unusable), call(with(with(gate("g"), "schema", schema), "view", "sure?"))]);
    project.run("e", &ops).exits(3).says("it shows: \"sure?\"");
    project.loom(&["resume", "e", "g", "--payload", r#"{"n": "1"}"#]).exits(2).says("at /n").says("integer");
    let seen = project.loom(&["resume", "e", "g", "--payload", r#"{"n":1}"#]).output();
    assert_eq!(codes(&seen), json!(["loom.invalid", {"n": 1}]));
}

#[test]
fn a_command_sleeps_through_a_short_timer_and_leaves_a_long_one() {
    let project = Project::new();
    project
        .run("e", &json!([call(sleep(30)), call(sleep(3_600_000))]))
        .exits(3)
        .says("sleeps until")
        .says("loom recover");
    assert_eq!(project.show("e")["suspendedOn"]["on"], "sleep#1");
    let forever = json!([open(sleep(u64::MAX)), call(with(gate("g"), "timeoutMs", u64::MAX))]);
    assert_has(project.run("never", &forever).exits(3).err, "9999-12-31");
}

#[test]
fn an_answer_reaches_an_execution_that_another_process_holds() {
    let project = Project::new();
    let holder = project.spawn_run("e", &json!([call(with(gate("g"), "timeoutMs", 59_000))]));
    holder.await_stderr("to answer: loom resume e 'g#0'");
    assert_eq!(
        project.loom(&["resume", "e", "g", "--payload", "-1"]).says("delivered").output(),
        json!([-1])
    );
    assert_eq!(holder.wait().output(), json!([-1]));
}

#[test]
fn a_name_and_an_id_each_reach_only_one_of_a_run_of_gates() {
    let project = Project::new();
    project.run("e", &json!([call(gate("g")), call(gate("g"))])).exits(3);
    project.loom(&["resume", "e", "g#0", "--payload", "1"]).exits(3);
    project.loom(&["resume", "e", "g#0", "--payload", "1"]).exits(2).says("has been answered");
    project.loom(&["resume", "e", "g", "--payload", "1"]).exits(2).says("may be a repeat");
    assert_eq!(project.loom(&["resume", "e", "g#1", "--payload", "2"]).output(), json!([1, 2]));
}

#[test]
fn an_answer_survives_a_shutdown_that_had_only_read_it() {
    simulate(async {
        let mut sim = Sim::new(config(), None).await;
        sim.start("e", &json!([call(gate("g"))])).await;
        sim.run_until(10).await;
        assert!(sim.resume("e", "g", 1).await);
        sim.engine.shutdown().await;
        sim.crash(0).await;
        sim.run_until(20).await;
        assert_eq!(sim.output("e").await, json!([1]));
    });
}

#[test]
fn a_gate_that_opens_while_it_is_looked_for_takes_the_answer() {
    simulate(async {
        let mut sim = Sim::new(config(), None).await;
        sim.start("e", &json!([call(step("s", "safe", json!({"name": "s", "ms": 50}))), call(gate("g"))]))
            .await;
        sim.run_until(10).await;
        sim.delay_questions(100);
        commands::resume(&sim.engine, "e", "g", loom_journal::Json::of(&7).into()).await.unwrap();
        sim.run_until(5000).await;
        assert_eq!(sim.output("e").await[1], 7);
    });
}

#[test]
fn a_chain_that_rolls_over_while_its_gate_is_looked_for_takes_the_answer() {
    simulate(async {
        let mut sim = Sim::new(config(), None).await;
        let slow = call(step("s", "safe", json!({"name": "s", "ms": 50})));
        sim.start("e", &json!([slow, {"continue": {"json": [call(gate("g"))]}}])).await;
        sim.run_until(10).await;
        sim.delay_questions(100);
        let replied =
            commands::resume(&sim.engine, "e", "g", loom_journal::Json::of(&7).into()).await.unwrap();
        assert_eq!(replied.execution.to_string(), "e~1");
    });
}
