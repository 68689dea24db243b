//! A damaged row, a refused write or a full disk stops only the work that meets it, and is named.

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    mock::Answer,
    ops::*,
    postgres::{SHARED, psql},
    project::Project,
    server::{Client, Server},
    until,
};

fn is_postgres() -> bool {
    std::env::var("TEST_STORE").is_ok_and(|store| store == "postgres")
}

/// An SQL expression for a text that is not UTF-8.
fn invalid_text(project: &Project) -> &'static str {
    if !is_postgres() {
        return "CAST(x'ff' AS TEXT)";
    }
    // PostgreSQL checks text on its way in, and this cast is the way round that.
    project.sql("CREATE CAST (bytea AS text) WITHOUT FUNCTION");
    r"('\xff'::bytea)::text"
}

/// Makes the store refuse each `change`, such as `INSERT ON events`, for which `condition` holds.
fn refuse(project: &Project, change: &str, condition: &str) {
    let action = if is_postgres() {
        project.sql("CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''refused''; END'");
        "EXECUTE FUNCTION refuse()"
    } else {
        "BEGIN SELECT RAISE(ABORT, 'refused'); END"
    };
    project.sql(&format!("CREATE TRIGGER refusal BEFORE {change} FOR EACH ROW WHEN ({condition}) {action}"));
}

fn stop_refusing(project: &Project) {
    project.sql(if is_postgres() { "DROP FUNCTION refuse CASCADE" } else { "DROP TRIGGER refusal" });
}

/// All that `loom doctor` prints, when it finds something.
#[track_caller]
fn diagnosis(project: &Project) -> String {
    let doctor = project.line("doctor").exits(1);
    doctor.out + &doctor.err
}

fn key_of(project: &Project, id: &str) -> String {
    project.sql(&format!("SELECT key FROM executions WHERE id = '{id}'"))
}

fn start(project: &Project, id: &str, ops: &Value) {
    project.loom(&["start", "script", "--id", id, "--input", &ops.to_string()]).exits(0);
}

#[test]
fn case_a_damaged_row_is_set_aside_and_named() {
    let project = Project::new();
    project.line("deploy").exits(0);
    let invalid = invalid_text(&project);
    // Each execution is named after the column that is damaged in its row.
    let damages = [
        ("id", format!("'id' || {invalid}"), "'id'"),
        ("tenant", invalid.into(), "''"),
        ("flow", invalid.into(), "'script'"),
        ("tip", "-1".into(), "0"),
    ];
    let mut repairs = Vec::new();
    for (column, damaged, sound) in &damages {
        start(&project, column, &json!([call(ask("once", column))]));
        let row = format!("WHERE key = {}", key_of(&project, column));
        project.sql(&format!("UPDATE executions SET {column} = {damaged} {row}"));
        repairs.push(format!("UPDATE executions SET {column} = {sound} {row}"));
    }
    start(&project, "sound", &json!([echo(1)]));

    project.line("recover").exits(0);
    assert_eq!(project.ids("--status completed"), "sound");
    assert_eq!(project.ids("--parked blocked"), "id\u{fffd} tenant flow tip");
    let report = diagnosis(&project);
    assert_has(&report, "the execution id\u{fffd} is set aside");
    damages.iter().for_each(|(column, ..)| assert_has(&report, &format!("`{column}` is damaged")));
    project.line("show flow").exits(2).says("`flow` is damaged, in the execution flow");
    project.line("backup copy.db").exits(0);
    assert!(project.mock.names().is_empty());

    repairs.iter().for_each(|repair| drop(project.sql(repair)));
    for (column, ..) in damages {
        assert_eq!(project.loom(&["retry", column]).output(), json!([column]));
    }
    assert_eq!(project.mock.names(), ["id", "tenant", "flow", "tip"]);
    project.line("doctor").exits(0);
}

#[test]
fn a_parent_whose_id_is_damaged_under_a_server_misses_nothing() {
    let project = Project::new();
    let server = project.serve(&[]);
    project.mock.hold("held");
    let ops = json!([open(child("c", json!([call(gate("g"))]))), call(ask("safe", "held")), NEXT]);
    server.post("/v1/executions", json!({"flow": "script", "id": "p", "input": ops})).ok();
    project.mock.await_request("held", 1);
    project.await_event("p/c", "EXECUTION_SUSPENDED");
    let row = format!("WHERE key = {}", key_of(&project, "p"));
    project.sql(&format!("UPDATE executions SET id = 'p' || {} {row}", invalid_text(&project)));

    project.mock.release("held");
    server.post("/v1/executions/p%2Fc/resume", json!({"gate": "g", "payload": 7})).ok();
    until("both are set aside", || project.sql("SELECT count(fault) FROM executions") == "2");
    assert_has(diagnosis(&project), "the row of its parent p is missing or damaged");
    assert_eq!(server.run("other", json!([echo(1)]))["output"], json!([1]));

    project.sql(&format!("UPDATE executions SET id = 'p' {row}"));
    server.post("/v1/bulk/retry", json!({"filter": {"reason": "blocked"}})).ok();
    assert_eq!(server.result("p")["output"], json!(["held", [7]]));
}

#[test]
fn case_a_commit_that_is_refused_sets_its_execution_aside_and_repeats_no_effect() {
    let project = Project::new();
    project.line("deploy").exits(0);
    refuse(&project, "INSERT ON events", "NEW.payload LIKE '%poison%'");
    project.run("never", &json!([echo("poison")])).exits(2).says("refused; trying again will not help");

    let answer = Answer::Http(200, "", "\"poison\"".into());
    project.mock.answer("pay", [answer]);
    project.run("e", &json!([call(ask("once", "pay"))])).exits(3).says("e cannot run");
    assert_has(diagnosis(&project), "the execution e is set aside: the store failed: refused");
    project.run("other", &json!([call(ask("once", "other"))])).exits(0);

    // The store never took the step's result, so a person must say what became of it.
    stop_refusing(&project);
    project.line("retry e").exits(3);
    assert_eq!(project.line("resolve e pay --output 1").output(), json!([1]));
    assert_eq!(project.mock.names(), ["pay", "other"]);
}

#[test]
fn a_row_that_cannot_even_be_set_aside_holds_nothing_up() {
    let project = Project::new();
    project.start("e", &json!([echo(1)]));
    start(&project, "other", &json!([echo(1)]));
    refuse(&project, "UPDATE ON executions", "OLD.id = 'e'");
    let recovery = project.line("recover").exits(0);
    assert_has(recovery.err, "e cannot run");
    assert_eq!(project.ids("--status completed"), "other");

    let server = project.serve(&[]);
    until("the server names it", || server.get("/v1/doctor").text.contains("the execution e is set aside"));
    assert_eq!(server.run("later", json!([echo(1)]))["output"], json!([1]));
}

#[test]
fn case_a_notice_of_an_unknown_kind_is_kept() {
    let project = Project::new();
    let ops = json!([call(gate("g")), call(ask("once", "pay"))]);
    for id in ["mended", "cancelled"] {
        project.run(id, &ops).exits(3);
        let key = key_of(&project, id);
        project.sql(&format!("INSERT INTO mail VALUES ({key}, 1, NULL, NULL, 1, '{{\"later\": {{}}}}')"));
    }
    project.sql("UPDATE executions SET mail = 1, wake_at = 0");
    project.line("recover").exits(0).says("of a kind that only a later loom knows");
    project.line("recover").exits(0).says("nothing was due");
    assert_has(diagnosis(&project), "the execution mended is set aside: number 1 of its mail");

    project.line("cancel cancelled --force");
    assert_eq!(project.ids("--status cancelled"), "cancelled");
    project.line("recover").exits(0).says("nothing was due");
    project.line("resume mended g --payload 7").exits(3);
    assert_eq!(project.sql("SELECT count(*) FROM mail WHERE body LIKE '%later%'"), "2");
    assert_eq!(project.mock.count("pay"), 0);

    project.sql("DELETE FROM mail WHERE body LIKE '%later%'");
    assert_eq!(project.line("retry mended").output(), json!([7, "pay"]));
    project.line("doctor").exits(0);
}

#[test]
fn damage_to_what_an_execution_reads_blocks_it_until_that_is_mended() {
    let project = Project::new();
    project.edit("#FLOW", "budget = { tokens = 1000 }");
    let invalid = invalid_text(&project);
    project.call("loom.state", json!({"op": "set", "key": "k", "value": 7}));
    let get = step("get", "loom.state", json!({"op": "get", "key": "k"}));
    let ops = json!([echo(1), call(gate("g")), call(receive("t")), call(get)]);
    project.run("e", &ops).exits(3);
    project.line("send e t --payload 5").exits(3);

    project.sql(&format!("UPDATE questions SET name = {invalid}"));
    project.line("resume e g").exits(2).says("`name` is damaged");
    project.sql("UPDATE questions SET name = 'g'");
    project.sql("UPDATE mail SET body = '{'");
    project.line("resume e g").exits(3).says("a message on `t`, is damaged");
    project.sql(&format!("UPDATE mail SET body = {invalid} WHERE topic = 't'"));
    project.line("retry e").exits(3).says("a message on `t` cannot be read");
    project.sql("UPDATE mail SET body = '5' WHERE topic = 't'");
    project.sql("UPDATE accounts SET tokens = -1");
    project.line("retry e").exits(3).says("`tokens` is damaged");
    project.sql("UPDATE accounts SET tokens = 0");
    project.sql(&format!("UPDATE keyed SET value = {invalid}"));
    project.line("retry e").exits(3).says("`loom.state` is damaged");
    project.sql("UPDATE keyed SET value = '7'");
    project.sql("UPDATE modules SET bytes = substr(bytes, 2)");
    project.line("retry e").exits(3).says("missing from the store, or damaged");

    // Deploying the same module again replaces the damaged copy.
    project.line("deploy").exits(0);
    let output = project.line("retry e").output();
    assert_has(&output[2], "5");
    assert_eq!(output[3]["value"], 7);
}

#[test]
fn a_damaged_token_is_named_and_can_be_revoked() {
    let project = Project::new();
    project.line("token create spoilt --allow read").exits(0);
    project.line("token create sound --allow operate").exits(0);
    project.sql(&format!("UPDATE keyed SET value = {} WHERE key LIKE '%spoilt'", invalid_text(&project)));
    assert_has(project.line("token ls").exits(0).out, "sound");
    project.line("doctor").says("spoilt` is damaged");
    project.line("token revoke spoilt").exits(0);
    project.line("doctor").exits(0);
}

#[test]
fn a_schedule_with_a_damaged_cursor_starts_no_past_occurrence() {
    let project = Project::new();
    let schedule = "[schedules.yearly]\nflow = 'script'\ninput = []\ncron = '0 0 1 1 *'\ncatch-up = 'all'\n";
    project.write("loom.toml", project.read("loom.toml") + schedule);
    project.line("deploy").exits(0);
    // Make the schedule look as if it was deployed in 1970.
    let catalog = project.sql("SELECT catalog FROM deployments");
    let since =
        catalog.split("\"since\":").nth(1).unwrap().split(|c: char| !c.is_ascii_digit()).next().unwrap();
    project.sql(&format!("UPDATE deployments SET catalog = replace(catalog, ':{since}', ':0')"));
    project.sql("INSERT INTO keyed VALUES ('#schedule/yearly', 1, '{')");
    project.line("doctor").exits(1).says("`#schedule/yearly` is damaged");

    let server = project.serve(&[]);
    server.process.await_stderr("goes on from now");
    assert_eq!(project.ids(""), "");
    project.line("doctor").exits(0);
}

/// A server that gets an error, and not a signal, when it writes past its limit on the size of files.
fn serve_with_soft_file_limit(project: &Project) -> Server<'_> {
    project.line("deploy").exits(0);
    let process =
        project.spawn_program("bash", &["-c", "trap '' XFSZ; exec loom serve --listen 127.0.0.1:0"]);
    process.await_stderr("/\"}\n");
    let log = process.log();
    let url = log.iter().find_map(|line| line["url"].as_str()).unwrap().trim_end_matches('/').into();
    let token = project.read(".loom/token").trim().into();
    Server { project, process, client: Client { url, token } }
}

#[test]
fn case_a_full_disk_is_reported_and_waited_out() {
    // No page of SQLite's fits into a file of this size.
    const FILE_LIMIT: &str = "--fsize=4000:";
    const STEPS: usize = 20;
    let project = Project::new();
    let server = serve_with_soft_file_limit(&project);
    let limit_files =
        |limit: &str| project.shell(&format!("prlimit {limit} --pid {}", server.process.id())).exits(0);
    project.mock.hold("pay");
    for id in 0..STEPS {
        let start = json!({"flow": "script", "id": id.to_string(), "input": [call(ask("once", "pay"))]});
        server.post("/v1/executions", start).ok();
    }
    project.mock.await_request("pay", STEPS);

    if is_postgres() {
        project
            .sql("CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'");
        for table in ["events", "keyed"] {
            project
                .sql(&format!("CREATE TRIGGER full_disk BEFORE INSERT ON {table} EXECUTE FUNCTION refuse()"));
        }
    } else {
        limit_files(FILE_LIMIT);
    }
    project.mock.release("pay");
    server.process.await_stderr("trying again");
    assert_has(server.get("/v1/doctor").text, "the store cannot be written");
    project
        .shell(&format!("trap '' XFSZ; prlimit {FILE_LIMIT} loom doctor"))
        .exits(1)
        .says("the store cannot be written");
    server.get("/healthz").refused(503, "the store cannot be written");

    if is_postgres() {
        stop_refusing(&project);
    } else {
        limit_files("--fsize=unlimited:");
    }
    (0..STEPS).for_each(|id| assert_eq!(server.result(&id.to_string())["output"], json!(["pay"])));
    until("the server is healthy", || server.get("/healthz").status == 200);
    project.line("doctor").exits(0);
    assert_eq!(project.mock.count("pay"), STEPS);
    assert!(server.process.stderr().matches("trying again").count() < STEPS);
}

#[test]
fn a_database_that_is_read_only_or_out_of_reach_is_reported() {
    let project = Project::bare();
    let url = SHARED.database();
    project.set_variable("LOOM_DATABASE_URL", &url);
    let server = project.serve(&[]);
    let (address, name) = url.rsplit_once('/').unwrap();
    let alter = |change: &str| {
        let other = format!("{address}/postgres");
        psql(&other, &format!("ALTER DATABASE {name} {change}"));
        psql(
            &other,
            &format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"),
        );
    };
    let outages = [
        ("SET default_transaction_read_only = on", "RESET default_transaction_read_only", "read-only"),
        ("ALLOW_CONNECTIONS false", "ALLOW_CONNECTIONS true", "not currently accepting connections"),
    ];
    for (begin, end, cause) in outages {
        alter(begin);
        until(cause, || server.get("/healthz").status == 503);
        assert!(!server.get("/healthz").text.contains(cause));
        project.line("doctor").exits(2).says(cause);
        alter(end);
        until("the server is healthy", || server.get("/healthz").status == 200);
    }
}
