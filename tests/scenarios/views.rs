//! Views: their check at deployment, their frames and streams, their actions, and layouts that a model composes.

mod layouts;

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    model::{calls, says},
    ops::*,
    project::Project,
    repository,
    server::{Client, Message, Reply},
    until,
};

const ORDER: &str = r#"{"type": "column", "children": [
    {"type": "text", "text": {"path": "title"}, "style": "heading"},
    {"type": "row", "children": [
        {"type": "metric", "label": "Total", "value": {"path": "cents"}, "unit": "¢"},
        {"type": "progress", "value": {"path": "done"}, "max": 4}]},
    {"type": "button", "label": "Pay", "gate": "pay", "payload": {"cents": {"path": "cents"}}}]}"#;

const VIEWS: &str = r#"
[views.order]
flows = ["script"]
layout = "order.json"

[views.asked]
flows = ["script"]
gate = "pay"
layout = { type = "text", text = { path = "why" } }

[views.reply]
flows = ["script"]
actions = ["pick"]
"#;

fn project() -> Project {
    let project = Project::with_models(VIEWS);
    project.edit(r#""loom.budget"]"#, r#""loom.budget", "loom.view"]"#);
    project.write("order.json", format!("\u{feff}{}\r\n", ORDER.replace('\n', "\r\n")));
    project
}

fn set(path: &str, value: impl Into<Value>) -> Value {
    patch("ui", path, value)
}

fn patch(surface: &str, path: &str, value: impl Into<Value>) -> Value {
    let patch = json!({"surface": surface, "op": "set", "path": path, "value": value.into()});
    json!({"emit": ["SURFACE_PATCH", {"json": patch}]})
}

fn show(client: &Client, view: &str, id: &str) -> Reply {
    client.get(&format!("/v1/views/{view}?execution={id}"))
}

fn act(client: &Client, frame: &Value, component: &str, action_id: &str, values: Value) -> Reply {
    let action = json!({
        "execution": frame["executionId"], "sequence": frame["sequence"], "digest": frame["digest"],
        "component": component, "actionId": action_id, "values": values,
    });
    client.post(&format!("/v1/views/{}/actions", frame["name"].as_str().unwrap()), action)
}

fn press(client: &Client, frame: &Value, component: &str, action_id: &str) -> Reply {
    act(client, frame, component, action_id, json!({}))
}

fn send(client: &Client, id: &str) {
    client.post(&format!("/v1/executions/{id}/messages"), json!({"topic": "go"})).ok();
}

fn scoped(client: &Client, request: Value) -> Client {
    client.with_token(client.post("/v1/scoped-tokens", request).ok()["token"].as_str().unwrap())
}

/// Reads a stream up to the first frame whose JSON has `part`.
fn frame_with(stream: &mut impl Iterator<Item = Message>, part: &str) -> Value {
    stream.map(|message| message.data).find(|frame| frame.to_string().contains(part)).expect(part)
}

#[test]
fn a_view_is_checked_when_it_is_deployed() {
    let project = Project::new();
    project.append("[projections.tally]\nmodule = 'script.wasm'\nflows = ['script']\nindex = ['plan']");
    let manifest = project.read("loom.toml");
    project.write(
        "tone.json",
        r#"{"type": "row", "children": [{"type": "badge", "text": "a", "tone": "red"}]}"#,
    );
    project.write("comma.json", "{\n\"type\": \"text\",\n}");
    for (entry, expected) in [
        ("flows = ['scrip']\nTEXT", "`flows` has `scrip`, which is not declared; did you mean `script`?"),
        ("TEXT", "list the `flows`"),
        ("flows = ['script']", "give a `layout`, or add `loom.view`"),
        ("flows = ['script']\nlayout = 'none.json'", "cannot read"),
        (
            "flows = ['script']\nlayout = 'tone.json'",
            "tone.json: at `layout.children[0].tone`, unknown variant `red`",
        ),
        (
            "flows = ['script']\nlayout = 'comma.json'",
            "comma.json is not JSON: key must be a string at line 3",
        ),
        ("flows = ['script']\nlayout = { type = 'html' }", "at `layout.type`, there is no component `html`"),
        ("flows = ['script']\nsurface = 'a'\ngate = 'b'\nTEXT", "a view has one source of data"),
        ("flows = ['script']\nactions = ['a']\nTEXT", "it takes no `layout`"),
        (
            "flows = ['script']\nprojection = 'taly'\nTEXT",
            "there is no projection `taly`; did you mean `tally`?",
        ),
        ("flows = ['echo']\nprojection = 'tally'\nTEXT", "the projection `tally` does not fold `echo`"),
        (
            "projection = 'tally'\nquery = { sum = ['cents'] }\nTEXT",
            "`cents` is not in the projection's `index`",
        ),
        (
            "projection = 'tally'\nquery = {}\nlayout = { type = 'button', label = 'a', gate = 'g' }",
            "at `layout.gate`, a view with a `query` has no execution for the gate `g`",
        ),
    ] {
        let entry = entry.replace("TEXT", "layout = { type = 'text', text = 'a' }");
        project.write("loom.toml", format!("{manifest}[views.v]\n{entry}\n"));
        project.loom(&["deploy"]).exits(2).says("[views.v]: ").says(expected);
    }
}

#[test]
fn a_button_answers_only_the_gate_and_the_values_that_its_user_saw() {
    let project = project();
    let server = project.serve(&[]);
    let ops = json!([
        set("", json!({"title": "Lamp", "cents": 500, "done": 1, "cost": "unbound"})),
        open(gate("pay")),
        call(receive("go")),
        set("cents", 900),
        call(receive("go")),
        set("done", 2),
        NEXT,
        call(gate("pay")),
    ]);
    server.run("o", ops.clone());
    server.run("other", ops);
    let customer = scoped(&server, json!({"execution": "o", "allow": ["watch", "answer"], "for": "ada"}));
    let first = show(&customer, "order", "o").ok();
    assert_eq!(
        first["root"],
        json!({"id": "root", "type": "column", "children": [
            {"id": "root-0", "type": "text", "text": "Lamp", "style": "heading"},
            {"id": "root-1", "type": "row", "children": [
                {"id": "root-1-0", "type": "metric", "label": "Total", "value": "500", "unit": "¢"},
                {"id": "root-1-1", "type": "progress", "label": "", "value": 1, "max": 4}]},
            {"id": "root-2", "type": "button", "label": "Pay", "tone": "neutral", "enabled": true}]})
    );

    // A token sees its own execution, and a control is enabled only for a token that may use it.
    show(&customer, "order", "other").refused(404, "other");
    show(&customer, "ordr", "o").refused(404, "there is no view `ordr`");
    customer.get("/v1/views/order/stream").refused(400, "shows one execution");
    assert_eq!(customer.get("/v1/views").ok()["views"].as_array().unwrap().len(), 3);
    for grant in [
        json!({"allow": ["watch"]}),
        json!({"allow": ["watch", "call"]}),
        json!({"allow": ["watch", "answer"], "only": ["x"]}),
    ] {
        let mut request = grant;
        request["execution"] = json!("o");
        let onlooker = scoped(&server, request);
        assert_eq!(show(&onlooker, "order", "o").ok()["root"]["children"][2]["enabled"], false);
        assert_eq!(press(&onlooker, &first, "root-2", "a").status, 403);
        // Only somebody who may answer a gate sees what it asks.
        show(&onlooker, "asked", "o").refused(403, "`answer` for that gate");
        onlooker.get("/v1/views/asked/stream?execution=o").refused(403, "`answer` for that gate");
        assert!(!onlooker.get("/v1/views").ok().to_string().contains("asked"));
    }
    show(&customer, "asked", "o").ok();
    let mut elsewhere = first.clone();
    elsewhere["executionId"] = json!("other");
    press(&server, &elsewhere, "root-2", "a").refused(409, "the view has changed");
    press(&customer, &first, "root-0", "a").refused(400, "it has `root-2` for the gate `pay`");
    act(&customer, &first, "root-2", "a", json!({"cents": "1"})).refused(400, "there is no field `cents`");

    // A new price makes a frame stale, and new progress does not.
    let mut stream = customer.stream("/v1/views/order/stream?execution=o", &[]);
    assert_eq!(stream.next().unwrap().data, first);
    send(&server, "o");
    let second = frame_with(&mut stream, "\"900\"");
    press(&customer, &first, "root-2", "a").refused(409, "the view has changed");
    send(&server, "o");
    frame_with(&mut stream, "\"value\":2");
    assert_eq!(press(&customer, &second, "root-2", "a").ok(), json!({"status": "accepted"}));

    // The gate opens again and looks the same. Neither a repeat nor a second click answers it.
    until("the second gate", || project.events_of("o", "GATE_OPENED").len() == 2);
    assert_eq!(press(&customer, &second, "root-2", "a").ok(), json!({"status": "accepted"}));
    press(&customer, &second, "root-2", "b").refused(409, "the view has changed");
    let third = show(&customer, "order", "o").ok();
    press(&customer, &third, "root-2", "a").ok();
    assert_eq!(show(&customer, "order", "o").ok()["root"]["children"][2]["enabled"], true);

    press(&customer, &third, "root-2", "b").ok();
    let last = frame_with(&mut stream, "\"ended\":true");
    assert_eq!(Vec::from_iter(stream.map(|message| message.kind)), ["end"]);
    assert_eq!(server.result("o")["output"], json!([null, null, {"cents": 900}, {"cents": 900}]));
    press(&customer, &last, "root-2", "c").refused(409, "the gate `pay` is not open");
}

#[test]
fn a_form_makes_one_request_of_an_entity_with_the_sequence_that_its_user_saw() {
    let project = Project::services();
    let form = |request| {
        format!(
            "[views.swap]\nflows = ['vault']\nlayout = {{ type = 'form', submit = 'Swap', request = '{request}', \
             payload = {{ seen = {{ path = '$sequence' }} }}, fields = [{{ name = 'pin', label = 'PIN', required = true }}] }}"
        )
    };
    project.append(&form("swp"));
    project
        .loom(&["deploy"])
        .exits(2)
        .says("at `layout.request`, `vault` has no handler `swp`; did you mean `swap`?");
    project.edit(&form("swp"), &form("swap"));
    project.append(
        "[views.desk]\nflows = ['desk']\nlayout = { type = 'button', label = 'No', request = 'refuse' }",
    );
    let server = project.serve(&[]);
    let ada = scoped(&server, json!({"entity": {"flow": "vault", "key": "ada"}, "allow": ["watch", "call"]}));

    // An entity that has had no request is drawn from no data, and the first press creates it.
    let blank = show(&ada, "swap", "vault:ada").ok();
    assert_eq!(ada.get("/v1/views").ok()["flow"], "vault");
    show(&ada, "swap", "vault:bob").refused(404, "vault:bob");
    show(&server, "desk", "desk:bob").refused(404, "desk:bob");
    assert_eq!(show(&server, "swap", "vault:a%252Fb").ok()["executionId"], "vault:a%2Fb");
    let mut early = ada.stream("/v1/views/swap/stream?execution=vault:ada", &[]);
    assert_eq!(early.next().unwrap().data, blank);
    assert_eq!(server.get("/v1/executions/vault:ada").status, 404);
    assert_eq!(act(&ada, &blank, "root", "first", json!({"pin": "1"})).ok()["status"], "completed");
    assert!(early.all(|message| message.kind != "end"));
    server.await_reason("vault:ada", "request");

    // New events change the sequence, and do not make a frame stale.
    let mut stream = ada.stream("/v1/views/swap/stream?execution=vault:ada", &[]);
    let frame = stream.next().unwrap().data;
    assert_eq!(frame["digest"], blank["digest"]);
    act(&ada, &frame, "root", "a", json!({"pin": ""})).refused(400, "the field `pin` is required");
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| {
                let outcome = act(&ada, &frame, "root", "a", json!({"pin": "2"})).ok();
                assert_eq!(outcome, json!({"status": "completed", "output": {"pin": "[masked]"}}));
            });
        }
    });
    let mut later = stream.next().unwrap().data;
    assert_ne!(later["sequence"], frame["sequence"]);
    assert_eq!(act(&ada, &later, "root", "a", json!({"pin": "2"})).ok()["status"], "completed");
    let requests = || project.events_of("vault:ada", "HANDLER_STARTED");
    assert_eq!(requests().len(), 2);

    // Other values are another action, even with the same id. No press can claim an event that is yet to come.
    act(&ada, &frame, "root", "a", json!({"pin": "3"})).ok();
    later["sequence"] = json!(999);
    act(&ada, &later, "root", "b", json!({"pin": "4"})).ok();
    let requests = requests();
    for request in &requests[1..3] {
        assert_eq!(request["payload"]["payload"], json!({"pin": "[masked]", "seen": frame["sequence"]}));
    }
    assert!(
        requests[3]["payload"]["payload"]["seen"].as_u64().unwrap()
            < requests[3]["sequence"].as_u64().unwrap()
    );

    server.start("desk", "d", json!(0));
    server.await_reason("d", "request");
    let outcome = press(&server, &show(&server, "desk", "d").ok(), "root", "a").ok();
    assert_eq!((&outcome["status"], &outcome["error"]["code"]), (&json!("failed"), &json!("no")));
    show(&server, "swap", "d").refused(404, "does not show executions of `desk`");

    // A frame of one run does not act on the next run of its id.
    let old_run = show(&server, "desk", "d").ok();
    server.post("/v1/executions/d/requests", json!({"name": "finish", "payload": "end"})).ok();
    server.result("d");
    server.post("/v1/executions", json!({"flow": "desk", "id": "d", "input": 0, "ifEnded": "anew"})).ok();
    server.await_reason("d", "request");
    press(&server, &old_run, "root", "b").refused(409, "the view has changed");
}

#[test]
fn a_repeat_of_a_request_that_waits_its_turn_is_not_told_that_nothing_was_done() {
    let project = Project::services();
    project.append(
        "[views.count]\nflows = ['counter']\nlayout = { type = 'row', children = [\
         { type = 'button', label = 'Add', request = 'add', payload = 1 }, \
         { type = 'button', label = 'Go', gate = 'go' }] }",
    );
    let server = project.serve(&[]);
    until("the busy handler", || {
        server.entity("counter/c/slow", json!({"wait": "200ms", "requestId": "slow"})).ok();
        show(&server, "count", "counter:c").ok()["root"]["children"][1]["enabled"] == true
    });
    let frame = show(&server, "count", "counter:c").ok();
    let mut stale = frame.clone();
    stale["digest"] = show(&server, "count", "counter:other").ok()["digest"].take();
    let client: &Client = &server;
    std::thread::scope(|threads| {
        let first = threads.spawn(|| press(client, &frame, "root-0", "a").ok());
        until("the request to wait", || press(&server, &stale, "root-0", "a").status != 409);
        assert_eq!(press(&server, &stale, "root-0", "a").ok(), json!({"status": "running"}));
        press(&server, &stale, "root-0", "b").refused(409, "the view has changed");
        press(&server, &frame, "root-1", "c").ok();
        assert_eq!(first.join().unwrap(), json!({"status": "completed", "output": 101}));
    });
    assert_eq!(press(&server, &stale, "root-0", "a").ok()["output"], 101);

    // Another control does not get that outcome.
    press(&server, &frame, "root-1", "a").refused(409, "the view has changed");
}

#[test]
fn the_views_in_the_manual_deploy() {
    let page = std::fs::read_to_string(repository().join("docs/views.md")).unwrap();
    let blocks = page.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    // The page's own commands run the first block.
    let fragments = String::from_iter(blocks.skip(1));
    let project = Project::new();
    project.append("[projections.paid]\nmodule = 'script.wasm'\nexport = 'tally'\nflows = ['script']\nindex = ['plan', 'cents']");
    project.append(&format!(
        "[tools.claude]\nmodel = {{ provider = 'openai', name = 'm', url = '{}/v1' }}",
        project.mock.url
    ));
    project.append(&fragments);
    let views = project.serve(&[]).get("/v1/views").ok();
    assert_eq!(
        Vec::from_iter(views["views"].as_array().unwrap().iter().map(|view| &view["name"])),
        ["reply", "revenue"]
    );
}

#[test]
fn a_stream_follows_a_long_chain_and_an_erasure_empties_its_views() {
    let project = project();
    let server = project.serve(&[]);
    let asks = |why: &str| with(gate("pay"), "view", json!({"why": why}));
    let noise = json!({"repeat": [300, [emit("NOISE")]]});
    let successor = json!([set("cents", 7), call(asks("second-reason"))]);
    let ops =
        json!([set("title", "Ada's lamp"), open(asks("first-reason")), noise, NEXT, continue_as(successor)]);
    let start = json!({"flow": "script", "id": "o", "subject": "ada", "input": ops});
    server.post("/v1/executions?wait=3m&until=parked", start).ok();
    server.loom(&["compact", "o"]).exits(0);

    let mut order = server.stream("/v1/views/order/stream?execution=o", &[]);
    let mut asked = server.stream("/v1/views/asked/stream?execution=o", &[]);
    assert_eq!(asked.next().unwrap().data["root"]["text"], "first-reason");
    press(&server, &frame_with(&mut order, "Ada's lamp"), "root-2", "a").ok();
    frame_with(&mut asked, "second-reason");
    let frame = frame_with(&mut order, "\"7\"");
    assert_eq!(
        (&frame["executionId"], &frame["root"]["children"][0]["text"]),
        (&json!("o"), &json!("Ada's lamp"))
    );

    let erase = || server.post("/v1/subjects/erase", json!({"subject": "ada", "cancel": true})).ok();
    until("the erasure", || erase()["erased"] == true);
    assert_eq!(order.last().unwrap().kind, "end");
    let empty = json!({"id": "root", "type": "column", "children": []});
    assert_eq!(show(&server, "asked", "o~0").ok()["root"], empty);
    assert_eq!(show(&server, "order", "o").ok()["root"], empty);
    assert_eq!(press(&server, &frame, "root-2", "b").status, 409);
    project.assert_nowhere("Ada's lamp", &[]);
}

#[test]
fn a_stream_reads_only_the_events_that_are_new() {
    let project = project();
    let server = project.serve(&[]);
    let asks = call(with(gate("pay"), "view", json!({"why": "a-reason"})));
    let noise = json!({"repeat": [50, [emit("NOISE")]]});
    server.run("o", json!([set("title", "Lamp"), noise, call(receive("go")), set("cents", 7), asks]));
    let mut order = server.stream("/v1/views/order/stream?execution=o", &[]);
    let mut asked = server.stream("/v1/views/asked/stream?execution=o", &[]);
    frame_with(&mut order, "Lamp");
    asked.next().unwrap();

    // Whatever reads the start of the log again now fails. The flow itself is still in memory.
    project.sql("DELETE FROM events WHERE key = (SELECT min(key) FROM events WHERE type = 'NOISE')");
    assert_eq!(show(&server, "order", "o").status, 500);
    send(&server, "o");
    assert_has(frame_with(&mut order, "\"7\""), "Lamp");
    frame_with(&mut asked, "a-reason");
}

#[test]
fn a_view_shows_a_projection_of_one_execution_or_of_all() {
    let project = Project::new();
    project.append(
        r#"[projections.tally]
        module = "script.wasm"
        flows = ["script"]
        index = ["plan", "cents"]
        [views.spent]
        flows = ["script"]
        projection = "tally"
        layout = { type = "text", text = { path = "cents" } }
        [views.revenue]
        projection = "tally"
        query = { group-by = "plan", sum = ["cents"] }
        [views.revenue.layout]
        type = "table"
        rows = { path = "groups" }
        columns = [{ label = "Plan", field = "key" }, { label = "Cents", field = "sums.cents" }]"#,
    );
    let server = project.serve(&[]);
    let paid = |cents: u32| json!({"emit": ["PAID", {"json": {"cents": cents, "plan": "pro"}}]});
    server.run("a", json!([paid(5), call(receive("go")), paid(10)]));
    server.run("b", json!([paid(100)]));
    let customer = scoped(&server, json!({"execution": "a", "allow": ["watch"]}));
    let mut spent = customer.stream("/v1/views/spent/stream?execution=a", &[]);
    let mut revenue = server.stream("/v1/views/revenue/stream", &[]);
    assert_eq!(spent.next().unwrap().data["root"]["text"], "5");
    assert_eq!(revenue.next().unwrap().data["root"]["rows"], json!([["pro", "105"]]));
    send(&server, "a");
    frame_with(&mut spent, "\"text\":\"15\"");
    frame_with(&mut revenue, "\"115\"");
    assert_eq!(server.loom(&["surface", "--view", "revenue"]).exits(0).out, "Plan  Cents\npro   115\n");

    let watcher = server.token("watcher", json!({"actions": ["watch"]}));
    for client in [&customer, &watcher] {
        client.get("/v1/views/revenue").refused(403, "`read`");
        client.get("/v1/views/revenue/stream").refused(403, "`read`");
        assert_eq!(
            client.get("/v1/views").ok()["views"],
            json!([{"name": "spent", "flows": ["script"], "acrossExecutions": false}])
        );
    }
    let other_flow = server.token("echo", json!({"actions": ["read"], "flows": ["echo"]}));
    assert!(!other_flow.get("/v1/views/revenue").text.contains("115"));
}

#[test]
fn a_published_layout_may_use_only_its_views_actions() {
    let project = project();
    let server = project.serve(&[]);
    let button = |gate: &str| json!({"type": "button", "label": "Pick", "gate": gate, "payload": 1});
    let publish = |input: Value| call(step("show", "loom.view", input));
    let ops = json!([
        call(receive("go")),
        publish(json!({"layout": button("pay")})),
        publish(json!({"name": "order", "layout": button("pick")})),
        publish(json!({"name": "reply", "layout": button("pick")})),
        call(gate("pick")),
    ]);
    server.run("r", ops);
    let mut stream = server.stream("/v1/views/reply/stream?execution=r", &[]);
    assert_eq!(stream.next().unwrap().data["root"]["children"], json!([]));
    send(&server, "r");
    press(&server, &frame_with(&mut stream, "\"enabled\":true"), "root", "a").ok();
    let seen = server.result("r")["output"].take();
    assert_eq!(codes(&seen), json!([null, "loom.invalid", "loom.invalid", {"published": "reply"}, 1]));
    assert_has(&seen[1]["message"], "at `layout.gate`, the gate `pay` is not among the view's `actions`");
    assert_has(&seen[2]["message"], "there is no view `order` to publish");
    server.loom(&["replay", "r"]).exits(0);

    server.run("by-hand", json!([patch("loom.view.reply", "", button("pay")), call(gate("pay"))]));
    show(&server, "reply", "by-hand").refused(409, "the gate `pay` is not among the view's `actions`");
}

#[test]
fn an_agent_mends_its_layout_from_the_error_and_its_secrets_stay_masked() {
    let project = Project::with_models(
        r#"[tools.pay]
        url = "MOCK"
        input-schema = { type = "object", properties = { pin = { type = "string", x-sensitive = true } } }
        [flows.helper]
        tools = ["loom.view", "pay"]
        agent = { models = ["small"], approve = ["pay"] }
        [views.reply]
        flows = ["helper"]
        [views.approval]
        flows = ["helper"]
        gate = "approval"
        [views.approval.layout]
        type = "column"
        children = [
            { type = "text", text = { path = "input.pin" } },
            { type = "button", label = "Yes", gate = "approval", payload = { approved = true } },
            { type = "stream" },
        ]"#,
    );
    let layout = |kind: &str| json!({"layout": {"type": kind, "label": "Total", "value": 12}});
    project.script_model([
        calls(&[("loom_view", layout("metrc"))]),
        calls(&[("loom_view", layout("metric"))]),
        calls(&[("pay", json!({"pin": "pin-1234"}))]),
        says("It is paid."),
    ]);
    let server = project.serve(&[]);
    let start = json!({"flow": "helper", "id": "h", "input": {"prompt": "Pay the bill"}});
    server.post("/v1/executions?wait=3m&until=parked", start).ok();
    let requests = project.model_requests();
    assert_has(&requests[0]["tools"], "metric: label: V, value: V");
    assert_has(&requests[0]["tools"], "The view `reply` has no actions");
    assert_has(&requests[1]["messages"], "there is no component `metrc`; did you mean `metric`?");
    assert_eq!(server.loom(&["surface", "h", "--view", "reply"]).exits(0).out, "Total\n12\n");

    let auditor = server.token("auditor", json!({"actions": ["read", "reveal"]}));
    assert_eq!(show(&auditor, "approval", "h").ok()["root"]["children"][0]["text"], "pin-1234");
    let user = scoped(&server, json!({"execution": "h", "allow": ["watch", "answer"]}));
    let mut approval = user.stream("/v1/views/approval/stream?execution=h", &[]);
    let mut reply = user.stream("/v1/views/reply/stream?execution=h", &[]);
    let frame = approval.next().unwrap().data;
    assert_eq!(frame["root"]["children"][0]["text"], "[masked]");
    reply.next().unwrap();
    press(&user, &frame, "root-1", "a").ok();

    // Only a view that has a stream gets the model's progress.
    let progress = |stream: &mut dyn Iterator<Item = Message>| {
        Vec::from_iter(
            stream.filter(|message| message.kind == "progress").map(|message| message.data["delta"].clone()),
        )
    };
    assert_eq!(progress(&mut approval), ["It is paid."]);
    assert_eq!(progress(&mut reply), [""; 0]);
}

#[test]
fn the_terminal_draws_every_component_and_no_control_sequence() {
    let project = Project::new();
    let bound = json!({"path": "t"});
    let layout = json!({"type": "column", "children": [
        {"type": "text", "text": bound},
        {"type": "row", "children": [{"type": "metric", "label": "日本", "value": 1, "unit": bound}, {"type": "badge", "text": bound}]},
        {"type": "progress", "label": bound, "value": 25},
        {"type": "table", "rows": {"path": "list"}, "columns": [{"label": bound, "field": ""}]},
        {"type": "timeline", "items": {"path": "list"}},
        {"type": "stream", "text": bound},
        {"type": "button", "label": bound, "gate": "closed"},
        {"type": "form", "submit": bound, "gate": "open", "fields": [
            {"name": "a", "label": bound, "required": true, "options": {"path": "list"}, "value": bound}]},
    ]});
    project.write("all.json", layout.to_string());
    project.append("[views.all]\nflows = ['script']\nlayout = 'all.json'");
    let text = "\u{1b}[2J\u{202e}\r";
    project.run("t", &json!([set("", json!({"t": text, "list": [text]})), call(gate("open"))]));
    let expected = "T\n日本                      (T)\n1 T\nT █████░░░░░░░░░░░░░░░ 25/100\nT\nT\n• T\nT\n\
                    [ T ] (unavailable)\nT*: T (T)\n[ T ]\n";
    let printed = project.loom(&["surface", "t", "--view", "all"]).exits(0).out;
    assert_eq!(printed, expected.replace('T', r"\u001b[2J\u202e\u000d"));
    let frame = project.loom(&["--json", "surface", "t", "--view", "all"]).exits(0).lines().remove(0);
    assert_eq!(frame["root"]["children"][0]["text"], text);
}
