//! The built-in tool `loom.sql`, on a real PostgreSQL.

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    ops::*,
    postgres::{SHARED, dump, psql},
    project::Project,
    repository, until,
};

const MORE: &str = r#"
kinds = "SELECT $1::numeric AS n, $2::text[] AS list, $3::jsonb AS doc, $4::date AS day, $5::bool AS yes, $6::text AS nothing; "
many = "SELECT repeat('x', 1000) FROM generate_series(1, 1000)"
twins = "SELECT 1 AS a, 2 AS a"
become = "SELECT set_config('search_path', 'nowhere', false) AS path, set_config('role', 'pg_monitor', false) AS role"
whoami = "SELECT current_setting('search_path') AS path, current_user AS role"
two = "SELECT 1; DROP TABLE orders"

[tools."loom.sql".connections.reports]
secret = "SHOP_DATABASE"
read-only = true
statements = { count = "SELECT count(*) FROM orders", wipe = "DELETE FROM orders" }
"#;

/// Returns a project that has the manifest entry from `docs/sql.md`, and the URL of that entry's database.
fn shop() -> (Project, String) {
    let project = Project::new();
    let url = SHARED.database();
    let page = std::fs::read_to_string(repository().join("docs/sql.md")).unwrap();
    let entry = page.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    project.write("loom.toml", project.read("loom.toml") + entry + MORE);
    project.edit("#FLOW", "sql = ['shop', 'reports']\n#FLOW");
    project.set_secret("SHOP_DATABASE", &url);
    psql(
        &url,
        "CREATE TABLE orders (id serial, item text, quantity int); CREATE TABLE stock (item text, count int CHECK (count >= 0)); INSERT INTO stock VALUES ('tea', 5)",
    );
    (project, url)
}

fn run(connection: &str, statements: &[(&str, Value)]) -> Value {
    let statements =
        Value::from_iter(statements.iter().map(|(name, params)| json!({"name": name, "params": params})));
    json!({"connection": connection, "statements": statements})
}

#[test]
fn the_manuals_step_is_one_transaction_and_its_parameters_stay_values() {
    let (project, url) = shop();
    let page = std::fs::read_to_string(repository().join("docs/sql.md")).unwrap();
    let shown = Vec::from_iter(
        page.split("```json\n")
            .skip(1)
            .map(|it| serde_json::from_str::<Value>(it.split("```").next().unwrap()).unwrap()),
    );
    assert_eq!(project.call("loom.sql", shown[0].clone()), shown[1]);

    let failure =
        project.call("loom.sql", run("shop", &[("order", json!(["tea", 9])), ("take", json!(["tea", 9]))]));
    assert_eq!(failure["code"], "sql.23514");
    let hostile = "'); DROP TABLE orders; --";
    project.call("loom.sql", run("shop", &[("order", json!([hostile, 1]))]));
    assert_eq!(psql(&url, "SELECT item FROM orders ORDER BY id"), format!("tea\n{hostile}"));

    let text = r#"{"connection":"shop","statements":[{"name":"kinds","params":[123456789012345678901234567890.50,["a\"\\,}",null,"NULL"],"é",  "2031-02-03",true,null]}]}"#;
    let exact = json!([{"call": {"step": {"id": "s", "tool": "loom.sql", "input": {"text": text}}}}]);
    project.run("kinds", &exact).exits(0);
    let row = r#"{"n":123456789012345678901234567890.50,"list":["a\"\\,}",null,"NULL"],"doc":"é","day":"2031-02-03","yes":true,"nothing":null}"#;
    assert_has(project.line("logs kinds --json").out, row);
}

#[test]
fn only_what_is_declared_runs_and_a_refusal_changes_nothing() {
    let (project, url) = shop();
    project.set_limits("payload = '100KB'");
    let order = ("order", json!(["tea", 1]));
    let none = json!([]);
    for (input, code, why) in [
        (
            run("shop", &[order.clone(), ("DROP TABLE orders", none.clone())]),
            "loom.denied",
            "has no statement",
        ),
        (run("bank", &[]), "loom.denied", "must be one of"),
        (json!({"statements": []}), "loom.denied", "must be one of"),
        (json!({"sql": "SELECT 1"}), "loom.invalid", "unknown field `sql`"),
        (run("shop", &[order.clone(), ("take", json!([1]))]), "loom.invalid", "takes 2 parameters, not 1"),
        (
            run("shop", &[order.clone(), ("take", json!(["tea", "many"]))]),
            "sql.22P02",
            "the statement `take` failed",
        ),
        (run("shop", &[order.clone(), ("many", none.clone())]), "loom.limit", "limits.payload"),
        (run("shop", &[("twins", none.clone())]), "loom.invalid", "two columns named"),
        (run("shop", &[("two", none.clone())]), "sql.42601", "multiple commands"),
        (run("reports", &[("wipe", none.clone())]), "sql.25006", "read-only"),
    ] {
        let failure = project.call("loom.sql", input);
        assert_eq!(failure["code"], code, "{failure}");
        assert_has(&failure["message"], why);
    }
    assert_eq!(
        project.call("loom.sql", run("reports", &[("count", none)])),
        json!([{"rows": [{"count": 0}], "count": 1}])
    );
    assert_eq!(psql(&url, "SELECT count(*) FROM loom_steps"), "0");
    assert_has(
        project.line("check").exits(0).out,
        "database reports at the secret SHOP_DATABASE, read-only: count, wipe",
    );
    project.assert_nowhere(url.split([':', '@']).nth(2).unwrap(), &[]);

    project.edit("SELECT 1; DROP TABLE orders", " Commit");
    project.line("deploy").exits(2).says("`two` may not be a Commit");
}

#[test]
fn a_step_takes_effect_once_whether_the_host_dies_before_the_commit_or_after_it() {
    let (project, url) = shop();
    let order = ("order", json!(["MARKER", 1]));
    // A deferred trigger holds up the COMMIT, which then succeeds after the host has been killed.
    let trigger = "CREATE TABLE door (); CREATE FUNCTION knock() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN WHILE NOT EXISTS (SELECT FROM door) LOOP PERFORM pg_sleep(0.02); END LOOP; RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER knock AFTER INSERT ON orders INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION knock()";
    for (id, timing, expected) in [("after", "INITIALLY DEFERRED", 1), ("before", "", 3)] {
        psql(
            &url,
            &format!(
                "DROP TABLE IF EXISTS door; DROP FUNCTION IF EXISTS knock CASCADE; {}",
                trigger.replace("INITIALLY DEFERRED", timing)
            ),
        );
        let ops = json!([call(step("s", "loom.sql", run("shop", std::slice::from_ref(&order))))]).to_string();
        let command = ["run", "script", "--id", id, "--subject", "ada", "--input", &ops];
        let first = project.spawn(&command);
        let count = |wait: &str| {
            psql(
                &url,
                &format!(
                    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = '{wait}'"
                ),
            )
        };
        until("it is at the door", || count("PgSleep") == "1");
        first.kill();
        let second = project.spawn(&command);
        until("the second attempt waits for the first", || count("transactionid") == "1");
        psql(&url, "INSERT INTO door DEFAULT VALUES");
        assert_eq!(second.wait().output(), json!([[{"rows": [{"id": expected}], "count": 1}]]));
    }
    assert_eq!(psql(&url, "SELECT string_agg(id::text, ' ' ORDER BY id) FROM orders"), "1 3");
    assert!(!dump(&url).contains("rows"), "a subject's output is kept in the clear");
}

#[test]
fn a_step_may_change_its_role_and_path_and_the_next_inherits_neither() {
    let (project, url) = shop();
    let steps = [&["become", "whoami"][..], &["whoami"]].map(|names| {
        call(step("s", "loom.sql", run("shop", &Vec::from_iter(names.iter().map(|name| (*name, json!([])))))))
    });
    let output = project.run("e", &json!(steps)).output();
    assert_eq!(output[0][1]["rows"], json!([{"path": "nowhere", "role": "pg_monitor"}]));
    assert_eq!(output[1][0]["rows"], json!([{"path": "\"$user\", public", "role": "loom"}]));
    assert_eq!(psql(&url, "SELECT count(output) FROM loom_steps"), "2");
}

#[test]
fn case_a_flow_runs_only_the_statements_that_its_entry_names() {
    let (project, url) = shop();
    project.edit("sql = ['shop', 'reports']", "sql = ['reports.count', 'shop.whoami']");
    let count = project.call("loom.sql", run("reports", &[("count", json!([]))]));
    assert_eq!(count[0]["rows"], json!([{"count": 0}]));
    let order = run("shop", &[("whoami", json!([])), ("order", json!(["tea", 1]))]);
    assert_eq!(project.call("loom.sql", order)["code"], "loom.denied");
    assert_eq!(psql(&url, "SELECT count(*) FROM orders"), "0");
    assert_has(project.line("check").exits(0).out, "loom.sql (reports.count, shop.whoami)");

    project.edit("'shop.whoami'", "'shop.whoamy'");
    project.line("check").exits(2).says("did you mean `shop.whoami`");
    project.edit("sql = ['reports.count', 'shop.whoamy']", "");
    project.edit("\"loom.send\"", "\"loom.send\", \"loom.sql\"");
    project.line("check").exits(2).says("say what it may run");
}

#[test]
fn case_a_write_that_meets_a_demoted_primary_is_tried_again_on_a_new_connection() {
    let (project, url) = shop();
    project.write(
        "loom.toml",
        project.read("loom.toml") + "[tools.\"loom.sql\"]\nretry = { max-attempts = 2, backoff = '1ms' }",
    );
    let database = url.rsplit('/').next().unwrap();
    let server = project.serve(&[]);
    let order = call(step("s", "loom.sql", run("shop", &[("order", json!(["tea", 1]))])));

    // Connections that are opened now stay read-only for as long as they last, as those to a standby do.
    psql(&url, &format!("ALTER DATABASE {database} SET default_transaction_read_only = on"));
    let count = |id| open(step(id, "loom.sql", run("reports", &[("count", json!([]))])));
    server.run("warm", json!([count("a"), count("b"), count("c"), DRAIN]));
    psql(
        &url,
        &format!("BEGIN READ WRITE; ALTER DATABASE {database} RESET default_transaction_read_only; COMMIT"),
    );

    assert_eq!(server.run("e", json!([order]))["output"][0][0]["count"], 1);
    let retries = project.events_of("e", "STEP_RETRYING");
    assert_eq!(retries[0]["payload"]["failure"]["code"], "sql.25006");
    assert_eq!(psql(&url, "SELECT count(*) FROM orders"), "1");

    let wipe = call(step("s", "loom.sql", run("reports", &[("wipe", json!([]))])));
    assert_eq!(server.run("wipe", json!([wipe]))["output"][0]["code"], "sql.25006");
    assert!(project.events_of("wipe", "STEP_RETRYING").is_empty());
}

#[test]
fn an_open_execution_keeps_a_statement_that_is_deleted() {
    let (project, _) = shop();
    let count = run("reports", &[("count", json!([]))]);
    project.run("old", &json!([call(gate("g")), call(step("s", "loom.sql", count.clone()))])).exits(3);
    project.edit("count = \"SELECT count(*) FROM orders\", ", "");
    assert_eq!(project.call("loom.sql", count)["code"], "loom.denied");
    assert_eq!(project.line("resume old g").output()[1][0]["rows"], json!([{"count": 0}]));
}
