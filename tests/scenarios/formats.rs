//! What earlier releases stored still opens, and what later ones store is left alone.

use std::fs;

use serde_json::json;

use crate::support::{assert_has, project::Project, repository};

fn unpacked(version: u32) -> Project {
    let (project, fixture) =
        (Project::bare(), repository().join(format!("tests/fixtures/format-{version}.tar.xz")));
    project.spawn_program("tar", &["-xf", fixture.to_str().unwrap(), "-C", ".loom"]).wait().exits(0);
    project.set_variable("LOOM_MASTER_KEY", &"1".repeat(64));
    project.set_variable("LOOM_SIGNING_KEY", &"2".repeat(64));
    project
}

#[test]
fn case_engine_upgrade() {
    for version in 1..=loom_journal::FORMAT_VERSION {
        let project = unpacked(version);
        let key = project.line("key public").exits(0).out;
        let check_all = || {
            for row in project.line("ls --json").lines() {
                let id = loom_journal::ExecutionId::from(row["executionId"].as_str().unwrap()).exactly();
                project.loom(&["audit", "verify", &id, "--key", key.trim()]).exits(0);
                project.loom(&["replay", &id]).exits(if id.starts_with("erased") { 2 } else { 0 });
            }
        };
        check_all();
        assert_eq!(project.call("loom.state", json!({"op": "get", "key": "k"}))["value"], 1);
        for id in ["plain", "compacted", "sealed", "main~"] {
            let output = project.loom(&["resume", id, "g"]).output();
            assert!(output[0].is_u64(), "{id}");
            assert_eq!(project.events_of(id, "MESSAGE_CONSUMED")[0]["payload"]["payload"], "unread");
        }
        assert_eq!(project.line("resume dice g --payload 6").output(), 6);
        project.line("resume acme~~chain~1/c g --payload 7").exits(0);
        assert_eq!(project.show("acme~~chain")["output"], json!([[7]]));
        assert_eq!(
            (project.ids("--status suspended"), project.ids("--held")),
            (String::new(), "plain".into())
        );
        assert_has(&project.domain_events("compacted")[0], "KEPT");
        check_all();
    }
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let project = unpacked(1);
    project.database().pragma_update(None, "user_version", loom_journal::FORMAT_VERSION + 1).unwrap();
    let files = || ["loom.db", "keys.db"].map(|file| fs::read(project.path(".loom").join(file)).unwrap());
    let before = files();
    for command in ["ls", "resume plain g", "gc", "serve --listen 127.0.0.1:0"] {
        project.line(command).exits(2).says("upgrade loom");
    }
    project.line("restore .loom/loom.db --data other").exits(2).says("upgrade loom");
    assert!(files() == before);
}
