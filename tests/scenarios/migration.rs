//! Moving open executions to new code.

use loom_engine::commands::{self, Bundle};
use serde_json::{Value, json};

use crate::support::{assert_has, ops::*, project::Project, script, sim::*};

/// Version 2 changes what comes between the gates `a` and `b`.
fn changed(guarded: bool) -> Value {
    let old = json!([call(ask("once", "old"))]);
    let new = json!([call(ask("once", "new"))]);
    let change = if guarded { json!([{"patched": ["fix", new, old]}]) } else { new };
    json!([
        call(gate("a")),
        version(old, change),
        call(gate("b")),
        version(json!([echo(1)]), json!([echo(2)]))
    ])
}

#[test]
fn a_migration_replays_with_no_effects_and_is_recorded_or_refused() {
    let project = Project::new();
    for (id, guarded) in [("early", false), ("late", false), ("guarded", true)] {
        project.run(id, &changed(guarded)).exits(3);
    }
    ["late", "guarded"].iter().for_each(|id| drop(project.loom(&["resume", id, "a"]).exits(3)));
    project.line("compact guarded").exits(0);
    assert_has(project.line("migrate early").exits(0).out, "is already on");
    project.edit("script.wasm", "v2.wasm");
    let before = project.line("ls --json").out;

    let check = project.line("deploy --check").exits(1).says("2 would survive a migration and 1 would not");
    assert_eq!(check.says("the log of late").out, "guarded\nearly\n");
    project.line("migrate early --module v2.wasm --dry-run").exits(0);
    project
        .line("migrate late --module v2.wasm")
        .exits(2)
        .says("the log has:   step `old`")
        .says("the code does: step `new`");
    assert_has(project.line("migrate early").exits(0).out, "is already on");
    assert_eq!(project.line("ls --json").out, before);

    project.line("deploy").exits(0);
    project.line("migrate --flow script").exits(1).says("2 accepted, 1 refused");
    assert_eq!([project.mock.count("old"), project.mock.count("new")], [2, 0]);
    let event = &project.events_of("early", "EXECUTION_MIGRATED")[0];
    assert_eq!(event["payload"]["from"], project.show("late")["codeFingerprint"]);
    assert_has(&event["metadata"]["by"], "local:");
    assert_eq!(
        project.ids(&format!(
            "--on-module {} --waiting-on a",
            event["payload"]["codeFingerprint"].as_str().unwrap()
        )),
        "early"
    );

    project.line("resume early a").exits(3);
    for (id, step, last) in [("early", "new", 2), ("late", "old", 1), ("guarded", "old", 2)] {
        let output = project.loom(&["resume", id, "b"]).output();
        assert_eq!(output[3], last);
        assert_has(&output[1], step);
        project.loom(&["replay", id]).exits(0);
    }
    project.line("migrate late").exits(2).says("too late");
}

#[test]
fn with_no_server_a_migration_runs_nothing_and_leaves_a_parked_flow_parked() {
    let project = Project::new();
    project.run("parked", &json!([call(gate("g"))])).exits(3);
    project.start("queued", &json!([call(ask("once", "pay"))]));
    project.line("migrate --flow script --module v2.wasm").exits(0).says("2 accepted");
    assert_eq!((project.ids("--status suspended"), project.mock.count("pay")), ("parked".into(), 0));
    project.line("recover").exits(0);
    assert_eq!(project.ids("--status completed"), "queued");
}

#[test]
fn code_that_ends_where_the_log_waits_is_refused() {
    let project = Project::new();
    project.run("f", &json!([open(gate("g")), version(json!([NEXT]), json!([]))])).exits(3);
    project.line("migrate f --module v2.wasm").exits(2).says("a wait for any open handle");
}

#[test]
fn the_owner_checks_again_if_the_log_has_grown_since_the_command_did() {
    for guarded in [false, true] {
        simulate(async {
            let mut sim = Sim::new(config(), None).await;
            let change =
                if guarded { json!({"patched": ["fix", [emit("new")], [emit("old")]]}) } else { emit("new") };
            let slow = call(step("s", "once", json!({"name": "slow", "ms": 100})));
            sim.start("e", &json!([slow, version(json!([emit("old")]), json!([change])), call(gate("g"))]))
                .await;
            sim.run_until(10).await;
            // Migrate through another node, so the owner learns of the migration only when it next commits.
            let other_node = sim.other_node().await;
            let release = sim.release(Bundle::File("v2".into(), script(2).into())).await;
            let result = commands::migrate(&other_node, "e", Some(&release), false, None).await;
            sim.run_until(5000).await;
            let state = sim.state("e").await;
            assert_eq!((result.is_ok(), state.module != state.start.code_fingerprint), (guarded, guarded));
            assert_eq!((&*state.frames[1].id, state.blocked), ("old", None));
        });
    }
}

#[test]
fn a_server_migrates_an_execution_that_is_running() {
    let project = Project::new();
    project.mock.hold("slow");
    let server = project.serve(&[]);
    let ops =
        json!([call(ask("once", "slow")), continue_as(json!([version(json!([echo(1)]), json!([echo(2)]))]))]);
    server.post("/v1/executions", json!({"flow": "script", "id": "e", "input": ops})).ok();
    project.mock.await_request("slow", 1);
    project.line("migrate e --module v2.wasm").exits(0);
    project.mock.release("slow");
    assert_eq!((server.result("e")["output"].take(), project.mock.count("slow")), (json!([2]), 1));
}
