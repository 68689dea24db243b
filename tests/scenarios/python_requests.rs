//! Requests, entities, calls, events and attributes in the Python SDK.
//!
//! A Python module is slow to build and to load, so the cases share one server.

use std::{
    process::Command,
    thread::{self, JoinHandle},
};

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    project::Project,
    repository,
    server::{Reply, Server},
    until,
};

const MANIFEST: &str = r#"
limits = { payload = "64KiB" }

[flows]
cart = { MODULE, tools = ["price_of"] }
shop = { MODULE, tools = ["price_of"] }
buyer = { MODULE, tools = ["loom.call", "loom.publish"] }
packer = { MODULE, on = ["order.placed"] }
desk = { MODULE, tools = ["price_of"] }
idler = { MODULE }
locker = { MODULE }
account = { MODULE, tools = ["price_of"] }
pad = { MODULE, export = "scratch_pad", tools = ["price_of"] }
shopper = { MODULE, tools = ["loom.call"] }
caller_by_name = { MODULE, tools = ["loom.call"] }
use_tool = { MODULE, tools = ["crunch", "render"] }

[tools]
price_of = { MODULE }
crunch = { MODULE, egress = ["MOCK"], interruptible = true }
render = { MODULE, egress = ["MOCK"], interruptible = true }
"#;

#[test]
fn requests_entities_and_events_work() {
    let project = Project::bare();
    let module = format!("module = {:?}", repository().join("tests/guests/apps-python/apps.py"));
    project.write("loom.toml", MANIFEST.replace("MODULE", &module).replace("MOCK", &project.mock.url));
    let app = App(project.serve(&[]));

    declarations_reach_the_host(&app);
    a_handler_replies_and_its_failure_fails_only_its_request(&app);
    a_mistake_in_a_handler_fails_only_its_request(&app);
    until_wakes_one_task_at_a_time(&app);
    an_ending_flow_waits_for_its_handlers(&app);
    a_successor_takes_the_requests_that_have_not_begun(&app);
    finish_requests_lets_the_output_include_running_handlers(&app);
    a_cancellation_reaches_handlers_and_until(&app);
    a_cancellation_reaches_those_who_wait_for_a_handlers_lock(&app);
    a_cancellation_reaches_a_flow_with_no_open_operation(&app);
    flows_call_publish_and_skip_bad_messages(&app);
    a_failing_handler_leaves_an_entitys_state_untouched(&app);
    an_entity_survives_its_handlers_mistakes(&app);
    nothing_but_the_state_outlives_a_request(&app);
    a_cancelled_entity_keeps_its_state(&app);
    a_tool_learns_of_a_cancellation(&app);

    for id in ["cart", "turns", "return", "fail", "continue", "cancel", "shop", "account:ada", "pad:open"] {
        app.0.loom(&["replay", id]).exits(0);
    }
}

#[test]
fn a_program_can_be_imported_and_tested_on_cpython() {
    let tests = Command::new("python3")
        .args(["-B", "-W", "error", "tests/guests/apps-python/outside.py"])
        .env("PYTHONPATH", "guest-sdk/python:tests/guests/sdk-python")
        .current_dir(repository())
        .output()
        .unwrap();
    assert!(tests.status.success(), "{}", String::from_utf8_lossy(&tests.stderr));
}

struct App<'a>(Server<'a>);

impl App<'_> {
    /// Starts a flow, and waits until it has ended or parked.
    #[track_caller]
    fn start(&self, flow: &str, id: &str, input: Value) -> Value {
        self.0
            .post("/v1/executions?wait=3m&until=parked", json!({"flow": flow, "id": id, "input": input}))
            .ok()
    }

    /// Sends a request to an execution, or to the entity `FLOW:KEY`, and does not wait for the reply.
    fn begin(&self, to: &str, name: &str, payload: Value) -> JoinHandle<Reply> {
        let mut body = json!({"payload": payload, "wait": "3m"});
        let path = match to.split_once(':') {
            Some((flow, key)) => format!("/v1/entities/{flow}/{key}/{name}"),
            None => {
                body["name"] = name.into();
                format!("/v1/executions/{to}/requests")
            }
        };
        let client = self.0.client.clone();
        thread::spawn(move || client.post(&path, body))
    }

    /// Like `begin`, but waits until the handler has emitted `event`.
    fn begin_until(&self, to: &str, name: &str, payload: Value, event: &str) -> JoinHandle<Reply> {
        let pending = self.begin(to, name, payload);
        self.await_event(to, event);
        pending
    }

    #[track_caller]
    fn call(&self, to: &str, name: &str, payload: Value) -> Value {
        output(self.begin(to, name, payload))
    }

    #[track_caller]
    fn fails(&self, to: &str, name: &str, payload: Value, part: &str) {
        assert_has(failure(self.begin(to, name, payload)), part);
    }

    #[track_caller]
    fn send(&self, to: &str, topic: &str, payload: Value) {
        self.0
            .post(&format!("/v1/executions/{to}/messages"), json!({"topic": topic, "payload": payload}))
            .ok();
    }

    #[track_caller]
    fn cancel(&self, id: &str) {
        self.0.post(&format!("/v1/executions/{id}/cancel"), json!({})).ok();
        assert_eq!(self.0.result(id)["status"], "cancelled");
    }

    fn events(&self, id: &str) -> Vec<String> {
        self.0.project.domain_events(id)
    }

    #[track_caller]
    fn await_event(&self, id: &str, event: &str) {
        until(event, || self.events(id).iter().any(|it| it == event));
    }
}

#[track_caller]
fn output(pending: JoinHandle<Reply>) -> Value {
    let mut reply = pending.join().unwrap().ok();
    assert_eq!(reply["status"], "completed", "{reply}");
    reply["output"].take()
}

/// Returns `code: message`.
#[track_caller]
fn failure(pending: JoinHandle<Reply>) -> String {
    let reply = pending.join().unwrap().ok();
    assert_eq!(reply["status"], "failed", "{reply}");
    format!("{}: {}", reply["error"]["code"].as_str().unwrap(), reply["error"]["message"].as_str().unwrap())
}

fn declarations_reach_the_host(app: &App) {
    let interfaces = app.0.get("/v1/interfaces").ok();
    let flow =
        |name| interfaces["flows"].as_array().unwrap().iter().find(|flow| flow["name"] == name).unwrap();
    let shop = flow("shop");
    assert_eq!(shop["requests"]["quote"]["inputSchema"]["required"], json!(["sku"]));
    assert_eq!(shop["requests"]["quote"]["outputSchema"], json!({"type": "integer"}));
    assert_eq!(shop["topics"]["restock"]["required"], json!(["sku"]));
    let account = flow("account");
    assert_eq!(account["isEntity"], true);
    assert_eq!(account["description"], "A customer's balance.");
    assert_eq!(account["requests"]["buy"]["inputSchema"], json!({"type": "string"}));
    assert_eq!(account["queries"]["statement"]["outputSchema"]["type"], "array");
}

fn a_handler_replies_and_its_failure_fails_only_its_request(app: &App) {
    app.start("cart", "cart", json!(null));
    assert_eq!(app.call("cart", "add", json!({"sku": "pear", "count": 2})), 8);
    app.fails("cart", "add", json!({"sku": "unknown"}), "no_price: `unknown` has no price");
    app.fails("cart", "add", json!({"sku": "pear", "count": 0}), "invalid_input: the payload of `add`");
    app.begin("cart", "add", json!({"sku": 1})).join().unwrap().refused(400, "sku");
    app.begin("cart", "remove", json!(null)).join().unwrap().refused(404, "remove");
    assert_eq!(app.call("cart", "add", json!({"sku": "fig"})), 11);
    app.call("cart", "check-out", json!(null));
    assert_eq!(app.0.result("cart")["output"], 11);
}

fn a_mistake_in_a_handler_fails_only_its_request(app: &App) {
    app.start("desk", "mistakes", json!(7));
    for (how, message) in [
        ("continue", "a handler cannot call `loom.continue_as_new`"),
        ("finish", "a handler cannot call `loom.finish_requests`"),
        ("exit", "SystemExit: 3"),
        ("condition", "IndexError: pop from empty list"),
        ("output", "cannot be written as JSON"),
    ] {
        app.fails("mistakes", "misbehave", json!(how), message);
    }
    assert_eq!(app.call("mistakes", "round", json!(null)), 7);
}

fn until_wakes_one_task_at_a_time(app: &App) {
    app.start("desk", "turns", json!(0));
    let entered = || Vec::from_iter(app.events("turns").into_iter().filter(|it| it.contains("entered")));
    let names = ["a", "b", "c"];
    let turns = names
        .map(|name| app.begin_until("turns", "take_turn", json!(name), &format!("desk.queued {name:?}")));
    let expected = names.map(|name| format!("desk.entered {name:?}"));
    for (index, turn) in turns.into_iter().enumerate() {
        // The flow accepts a request only after it has woken every task that it can.
        app.call("turns", "round", json!(null));
        assert_eq!(entered(), expected[..=index]);
        app.send("turns", "leave", json!(null));
        output(turn);
    }
}

fn an_ending_flow_waits_for_its_handlers(app: &App) {
    for (how, status) in [("return", "completed"), ("fail", "failed")] {
        app.start("desk", how, json!(0));
        let hanging = app.begin_until(how, "hang", json!(null), "desk.hanging null");
        let held = app.begin_until(how, "hold", json!("go"), "desk.holding \"go\"");
        app.call(how, "end", json!(how));
        app.send(how, "go", json!("late"));
        assert_eq!(output(held), json!([0, "late"]));
        assert_has(failure(hanging), "flow_ended: the flow ended while `hang` was waiting");
        assert_eq!(app.0.result(how)["status"], status);
    }
}

fn a_successor_takes_the_requests_that_have_not_begun(app: &App) {
    app.start("desk", "continue", json!(0));
    let held = app.begin_until("continue", "hold", json!("go"), "desk.holding \"go\"");
    app.call("continue", "end", json!("continue"));
    let too_early = app.0.post("/v1/executions/continue/requests", json!({"name": "round", "wait": "200ms"}));
    assert_eq!(too_early.ok()["status"], "expired");
    let waiting = app.begin("continue", "round", json!(null));
    app.send("continue", "go", json!("late"));
    assert_eq!(output(held), json!([0, "late"]));
    assert_eq!(output(waiting), 1);
}

fn finish_requests_lets_the_output_include_running_handlers(app: &App) {
    app.start("desk", "finish", json!(0));
    let hanging = app.begin_until("finish", "hang", json!(null), "desk.hanging null");
    let turn = app.begin_until("finish", "take_turn", json!("a"), "desk.entered \"a\"");
    app.call("finish", "end", json!("finish"));
    let too_late = app.0.post("/v1/executions/finish/requests", json!({"name": "round", "wait": "100ms"}));
    assert_eq!(too_late.ok()["status"], "expired");
    app.send("finish", "leave", json!(null));
    output(turn);
    assert_has(failure(hanging), "flow_ended");
    assert_eq!(app.0.result("finish")["output"], "1 left");
}

fn a_cancellation_reaches_those_who_wait_for_a_handlers_lock(app: &App) {
    app.start("locker", "locker", json!(null));
    let requests = ["holder", "waiter"]
        .map(|name| app.begin_until("locker", "enter", json!(name), &format!("locker.queued {name:?}")));
    app.cancel("locker");
    for pending in requests {
        assert_has(failure(pending), "loom.cancelled");
    }
    assert_eq!(
        app.events("locker"),
        ["locker.queued \"holder\"", "locker.entered \"holder\"", "locker.queued \"waiter\""]
    );
}

fn a_cancellation_reaches_handlers_and_until(app: &App) {
    app.start("desk", "cancel", json!(0));
    let first = app.begin_until("cancel", "hold", json!("a"), "desk.holding \"a\"");
    let second = app.begin_until("cancel", "hold", json!("b"), "desk.holding \"b\"");
    let hanging = app.begin_until("cancel", "hang", json!(null), "desk.hanging null");
    app.cancel("cancel");
    for pending in [first, second, hanging] {
        assert_has(failure(pending), "loom.cancelled");
    }
    let mut cleanup = app.events("cancel").split_off(3);
    cleanup.sort();
    assert_eq!(cleanup, ["desk.cleaned \"a\"", "desk.cleaned \"b\"", "desk.interrupted \"loom.cancelled\""]);
}

fn a_cancellation_reaches_a_flow_with_no_open_operation(app: &App) {
    app.start("idler", "until", json!("until"));
    app.cancel("until");
    assert_eq!(app.events("until"), ["idler.caught \"loom.cancelled\""]);

    // The handler's failure goes to its caller, so the flow's own task must be told as well.
    app.start("idler", "event", json!("event"));
    let held = app.begin_until("event", "hold", json!(null), "idler.holding null");
    app.cancel("event");
    assert_has(failure(held), "loom.cancelled");
    assert_eq!(app.events("event"), ["idler.holding null", "idler.caught \"CancelledError\""]);
}

fn flows_call_publish_and_skip_bad_messages(app: &App) {
    app.start("shop", "shop", json!(null));
    app.start("buyer", "buyer", json!("shop"));
    assert_eq!(app.0.result("buyer")["output"], 10);
    assert_eq!(app.0.get("/v1/executions/buyer").ok()["attributes"], json!({"shop": "shop", "price": "10"}));
    let repeat = json!({"type": "order.placed", "id": "order-shop", "payload": {"sku": "other"}});
    let repeat = app.0.post("/v1/events", repeat).ok();
    assert_eq!(repeat["delivery"], "duplicate");
    assert_eq!(app.0.result(repeat["executions"][0].as_str().unwrap())["output"], "2 x apple");

    let malformed = json!({"topic": "restock", "payload": {"sku": 1}});
    app.0.post("/v1/executions/shop/messages", malformed).refused(400, "restock");
    app.send("shop", "restock", json!({"sku": "pear", "count": 0}));
    app.send("shop", "restock", json!({"sku": "fig"}));
    assert_eq!(app.0.result("shop")["output"], "fig");
    let events = app.events("shop");
    assert_eq!(events.len(), 1, "{events:?}");
    assert_has(&events[0], "message.refused");
    assert_has(&events[0], "the count must be at least 1");
}

fn a_failing_handler_leaves_an_entitys_state_untouched(app: &App) {
    let ada = "account:ada";
    assert_eq!(app.call(ada, "statement", json!(null)), json!([]));
    assert_eq!(app.call(ada, "deposit", json!(5)), 5);
    app.fails(ada, "buy", json!("pineapple"), "overdrawn: ada cannot pay for pineapple");
    app.fails(ada, "buy", json!("unknown"), "no_price");
    assert_eq!(app.call(ada, "buy", json!("fig")), 2);
    assert_eq!(app.call(ada, "deposit", json!(0)), 2);
    assert_eq!(app.call(ada, "statement", json!(null)), json!(["fig"]));
    let replies = app.0.project.events_of(ada, "HANDLER_RETURNED");
    let has_state = Vec::from_iter(replies.iter().map(|reply| !reply["payload"]["state"].is_null()));
    assert_eq!(has_state, [true, false, false, true, false]);

    app.start("shopper", "shopper", json!("bob"));
    assert_eq!(app.0.result("shopper")["output"], json!(["apple"]));
    app.start("caller_by_name", "by-name", json!("cy"));
    assert_eq!(app.0.result("by-name")["output"], json!(["overdrawn", 1.0]));
}

fn an_entity_survives_its_handlers_mistakes(app: &App) {
    let pad = "pad:mistakes";
    let mut notes = Vec::new();
    for (how, message) in [
        ("wrong type", "invalid_state: the new state of `scratch_pad` is not valid: at `notes`"),
        ("large state", "loom.limit"),
        ("bad output", "cannot be written as JSON"),
        ("continue", "a handler cannot call `loom.continue_as_new`"),
        ("handle", "an entity cannot call `loom.handle`"),
        ("deadlock", "loom.trap"),
    ] {
        app.fails(pad, "spoil", json!(how), message);
        notes.push("ok");
        assert_eq!(app.call(pad, "note", json!("ok")), json!(notes), "{how}");
    }
    app.fails(pad, "noisy", json!(null), "a query can only read its state");
}

fn nothing_but_the_state_outlives_a_request(app: &App) {
    let pad = "pad:open";
    assert_eq!(app.call(pad, "swap_loose", json!(null)), json!(["NoneType", false]));
    app.call(pad, "leave-open", json!(null));
    assert_eq!(app.0.project.events_of(pad, "HANDLE_ABANDONED").len(), 2);
    app.send(pad, "late", json!("kept"));
    assert_eq!(app.call(pad, "swap_loose", json!(null)), json!(["list", false]));
    assert_eq!(app.call(pad, "take_late", json!(null)), "kept");
}

fn a_cancelled_entity_keeps_its_state(app: &App) {
    let pad = "pad:cancel";
    app.call(pad, "note", json!("a"));
    let waiting = app.begin_until(pad, "spoil", json!("wait"), "pad.waiting null");
    assert_eq!(app.call(pad, "read", json!(null)), json!(["a"]));
    app.cancel(pad);
    assert_has(failure(waiting), "loom.cancelled");
    assert_eq!(app.call(pad, "note", json!("b")), json!(["a", "b"]));
    app.cancel(pad);

    // Code that cannot read the state fails each request, and the entity goes on.
    app.0.project.edit("scratch_pad", "number_pad");
    app.0.loom(&["deploy"]).exits(0);
    for _ in 0..2 {
        app.fails(pad, "note", json!("c"), "invalid_state: the stored state of `number_pad` is not valid");
    }
}

fn a_tool_learns_of_a_cancellation(app: &App) {
    let mock = &app.0.project.mock;
    let stopped = "tool.returned \"stopped\"";
    for (tool, events) in [("crunch", vec![stopped]), ("render", vec!["render.cleaned null", stopped])] {
        let input = json!([tool, format!("{}/{tool}", mock.url)]);
        app.0.post("/v1/executions", json!({"flow": "use_tool", "id": tool, "input": input})).ok();
        mock.await_request(&format!("/{tool}"), 1);
        app.cancel(tool);
        assert_eq!(app.events(tool), events);
    }
}
