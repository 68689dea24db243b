//! Messages, and the chains that they outlive.

use std::{sync::Arc, task::Poll};

use loom_engine::{Config, Engine, SystemClock, commands};
use loom_journal::Json;
use loom_store::SqlStore;
use serde_json::{Value, json};

use crate::support::{ops::*, project::Project, sim::*, until};

#[test]
fn case_stale_waiter() {
    let project = Project::new();
    let timed_out = json!([open(receive("x")), open(sleep(1)), NEXT, {"abandon": 0}, call(receive("x"))]);
    project.run("timeout", &timed_out).exits(3).says("loom send timeout x");
    assert_eq!(project.loom(&["send", "timeout", "x", "--payload", "1"]).output(), json!([null, 1]));

    // The receive that loses the race is still open when its message comes, and is abandoned only later.
    let lost = json!([open(receive("x")), open(receive("y")), NEXT, call(gate("g")), {"abandon": 0}, call(receive("x"))]);
    project.run("select", &lost).exits(3);
    project.loom(&["send", "select", "y", "--payload", "2"]).exits(3);
    project.loom(&["send", "select", "x", "--payload", "1"]).exits(3);
    assert_eq!(project.loom(&["resume", "select", "g"]).output(), json!([2, null, 1]));
}

#[test]
fn waits_on_one_topic_take_its_messages_in_turn_and_each_id_once() {
    let project = Project::new();
    project.start("e", &json!([open(receive("x")), open(receive("x")), DRAIN, call(receive("x"))]));
    let send = |payload, id| project.loom(&["send", "e", "x", "--payload", payload, "--message-id", id]);
    send("1", "a").exits(3).says("accepted");
    send("9", "a").exits(3).says("duplicate");
    send("2", "b").exits(3);
    assert_eq!(send("3", "c").output(), json!([1, 2, 3]));
    send("3", "c").exits(0).says("duplicate");
    send("4", "d").exits(2).says("too late");
}

/// Sends 500 messages from this process, as fast as they are acknowledged, to a `relay` that a
/// `loom` process is running. `halfway` is called in the middle.
fn flood(project: &Project, halfway: impl FnOnce()) {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let store = Arc::new(SqlStore::open(&project.path(".loom")).unwrap());
        let runtime = loom_wasm::runtime(&Config::default(), None).unwrap();
        let sender = Engine::new(store, runtime, Arc::new(SystemClock), Config::default()).await.unwrap();
        let mut halfway = Some(halfway);
        for n in 0..500 {
            assert!(commands::send(&sender, "e/r", "n", Json::of(&n), None).await.unwrap());
            halfway.take_if(|_| n == 250).into_iter().for_each(|halfway| halfway());
        }
        commands::send(&sender, "e/r", "n", Json::of(&"stop"), None).await.unwrap();
    });
}

#[test]
fn case_signal_lost_at_rollover() {
    let project = Project::new();
    // The parent's timer keeps `loom run` at work while the inbox is empty.
    let relay = json!({"child": {"id": "r", "flow": "relay", "input": []}});
    let ops = json!([open(relay), open(sleep(59_000)), NEXT]);
    let first = project.spawn_run("e", &ops);
    let mut second = None;
    project.await_event("e/r", "EXECUTION_SUSPENDED");
    flood(&project, || {
        until("some rollovers", || project.loom(&["show", "e/r~5"]).code == Some(0));
        first.kill();
        second = Some(project.spawn_run("e", &ops));
    });
    assert_eq!(second.unwrap().wait().output()[0], Value::from_iter(0..500));
}

#[test]
fn case_livelock() {
    simulate(async {
        let sim = Sim::new(config(), None).await;
        sim.start_flow("relay", "e", &json!([])).await.unwrap();
        // Messages arrive at every turn of the scheduler, faster than they are taken.
        let flood = tokio::spawn(async move {
            for n in 0..200 {
                assert!(sim.send("e", "n", n).await);
                let mut turns = n % 2;
                std::future::poll_fn(|cx| {
                    cx.waker().wake_by_ref();
                    if std::mem::take(&mut turns) == 0 { Poll::Ready(()) } else { Poll::Pending }
                })
                .await;
            }
            sim
        });
        let mut sim = flood.await.unwrap();
        let rolled = sim.rows().await.len();
        assert!((2..200).contains(&rolled), "{rolled} executions: it must roll over, and behind a backlog");
        sim.send("e", "n", "stop").await;
        sim.run_until(1).await;
        assert_eq!(sim.output("e").await, Value::from_iter(0..200));
        assert!(sim.commits() <= 201 + 3, "{} commits for 201 executions", sim.commits());
    });
}

#[test]
fn a_message_is_consumed_once_whatever_write_the_host_dies_at() {
    at_every_write(async |sim| {
        sim.start_flow("relay", "e", &json!([])).await.unwrap();
        sim.run_until(0).await;
        for (at, message) in [(10, json!(1)), (20, json!(2)), (30, json!("stop"))] {
            assert!(sim.send("e", "n", message).await);
            sim.run_until(at).await;
        }
        assert_eq!(sim.output("e").await, json!([1, 2]));
    });
}

#[test]
fn a_chains_id_reaches_its_head_and_a_generation_names_one_execution() {
    let project = Project::new();
    project.loom(&["run", "relay", "--id", "e", "--input", "[]"]).exits(3);
    project.loom(&["send", "e", "n", "--payload", "1"]).exits(3);
    project.loom(&["send", "e~0", "n", "--payload", "2"]).exits(3);
    assert_eq!(project.show("e")["executionId"], "e~2");
    assert_eq!(["e~0", "e~1"].map(|id| project.show(id)["successor"].take()), ["e~1", "e~2"]);
    let follower = project.spawn(&["logs", "e~0", "--follow", "--json"]);
    project.loom(&["send", "e", "n", "--payload", "\"stop\""]).exits(0);
    assert_eq!(project.loom(&["run", "relay", "--id", "e", "--input", "[ ]"]).output(), json!([1, 2]));
    assert_eq!(follower.wait().exits(0).lines(), ["e~0", "e~1", "e~2"].map(|id| project.events(id)).concat());
}
