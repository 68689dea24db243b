//! Real processes, killed with SIGKILL, and several of them on one data folder.

use std::{collections::HashMap, thread, time::Duration};

use serde_json::{Value, json};

use crate::support::{
    ops::*,
    project::{Process, Project},
    sim::{FaultPlan, Sim, config, simulate},
    until,
};

/// How many requests the mock has had for each step that the logs hold as completed.
fn completed(project: &Project) -> HashMap<String, usize> {
    let events = ["e", "e/c"].into_iter().flat_map(|id| project.loom(&["logs", id, "--json"]).lines());
    let done = events.filter(|event| event["eventType"] == "STEP_COMPLETED");
    done.map(|event| event["metadata"]["id"].as_str().unwrap().to_owned())
        .map(|id| (id.clone(), project.mock.count(&id)))
        .collect()
}

#[test]
fn a_flow_killed_at_many_points_finishes_with_the_same_output() {
    let ops = json!([
        call(ask("safe", "s1")), echo(1), call(ask("once", "o1")), call(sleep(5)), {"decide": ["d", 2]},
        open(child("c", json!([call(ask("once", "o2")), call(ask("safe", "s2"))]))), NEXT,
        call(ask("safe", "s3")), call(ask("once", "o3")), {"nativeSleep": 3}, call(ask("safe", "s4")),
    ]);
    let expected = json!(["s1", 1, "o1", null, 2, ["o2", "s2"], "s3", "o3", "s4"]);
    assert_eq!(Project::new().run("e", &ops).output(), expected);

    // The kills come before the database exists, while each request is in flight, and shortly after each.
    let points = (0..=7)
        .flat_map(|requests| [0, 1, 3, 8].map(|ms| (requests, if requests == 0 { ms * 15 } else { ms })));
    let mut killed = 0;
    for (requests, ms) in points {
        let project = Project::new();
        let process = project.spawn_run("e", &ops);
        until("enough requests", || project.mock.names().len() >= requests);
        thread::sleep(Duration::from_millis(ms));
        killed += usize::from(process.kill().code.is_none());
        let before = completed(&project);

        let mut ran = project.loom(&["run", "script", "--id", "e", "--input", &ops.to_string(), "--json"]);
        if ran.code == Some(3) {
            // Do as an operator would: check whether the server got the request.
            let waits = ran.lines().remove(0)["waiting"].take();
            let doubt = waits.as_array().unwrap().iter().find(|wait| wait["reason"] == "in-doubt").unwrap();
            let id = doubt["executionId"].as_str().unwrap();
            let step = doubt["on"].as_str().unwrap();
            assert!(step.starts_with('o'), "only a step that is not idempotent may be in doubt");
            let verdict =
                if project.mock.count(step) == 0 { "--retry".into() } else { format!("--output=\"{step}\"") };
            project.loom(&["resolve", id, step, &verdict]).exits(0);
            ran = project.loom(&["run", "script", "--id", "e", "--input", &ops.to_string(), "--json"]);
        }
        assert_eq!(ran.output()["output"], expected, "killed {ms} ms after request {requests}");
        for (step, count) in before {
            assert_eq!(project.mock.count(&step), count, "{step} ran again after it had completed");
        }
        assert_eq!(["o1", "o2", "o3"].map(|step| project.mock.count(step)), [1; 3]);
    }
    assert!(killed >= 8, "only {killed} runs were still alive to be killed");
}

fn kill_during(project: &Project, id: &str, ops: &Value, name: &str) {
    let seen = project.mock.count(name);
    project.mock.hold(name);
    let process = project.spawn_run(id, ops);
    project.mock.await_request(name, seen + 1);
    process.kill();
    project.mock.release(name);
}

#[test]
fn case_replay_order() {
    let project = Project::new();
    let after = |id| call(with(step(id, "echo", 0), "input", "last"));
    let ops = json!([
        open(ask("safe", "A")),
        open(ask("safe", "B")),
        NEXT,
        call(ask("once", "after-first")),
        NEXT,
        after("z")
    ]);
    project.mock.hold("A");
    let process = project.spawn_run("e", &ops);
    until("B's follow-up is stored", || completed(&project).contains_key("after-first"));
    process.kill();
    project.mock.release("A");
    assert_eq!(project.run("e", &ops).output(), json!(["B", "after-first", "A", "A"]));
    assert_eq!(["B", "after-first"].map(|name| project.mock.count(name)), [1, 1]);
    project.loom(&["replay", "e"]).exits(0);
}

#[test]
fn case_unknown_outcome() {
    let project = Project::new();
    let ops = json!([call(ask("safe", "charge")), call(ask("safe", "charge"))]);
    kill_during(&project, "safe", &ops, "charge");
    assert_eq!(project.run("safe", &ops).output(), json!(["charge", "charge"]));
    let keys = project.mock.keys("charge");
    assert!(keys.len() == 3 && keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");

    let verdicts = [
        (["--output", "7"], json!([7]), 1),
        (["--fail", "no"], json!(["loom.resolved"]), 1),
        (["--retry", "--"], json!(["--retry"]), 2),
    ];
    for ([flag, value], expected, requests) in verdicts {
        let id = &flag[2..];
        let ops = json!([call(step("pay", "once", json!({"name": flag})))]);
        kill_during(&project, id, &ops, flag);
        project.run(id, &ops).exits(3).says("is unknown").says(&format!("loom resolve {id} pay --retry"));
        assert_eq!(project.events_of(id, "EFFECT_INDOUBT").len(), 1);
        project.loom(&["resolve", id, "pya", "--retry"]).exits(2).says("`pay`");
        assert_eq!(codes(&project.loom(&["resolve", id, "pay", flag, value]).output()), expected);
        assert_eq!(project.mock.count(flag), requests);
        project.loom(&["resolve", id, "pay", "--retry"]).exits(2).says("too late");
    }
}

#[test]
fn a_step_is_retried_only_if_its_tool_was_idempotent_then_and_is_now() {
    let project = Project::new();
    let then = json!([call(ask("safe", "then"))]);
    let now = json!([call(ask("once", "now"))]);
    kill_during(&project, "then", &then, "then");
    kill_during(&project, "now", &now, "now");
    project.edit("idempotent = true", "");
    project.edit("[tools.once]", "[tools.once]\nidempotent = true");
    project.run("then", &then).exits(3).says("no longer idempotent");
    project.run("now", &now).exits(3).says("in doubt");
    assert_eq!(project.mock.names(), ["then", "now"]);
}

#[test]
fn case_poison_run() {
    let project = Project::new();
    let hog = json!([call(step("hog", "act", json!({"mischief": {"hog": 100_000}}))), echo(1)]);
    assert_eq!(codes(&project.run("hog", &hog).output()), json!(["loom.limit", 1]));

    let ops = json!([call(with(ask("safe", "poison"), "attempts", 99))]);
    for _ in 0..5 {
        kill_during(&project, "poison", &ops, "poison");
    }
    project.start("bystander", &json!([echo(2)]));
    project.loom(&["recover"]).exits(0);
    assert_eq!(project.show("bystander")["output"], json!([2]));
    project.run("poison", &ops).exits(3).says("__loom_quarantined__");
    assert_eq!(project.mock.count("poison"), 5);
    assert_eq!(project.loom(&["retry", "poison"]).output(), json!(["poison"]));
}

#[test]
fn crashes_between_which_a_flow_gets_on_do_not_quarantine_it() {
    let project = Project::new();
    let names = ["a", "b", "c", "d", "e", "f", "g"];
    let ops = json!(names.map(|name| call(ask("safe", name))));
    names.iter().for_each(|name| kill_during(&project, "e", &ops, name));
    assert_eq!(project.run("e", &ops).output(), json!(names));
}

#[test]
fn case_stale_timer() {
    let project = Project::new();
    project.run("finished", &json!([open(sleep(9_000_000))])).exits(0);
    project.run("cancelled", &json!([call(sleep(9_000_000))])).exits(3);
    project.loom(&["cancel", "cancelled"]).exits(1);
    project.run("waiting", &json!([call(sleep(9_000_000))])).exits(3);
    kill_during(&project, "running", &json!([open(sleep(9_000_000)), call(ask("safe", "slow"))]), "slow");
    project.start("other", &json!([echo(1)]));
    let logs = || ["finished", "cancelled", "waiting"].map(|id| project.events(id));
    let before = logs();

    project.sql("UPDATE executions SET wake_at = 1");
    project.loom(&["recover"]).exits(0);
    assert_eq!(logs(), before);
    assert_eq!(
        ["running", "other"].map(|id| project.show(id)["output"].take()),
        [json!(["slow"]), json!([1])]
    );
    project.loom(&["recover"]).exits(0).says("nothing was due");
}

#[test]
fn a_damaged_log_is_named_and_set_aside() {
    let project = Project::new();
    project.run("e", &json!([echo(1), call(gate("g"))])).exits(3);
    project.start("other", &json!([echo(1)]));
    project.sql("DELETE FROM events WHERE type = 'STEP_STARTED'");
    project.sql("UPDATE executions SET wake_at = 1");
    project.loom(&["recover"]).exits(0).says("e cannot run: event 1 is damaged");
    project.loom(&["show", "e"]).exits(2).says("it is missing");
    assert_eq!(project.show("other")["status"], "completed");
}

#[test]
fn processes_that_start_one_id_together_run_it_once() {
    let project = Project::new();
    let ops = json!([call(ask("once", "a")), call(sleep(50)), call(ask("once", "b"))]);
    let processes: Vec<Process> = (0..4).map(|_| project.spawn_run("e", &ops)).collect();
    for process in processes {
        assert_eq!(process.wait().output(), json!(["a", null, "b"]));
    }
    assert_eq!(project.mock.names(), ["a", "b"]);
}

#[test]
fn a_live_owner_is_left_alone_and_a_waiting_process_takes_over_when_it_dies() {
    let project = Project::new();
    let ops = json!([call(ask("safe", "slow"))]);
    project.mock.hold("slow");
    let owner = project.spawn_run("e", &ops);
    project.mock.await_request("slow", 1);
    let standby = project.spawn_run("e", &ops);
    project.loom(&["recover"]).exits(0).says("nothing was due");
    assert_eq!(project.mock.count("slow"), 1);
    owner.kill();
    project.mock.release("slow");
    assert_eq!(standby.wait().output(), json!(["slow"]));
}

#[test]
fn sigterm_drains_the_running_step_and_starts_no_other() {
    let project = Project::new();
    let ops = json!([call(ask("once", "first")), call(ask("once", "second"))]);
    project.mock.hold("first");
    let process = project.spawn_run("e", &ops);
    project.mock.await_request("first", 1);
    process.signal("TERM");
    process.await_stderr("running steps are finishing");
    project.mock.release("first");
    process.wait().exits(130);
    assert_eq!(project.mock.names(), ["first"]);
    assert_eq!(project.run("e", &ops).output(), json!(["first", "second"]));
    assert_eq!(project.events_of("e", "EXECUTION_RECOVERED").len(), 0);
}

#[test]
fn a_write_lock_held_past_the_busy_timeout_only_delays_a_run() {
    let project = Project::new();
    project.mock.hold("a");
    let process = project.spawn_run("e", &json!([call(ask("once", "a")), call(ask("once", "b"))]));
    project.mock.await_request("a", 1);
    let database = project.database();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    project.mock.release("a");
    process.await_stderr("trying again");
    assert_eq!(project.mock.names(), ["a"], "an effect ran before its commit");
    database.execute_batch("COMMIT").unwrap();
    assert_eq!(process.wait().output(), json!(["a", "b"]));
}

#[test]
fn failed_writes_and_lost_acknowledgements_double_nothing() {
    simulate(async {
        let mut sim = Sim::new(config(), Some(FaultPlan::Flaky)).await;
        let last = json!([
            call(receive("x")),
            call(with(gate("g"), "timeoutMs", 100_000)),
            open(receive("x")),
            open(sleep(5000)),
            NEXT
        ]);
        let spawn = open(child("c", json!([call(ask("once", "b"))])));
        sim.start("e", &json!([call(ask("once", "a")), spawn, NEXT, continue_as(last)])).await;
        assert!(sim.send("e", "x", 1).await);
        sim.run_until(10_000).await;
        assert!(sim.resume("e", "g", 2).await);
        sim.run_until(200_000).await;
        assert_eq!(sim.output("e").await, json!([1, 2, null]));
        assert_eq!(sim.requests(), ["a", "b"]);
    });
}
