//! Children, and what they may do.

use loom_engine::Config;
use serde_json::{Value, json};

use crate::support::{assert_has, ops::*, project::Project, sim::*};

#[test]
fn a_parent_gets_each_childs_result_and_never_mistakes_it_for_the_hosts_word() {
    let project = Project::new();
    let wait = |ops| [open(child("c", ops)), json!(NEXT)];
    let failing =
        json!([call(step("s", "act", json!({"fail": ["declined", "permanent", 9]}))), on_failure(json!([]))]);
    let timing_out = json!([call(with(gate("g"), "timeoutMs", 1)), on_failure(json!([]))]);
    let ops = [
        wait(json!([continue_as(json!([echo(1)]))])),
        wait(failing),
        wait(timing_out),
        wait(json!([call(gate("g"))])),
    ];
    project.run("e", &ops.concat().into()).exits(3).says("loom resume 'e/c#3' 'g#0'");
    project.loom(&["cancel", "e/c#3"]).exits(1);
    let seen = project.show("e")["output"].take();
    assert_eq!(codes(&seen), json!([[1], "declined", "loom.failed", "loom.failed"]));
    assert_eq!([&seen[2]["data"]["code"], &seen[3]["data"]["code"]], ["loom.timeout", "loom.cancelled"]);
    assert_eq!(project.show("e/c~1")["parent"], "e");
}

#[test]
fn grants_only_narrow_and_other_components_must_be_listed() {
    let project = Project::new();
    let granted = |grants: Value, ops| json!([open(with(child("c", ops), "grants", grants)), NEXT]);
    let tries = json!([echo(1), call(step("s", "act", "attempt"))]);
    let seen = project.run("e", &granted(json!(["echo"]), granted(json!(["echo", "act"]), tries))).output();
    assert_eq!(codes(&seen[0][0]), json!([1, "loom.denied"]));
    assert_eq!(project.events_of("e/c/c", "EFFECT_DENIED").len(), 1);

    project.edit("[flows.echo]", "[flows.other]\nmodule = \"v2.wasm\"\nexport = \"script\"\n\n[flows.echo]");
    let ops = json!([
        open(with(child("c", json!([version(json!([]), json!([{"decide": ["v", 2]}]))])), "flow", "other")),
        NEXT
    ]);
    assert_has(
        &project.run("unlisted", &ops).output()[0]["message"],
        "add it to `children` under [flows.script]",
    );
    project.edit("#FLOW", "children = [\"other\"]");
    assert_eq!(project.run("listed", &ops).output(), json!([[2]]));
}

#[test]
fn a_childs_input_and_depth_are_checked() {
    let project = Project::new();
    project.set_limits("depth = 2");
    let nest = |ops| json!([open(child("c", ops)), NEXT]);
    assert_has(
        &project.run("deep", &nest(nest(nest(json!([]))))).output()[0][0][0]["message"],
        "3 deep, over the limit of 2",
    );
    let misfit = json!([open(with(child("c", json!(7)), "flow", "relay")), NEXT]);
    assert_eq!(codes(&project.run("misfit", &misfit).output()), json!(["loom.invalid"]));
}

#[test]
fn retrying_a_parent_retries_the_child_that_failed_it() {
    let project = Project::new();
    let flaky =
        json!([call(step("s", "act", json!({"fail": ["down", "permanent", 1]}))), on_failure(json!([]))]);
    let ops = json!([open(child("c", flaky)), NEXT, on_failure(json!([]))]);
    project.run("down", &ops).exits(1);
    assert_eq!(project.loom(&["retry", "down"]).output(), json!([[2]]));

    project.run("up", &ops).exits(1);
    project.loom(&["retry", "up/c"]).exits(0);
    assert_eq!(project.loom(&["retry", "up"]).output(), json!([[2]]));
}

#[test]
fn a_full_pool_makes_work_wait() {
    simulate(async {
        let mut sim = Sim::new(Config { flow_slots: 2, tool_slots: 3, ..config() }, None).await;
        let effect = open(step("s", "once", json!({"name": "s", "ms": 100})));
        let worker = child("c", json!([{"repeat": [4, [effect]]}, call(sleep(10)), DRAIN]));
        sim.start("e", &json!([{"repeat": [20, [open(worker)]]}, DRAIN])).await;
        sim.run_until(60_000).await;
        assert_eq!(sim.output("e").await, json!(vec![json!([null, "s", "s", "s", "s"]); 20]));
        assert_eq!(sim.requests().len(), 80);
        assert!(
            sim.state("e").await.updated_at >= EPOCH + 80 * 100 / 3,
            "more than three attempts ran at once"
        );
    });
}

#[test]
fn a_step_that_was_waiting_for_room_is_not_in_doubt_after_a_crash() {
    simulate(async {
        let mut sim = Sim::new(Config { tool_slots: 1, ..config() }, None).await;
        let ops =
            json!([open(step("a", "safe", json!({"name": "a", "ms": 100}))), open(ask("once", "b")), DRAIN]);
        sim.start("e", &ops).await;
        sim.run_until(50).await;
        sim.crash(0).await;
        sim.run_until(1000).await;
        assert_eq!(sim.output("e").await, json!(["a", "b"]));
    });
}

#[test]
fn a_retry_is_refused_if_the_failure_cancelled_a_child() {
    let project = Project::new();
    let fail = call(step("s", "act", json!({"fail": ["down", "permanent", 1]})));
    project
        .run("e", &json!([open(child("c", json!([call(gate("g"))]))), fail, on_failure(json!([])), NEXT]))
        .exits(1);
    project.loom(&["retry", "e"]).exits(2).says("its child e/c, which was cancelled");
}

#[test]
fn a_command_leaves_nothing_due_in_the_family() {
    let project = Project::new();
    let nest = |ops| json!([open(child("c", ops)), NEXT]);
    project.run("forced", &nest(nest(json!([call(gate("g"))])))).exits(3);
    project.loom(&["cancel", "forced", "--force"]).exits(1);
    assert_eq!(project.show("forced/c/c")["status"], "cancelled");
    project
        .run(
            "e",
            &json!([open(with(
                child("c", json!([call(ask("once", "a")), call(ask("once", "b"))])),
                "detached",
                true
            ))]),
        )
        .exits(0);
    assert_eq!(project.show("e/c")["output"], json!(["a", "b"]));
}

#[test]
fn an_entry_that_has_left_the_manifest_lends_its_tools_to_no_sibling() {
    let project = Project::new();
    let entry = "[flows.admin]\nmodule = \"script.wasm\"\nexport = \"echo\"\ntools = [\"echo\"]\n";
    let ops = json!([open(with(child("c", json!(1)), "flow", "admin")), NEXT]);
    project.edit("[flows.echo]", &format!("{entry}[flows.echo]"));
    assert_eq!(project.run("before", &ops).output(), json!([1]));
    project.edit(entry, "");
    assert_eq!(codes(&project.run("after", &ops).output()), json!(["loom.denied"]));
}
