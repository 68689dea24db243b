//! What earlier releases stored still opens, and what later ones store is left alone.

use std::fs;

use serde_json::json;

use crate::support::{
    assert_has,
    postgres::{SHARED, psql},
    project::Project,
    repository, script,
};

/// The formats of releases. Each has a fixture for each store.
const RELEASED: [u32; 1] = [1];

fn unpack(name: &str, folder: &str) -> Project {
    let project = Project::bare();
    let fixture = repository().join(format!("tests/fixtures/{name}.tar.xz"));
    project.spawn_program("tar", &["-xf", fixture.to_str().unwrap(), "-C", folder]).wait().exits(0);
    project.set_variable("LOOM_MASTER_KEY", &"1".repeat(64));
    project.set_variable("LOOM_SIGNING_KEY", &"2".repeat(64));
    project
}

fn unpacked(version: u32) -> Project {
    unpack(&format!("format-{version}"), ".loom")
}

/// A project on the PostgreSQL fixture, and the URL of its database.
fn unpacked_on_postgres(version: u32) -> (Project, String) {
    let project = unpack(&format!("format-{version}-postgres"), ".");
    let url = SHARED.database();
    psql(&url, &format!("\\i {}", project.path("dump.sql").display()));
    project.set_variable("LOOM_DATABASE_URL", &url);
    (project, url)
}

/// Several processes open the store at once, so that they race to migrate it.
fn open_together(project: &Project) {
    let openers = [(); 3].map(|()| project.spawn(&["ls"]));
    openers.into_iter().for_each(|opener| assert_has(opener.wait().exits(0).out, "compacted"));
}

/// Checks every log of a fixture, and runs each of its executions to the end.
fn finish_all(project: &Project) {
    let key = project.line("key public").exits(0).out;
    let check_all = || {
        for row in project.line("ls --json").lines() {
            let id = loom_journal::ExecutionId::from(row["executionId"].as_str().unwrap()).with_generation();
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
    assert_eq!(project.ids("--status suspended"), "");
    assert_eq!(project.ids("--held"), "plain");
    assert_has(&project.domain_events("compacted")[0], "KEPT");
    check_all();
}

#[test]
fn case_engine_upgrade() {
    for version in RELEASED {
        let project = unpacked(version);
        open_together(&project);
        finish_all(&project);
    }
}

#[test]
fn case_engine_upgrade_on_postgres() {
    for version in RELEASED {
        let (project, _) = unpacked_on_postgres(version);
        open_together(&project);
        finish_all(&project);
    }
}

#[test]
fn the_backups_exports_and_data_folders_of_a_release_still_move() {
    for version in RELEASED {
        let project = unpack(&format!("format-{version}-postgres"), ".");
        project.line("audit verify --file export.json").exits(0);
        project.line("restore backup.db").exits(0);
        project.line("import export.json --id imported").exits(0);
        project.line("unpause").exits(0);
        project.line("resume sealed g").exits(0);

        let project = unpacked(version);
        project.set_variable("LOOM_DATABASE_URL", &SHARED.database());
        project.line("copy").exits(0);
        project.line("resume sealed g").exits(0);
    }
}

/// Makes the migration from format 1 fail after it has changed a table, as a crash could.
const OBSTRUCT: &str = "ALTER TABLE nodes ADD COLUMN format INTEGER";
const UNOBSTRUCT: &str = "ALTER TABLE nodes DROP COLUMN format";
const IN_USE: &str = "it has format version 1, and another process has it open";

#[test]
fn a_data_folder_is_migrated_whole_and_only_when_nothing_else_has_it_open() {
    let project = unpacked(1);
    // An earlier release of `loom` keeps a connection like this open, even while it is idle.
    let earlier = project.database();
    earlier.execute_batch(OBSTRUCT).unwrap();
    project.line("ls").exits(2).says(IN_USE);
    drop(earlier);

    project.line("ls").exits(2).says("duplicate column");
    assert_eq!(project.sql("PRAGMA user_version"), "1");
    project.sql(UNOBSTRUCT);
    project.line("ls").exits(0);
    assert_eq!(project.sql("PRAGMA user_version"), loom_journal::FORMAT_VERSION.to_string());
}

#[test]
fn a_database_is_migrated_whole_and_only_when_it_has_no_node() {
    let (project, url) = unpacked_on_postgres(1);
    let sql = |sql: &str| psql(&url, &format!("SET search_path = loom; {sql}"));
    // This is how a node of format 1 joins.
    let join = "INSERT INTO nodes VALUES (1, 6000, 1::bigint << 60, NULL, 1, 'earlier')";
    sql(join);
    project.line("ls").exits(2).says(IN_USE);
    sql("UPDATE nodes SET expires_at = 0");

    sql(OBSTRUCT);
    project.line("ls").exits(2).says("already exists");
    assert_eq!(sql("SELECT version FROM format"), "1");
    sql(UNOBSTRUCT);
    project.line("ls").exits(0);
    sql(&format!("DO $$ BEGIN {join}; EXCEPTION WHEN check_violation THEN END $$"));
    assert_eq!(sql("SELECT count(*) FROM nodes"), "0");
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

/// In this fixture the flow `pay` has failed, as its payment was accepted with a 303.
#[test]
fn a_retry_does_not_repeat_a_write_that_failed_in_format_1() {
    let project = unpack("format-1-failed", ".loom");
    project.write("script.wasm", script(1));
    let flow = "[flows.pay]\nmodule = 'script.wasm'\nexport = 'script'\ntools = ['charge']";
    project.write("loom.toml", format!("{flow}\n[tools.charge]\nurl = '{}/charge'", project.mock.url));
    project.line("deploy").exits(0);
    assert_eq!(project.line("doctor --json").out.matches(r#""remedy":"retry""#).count(), 0);

    project.line("retry paid").exits(3).says("in doubt");
    assert_eq!(project.mock.accepts(), 0);
    project.line("resolve paid charge --retry").exits(0);
    assert_eq!(project.mock.requests().len(), 1);
    project.line("replay paid").exits(0);
}
