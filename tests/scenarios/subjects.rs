//! Sealing a subject's values, handing them over, and erasing them.

use std::fs;

use loom_admin::ErasureMode;
use loom_engine::{
    commands::{self, Placement, StartRequest},
    history::Redaction,
};
use loom_journal::{Json, Sequence};
use serde_json::{Value, json};

use crate::support::{assert_has, mock::Answer, ops::*, project::Project, sim::*, until};

const MASTER: [&str; 2] = [
    "1111111111111111111111111111111111111111111111111111111111111111",
    "2222222222222222222222222222222222222222222222222222222222222222",
];

/// Puts `marker` in every kind of value, and then waits at the gate `g`.
fn telling(marker: &str) -> Value {
    let schema = json!({"properties": {marker: {}}});
    let then = json!([
        {"print": marker},
        call(step("s", "act", json!({"each": [{"print": marker}, {"text": json!(marker).to_string()}]}))),
        call(step("large", "echo", marker.repeat(9000))),
        call(step("bad", "once", json!({"name": "bad"}))),
        call(step("kv", "loom.state", json!({"op": "set", "key": &marker[..1], "value": marker}))),
        {"emit": ["noted", {"json": marker}]},
        {"decide": ["d", marker]},
        open(child("c", json!([echo(marker)]))),
        NEXT,
        call(receive("t")),
        call(with(with(gate("g"), "view", marker), "schema", schema)),
    ]);
    json!([echo(marker), continue_as(then)])
}

fn key_of(project: &Project, id: &str) -> String {
    let subject: String = project
        .database()
        .query_row("SELECT subject FROM executions WHERE id = ?1", [id], |it| it.get(0))
        .unwrap();
    let keys = rusqlite::Connection::open(project.path(".loom/keys.db")).unwrap();
    let text: String =
        keys.query_row("SELECT key FROM keys WHERE id = ?1", [subject], |it| it.get(0)).unwrap();
    text.split_whitespace().last().unwrap().into()
}

/// Checks that `marker` is not in any compressed data, where a plain search would miss it.
fn assert_not_packed(project: &Project, marker: &str) {
    let sql = "SELECT substr(bytes, 33) FROM archive UNION ALL SELECT substr(bytes, 33) FROM checkpoints UNION ALL SELECT bytes FROM chunks";
    for bytes in
        project.database().prepare(sql).unwrap().query_map([], |row| row.get::<_, Vec<u8>>(0)).unwrap()
    {
        assert!(
            !String::from_utf8_lossy(&zstd::decode_all(&*bytes.unwrap()).unwrap_or_default())
                .contains(marker)
        );
    }
}

#[test]
fn a_subjects_marker_is_in_no_file_and_is_gone_after_its_erasure_alone() {
    let project = Project::new();
    project.set_variable("LOOM_LOG", "debug");
    let server = project.serve(&[]);
    let people = [("a", "ada@example.test", "A-7f3k9"), ("b", "bob@example.test", "B-2m8x4")];
    for (id, subject, marker) in people {
        project.mock.answer("bad", [Answer::Http(400, "", marker.into())]);
        let start = json!({"flow": "script", "id": id, "subject": subject, "input": telling(marker)});
        server.post("/v1/executions?wait=3m&until=parked", start).ok();
        for topic in ["t", "unread"] {
            server.loom(&["send", id, topic, "--payload", &json!(marker).to_string()]).exits(3);
        }
    }
    server.loom(&["fork", "a", "--id", "f"]).exits(0);
    let assert_sealed = || {
        for needle in ["A-7f3k9", "ada@example", "B-2m8x4"] {
            project.assert_nowhere(needle, &[&json!(server.process.log()).to_string()]);
            assert_not_packed(&project, needle);
        }
    };
    assert_sealed();
    let family = ["a~0", "a~1", "a~1/c", "f"];
    family.iter().for_each(|id| drop(server.loom(&["compact", id]).exits(0)));
    assert_sealed();
    assert_eq!(project.ids("--subject ada@example.test"), "a a~1 a~1/c f");
    let shown = project.show("a");
    assert_eq!((&shown["waiting"][0]["view"], &shown["sealed"]), (&json!("A-7f3k9"), &json!(true)));
    assert_has(&shown["frames"][2]["error"], "A-7f3k9");

    let export = server.loom(&["subject", "export", "ada@example.test"]).exits(0);
    let lines = export.lines();
    assert_eq!(
        (&lines[3]["inbox"], &lines[4]),
        (&json!([["unread", "A-7f3k9"]]), &json!({"state": {"A": "A-7f3k9"}}))
    );
    assert!(
        lines[..4].iter().all(|line| line["events"].to_string().contains("A-7f3k9"))
            && !export.out.contains("B-2m8x4")
    );

    let key = key_of(&project, "a");
    server.loom(&["subject", "erase", "ada@example.test"]).exits(3).says("f, a~1 must end first");
    server.loom(&["start", "echo", "--subject", "ada@example.test"]).exits(2).says("is being erased");
    server.loom(&["fork", "a"]).exits(2).says("is being erased");
    assert_has(server.loom(&["doctor"]).err, "an erasure waits for");
    for id in ["a", "f"] {
        server.post(&format!("/v1/executions/{id}/resume"), json!({"gate": "g", "payload": "A-7f3k9"})).ok();
    }
    until("the server has finished it", || {
        family.iter().all(|id| project.events_of(id, "PAYLOAD_SHREDDED").len() == 1)
    });
    assert_has(project.line("subject erase ada@example.test").exits(0).out, "logs with a tombstone: 4");
    project.assert_nowhere(&key, &[]);
    assert_sealed();

    for id in family {
        for command in ["show", "logs --archived", "export", "audit verify"] {
            let read = project.line(&format!("{command} {id} --json")).exits(0).out;
            assert!(!read.contains("A-7f3k9") && !read.contains(r#""key":"#), "{command}");
        }
        for command in ["replay", "fork", "retry", "compact"] {
            project.loom(&[command, id]).exits(2).says("have been erased with its subject");
        }
        assert_eq!(project.events_of(id, "PAYLOAD_SHREDDED").len(), 1);
    }
    let shape = |state: &Value| {
        Vec::from_iter(
            state["frames"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| json!([it["id"], it["startedAt"], it["error"]["code"]])),
        )
    };
    let erased = project.show("a");
    assert_eq!(
        (shape(&erased), &erased["output"], &erased["erased"]),
        (shape(&shown), &json!("[erased]"), &json!(true))
    );
    let get = |key| project.call("loom.state", json!({"op": "get", "key": key}));
    assert_eq!([get("A"), get("B")], [json!({"revision": 1}), json!({"revision": 1, "value": "B-2m8x4"})]);
    assert_has(server.loom(&["resume", "b", "g"]).output(), "B-2m8x4");

    assert_eq!(server.loom(&["run", "echo", "--subject", "ada@example.test", "--input", "1"]).output(), 1);
    project.line("subject erase ada@example.tset").exits(2).says("no execution has had that subject");
    project.line("delete a").exits(0);
}

#[test]
fn nothing_can_be_guessed_from_a_subjects_hashes_or_addresses() {
    let project = Project::new();
    let ops = json!([call(step("s", "echo", "x".repeat(20_000)))]).to_string();
    let mut seen = std::collections::BTreeSet::new();
    for (id, subject) in [("plain", &[][..]), ("a", &["--subject", "a"]), ("b", &["--subject", "b"])] {
        project.loom(&[&["run", "script", "--id", id, "--input", &ops], subject].concat()).exits(0);
        assert!(seen.insert(project.events(id)[1]["metadata"]["hash"].to_string()));
    }
    let sql = "SELECT count(*), count(DISTINCT chunk), count(DISTINCT execution) FROM chunk_uses";
    let (uses, chunks, logs): (u32, u32, u32) =
        project.database().query_row(sql, [], |it| it.try_into()).unwrap();
    assert_eq!((uses, logs), (chunks, 3), "no two share a chunk");
}

#[test]
fn an_erasure_that_dies_at_any_step_is_finished_with_one_tombstone_on_each_log() {
    let mut deaths = 0;
    for (step, plan) in
        (0..8).flat_map(|step| [(step, FaultPlan::CrashBefore as fn(_) -> _), (step, FaultPlan::CrashAfter)])
    {
        simulate(async {
            let mut sim = Sim::new(config(), None).await;
            let ops = json!([emit("KEPT"), open(child("c", json!([]))), NEXT, continue_as(json!([echo(1)]))]);
            let request = StartRequest {
                subject: Some("s".into()),
                ..StartRequest::new("script", Json::of(&ops), Some("e"))
            };
            commands::start(&sim.engine, &request, None, Placement::Here).await.unwrap();
            sim.run_until(10).await;
            loom_admin::compact(&sim.engine, "e~0", &["KEPT".into()]).await.unwrap();
            loom_admin::compact(&sim.engine, "e~1", &[]).await.unwrap();
            let before = sim.rows().await;
            let erase = async |engine: &loom_engine::Engine| {
                loom_admin::erase(engine, None, "s", ErasureMode::Wait, None).await.unwrap().erased
            };
            deaths += usize::from(sim.run_with_fault(|now| plan(now + step), erase).await.is_none());
            assert!(erase(&sim.engine).await && erase(&sim.engine).await);
            for (row, before) in sim.rows().await.iter().zip(before) {
                let log =
                    sim.engine.history().events(row, Sequence(0), 99, Redaction::Revealed).await.unwrap();
                let tombstones =
                    log.iter().filter(|it| it.event_type == "PAYLOAD_SHREDDED").map(|it| it.sequence);
                assert_eq!(Vec::from_iter(tombstones), [before.tip.next()]);
                assert!(
                    loom_admin::audit(&sim.engine, &row.id.with_generation(), &[], None).await.unwrap().ok
                );
            }
        });
    }
    assert_eq!(deaths, 12, "before and after closing, destroying, three tombstones and the end");
}

#[test]
fn a_real_erasure_is_killed_half_way_and_leaves_no_copy_of_any_key() {
    let project = Project::new();
    let server = project.serve(&[]);
    for n in 0..300 {
        let ops = if n == 150 {
            json!([{"repeat": [300, [open(child("c", json!([])))]]}, DRAIN])
        } else {
            json!([])
        };
        server
            .post(
                "/v1/executions?wait=3m",
                json!({"flow": "script", "id": format!("e{n}"), "subject": format!("s{n}"), "input": ops}),
            )
            .ok();
    }
    server.process.kill();
    let keys = [0, 150, 299].map(|n| key_of(&project, &format!("e{n}")));
    let count = |sql| project.database().query_row(sql, [], |it| it.get::<_, u32>(0)).unwrap();
    let eraser = project.spawn(&["subject", "erase", "s150"]);
    until("it has begun on the logs", || count("SELECT sum(shredded) FROM executions") > 0);
    eraser.kill();
    ["s150", "s0", "s299"]
        .iter()
        .for_each(|subject| drop(project.loom(&["subject", "erase", subject]).exits(0)));
    assert_eq!(count("SELECT count(*) FROM events WHERE type = 'PAYLOAD_SHREDDED'"), 303);
    keys.iter().for_each(|key| project.assert_nowhere(key, &[]));
}

#[test]
fn an_erasure_cancels_on_request_and_yields_to_a_hold() {
    let project = Project::new();
    let ops = json!([call(gate("g")), call(ask("once", "undo"))]).to_string();
    for (id, subject) in [("a", "one"), ("b", "two"), ("c", "three")] {
        project.loom(&["run", "script", "--id", id, "--subject", subject, "--input", &ops]).exits(3);
    }
    project.line("hold a").exits(0);
    project.line("subject erase one --cancel").exits(2).says("under a legal hold");
    project.line("hold a --release").exits(0);
    project.line("subject erase one --cancel").exits(0);
    project.line("subject erase two --force").exits(0);
    assert_eq!((project.ids("--status cancelled"), project.mock.count("undo")), ("a b".into(), 1));
    project.line("subject erase three").exits(3);
    project.line("resume c g").exits(0);
    assert_eq!(project.show("c")["erased"], true);
}

#[test]
fn a_manifest_finds_the_subject_in_the_input_and_each_tenant_has_its_own() {
    let project = Project::new();
    project.edit("[flows.echo]", "[tenants.t]\n[flows.echo]\nsubject = 'user.id'");
    for (input, why) in [
        (r#"{"user":{}}"#, "has no string or whole number there"),
        (r#"{"user":{"id":""}}"#, "the subject is empty"),
    ] {
        project.line(&format!("run echo --input {input}")).exits(2).says(why);
    }
    project.line(r#"run echo --input {"user":{"id":7}} --subject 8"#).exits(2).says("names another");
    project.line(r#"run echo --id e --input {"user":{"id":7}}"#).exits(0);
    project
        .line(r#"run echo --id e --input {"user":{"id":7}} --subject 8"#)
        .exits(2)
        .says("does not have that subject");
    project.line(r#"run echo --id e --input {"user":{"id":"7"}} --tenant t"#).exits(0);
    project.line("subject erase 7 --tenant t").exits(0);
    assert_eq!(
        [&project.show("e")["output"]["user"]["id"], &project.show("t~~e")["output"]],
        [&json!(7), &json!("[erased]")]
    );

    let spawn =
        json!([open(json!({"child": {"id": "c", "flow": "echo", "input": {"user": {"id": 7}}}})), NEXT]);
    assert_has(&project.run("orphan", &spawn).output()[0]["message"], "a child can have only its parent's");
    let run = |subject| {
        project.loom(&["run", "script", "--subject", subject, "--input", &spawn.to_string()]).output()
    };
    assert_eq!((codes(&run("8")), run("7")), (json!(["loom.invalid"]), json!([{"user": {"id": 7}}])));
}

#[test]
fn a_master_key_wraps_and_rotates_and_a_missing_key_is_not_an_erased_one() {
    let project = Project::new();
    let with = |keys: &str, command: &str| project.shell(&format!("LOOM_MASTER_KEY={keys} loom {command}"));
    project.run_for("s", "e", &json!([call(gate("g"))])).exits(3);
    let plain = key_of(&project, "e");
    assert_has(with(MASTER[0], "key rewrap").exits(0).out, "1 were not");
    let first = key_of(&project, "e");
    project.line("show e").exits(2).says("which is not in LOOM_MASTER_KEY");
    project.line("run echo --subject other").exits(2).says("a new one needs LOOM_MASTER_KEY");
    with(MASTER[1], "key rewrap").exits(2).says("which is not in LOOM_MASTER_KEY");
    with("", "ls").exits(2).says("does not hold keys of 64 hex digits");
    project.write("masters", format!("\u{feff}{}\r\n{}\r\n", MASTER[1], MASTER[0]));
    project.shell("LOOM_MASTER_KEY_FILE=masters loom key rewrap").exits(0);
    with(MASTER[0], "show e").exits(2);
    [&plain, &first, MASTER[0], MASTER[1]].iter().for_each(|key| project.assert_nowhere(key, &[]));

    project.set_variable("LOOM_MASTER_KEY", MASTER[1]);
    fs::rename(project.path(".loom/keys.db"), project.path("keys.db")).unwrap();
    for command in ["show e", "replay e", "resume e g", "subject erase s", "run echo --subject s"] {
        project.line(command).exits(2).says("is missing, and was not erased");
    }
    assert_has(project.line("audit verify e").exits(0).out, "not opened");
    fs::rename(project.path("keys.db"), project.path(".loom/keys.db")).unwrap();
    project.line("resume e g").exits(0);
}

#[test]
fn an_old_backup_stays_erased_with_the_latest_keys_and_an_export_takes_its_own() {
    let project = Project::new();
    let ops = json!([call(step("s", "echo", "x".repeat(20_000))), call(gate("g"))]).to_string();
    for id in ["a", "b"] {
        project.loom(&["run", "script", "--id", id, "--subject", id, "--input", &ops]).exits(3);
    }
    project.line("backup monday").exits(0).says("monday.keys");
    project.line("export b --output b.json").exits(0);
    project.line("subject erase a --force").exits(0);
    project.serve(&[]).loom(&["backup", "tuesday"]).exits(0);
    fs::remove_file(project.path("monday.keys")).unwrap();
    project.line("restore monday --data blind").exits(0).says("the keys of 2 subjects are missing");

    project.line("restore monday --keys tuesday.keys --data old").exits(0);
    project.set_variable("LOOM_DATA", "old");
    project.line("unpause").exits(0);
    assert_eq!(
        (&project.show("a")["input"], &project.show("a")["status"]),
        (&json!("[erased]"), &json!("suspended"))
    );
    project.line("resume a g").exits(2).says("erased");
    project.line("subject erase a").exits(0);
    assert_eq!(project.ids("--status cancelled"), "a");
    project.line("resume b g").exits(0);

    project.line("import b.json --id copy").exits(0);
    project.line("replay copy").exits(0);
    project.line("subject erase b").exits(0);
    project.line("replay copy").exits(2).says("erased");
    project.shell("loom export copy | loom import - --id again").exits(2).says("has no values");
}

#[test]
fn no_data_comes_under_another_subjects_key_by_a_successor_or_an_import() {
    let project = Project::bare();
    let source = "import { flow } from 'loom'; export default flow({ id: 'f' }, (ctx, it) => it.next ? ctx.continueAsNew(it.next) : 1)";
    project.write("f.ts", source);
    project.write("loom.toml", "flows.f = { module = 'f.ts', subject = 'who' }\n[tenants.acme]");
    project
        .line(r#"run f --input {"who":"ada","next":{"who":"bo"}}"#)
        .exits(1)
        .says("a successor keeps its subject");
    project
        .line(r#"run f --id e --tenant acme --input {"who":"ada","next":{"who":"ada","note":"MARKER"}}"#)
        .exits(0);
    project.shell("loom export acme~~e > e.loom && loom import e.loom --id copy").exits(0);
    assert!(!project.line("subject export ada").exits(0).out.contains("MARKER"));
    assert_has(
        project.line("subject status ada --tenant acme").exits(0).out,
        "not being erased; its logs: 3",
    );
    project.line("subject erase ada --tenant acme").exits(0);
    assert_has(project.line("show acme~~copy").exits(0).out, "[erased]");
}

#[test]
fn a_lost_key_file_or_a_wrong_master_key_makes_no_new_key_and_fails_nobody_for_good() {
    let project = Project::new();
    let access =
        |op: &str| json!([call(step("kv", "loom.state", json!({"op": op, "key": "k", "value": 1})))]);
    let start = |subject: &str| {
        project.loom(&["run", "script", "--subject", subject, "--input", &access("set").to_string()])
    };
    project.set_variable("LOOM_MASTER_KEY", MASTER[0]);
    start("ada").exits(0);
    project.set_variable("LOOM_MASTER_KEY", MASTER[1]);
    start("bo").exits(2).says("which is not in LOOM_MASTER_KEY");
    project.run("reader", &access("get")).exits(3).says("LOOM_MASTER_KEY");
    project.set_variable("LOOM_MASTER_KEY", MASTER[0]);
    assert_eq!(project.line("retry reader").output()[0]["value"], 1);

    fs::remove_file(project.path(".loom/keys.db")).unwrap();
    start("bo").exits(2).says("loom key abandon");
    assert!(!project.path(".loom/keys.db").exists());
    let doctor = project.line("doctor");
    assert_has(doctor.out + &doctor.err, "the keys of 1 subjects are missing");
    assert_has(project.line("key abandon").exits(0).out, "now erased: 1");
    ["ada", "bo"].iter().for_each(|subject| drop(start(subject).exits(0)));
}

#[test]
fn a_lost_key_file_and_its_restored_copy_are_noticed_by_a_running_server() {
    let project = Project::new();
    let server = project.serve(&[]);
    let start = || server.loom(&["run", "script", "--subject", "ada", "--input", "[]"]);
    start().exits(0);
    let keys = fs::read(project.path(".loom/keys.db")).unwrap();
    fs::remove_file(project.path(".loom/keys.db")).unwrap();
    start().exits(2).says("restore keys.db");
    project.write(".loom/keys.db", keys);
    start().exits(0);
}
