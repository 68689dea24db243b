//! Retention, deletion and legal holds.

use serde_json::json;

use crate::support::{assert_has, mock::Answer, ops::*, project::Project, sim::*, until};

const DAY: u64 = 86_400_000;

#[test]
fn retention_takes_what_is_due_and_nothing_that_is_needed() {
    let project = Project::new();
    let spawn = |ops| open(child("c", ops));
    project.mock.answer("bad", [Answer::Http(400, "", String::new())]);
    for (id, ops, exit) in [
        ("done", json!([spawn(json!([])), NEXT, continue_as(json!([spawn(json!([])), NEXT]))]), 0),
        ("done-too", json!([call(ask("once", "bad")), on_failure(json!([]))]), 1),
        ("forked", json!([echo(1)]), 0),
        ("held", json!([spawn(json!([])), NEXT]), 0),
        (
            "long",
            json!([spawn(json!([])), NEXT, continue_as(json!([spawn(json!([])), NEXT, call(gate("g"))]))]),
            3,
        ),
        ("named", json!([]), 0),
        ("orphans", json!([open(with(child("c", json!([call(gate("g"))])), "detached", true))]), 0),
        ("pinned", json!([emit("FOUND")]), 0),
        ("told", json!([emit("LAST")]), 0),
    ] {
        project.run(id, &ops).exits(exit);
    }
    project.line("run echo --id other-flow").exits(0);
    for command in [
        "fork forked --at 0 --id z",
        "hold held/c --reason subpoena",
        "branch main named",
        "compact told --keep LAST",
        "compact told",
    ] {
        project.line(command).exits(0);
    }
    let before = project.ids("");
    assert_eq!(project.line("gc").exits(0).out, "", "it is off unless configured");
    project.edit("#FLOW", "keep = ['FOUND']\nretention = { delete-after = '0s' }");
    project.line("deploy").exits(0);

    let expected = "\
delete   done
delete   done-too
keep     forked: z is a fork of it
keep     held: held is under a legal hold (subpoena); `loom hold --release` lifts it
keep     held/c: held is under a legal hold (subpoena); `loom hold --release` lifts it
delete   long/c
keep     long~1/c: long~1/c is a child of long~1, which is suspended and may need it
keep     named: the branch `main` names named; move or delete the branch first
keep     orphans: orphans/c has not ended; wait for it, or `loom cancel` it first
keep     pinned: pinned has events that are kept
keep     told: told has events that are kept
";
    assert_eq!((project.line("gc --dry-run").exits(0).out, project.ids("")), (expected.into(), before));
    assert_eq!(project.line("gc").exits(0).out, expected);
    assert_eq!(
        project.ids(""),
        "forked held held/c long long~1 long~1/c named orphans orphans/c pinned told other-flow z"
    );
    project.line("resume long g").exits(0);

    assert_eq!(project.ids("--held"), "held");
    assert_eq!(project.show("held/c")["hold"]["reason"], "subpoena");
    for command in ["compact held/c", "hold held --reason another", "delete held/c", "delete held"] {
        project.line(command).exits(2).says("legal hold (subpoena)");
    }
    project.line("delete z").exits(2).says("has not ended");
    project.line("hold held --release").exits(0);
    assert_has(project.line("delete held").exits(0).out, "with 1 successors and descendants");
    project.line("delete pinned").exits(0);
    project.line("show pinned").exits(2).says("there is no execution");
    assert_eq!(project.run("done", &json!([spawn(json!([echo(7)])), NEXT])).output(), json!([[7]]));
}

#[test]
fn each_stage_comes_at_its_time() {
    simulate(async {
        let mut sim = Sim::new(config(), None).await;
        sim.deploy("", "retention = { compact-after = '1d', compact-over = 50, delete-after = '30d' }").await;
        sim.start("done", &json!([echo(1)])).await;
        sim.start("parked", &json!([call(gate("g"))])).await;
        sim.start("wide", &json!([{"repeat": [60, [emit("x")]]}, call(gate("g"))])).await;
        for (at, expected) in [
            (DAY - 1, "wide Compacted,"),
            (DAY + 9, "done Compacted,parked Compacted,"),
            (30 * DAY - 1, ""),
            (30 * DAY + 9, "done Deleted,"),
        ] {
            sim.run_until(at).await;
            let mut told = String::new();
            loom_admin::collect(&sim.engine, false, |id, fate| told += &format!("{id} {fate:?},"))
                .await
                .unwrap();
            assert_eq!(told, expected);
        }
        assert!(sim.resume("parked", "g", 1).await);
        sim.run_until(31 * DAY).await;
        assert_eq!(sim.output("parked").await, json!([1]));
    });
}

#[test]
fn the_server_applies_retention_and_the_disk_gets_its_space_back() {
    let project = Project::new();
    let server = project.serve(&[]);
    let size = || {
        ["db", "db-wal"]
            .map(|it| project.path(&format!(".loom/loom.{it}")).metadata().unwrap().len())
            .iter()
            .sum::<u64>()
    };
    let noise = json!({"repeat": [2000, [{"emit": ["x", {"bytes": 10_000}]}]]});
    server.run("done", json!([noise]));
    server.run("parked", json!([noise, call(gate("g"))]));
    assert!(size() > 40_000_000);
    project.edit("#FLOW", "retention = { compact-after = '1s', delete-after = '1s' }");
    project.line("deploy").exits(0);
    until("the space is back", || size() < 2_000_000);
    assert_eq!(project.ids(""), "parked");
    assert_eq!(server.loom(&["resume", "parked", "g", "--payload", "1"]).output(), json!([1]));
}

#[test]
fn a_module_goes_once_no_execution_deployment_or_rollback_needs_it() {
    let project = Project::bare();
    let deploy = |version: u32| {
        project.write("f.ts", format!("export default async (ctx) => [await ctx.gate('g'), {version}];"));
        project.line("deploy f.ts").exits(0);
    };
    let collect = || {
        project.sql("UPDATE modules SET kept_at = 0");
        project.line("gc --json").output()["modules"].take()
    };
    deploy(1);
    project.line("run f --id e").exits(3);
    let first = project.show("e")["codeFingerprint"].take();
    (2..=4).for_each(deploy);
    assert_eq!(
        project.line("gc --json").output()["modules"],
        json!([]),
        "not while it may be about to be used"
    );
    assert_eq!(collect().as_array().unwrap().len(), 1);
    assert_eq!(project.line("resume e g").output(), json!([null, 1]));
    project.line("delete e").exits(0);
    assert_eq!(collect(), json!([first]));
    project.line("deploy --rollback").exits(0);
    project.line("deploy --rollback").exits(2).says("retention has reclaimed");
    project.line("run f --id e").exits(3);
    assert_eq!(project.line("resume e g").output(), json!([null, 3]));
}

#[test]
fn a_list_goes_on_past_a_deleted_cursor() {
    let project = Project::new();
    let server = project.serve(&[]);
    ["a", "b", "c"].iter().for_each(|id| drop(server.run(id, json!([]))));
    let cursor = server.get("/v1/executions?limit=2").ok()["next"].take();
    server.post("/v1/executions/b/delete", json!({})).ok();
    let rest = server.get(&format!("/v1/executions?cursor={}", cursor.as_str().unwrap())).ok();
    assert_eq!(rest["executions"].as_array().unwrap().last().unwrap()["executionId"], "a");
}
