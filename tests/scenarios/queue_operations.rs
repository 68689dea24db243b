//! Queues as an operator and a client meet them: the command line, the API, the metrics and `loom doctor`.

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    ops::*,
    postgres::SHARED,
    project::{MASTER_KEY, Project},
    until,
};

const BY_CUSTOMER: &str = "concurrency = { key = 'customer', limit = 1 }";

fn for_customer(customer: &str, ops: Value) -> Value {
    json!({"customer": customer, "ops": ops})
}

#[test]
fn a_backlog_shows_in_show_queues_metrics_and_doctor() {
    let project = Project::new();
    project.edit("#FLOW", "rate = '1/h'");
    let server = project.serve(&[]);
    assert_eq!(server.run("e0", json!([]))["status"], "completed");
    for id in ["e1", "e2", "e3"] {
        let parked = server.run(id, json!([]));
        assert_eq!([&parked["status"], &parked["waiting"][0]["reason"]], ["pending", "queued"]);
    }
    assert_has(server.loom(&["show", "e2"]).out, "the `rate` of the flow `script` is used up until ");
    assert_eq!(project.ids("--parked queued"), "e1 e2 e3");

    let queue = server.get("/v1/queues").ok()["queues"][0].take();
    assert_eq!(json!([queue["kind"], queue["name"], queue["depth"]]), json!(["flow", "script", 3]));
    assert!(queue["oldestAgeMs"].is_u64());
    assert_has(server.loom(&["queues"]).out, "flow script");
    let labels = format!(r#"{{kind="flow",project={},name="script"}}"#, queue["project"]);
    let metrics = server.get("/metrics").text;
    assert_has(&metrics, &format!("loom_queue_depth{labels} 3"));
    assert_has(&metrics, &format!("loom_queue_oldest_age_seconds{labels} "));

    until("doctor sees it", || server.get("/v1/doctor").text.contains("is growing"));
    assert_has(server.loom(&["doctor"]).exits(1).out, "the backlog of the flow `script` is growing");
    server.loom(&["cancel", "--parked", "queued"]).exits(0);
    until("the queue is empty", || server.get("/v1/queues").ok()["queues"][0]["depth"] == 0);
    server.loom(&["doctor"]).exits(0);
}

#[test]
fn loom_run_waits_for_a_near_turn_and_parks_behind_a_parked_chain() {
    let project = Project::new();
    project.edit("#FLOW", "concurrency = 1\nrate = '1/300ms'");
    project.run("first", &json!([])).exits(0);
    project.run("holder", &json!([call(gate("g"))])).exits(3);
    project.run("next", &json!([echo(7)])).exits(3).says("the `concurrency` of the flow `script` is used up");
    project.line("resume holder g").exits(0);
    assert_eq!(project.run("next", &json!([echo(7)])).output(), json!([7]));
}

#[test]
fn delayed_starts_are_listed_and_cancelled() {
    let project = Project::new();
    project.line("deploy").exits(0);
    project.line("start echo --id far --at 2099-01-01T01:00+01:00").exits(0);
    project.line("start echo --id near --after 1h --priority -5").exits(0);
    assert_eq!(project.line("ls --parked delayed --json").lines()[1]["notBefore"], 4_070_908_800_000_u64);
    assert_has(project.line("ls").out, "its start at 2099-01-01");
    assert_has(project.line("show far").out, "far is delayed until 2099-01-01");
    project.line("cancel far").exits(1);
    project.line("recover").exits(0);
    assert_eq!(project.ids("--parked delayed"), "near");
    assert_eq!(project.line("run echo --input 7 --after 200ms").output(), 7);

    project.line("start echo --at 1900000000").exits(2).says("not seconds");
    project.line("start echo --at 2099-01-01T00:00").exits(2).says("is not a valid time with a zone");
    project.line("start echo --priority 101").exits(2).says("a priority is from -100 to 100");
    let server = project.serve(&[]);
    let both = json!({"flow": "echo", "at": 4_070_908_800_000_u64, "after": "1s"});
    server.post("/v1/executions", both).refused(400, "not both");
}

#[test]
fn an_id_that_has_ended_is_joined_or_runs_anew() {
    let project = Project::new();
    let server = project.serve(&[]);
    let start = |name: &str, if_ended: &str| {
        let input = json!([call(ask("once", name)), call(receive("t"))]);
        let request =
            json!({"flow": "script", "id": "e", "subject": "ada", "input": input, "ifEnded": if_ended});
        server.post("/v1/executions?wait=3m&until=parked", request)
    };
    let send = |payload: u8| {
        server.post("/v1/executions/e/messages", json!({"topic": "t", "payload": payload})).ok()
    };
    project.mock.hold("first");
    let input = json!([call(ask("once", "first")), call(receive("t"))]);
    server
        .post("/v1/executions", json!({"flow": "script", "id": "e", "subject": "ada", "input": input}))
        .ok();
    send(1);
    send(2);
    start("second", "anew").refused(409, "another input");
    project.mock.release("first");
    assert_eq!(server.result("e")["output"], json!(["first", 1]));
    assert_eq!(start("first", "join").ok()["joined"], true);

    let second = start("second", "anew").ok();
    assert_eq!(
        [&second["executionId"], &second["status"]],
        ["e", "suspended"],
        "it got the old run's message"
    );
    assert_eq!(start("second", "anew").ok()["joined"], true);
    let earlier = "e~0 has ended, and e has run anew since";
    server.post("/v1/executions/e~0/cancel", json!({})).refused(409, earlier);
    server.post("/v1/executions/e~0/messages", json!({"topic": "t"})).refused(409, earlier);
    assert_eq!(server.result("e~0")["output"], json!(["first", 1]));
    send(3);
    assert_eq!(server.result("e")["output"], json!(["second", 3]));
    assert_eq!(start("second", "join").ok()["output"], json!(["second", 3]));
    assert_eq!(project.show("e~0")["output"], json!(["first", 1]));
    assert_eq!(project.mock.names(), ["first", "second"]);
    assert_eq!(project.ids(""), "e~0 e~1");
    project.line("audit verify e").exits(0);

    let anew = |subject: &str| json!({"flow": "script", "id": "e", "subject": subject, "input": [], "ifEnded": "anew"});
    server.post("/v1/executions", anew("bob")).refused(409, "only for the subject that it had");
    let stranger = server.token("stranger", json!({"actions": ["start"]}));
    stranger.post("/v1/executions", anew("ada")).refused(409, "another caller");
    assert_eq!(
        project.line("run script --id e --subject ada --if-ended anew --input []").output(),
        json!([])
    );
    project.line("hold e --reason audit").exits(0);
    server.post("/v1/executions", anew("ada")).refused(409, "legal hold");
    project.line("hold e --release").exits(0);
    assert_eq!(project.line("delete e --json").output()["executions"], 3);
}

#[test]
fn pausing_a_tenant_holds_only_its_work() {
    let project = Project::new();
    project.append("[tenants.a]\n[tenants.b]");
    project.line("deploy").exits(0);
    project.line("pause --tenant c").exits(2).says("there is no [tenants.c]");
    assert_has(project.line("pause --tenant a").exits(0).out, "tenant a");
    project.line("run echo --id e --tenant a --input 1").exits(3).says("is paused");
    assert_eq!(project.line("run echo --id e --tenant b --input 2").output(), 2);
    project.line("unpause --tenant a").exits(0);
    project.line("recover").exits(0);
    assert_eq!(project.show("a~~e")["output"], 1);
}

#[test]
fn subjects_share_a_key_that_is_stored_nowhere_and_erasure_frees_their_places() {
    let project = Project::new();
    project.edit("#FLOW", &format!("{BY_CUSTOMER}\nrate = {{ key = 'customer', limit = '9/h' }}"));
    let input = for_customer("MARKER@example", json!([call(gate("g"))]));
    project.run_for("ada", "first", &input).exits(3).says("the gate");
    project.run_for("ada", "second", &input).exits(3).says("is queued");
    project.run_for("bob", "third", &input).exits(3).says("is queued");
    project.assert_nowhere("MARKER", &[]);
    project.line("subject erase ada --cancel").exits(0);
    project.run_for("bob", "third", &input).exits(3).says("the gate");
    assert_eq!(project.sql("SELECT count(*) FROM tickets"), "1");
}

#[test]
fn doctor_reports_a_parent_that_waits_for_a_detached_child_behind_its_own_place() {
    let project = Project::new();
    project.edit("#FLOW", BY_CUSTOMER);
    let detached = with(child("c", for_customer("a", json!([]))), "detached", true);
    project.run("e", &for_customer("a", json!([open(detached), NEXT]))).exits(3).says("is used up, by e");
    assert_has(project.line("doctor").exits(1).out, "it may be deadlocked");
}

#[test]
fn wrong_limits_are_refused_with_their_cause() {
    for (line, why) in [
        ("concurrency = 0", "nonzero"),
        ("concurrency = { key = 'a..b', limit = 1 }", "is not a path in the input"),
        ("concurrency = { key = 'a' }", "missing field `limit`"),
        ("rate = { key = 'a', limit = '0/s' }", "is not a rate"),
        ("rate = { by = 'a', limit = '1/s' }", "unknown field `by`"),
        ("debounce = { period = '5s', max = '1s' }", "less than its `period`"),
        ("priority = 1000", "a priority is from -100 to 100"),
    ] {
        let project = Project::new();
        project.edit("#FLOW", line);
        project.line("check").exits(2).says(why);
    }
}

#[test]
fn two_nodes_keep_each_keys_limit_and_order_through_a_kill() {
    const EACH: usize = 8;
    let url = SHARED.database();
    let project = Project::new();
    project.set_variable("LOOM_DATABASE_URL", &url);
    project.set_variable("LOOM_MASTER_KEY", MASTER_KEY);
    project.edit("#FLOW", BY_CUSTOMER);
    project
        .edit("[tools.safe]", "[tools.safe]\nconcurrency = 2\nbreaker = { failures = 9, cooldown = '1s' }");
    let killed = project.serve(&["--lease", "3s"]);
    let survivor = project.serve(&["--lease", "3s"]);
    let mock = &project.mock;
    let customers = ["a", "b", "c"];
    let names = |customer: &str| {
        Vec::from_iter((0..EACH).flat_map(|no| ["in", "out"].map(|end| format!("{customer}{no}-{end}"))))
    };
    customers.iter().for_each(|customer| mock.hold(&format!("{customer}3-in")));
    for no in 0..EACH {
        for (index, customer) in customers.into_iter().enumerate() {
            let id = format!("{customer}{no}");
            let ops = ["in", "out"].map(|end| call(ask("safe", &format!("{id}-{end}"))));
            let request = json!({"flow": "script", "id": id, "input": for_customer(customer, json!(ops))});
            [&killed, &survivor][(no + index) % 2].post("/v1/executions", request).ok();
        }
    }
    let held = || mock.names().iter().filter(|name| name.ends_with("3-in")).count();
    until("the tool is full", || held() == 2 && survivor.get("/v1/queues").ok()["queues"][1]["depth"] == 1);
    assert_eq!(held(), 2);

    killed.process.kill();
    customers.iter().for_each(|customer| mock.release(&format!("{customer}3-in")));
    for customer in customers {
        assert_eq!(survivor.result(&format!("{customer}{}", EACH - 1))["status"], "completed");
        let mut seen = Vec::from_iter(mock.names().into_iter().filter(|name| name.starts_with(customer)));
        seen.dedup();
        assert_eq!(seen, names(customer));
    }
}

#[test]
fn a_failed_run_needs_no_operator_once_its_id_has_run_anew() {
    let project = Project::new();
    project.run("e", &json!([{"mischief": {"panic": "broken"}}])).exits(1);
    project.line("doctor").exits(1);
    project.line("run script --id e --if-ended anew --input []").exits(0);
    project.line("doctor").exits(0);
    assert_eq!(project.line("retry --status failed").exits(0).out, "");
}
