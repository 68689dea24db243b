//! Pinning, divergence, patches, and the virtual clock and random bytes.

use loom_engine::Config;
use loom_journal::Fingerprint;
use serde_json::{Value, json};

use crate::support::{assert_has, ops::*, project::Project, script, sim::*};

fn which_version() -> Value {
    version(json!([echo("v1")]), json!([echo("v2")]))
}

#[test]
fn case_versioning() {
    let project = Project::new();
    let ops = json!([call(gate("ok")), which_version(), open(child("c", json!([which_version()]))), NEXT]);
    let rolling = json!([call(gate("ok")), continue_as(json!([which_version()]))]);
    for (id, ops) in [("old", &ops), ("rolling", &rolling), ("orphan", &ops)] {
        project.run(id, ops).exits(3);
    }
    project.write("script.wasm", script(2));
    project.run("new", &ops).exits(3);
    assert_eq!(project.loom(&["resume", "old", "ok"]).output(), json!([null, "v1", ["v1"]]));
    assert_eq!(project.loom(&["resume", "rolling", "ok"]).output(), json!(["v1"]));
    assert_eq!(project.loom(&["resume", "new", "ok"]).output(), json!([null, "v2", ["v2"]]));

    let v1 = Fingerprint::of(&script(1)).to_string();
    assert_eq!(project.show("orphan")["codeFingerprint"], v1);
    project.sql(&format!("DELETE FROM modules WHERE fingerprint = '{v1}'"));
    project.loom(&["resume", "orphan", "ok"]).exits(3).says("is blocked").says(&format!("{v1} is missing"));
    assert_eq!(project.show("orphan")["suspendedOn"], json!({"on": "__loom_blocked__", "reason": "blocked"}));
    project.write("v1.wasm", script(1));
    assert_eq!(
        project.loom(&["retry", "orphan", "--module", "v1.wasm"]).output(),
        json!([null, "v1", ["v1"]])
    );
}

#[test]
fn a_flow_may_ask_to_move_to_new_code_when_it_continues() {
    let project = Project::new();
    project.edit("#FLOW", "upgrade = \"on-continue\"");
    project.run("e", &json!([call(gate("ok")), continue_as(json!([which_version()]))])).exits(3);
    project.write("script.wasm", script(2));
    project.loom(&["deploy"]).exits(0);
    assert_eq!(project.loom(&["resume", "e", "ok"]).output(), json!(["v2"]));
}

#[test]
fn every_kind_of_divergence_parks_before_any_effect() {
    let project = Project::new();
    let recorded = json!([call(ask("once", "charge"))]);
    let changes = [
        ("renamed", json!([call(step("pay", "once", json!({"name": "charge"})))]), "step `pay`"),
        ("retargeted", json!([call(ask("safe", "charge"))]), "of `safe`"),
        ("new-input", json!([call(step("charge", "once", json!({"name": "more"})))]), "more"),
        ("inserted", json!([emit("extra"), call(ask("once", "charge"))]), "emit `extra`"),
        ("unawaited", json!([open(ask("once", "charge"))]), "gate `g`"),
        ("ended", json!([{"return": {"json": 1}}]), "the end of the flow"),
        ("trapped", json!([{"mischief": {"panic": "oh no"}}]), "oh no"),
    ];
    let v1 = Fingerprint::of(&script(1)).to_string();
    let v2 = Fingerprint::of(&script(2)).to_string();
    for (id, changed, actual) in &changes {
        project.run(id, &json!([version(recorded.clone(), changed.clone()), call(gate("g"))])).exits(3);
        let report = project.loom(&["replay", id, "--module", "v2.wasm"]).exits(1).out;
        assert_has(&report, "step `charge`");
        assert_has(&report, actual);
    }

    // No command swaps code unchecked, so the store is edited instead.
    let database = project.database();
    database.execute("INSERT INTO modules VALUES (?1, 0, ?2, 0)", (&v2, script(2))).unwrap();
    database
        .execute(
            "UPDATE events SET payload = replace(payload, ?1, ?2) WHERE type = 'EXECUTION_STARTED'",
            [v1, v2],
        )
        .unwrap();
    for (id, _, actual) in changes {
        project.loom(&["resume", id, "g"]).exits(3).says("the log has:").says(actual);
        assert_eq!(project.show(id)["suspendedOn"]["on"], "__loom_diverged__");
        project.loom(&["retry", id, "--module", "v2.wasm"]).exits(2).says("patched");
        assert_eq!(project.loom(&["retry", id, "--module", "script.wasm"]).output(), json!(["charge", null]));
    }
    assert_eq!(project.mock.names(), ["charge"; 7]);
}

#[test]
fn retry_policy_timeouts_and_choices_may_change_without_diverging() {
    let project = Project::new();
    let flow = |n: u64| json!([call(with(with(ask("once", "a"), "attempts", n), "timeoutMs", 99_000 + n)), call(sleep(n)), {"decide": ["d", n]}]);
    assert_eq!(project.run("e", &json!([version(flow(1), flow(2))])).output(), json!(["a", null, 1]));
    project.loom(&["replay", "e", "--module", "v2.wasm"]).exits(0);

    project
        .run("tail", &json!([echo(1), version(json!([]), json!([{"patched": ["x", [echo(2)], []]}]))]))
        .exits(0);
    project.loom(&["replay", "tail", "--module", "v2.wasm"]).exits(0);

    project.run("output", &json!([version(json!([{"return": {"json": 1}}]), json!([]))])).exits(0);
    assert_has(project.loom(&["replay", "output", "--module", "v2.wasm"]).exits(1).out, "the output 1");
}

#[test]
fn a_patch_is_off_in_old_history_and_on_after_it() {
    let project = Project::new();
    let round = || version(json!([echo("old")]), json!([{"patched": ["fix", [echo("new")], [echo("old")]]}]));
    let bug = version(json!([{"mischief": {"panic": "a bug"}}]), json!([]));
    let ops = json!([round(), round(), bug, round(), call(gate("g")), round()]);
    let failed = project.run("e", &ops).exits(1).says("a bug").says("loom.trap");
    assert_has(failed.err, "at script::Mischief::commit");
    project.loom(&["replay", "e"]).exits(0);
    project.loom(&["retry", "e"]).exits(1).says("a bug");
    project.loom(&["retry", "e", "--module", "v2.wasm"]).exits(3);
    assert_eq!(project.loom(&["resume", "e", "g"]).output(), json!(["old", "old", "new", null, "new"]));
    project.loom(&["replay", "e"]).exits(0);
}

#[test]
fn the_clock_moves_only_with_outcomes_and_a_native_sleep_is_durable() {
    simulate(async {
        let mut sim = Sim::new(config(), None).await;
        let slow = step("s", "safe", json!({"name": "s", "ms": 40}));
        sim.start(
            "e",
            &json!([OBSERVE, open(slow), OBSERVE, NEXT, OBSERVE, {"nativeSleep": 86_400_000}, OBSERVE]),
        )
        .await;
        sim.run_until(1000).await;
        sim.crash(5000).await;
        sim.run_until(99_000_000).await;
        let seen = sim.output("e").await;
        assert_eq!([0, 1, 3, 4].map(|at| seen[at][0].as_u64().unwrap() - EPOCH), [0, 0, 40, 86_400_040]);
    });
}

#[test]
fn random_bytes_differ_between_executions_and_repeat_on_replay() {
    let project = Project::new();
    let use_it = call(with(step("s", "echo", 0), "input", "last"));
    let ops =
        json!([version(json!([]), json!([OBSERVE])), emit("e"), OBSERVE, OBSERVE, use_it, call(gate("g"))]);
    let run_to_end = |id: &str| {
        project.run(id, &ops).exits(3);
        // An extra random draw before a call does not change the draws after that call.
        project.loom(&["replay", id, "--module", "v2.wasm"]).exits(0);
        project.loom(&["resume", id, "g"]).output()
    };
    let a = run_to_end("a");
    let b = run_to_end("b");
    assert_eq!(a[1], a[2], "the replay drew what the first run journaled");
    assert!(a[0][1] != a[1][1] && a[1][1] != b[1][1] && a[1][2] != b[1][2], "{a} {b}");
}

#[test]
fn what_a_flow_prints_is_shown_once() {
    let project = Project::new();
    let print = |text| json!({"print": text});
    let ops = json!([
        print("one"),
        echo(1),
        print("two"),
        open(gate("g")),
        print("three"),
        NEXT,
        print("four"),
        call(step("s", "act", json!({"print": "five"})))
    ]);
    for (id, evict) in [("resident", "--json"), ("evicted", "--evict-always")] {
        let first = project.loom(&["run", "script", "--id", id, "--input", &ops.to_string(), evict]).exits(3);
        let err = first.err
            + &project.loom(&["resume", id, "g", evict]).exits(0).err
            + &project.loom(&["replay", id]).err;
        let shown: Vec<_> = err
            .lines()
            .filter(|line| line.starts_with('['))
            .filter_map(|line| line.rsplit(' ').next())
            .collect();
        assert_eq!(shown, ["one", "two", "three", "four", "five"]);
    }
}

#[test]
fn a_repeated_start_shows_nothing_and_runs_nothing() {
    let project = Project::new();
    let server = project.serve(&[]);
    let print = json!({"print": "spoken"});
    let effect = call(ask("once", "n"));
    let pure = call(step("s", "act", print.clone()));
    for (id, ops) in [("a", json!([print, effect])), ("b", json!([pure])), ("c", json!([effect]))] {
        let start = json!({"flow": "script", "id": id, "input": ops});
        let answers = [(); 3].map(|()| server.post("/v1/executions?wait=3m", start.clone()).ok());
        assert_eq!(answers[0]["status"], "completed");
        let mut repeat = answers[0].clone();
        repeat["joined"] = true.into();
        assert_eq!(answers[1..], [repeat.clone(), repeat]);
    }
    assert_eq!((server.process.kill().err.matches("spoken").count(), project.mock.names().len()), (2, 2));
}

#[test]
fn a_waiting_flow_stays_resident_while_there_is_room() {
    let instances = |config| {
        simulate(async {
            let mut sim = Sim::new(config, None).await;
            sim.start("e", &json!([call(sleep(10)), call(receive("x")), call(sleep(10))])).await;
            sim.run_until(100).await;
            sim.send("e", "unrelated", 0).await;
            sim.run_until(200).await;
            sim.send("e", "x", 1).await;
            sim.run_until(300).await;
            assert_eq!(sim.output("e").await, json!([null, 1, null]));
            sim.instances()
        })
    };
    assert_eq!(instances(config()), 1);
    assert_eq!(instances(Config { resident_memory: loom_manifest::Size(0), ..config() }), 4);
}
