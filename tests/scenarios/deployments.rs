//! Projects share a data folder without touching each other, and a deployment replaces one whole.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    model::{calls, says},
    ops::*,
    project::{CommandOutput, Project},
    script,
};

/// A flow that may call `charge`, which POSTs to the mock's `path`.
fn shop(flow: &str, path: &str) -> String {
    format!(
        "[flows.{flow}]\nmodule = 'script.wasm'\nexport = 'script'\ntools = ['charge']\n[tools.charge]\nurl = 'MOCK/{path}'\n"
    )
}

const IDLE: &str = "[flows.idle]\nmodule = 'script.wasm'\nexport = 'script'\n";

fn write(project: &Project, folder: &str, manifest: &str) {
    fs::create_dir_all(project.path(folder)).unwrap();
    project.write(&format!("{folder}/script.wasm"), script(1));
    project.write(&format!("{folder}/loom.toml"), manifest.replace("MOCK", &project.mock.url));
}

fn deploy(project: &Project, folder: &str, manifest: &str) -> CommandOutput {
    write(project, folder, manifest);
    project.loom(&["deploy", folder, "--json"])
}

fn charge() -> Value {
    call(step("charge", "charge", 1))
}

fn run(project: &Project, flow: &str, id: &str, ops: Value) -> CommandOutput {
    project.loom(&["run", flow, "--id", id, "--input", &ops.to_string()])
}

/// Starts a payment that waits for the gate `g`.
fn park(project: &Project, flow: &str, id: &str) {
    run(project, flow, id, json!([call(gate("g")), charge()])).exits(3);
}

/// The path that the parked payment `id` goes to, or the code of its failure.
fn finish(project: &Project, id: &str) -> Value {
    codes(&project.loom(&["resume", id, "g"]).output())[1].take()
}

fn deployed(project: &Project) -> Value {
    project.line("deployed --json").output()["registered"].take()
}

#[test]
fn case_a_project_is_untouched_by_anothers_deployment() {
    for (first, second) in [("a", "b"), ("one/app", "two/app")] {
        let project = Project::bare();
        deploy(&project, first, &(shop("pay", "a") + "rate = '1/1h'\n[limits]\npayload = '2KiB'")).exits(0);
        park(&project, "pay", "a");
        deploy(&project, second, &(shop("bill", "b") + "rate = '1/1h'\n[limits]\npayload = '300B'")).exits(0);
        assert_eq!(run(&project, "bill", "b", json!([charge()])).output(), json!(["/b"]));
        assert_eq!(deployed(&project)["projects"].as_array().unwrap().len(), 2);

        let large = json!("x".repeat(1000)).to_string();
        park(&project, "bill", "small");
        project.loom(&["resume", "small", "g", "--payload", &large]).exits(2).says("limits.payload");
        project.loom(&["send", "small", "t", "--payload", &large]).exits(2).says("limits.payload");
        project.loom(&["start", "bill", "--input", &large]).exits(2).says("limits.payload");
        assert_eq!(project.loom(&["resume", "a", "g", "--payload", &large]).output()[1], "/a");
    }
}

#[test]
fn case_what_leaves_the_manifest_stops_and_open_executions_finish() {
    let project = Project::bare();
    let schedule = "[schedules.nightly]\nflow = 'pay'\ncron = '0 3 * * *'\ninput = []\n[tenants.acme]\n";
    let first = deploy(&project, "a", &(shop("pay", "a") + IDLE + schedule)).output();
    let all = json!(["flow pay", "schedule nightly", "tenant acme", "tool charge"]);
    assert_eq!(first["changes"]["added"].as_array().unwrap().len(), 5);
    park(&project, "pay", "old");

    let second = deploy(&project, "a", IDLE).output();
    assert_eq!(second["changes"]["removed"], all);
    let left = deployed(&project);
    assert_eq!(
        [&left["flows"], &left["tools"], &left["schedules"]],
        [&json!(["idle"]), &json!([]), &json!([])]
    );
    project.line("start pay").exits(2).says("removed from the project `a`");
    project.line("start idle --tenant acme").exits(2);
    project.sql("UPDATE modules SET kept_at = 0");
    project.line("gc").exits(0);
    assert_eq!(finish(&project, "old"), "/a");

    assert_eq!(project.line("deploy --rollback --json").output()["changes"]["added"], all);
    assert_eq!(run(&project, "pay", "new", json!([charge()])).output(), json!(["/a"]));
}

#[test]
fn a_manifest_that_is_rewritten_whole_stops_what_it_held() {
    let project = Project::bare();
    let schedule = "[schedules.nightly]\nflow = 'pay'\ncron = '0 3 * * *'\ninput = []\n";
    deploy(&project, "a", &(shop("pay", "old") + schedule)).exits(0);
    park(&project, "pay", "e");
    assert_has(
        &deploy(&project, "a", &shop("bill", "new")).output()["changes"]["removed"],
        "schedule nightly",
    );
    assert_eq!((&deployed(&project)["projects"], finish(&project, "e")), (&json!(["a"]), json!("/old")));
    deploy(&project, "a", "").exits(2).says("loom undeploy");
}

#[test]
fn a_removed_tool_serves_only_earlier_executions_and_an_unlisted_one_serves_none() {
    let project = Project::bare();
    let without = "[flows.pay]\nmodule = 'script.wasm'\nexport = 'script'\n";
    deploy(&project, "a", &shop("pay", "a")).exits(0);
    run(
        &project,
        "pay",
        "old",
        json!([call(gate("g")), continue_as(json!([open(child("c", json!([charge()]))), NEXT]))]),
    )
    .exits(3);
    park(&project, "pay", "revoked");
    deploy(&project, "a", without).exits(0);
    park(&project, "pay", "new");
    assert_eq!(project.line("resume old g").output(), json!([["/a"]]));
    assert_eq!(finish(&project, "new"), "loom.denied");
    deploy(&project, "a", &format!("{without}[tools.charge]\nurl = 'MOCK'")).exits(0);
    assert_eq!(finish(&project, "revoked"), "loom.denied");
}

#[test]
fn case_another_projects_name_is_refused_naming_both() {
    let project = Project::bare();
    let schedule = |flow| format!("[schedules.nightly]\nflow = '{flow}'\ncron = '0 3 * * *'\ninput = []\n");
    deploy(&project, "a", &(shop("pay", "a") + &schedule("pay"))).exits(0);
    park(&project, "pay", "e");
    for rival in
        [shop("pay", "b"), format!("name = 'b'\n{}", shop("pay", "b")), shop("bill", "b") + &schedule("bill")]
    {
        deploy(&project, "b", &rival).exits(2).says("project `a`").says("project `b`");
        project.line("run b").exits(2).says("project `a`");
    }
    // A second folder with the same name also has a flow `pay`, but its other flows differ.
    deploy(&project, "a", &(shop("pay", "a") + IDLE + &schedule("pay"))).exits(0);
    let stranger = shop("pay", "b") + &IDLE.replace("idle", "other");
    deploy(&project, "team/a", &stranger).exits(2).says("project `a`").says("project `a-2`");
    deploy(&project, "b", &format!("name = 'a'\n{}", shop("bill", "b"))).exits(2).says("is taken");

    project.line("undeploy x").exits(2).says("there is no project `x`");
    assert_has(project.line("undeploy a").exits(0).out, "flow pay, schedule nightly, tool charge");
    deploy(&project, "b", &shop("pay", "b")).exits(0);
    project.line("migrate e").exits(2).says("now belongs to `b`");
    assert_eq!(finish(&project, "e"), "/a");
    assert_eq!(run(&project, "pay", "new", json!([charge()])).output(), json!(["/b"]));
}

#[test]
fn a_project_is_the_same_in_another_checkout_and_under_a_new_name() {
    let project = Project::bare();
    deploy(&project, "one/shop", &shop("pay", "0")).exits(0);
    write(&project, "build-17", "");
    let remote = "git init -q build-17 && git -C build-17 remote add origin ../upstream/shop.git";
    project.shell(remote).exits(0);
    let checkouts = [
        ("two/shop", shop("pay", "1"), "shop", "/1"),
        ("build-17", shop("pay", "2"), "shop", "/2"),
        ("copy", shop("pay", "2"), "shop", "/2"),
        ("copy", format!("name = 'billing'\n{}", shop("pay", "3")), "billing", "/3"),
        ("anywhere", format!("name = 'billing'\n{}", shop("pay", "4")), "billing", "/4"),
    ];
    for (no, (folder, manifest, name, path)) in checkouts.iter().enumerate() {
        let id = format!("e{no}");
        park(&project, "pay", &id);
        deploy(&project, folder, manifest).exits(0);
        assert_eq!((&deployed(&project)["projects"], finish(&project, &id)), (&json!([name]), json!(path)));
    }
    project.line("new my.app").exits(0);
    assert!(project.read("my.app/loom.toml").starts_with("name = \"my-app\"\n"));
}

#[test]
fn examples_with_one_flow_name_can_be_run_one_after_another() {
    let project = Project::bare();
    for folder in ["a", "b", "c"] {
        write(&project, folder, &shop("pay", folder));
    }
    park(&project, "./a", "a");
    park(&project, "./b", "b");
    project.line("deploy c").exits(2).says("project `b`");
    assert_eq!([finish(&project, "a"), finish(&project, "b")], ["/a", "/b"]);
    project.line("deploy c").exits(0);
    project.line("run ./a").exits(2).says("project `c`");
}

#[test]
fn retention_and_a_tenants_budget_are_not_lost_to_another_project() {
    let project = Project::bare();
    deploy(&project, "a", &shop("pay", "a")).exits(0);
    run(&project, "pay", "kept", json!([])).exits(0);
    project.line("undeploy a").exits(0);
    let hasty = shop("pay", "b").replace("tools =", "retention = { delete-after = '1ms' }\ntools =");
    deploy(&project, "b", &(hasty + "[tenants.acme]\nbudget = { bytes = '1B' }")).exits(0);
    deploy(&project, "c", &(shop("bill", "c") + "[tenants.acme]")).exits(0);
    run(&project, "pay", "gone", json!([])).exits(0);
    let twice = json!([charge(), charge()]).to_string();
    let seen = project.loom(&["run", "bill", "--id", "t", "--tenant", "acme", "--input", &twice]).output();
    assert_eq!(codes(&seen), json!(["/c", "loom.quota"]));
    project.line("undeploy b").exits(0);
    project.line("gc").exits(0);
    assert_eq!(project.ids(""), "kept acme~~t");
}

#[test]
fn case_a_damaged_deployment_is_mended_by_deploying() {
    let project = Project::bare();
    let damage = || {
        project.sql("UPDATE deployments SET catalog = '{\"flows' WHERE version = (SELECT max(version) FROM deployments)");
    };
    deploy(&project, "a", &shop("pay", "a")).exits(0);
    park(&project, "pay", "first");
    damage();
    project.line("resume first g").exits(3).says("deployment 1 is damaged");
    project.line("deploy a").exits(0);
    project.line("recover").exits(0);
    assert_eq!(project.show("first")["output"][1], "/a");
    project.line("doctor").exits(0);

    // The last deployment that can be read has the old URL, so the payment must wait for an operator.
    deploy(&project, "b", &shop("bill", "old")).exits(0);
    deploy(&project, "b", &shop("bill", "new")).exits(0);
    park(&project, "bill", "second");
    damage();
    let server = project.serve(&[]);
    server.loom(&["start", "bill"]).exits(2).says("deployment 4 is damaged");
    server.loom(&["deploy", "a"]).exits(0);
    server.loom(&["resume", "second", "g"]).exits(3);
    server.loom(&["doctor"]).says("deploy `b` again");
    server.loom(&["deploy", "b"]).exits(0);
    assert_eq!(server.result("second")["output"][1], "/new");

    // A server that read the deployment before it was damaged stores it again.
    damage();
    server.loom(&["deploy", "b"]).exits(0);
    drop(server);
    assert_eq!(project.line("doctor").exits(0).err, "");
    damage();
    project.line("deploy --rollback").exits(0);
    assert_eq!(run(&project, "pay", "third", json!([charge()])).output(), json!(["/a"]));
}

#[test]
fn a_project_of_format_1_is_taken_over_by_its_manifest_and_no_other_is_touched() {
    let project = Project::bare();
    let fixture = crate::support::repository().join("tests/fixtures/format-1.tar.xz");
    project.spawn_program("tar", &["-xf", fixture.to_str().unwrap(), "-C", ".loom"]).wait().exits(0);
    project.set_variable("LOOM_MASTER_KEY", &"1".repeat(64));
    assert_eq!(deployed(&project)["projects"], json!(["dice", "script"]));
    deploy(&project, "mine", &(shop("script", "a") + "[tools.echo]\nurl = 'MOCK/wrong'")).exits(0);
    assert_eq!(deployed(&project)["projects"], json!(["dice", "mine"]));
    assert_eq!(project.line("resume dice g --payload 6").output(), 6);
    project.line("resume plain g").exits(0);
    assert_eq!(project.mock.accepts(), 0);
}

#[test]
fn case_an_agents_own_notes_are_deleted_with_it() {
    let agent = |name, more| {
        format!("[flows.{name}]\ntools = ['loom.memory']\nagent = {{ models = ['small']{more} }}\n")
    };
    let project = Project::with_models(&(agent("own", "") + &agent("shared", ", memory = 'team'")));
    let note = || calls(&[("loom_memory", json!({"op": "append", "content": "likes tea"}))]);
    project.script_model([note(), says("Noted."), note(), says("Noted."), says("Noted again.")]);
    for flow in ["own", "shared"] {
        project.loom(&["run", flow, "--id", flow, "--input", r#"{"prompt": "Remember."}"#]).exits(0);
    }
    let completions = project.events_of("own", "STEP_COMPLETED");
    let after_note = completions[completions.len() - 2]["sequence"].to_string();
    project.loom(&["fork", "own", "--id", "fork", "--at", &after_note]).exits(0);
    project.line("recover").exits(0);
    project.line("compact fork").exits(0);

    let notes_after_deleting = |id| {
        project.loom(&["delete", id]).exits(0);
        project.sql("SELECT count(*) FROM notes")
    };
    assert_eq!(["own", "fork", "shared"].map(notes_after_deleting), ["2", "1", "1"]);
    assert_eq!(project.sql("SELECT count(DISTINCT scope) FROM note_terms"), "1");
}

#[test]
fn another_application_under_the_same_name_does_not_get_the_open_executions_payments() {
    let project = Project::bare();
    deploy(&project, "one", &format!("name = 'app'\n{}", shop("order", "ours"))).exits(0);
    park(&project, "order", "open");
    deploy(&project, "two", &format!("name = 'app'\n{}", shop("invoice", "theirs"))).exits(0);
    assert_eq!(finish(&project, "open"), "/ours");
}

#[test]
fn a_manifest_with_no_flow_is_one_project_however_often_it_is_deployed() {
    let project = Project::bare();
    let versions = [(); 2].map(|()| {
        deploy(&project, "tenants", "[tenants.acme]").exits(0);
        deployed(&project)["version"].clone()
    });
    assert_eq!(versions[0], versions[1]);
}
