//! Schedules that are made at run time, and published events.

use serde_json::{Value, json};

use crate::support::{project::Project, until};

#[test]
fn an_event_starts_each_subscriber_once_or_none_of_them() {
    let project = Project::services();
    let server = project.serve(&[]);
    let event = |id: &str, payload: Value| json!({"type": "order.placed", "id": id, "payload": payload});
    server.post("/v1/events", event("bad", json!({"n": "x"}))).refused(400, "the input of `ship`");
    let narrow = server.token("narrow", json!({"actions": ["publish"], "flows": ["bill"]}));
    narrow.post("/v1/events", event("e", json!({"n": 1}))).refused(403, "only for the flows bill");
    assert_eq!(server.ids(&[]), "");

    let ids = json!(["bill:order.placed:e%2F1", "ship:order.placed:e%2F1"]);
    for (n, delivery) in [(1, "accepted"), (2, "duplicate")] {
        let published = server.post("/v1/events", event("e/1", json!({"n": n}))).ok();
        assert_eq!(published, json!({"id": "e/1", "executions": ids, "delivery": delivery}));
    }
    assert_eq!(server.result("ship:order.placed:e%252F1")["output"], 1);
    server
        .post("/v1/executions", json!({"flow": "bill", "id": "ship:order.placed:x"}))
        .refused(400, "reserved");
    assert_eq!(server.post("/v1/events", json!({"type": "unheard"})).ok()["executions"], json!([]));

    server
        .post("/v1/executions", json!({"flow": "place", "id": "p", "input": {"n": 5}, "subject": "ann"}))
        .ok();
    let started = server.result("p")["output"]["executions"].take();
    assert_eq!(server.result(started[1].as_str().unwrap())["output"], 5);
    assert_eq!(server.ids(&[("subject", "ann")]).split(' ').count(), 3);
}

#[test]
fn a_run_time_schedule_runs_with_its_own_input_and_outlives_deployments() {
    let project = Project::services();
    let server = project.serve(&[]);
    let set = |name: &str, body: Value| server.post(&format!("/v1/schedules/{name}"), body);
    let every_second =
        json!({"flow": "bill", "cron": "* * * * * *", "input": {"n": 9_007_199_254_740_993_u64}});
    set("bad", json!({"flow": "bill", "cron": "61 * * * *"})).refused(400, "its minute `61` is wrong");
    set("bad", json!({"flow": "bill", "cron": "0 0 30 2 *"})).refused(400, "never comes");
    set("bad", json!({"flow": "bill", "cron": "@daily", "timeZone": "Mars/Base"})).refused(400, "Mars/Base");
    set("bad", json!({"flow": "ship", "cron": "@daily", "input": {}})).refused(400, "the input of `ship`");
    assert_eq!(server.get("/v1/schedules").ok(), json!({"schedules": []}));

    set("tick", every_second).ok();
    server
        .post("/v1/executions", json!({"flow": "bill", "id": "tick@2099-01-01T00:00:00Z"}))
        .refused(400, "reserved");
    let last_run = || server.get("/v1/schedules/tick").ok()["lastRun"].take();
    until("it has run", || last_run().is_string());
    assert_eq!(
        server.result(last_run().as_str().unwrap())["output"],
        json!({"n": 9_007_199_254_740_993_u64})
    );
    server.process.kill();
    project
        .edit("[tenants.acme]", "[tenants.acme]\n[schedules.nightly]\nflow = \"bill\"\ncron = \"@yearly\"");
    let server = project.serve(&[]);
    let runs = || server.ids(&[("idPrefix", "tick@")]);
    let before = runs();
    until("it has run again", || runs() != before);

    assert_eq!(server.post("/v1/schedules/tick/pause", json!({})).ok()["paused"], true);
    assert_eq!(project.sql("SELECT count(*) FROM schedules WHERE due_at IS NOT NULL"), "0");
    assert_eq!(server.post("/v1/schedules/nightly/pause", json!({})).ok()["inManifest"], true);
    server.post("/v1/schedules/nightly/delete", json!({})).refused(409, "only a deployment");
    let names = server.get("/v1/schedules?limit=1").ok();
    assert_eq!((&names["schedules"][0]["name"], &names["next"]), (&json!("nightly"), &json!("nightly")));
    assert_eq!(server.get("/v1/schedules?cursor=nightly").ok()["schedules"][0]["name"], "tick");
    let before = runs();
    server.post("/v1/schedules/tick/resume", json!({})).ok();
    until("it has resumed", || runs() != before);
    project.edit("schedules.nightly", "schedules.tick");
    server.loom(&["deploy"]).says("made at run time");
    server.post("/v1/schedules/tick/delete", json!({})).ok();
    server.get("/v1/schedules/tick").refused(404, "there is no schedule");
}

#[test]
fn a_schedule_has_its_own_zone_tenant_and_subject() {
    let project = Project::services();
    let server = project.serve(&[]);
    let acme = server.token("acme", json!({"actions": ["schedule"], "tenant": "acme"}));
    let input = json!({"for": "needle", "at": "${scheduledAt}"});
    let daily = json!({"flow": "bill", "cron": "0 9 * * *", "timeZone": "Asia/Tokyo", "subject": "ann", "input": input});
    assert_eq!(acme.post("/v1/schedules/daily", daily).ok()["input"], input);
    server.post("/v1/schedules/daily", json!({"flow": "bill", "cron": "@yearly"})).ok();
    assert_eq!(acme.get("/v1/schedules").ok()["schedules"].as_array().unwrap().len(), 1);

    let range = json!({"from": "2024-03-01T00:00:00Z", "to": "2024-03-02T12:00:00Z"});
    let runs = json!(["acme~~daily@2024-03-01T00:00:00Z", "acme~~daily@2024-03-02T00:00:00Z"]);
    for _ in 0..2 {
        assert_eq!(acme.post("/v1/schedules/daily/backfill", range.clone()).ok()["executions"], runs);
        acme.post("/v1/schedules/daily/run", json!({"id": "now"})).ok();
    }
    acme.post("/v1/schedules/daily/backfill", json!({"from": "2001-01-01T00:00:00Z"}))
        .refused(400, "in parts");
    assert_eq!(server.result(runs[1].as_str().unwrap())["output"]["at"], "2024-03-02T00:00:00Z");
    assert_eq!(server.ids(&[("tenant", "acme"), ("subject", "ann")]).split(' ').count(), 3);
    project.assert_nowhere("needle", &[]);

    let subject = json!({"subject": "ann", "tenant": "acme"});
    assert_eq!(server.post("/v1/subjects/export", subject).ok()["schedules"][0]["input"], input);
    server.loom(&["subject", "erase", "ann", "--tenant", "acme", "--cancel"]).exits(0);
    assert_eq!(project.sql("SELECT name FROM schedules"), "daily");
}

#[test]
fn an_occurrence_that_a_deployment_refuses_is_reported_and_runs_later() {
    let project = Project::services();
    let server = project.serve(&[]);
    let body = json!({"flow": "ship", "cron": "* * * * * *", "input": {"n": 1}, "catchUp": "all"});
    server.post("/v1/schedules/tick", body).ok();
    let code = project.read("flows.ts");
    project.write("flows.ts", code.replace(r#"required: ["n"]"#, r#"required: ["currency"]"#));
    server.loom(&["deploy"]).exits(0);
    let schedule = || server.get("/v1/schedules/tick").ok();
    until("it is refused", || schedule()["refused"] == true);
    let due_at = schedule()["nextAt"].as_i64().unwrap();
    let warnings = server.get("/v1/doctor").ok()["warnings"].to_string();
    assert!(warnings.contains("`tick` cannot start its run") && warnings.contains("currency"), "{warnings}");
    until("another is due", || jiff::Timestamp::now().as_millisecond() > due_at + 1500);
    project.write("flows.ts", code);
    server.loom(&["deploy"]).exits(0);
    let id = format!("tick@{}", jiff::Timestamp::from_millisecond(due_at).unwrap());
    until("the refused occurrence runs", || server.ids(&[("idPrefix", &id)]) == id);
    until("it is no longer refused", || schedule()["refused"] == false);
}
