//! The hash chain, and its signatures.

use loom_journal::{Link, Proof, Record, RecordEncoder, Sequence};
use serde_json::{Value, json};

use crate::support::{assert_has, ops::*, project::Project};

/// Two executions of 14 events, with a large value in event 8. `e` has the key 1 in the database.
fn logged(project: &Project) {
    let ops = json!([
        echo(1),
        echo(2),
        echo(3),
        call(step("s", "act", json!({"bytes": 50_000}))),
        emit("KEPT"),
        echo(4),
        call(gate("g"))
    ]);
    for id in ["e", "other"] {
        project.run(id, &ops).exits(3);
    }
}

fn verdict(project: &Project, arguments: &str) -> Value {
    let ran = project.line(&format!("audit verify {arguments} --json"));
    let audit = ran.lines().remove(0);
    assert_eq!(ran.code, Some(i32::from(audit["ok"] == false)));
    audit
}

#[test]
fn each_kind_of_tampering_is_found_and_its_first_event_named() {
    let at = |sequence: u64| format!("key = (1 << 32) + {sequence}");
    let shift = |from: u64, by: i64| {
        format!("UPDATE events SET key = -key WHERE key >> 32 = 1 AND key >= (1 << 32) + {from};
            UPDATE events SET key = {by} - key WHERE key < 0; UPDATE executions SET tip = tip + {by} WHERE key = 1;")
    };
    let copy = |from: u64, to: u64| {
        format!(
            "INSERT INTO events SELECT (1 << 32) + {to}, timestamp, type, metadata, payload, proof FROM events WHERE {};",
            at(from)
        )
    };
    let plain = [
        (format!("UPDATE events SET payload = '{{\"output\":9}}' WHERE {}", at(4)), 4),
        (format!("UPDATE events SET timestamp = timestamp + 1 WHERE {}", at(13)), 13),
        (format!("UPDATE events SET metadata = replace(metadata, 'echo', 'ecko') WHERE {}", at(3)), 3),
        (format!("UPDATE events SET type = 'LOST' WHERE {}", at(9)), 9),
        (format!("UPDATE events SET proof = x'' WHERE {}", at(2)), 2),
        (shift(5, 1) + &copy(4, 5), 5),
        (copy(9, 14), 14),
        (
            format!(
                "UPDATE events SET key = -key WHERE {} OR {}; UPDATE events SET key = (2 << 32) + 8 + key WHERE key < 0",
                at(3),
                at(5)
            ),
            3,
        ),
        (format!("DELETE FROM events WHERE {}", at(6)), 6),
        (format!("DELETE FROM events WHERE {}; {}", at(6), shift(7, -1)), 6),
        (format!("DELETE FROM events WHERE {}", at(13)), 13),
        (format!("DELETE FROM events WHERE {}; UPDATE executions SET tip = 12", at(13)), 13),
        (format!("DELETE FROM events WHERE {}", at(0)), 0),
        ("UPDATE executions SET flow = 'echo'".into(), 0),
        (
            "UPDATE executions SET id = 'was' WHERE key = 1; UPDATE executions SET id = 'e' WHERE key = 2"
                .into(),
            0,
        ),
        ("UPDATE chunks SET bytes = (SELECT bytes FROM chunks ORDER BY key DESC LIMIT 1)".into(), 8),
        ("DELETE FROM chunks".into(), 8),
    ];
    let compacted = [
        (format!("UPDATE events SET payload = '7' WHERE {}", at(9)), 9),
        (copy(9, 4), 4),
        ("DELETE FROM archive".into(), 1),
        ("UPDATE archive SET bytes = (SELECT bytes FROM archive WHERE execution = 2)".into(), 1),
        ("UPDATE checkpoints SET bytes = (SELECT bytes FROM checkpoints WHERE execution = 2)".into(), 12),
    ];
    let project = Project::new();
    logged(&project);
    for (name, cases) in [("plain", &plain[..]), ("compacted", &compacted)] {
        assert_eq!(verdict(&project, "e")["events"], 14);
        for (no, (sql, first)) in cases.iter().enumerate() {
            let folder = format!("{name}-{no}");
            std::fs::create_dir(project.path(&folder)).unwrap();
            let file = project.path(&folder).join("loom.db");
            project.database().execute("VACUUM INTO ?1", [file.to_str()]).unwrap();
            rusqlite::Connection::open(file).unwrap().execute_batch(sql).unwrap();
            assert_eq!(
                verdict(&project, &format!("e --data {folder}"))["broken"]["sequence"],
                *first,
                "{sql}"
            );
        }
        ["e", "other"].iter().for_each(|id| drop(project.loom(&["compact", id, "--keep", "KEPT"]).exits(0)));
    }
}

#[test]
fn only_a_signature_or_a_kept_link_exposes_a_chain_that_was_made_again() {
    let project = Project::new();
    project.set_variable("LOOM_SIGNING_KEY", project.line("key new").exits(0).out.trim());
    let public = project.line("key public").exits(0).out.trim().to_owned();
    logged(&project);
    let link = verdict(&project, "e")["link"].as_str().unwrap().to_owned();

    let db = project.database();
    let read = |row: &rusqlite::Row<'_>| {
        let (sequence, timestamp, event_type, metadata, payload, proof): (_, _, String, _, _, _) =
            row.try_into()?;
        Ok(Record {
            sequence: Sequence(sequence),
            timestamp,
            event_type: event_type.into(),
            metadata,
            payload,
            proof: Proof(proof),
        })
    };
    let sql = "SELECT key - (1 << 32), timestamp, type, metadata, payload, proof FROM events WHERE key >> 32 = 1 AND key - (1 << 32) < 8";
    let records: Vec<Record> =
        db.prepare(sql).unwrap().query_map([], read).unwrap().map(Result::unwrap).collect();
    let mut scribe = RecordEncoder::new(Link::first("script"), None, None);
    for mut record in records {
        record.payload = record.payload.replace(r#"{"output":2}"#, r#"{"output":9}"#);
        let proof = [
            scribe.encode_next(&record.decode().unwrap(), &mut Vec::new()).proof.0,
            record.proof.0[32..].into(),
        ]
        .concat();
        db.execute(
            "UPDATE events SET payload = ?2, proof = ?3 WHERE key = (1 << 32) + ?1",
            (record.sequence.0, record.payload, proof),
        )
        .unwrap();
    }
    db.execute("DELETE FROM events WHERE key >> 32 = 1 AND key - (1 << 32) >= 8", []).unwrap();
    db.execute("UPDATE executions SET tip = 7, link = ?1 WHERE key = 1", [scribe.last_link().0]).unwrap();

    assert_has(project.line("audit verify e").exits(0).out, "not checked: give --key for the 8");
    assert_has(
        project.line(&format!("audit verify e --key {public}")).exits(1).out,
        "event 4 has a signature that does not fit it",
    );
    assert_has(
        project.line(&format!("audit verify e --link {link}")).exits(1).out,
        "no event has the expected link",
    );
    db.execute(
        "UPDATE events SET proof = substr(proof, 1, 32) WHERE key >> 32 = 1 AND key - (1 << 32) >= 4",
        [],
    )
    .unwrap();
    assert_has(project.line(&format!("audit verify e --key {public}")).exits(1).out, "event 4 is not signed");
}

#[test]
fn signatures_hold_across_rotation_compaction_forks_and_erasure_and_in_an_export() {
    let project = Project::new();
    let auditor = Project::empty();
    let rotate = || {
        project.set_variable("LOOM_SIGNING_KEY", project.line("key new").exits(0).out.trim());
        project.line("key public").exits(0).out.trim().to_owned()
    };
    let old = rotate();
    let ops = json!([
        call(step("s", "act", json!({"bytes": 50_000}))),
        call(gate("g")),
        call(step("kv", "loom.state", json!({"op": "set", "key": "k"})))
    ]);
    project.run_for("s", "e", &ops).exits(3);
    let link = verdict(&project, "e")["link"].as_str().unwrap().to_owned();
    let new = rotate();
    for command in ["compact e", "fork e --id f", "resume e g", "resume f g", "compact f"] {
        project.line(command).exits(0);
    }
    assert_has(
        &verdict(&project, &format!("e --key {old}"))["broken"]["reason"],
        &format!("not given, which begins {}", &new[..16]),
    );
    let both = format!("--key {old} --key {new} --link {link}");
    for has_values in [true, false] {
        for id in ["e", "f"] {
            let here = verdict(&project, &format!("{id} {both}"));
            assert_eq!(
                [&here["ok"], &here["signaturesChecked"], &here["valuesChecked"]],
                [true, true, has_values]
            );
            let export = project.loom(&["export", id]).exits(0).out;
            auditor.write("x.json", &export);
            assert_eq!(verdict(&auditor, &format!("--file x.json {both}")), here);
            auditor.write("x.json", export.replacen("GATE_OPENED", "GATE_OPENEd", 1));
            assert_eq!(verdict(&auditor, &format!("--file x.json {both}"))["broken"]["sequence"], 3);
        }
        project.line("subject erase s").exits(0);
    }
    assert!(!auditor.path(".loom").exists());
    project.line("audit verify e --key 12").exits(2).says("64 hex digits");
}

#[test]
fn neither_a_row_nor_a_forged_compaction_can_tell_another_story_than_the_signed_log() {
    let rewind = "UPDATE executions SET compacted = 4; INSERT OR IGNORE INTO events SELECT * FROM saved WHERE key > (1 << 32) + 4;";
    for (edit, why) in [
        (format!("{rewind} UPDATE checkpoints SET through = 4"), "checkpoint"),
        (rewind.into(), "checkpoint"),
        ("UPDATE executions SET shredded = 1".into(), "whether it is erased"),
        ("UPDATE executions SET subject = NULL, family_key = NULL".into(), "its row has no key"),
        ("UPDATE executions SET family_key = 'AAAA'".into(), "does not open"),
        ("UPDATE executions SET status = 'failed'".into(), "its status"),
        ("UPDATE executions SET module = 'x'".into(), "its module"),
        ("UPDATE events SET timestamp = -1".into(), "does not follow"),
        ("UPDATE events SET payload = CAST(x'ff' AS TEXT)".into(), "does not follow"),
    ] {
        let project = Project::new();
        project.set_variable("LOOM_SIGNING_KEY", &"1".repeat(64));
        project.run_for("s", "e", &json!([echo(1), echo(2), echo(3), call(gate("g"))])).exits(3);
        project.database().execute_batch("CREATE TABLE saved AS SELECT * FROM events").unwrap();
        project.line("compact e").exits(0);
        let signed = format!("e --key {}", project.line("key public").out.trim());
        assert_eq!(verdict(&project, &signed)["ok"], true);
        project.line("audit verify e --link zzz").exits(2).says("64 hex digits");
        project.database().execute_batch(&edit).unwrap();
        assert_has(&verdict(&project, &signed)["broken"], why);
    }
}
