//! Requests, entities, calls and a tool's signal in the JavaScript SDK. The guest is `tests/guests/apps-js`.
//!
//! Building and deploying the guest takes longer than any case, so the cases share a server.

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    project::Project,
    repository,
    server::{Reply, Server},
    until,
};

const FLOWS: &str =
    "branch caller cart conditions counter desk idle linker meter notes tally use wallet watcher";
const SIGNAL_TOOLS: [&str; 4] = ["download", "listen", "spin", "stuck"];

fn with_packages() -> Project {
    let project = Project::bare();
    std::os::unix::fs::symlink(repository().join("node_modules"), project.path("node_modules")).unwrap();
    project
}

fn application() -> Project {
    let project = with_packages();
    let source = repository().join("tests/guests/apps-js/app.ts");
    project.loom(&["build", source.to_str().unwrap(), "--output", "app.wasm"]).exits(0);
    let tools = [&["echo", "loom.call", "loom.publish"][..], &SIGNAL_TOOLS].concat();
    let mut manifest = "limits.payload = '16KiB'\ntools.echo.module = 'app.wasm'\n".to_owned();
    manifest += "flows.subscriber = { module = 'app.wasm', on = ['tally.changed'] }\n";
    for flow in FLOWS.split(' ') {
        manifest += &format!("flows.{flow} = {{ module = 'app.wasm', tools = {tools:?} }}\n");
    }
    for tool in SIGNAL_TOOLS {
        let is_interruptible = tool == "download";
        let grants = format!("egress = [{:?}], interruptible = {is_interruptible}", project.mock.url);
        manifest += &format!("tools.{tool} = {{ module = 'app.wasm', {grants} }}\n");
    }
    project.write("loom.toml", manifest);
    project
}

/// An execution or an entity that takes requests.
struct Callee<'a> {
    server: &'a Server<'a>,
    id: String,
    is_entity: bool,
}

/// Starts an execution, and waits until it has ended or parked.
#[track_caller]
fn start<'a>(server: &'a Server<'a>, flow: &str, id: &str, input: Value) -> Callee<'a> {
    server.post("/v1/executions?wait=3m&until=parked", json!({"flow": flow, "id": id, "input": input})).ok();
    Callee { server, id: id.into(), is_entity: false }
}

/// `id` is `FLOW:KEY`.
fn entity<'a>(server: &'a Server<'a>, id: &str) -> Callee<'a> {
    Callee { server, id: id.into(), is_entity: true }
}

impl Callee<'_> {
    fn post(&self, name: &str, mut body: Value) -> Reply {
        if self.is_entity {
            return self.server.post(&format!("/v1/entities/{}/{name}", self.id.replace(':', "/")), body);
        }
        body["name"] = name.into();
        self.server.post(&format!("/v1/executions/{}/requests", self.id), body)
    }

    fn request(&self, name: &str, payload: impl Into<Value>) -> Reply {
        self.post(name, json!({"payload": payload.into(), "wait": "3m"}))
    }

    #[track_caller]
    fn output(&self, name: &str, payload: impl Into<Value>) -> Value {
        let mut reply = self.request(name, payload).ok();
        assert_eq!(reply["status"], "completed", "{reply}");
        reply["output"].take()
    }

    #[track_caller]
    fn error(&self, name: &str, payload: impl Into<Value>) -> Value {
        let mut reply = self.request(name, payload).ok();
        assert_eq!(reply["status"], "failed", "{reply}");
        reply["error"].take()
    }

    /// Makes a request whose id is its payload, and returns once its handler is running.
    #[track_caller]
    fn begin(&self, name: &str, payload: &str) {
        let body = json!({"payload": payload, "requestId": payload, "wait": "100ms"});
        until("the handler runs", || {
            let reply = self.post(name, body.clone()).ok();
            assert!(reply["status"] == "running" || reply["status"] == "expired", "{reply}");
            reply["status"] == "running"
        });
    }

    /// Waits for the reply to a request that `begin` made.
    #[track_caller]
    fn reply_to(&self, name: &str, payload: &str) -> Value {
        self.post(name, json!({"payload": payload, "requestId": payload, "wait": "3m"})).ok()
    }

    fn try_send(&self, topic: &str, payload: Value) -> Reply {
        let path = format!("/v1/executions/{}/messages", self.id);
        self.server.post(&path, json!({"topic": topic, "payload": payload}))
    }

    #[track_caller]
    fn send(&self, topic: &str, payload: impl Into<Value>) {
        self.try_send(topic, payload.into()).ok();
    }

    #[track_caller]
    fn result(&self) -> Value {
        self.server.result(&self.id)
    }

    #[track_caller]
    fn cancel(&self) {
        self.server.post(&format!("/v1/executions/{}/cancel", self.id), json!({})).ok();
        assert_eq!(self.result()["status"], "cancelled");
    }

    /// Returns the payloads of the events of one type.
    #[track_caller]
    fn events(&self, event_type: &str) -> Vec<Value> {
        let events = self.server.loom(&["logs", &self.id, "--json"]).exits(0).lines();
        let of_type = events.into_iter().filter(|event| event["eventType"] == event_type);
        of_type.map(|mut event| event["payload"].take()).collect()
    }
}

fn a_handler_replies_and_its_failure_fails_only_its_request(server: &Server<'_>) {
    let cart = start(server, "cart", "cart", Value::Null);
    assert_eq!(cart.output("add", " tea "), 1);
    cart.request("add", 7).refused(400, "the payload of `add`");
    cart.request("ad", "tea").refused(404, "has no handler `ad`");
    assert_eq!(cart.output("close", ()), true);
    assert_eq!(cart.result()["output"], json!(["tea"]));

    let desk = start(server, "desk", "replies", Value::Null);
    let refusal = desk.error("refuse", ());
    assert_eq!((&refusal["code"], &refusal["data"]), (&json!("refused"), &json!(7)));
    assert_has(desk.error("map", ()), "JSON cannot hold this Map");
    desk.request("even", "text").refused(400, "the payload of `even`");
    let odd = desk.error("even", 3);
    assert_eq!(odd["code"], "invalid_input");
    assert_has(odd, "it is odd");
    assert_eq!(desk.output("even", 4), 2);
    assert_eq!(desk.output("default", ()), 5);
    assert_has(
        desk.error("renew", ()),
        "only the flow's own function can return the result of continueAsNew",
    );
    desk.output("end", "return");
    assert_eq!(desk.result()["output"], json!([]));
}

fn handlers_run_concurrently_and_until_can_be_a_lock(server: &Server<'_>) {
    let desk = start(server, "desk", "concurrent", Value::Null);
    desk.begin("hold", "first");
    desk.begin("hold", "second");
    desk.send("second", ());
    assert_eq!(desk.reply_to("hold", "second")["output"], 1);
    desk.send("first", ());
    assert_eq!(desk.reply_to("hold", "first")["output"], 2);

    ["a", "b", "c"].iter().for_each(|topic| desk.begin("lock", topic));
    ["c", "b", "a"].iter().for_each(|topic| desk.send(topic, ()));
    desk.output("end", "return");
    assert_eq!(desk.result()["output"], json!(["second", "first", "a", "b", "c"]));
}

fn a_flow_that_ends_waits_for_its_handlers(server: &Server<'_>) {
    for (ending, status) in [("return", "completed"), ("fail", "failed")] {
        let desk = start(server, "desk", ending, Value::Null);
        desk.begin("hold", "slow");
        desk.begin("never", "stuck");
        desk.output("end", ending);
        desk.send("slow", ());
        assert_eq!(desk.reply_to("hold", "slow")["output"], 1);
        assert_has(desk.reply_to("never", "stuck"), "ctx.until would wait for ever");
        assert_eq!(desk.result()["status"], status);
    }
}

fn each_handler_that_is_stranded_on_a_promise_fails_alone(server: &Server<'_>) {
    let desk = start(server, "desk", "stranded", Value::Null);
    let requests = ["first", "second"];
    requests.iter().for_each(|id| desk.begin("stranded", id));
    desk.output("end", "return");
    assert_eq!(desk.result()["status"], "completed");
    requests.iter().for_each(|id| assert_has(desk.reply_to("stranded", id), "the flow is deadlocked"));
}

fn a_successor_gets_what_running_handlers_changed(server: &Server<'_>) {
    for (ending, done) in [("continue", json!(["slow"])), ("finish", json!(["slow", "copied"]))] {
        let desk = start(server, "desk", ending, Value::Null);
        desk.begin("hold", "slow");
        desk.output("end", ending);
        assert_eq!(desk.post("count", json!({"wait": "50ms"})).ok()["status"], "expired");
        desk.send("slow", ());
        assert_eq!(desk.reply_to("hold", "slow")["output"], 1);
        desk.output("end", "return");
        assert_eq!(desk.result()["output"], done);
    }
}

fn a_cancellation_reaches_each_handler_and_condition_once(server: &Server<'_>) {
    let watcher = start(server, "watcher", "watcher", Value::Null);
    watcher.begin("hold", "held");
    watcher.cancel();
    assert_eq!(watcher.reply_to("hold", "held")["error"]["code"], "loom.cancelled");
    assert_eq!(watcher.events("cleaned"), ["loom.cancelled"]);

    let idle = start(server, "idle", "idle", Value::Null);
    idle.cancel();
    assert_has(&idle.events("EXECUTION_CANCELLED")[0], "loom.cancelled");
}

fn until_works_with_timers_and_reports_a_bad_condition(server: &Server<'_>) {
    let output = start(server, "conditions", "conditions", Value::Null).result()["output"].take();
    assert_eq!(
        output,
        json!(["timed out after 1 ms", "SyntaxError", "the condition of ctx.until cannot be async"])
    );
}

fn the_handlers_of_an_abandoned_branch_fail(server: &Server<'_>) {
    let branch = start(server, "branch", "branch", Value::Null);
    branch.begin("hold", "held");
    branch.send("stop", ());
    assert_eq!(branch.reply_to("hold", "held")["error"]["code"], "abandoned");
    assert_eq!(branch.error("hold", ())["code"], "abandoned");
    branch.send("end", "done");
    assert_eq!(branch.result()["output"], "done");
}

fn a_bad_message_is_refused_or_skipped(server: &Server<'_>) {
    let meter = start(server, "meter", "meter", Value::Null);
    meter.try_send("reading", json!({"watts": "many"})).refused(400, "the message on `reading`");
    [30, 75, 70].iter().for_each(|watts| meter.send("reading", json!({"watts": watts})));
    assert_eq!(meter.result()["output"], 100);
    let [refusal] = &meter.events("message.refused")[..] else { panic!("one message is refused") };
    assert_eq!(refusal["topic"], "reading");
    assert_has(&refusal["reason"], "at /watts");

    let linker = start(server, "linker", "linker", Value::Null);
    linker.send("link", "{");
    linker.send("link", "[1]");
    assert_eq!(linker.result()["output"], json!([1]));
}

fn a_failed_handler_leaves_an_entitys_state_as_it_was(server: &Server<'_>) {
    let notes = entity(server, "notes:failures");
    assert_eq!(notes.output("all", ()), json!([]));
    assert_eq!(notes.output("add", ()), json!(["failures", 1]));
    for (handler, why) in [
        ("refuse", "it is refused"),
        ("undo", "the saga fails"),
        ("keepMap", "JSON cannot hold this Map"),
        ("grow", "loom.limit"),
        ("deadlock", "ctx.until would wait for ever"),
        ("handle", "an entity cannot use ctx.handle"),
    ] {
        assert_has(notes.error(handler, ()), why);
    }
    assert_eq!(notes.output("add", "last"), json!(["failures", 2]));
    assert_eq!(notes.output("all", ()), json!(["default", "last"]));
    assert_eq!(notes.output("at", ()), "default");

    let wallet = entity(server, "wallet:w");
    assert_eq!(wallet.output("pay", -10), 10);
    assert_eq!(wallet.error("pay", 3)["code"], "invalid_input");
    assert_eq!(wallet.error("pay", 15)["code"], "invalid_state");
    assert_eq!(wallet.output("pay", 5), 5);
}

fn only_the_json_of_the_state_reaches_the_next_request(server: &Server<'_>) {
    let notes = entity(server, "notes:leftovers");
    notes.output("leaveOpen", ());
    notes.send("late", "late");
    notes.send("go", "gone");
    assert_eq!(notes.output("wait", ()), "gone");
    assert_eq!(notes.output("all", ()), json!(["waiting"]));
    assert!(notes.events("timer.fired").is_empty());

    notes.output("spoil", ());
    assert_eq!(notes.output("inspect", ()), json!(["string", "untitled"]));
    notes.output("add", u64::MAX);
    notes.output("add", ());
    assert_eq!(notes.output("at", 1), u64::MAX);
}

fn cancelling_an_entity_stops_its_handler_and_keeps_its_state(server: &Server<'_>) {
    let notes = entity(server, "notes:cancelled");
    notes.output("add", "kept");
    notes.begin("wait", "held");
    assert_eq!(notes.output("all", ()), json!(["kept"]));
    notes.cancel();
    assert_eq!(notes.reply_to("wait", "held")["error"]["code"], "loom.cancelled");
    assert_eq!(notes.output("add", "after"), json!(["cancelled", 2]));
}

fn a_flow_calls_publishes_and_sets_attributes(server: &Server<'_>) {
    start(server, "desk", "called", json!(["one"]));
    assert_eq!(
        start(server, "caller", "caller", json!("called")).result()["output"],
        json!({"refusal": ["refused", 7], "added": ["called", 1], "all": ["from a flow"], "count": 1})
    );

    assert_eq!(start(server, "tally", "tally", json!("k")).result()["output"], 2);
    assert_eq!(server.get("/v1/executions/tally").ok()["attributes"], json!({"counter": "k"}));
    let started = server.loom(&["ls", "--json", "--flow", "subscriber"]).output();
    let result = server.result(started["executionId"].as_str().unwrap());
    assert_eq!(result["output"], json!({"key": "k", "total": 2}));
}

fn run_cases(server: &Server<'_>) {
    a_handler_replies_and_its_failure_fails_only_its_request(server);
    handlers_run_concurrently_and_until_can_be_a_lock(server);
    a_flow_that_ends_waits_for_its_handlers(server);
    each_handler_that_is_stranded_on_a_promise_fails_alone(server);
    a_successor_gets_what_running_handlers_changed(server);
    a_cancellation_reaches_each_handler_and_condition_once(server);
    until_works_with_timers_and_reports_a_bad_condition(server);
    the_handlers_of_an_abandoned_branch_fail(server);
    a_bad_message_is_refused_or_skipped(server);
    a_failed_handler_leaves_an_entitys_state_as_it_was(server);
    only_the_json_of_the_state_reaches_the_next_request(server);
    cancelling_an_entity_stops_its_handler_and_keeps_its_state(server);
    a_flow_calls_publishes_and_sets_attributes(server);
}

fn a_tools_signal_aborts_when_its_execution_is_cancelled(server: &Server<'_>) {
    let mock = &server.project.mock;
    let cancel_after = |tool: &str, request: &str| {
        let input = json!({"name": tool, "url": mock.url});
        server.post("/v1/executions", json!({"flow": "use", "id": tool, "input": input})).ok();
        mock.await_request(request, 1);
        let execution = Callee { server, id: tool.into(), is_entity: false };
        execution.cancel();
        execution.events("output")
    };
    mock.hold("/file");
    assert!(cancel_after("download", "/file").is_empty());
    assert_eq!(mock.count("/release"), 1);
    assert_eq!(cancel_after("listen", "/listening"), ["AbortError"]);
    assert_eq!(cancel_after("spin", "/spinning"), ["stopped"]);

    let stuck = start(server, "use", "stuck", json!({"name": "stuck", "url": ""}));
    assert_has(stuck.result(), "a promise that nothing can settle");
}

#[test]
fn flows_entities_and_tools_serve_an_application() {
    let project = application();
    let server = project.serve(&[]);
    run_cases(&server);
    a_tools_signal_aborts_when_its_execution_is_cancelled(&server);

    // The host renews the entity's chain on the way.
    let counter = entity(&server, "counter:long");
    (1..=150).for_each(|total| assert_eq!(counter.output("add", 1), total));
    assert_eq!(counter.output("get", ()), 150);
}

#[test]
fn an_application_behaves_the_same_when_evicted_at_every_syscall() {
    let project = application();
    run_cases(&project.serve(&["--evict-always"]));
}

#[test]
fn an_entity_gets_the_fields_that_new_code_adds() {
    let project = Project::bare();
    let write_version = |initial: &str| {
        let handlers = "{ add: (_, state) => (state.n++, state) }";
        let definition = format!("entity('box', {{ initial: {initial}, handlers: {handlers} }})");
        project.write("box.js", format!("import {{ entity }} from 'loom'; export const box = {definition};"));
    };
    write_version("{ n: 0 }");
    project.write("loom.toml", "flows.box.module = 'box.js'");
    let server = project.serve(&[]);
    assert_eq!(entity(&server, "box:b").output("add", ()), json!({"n": 1}));
    write_version("{ n: 100, tags: [] }");
    server.loom(&["deploy"]).exits(0);
    assert_eq!(entity(&server, "box:b").output("add", ()), json!({"n": 2, "tags": []}));
}

#[test]
fn a_mistake_in_a_definition_is_reported_when_it_is_deployed() {
    let project = Project::bare();
    for (definition, why) in [
        ("entity('e', { initial: 0, handlers: {} })", "must be a plain object, such as { value: 0 }"),
        ("entity('e', { initial: {}, handlers: { then() {} } })", "the handler `then` needs another name"),
        ("entity('e', { initial: {}, handlers: { add: {} } })", "the handler `add` must be a function"),
        ("entity('e', { initial: {}, handlers: {}, query: {} })", "not `query`"),
        (
            "flow({ id: 'f', requests: { add: { type: 'number' } } }, () => {})",
            "takes { inputSchema, outputSchema }",
        ),
        ("flow({ id: 'f', topics: ['a'] }, () => {})", "`topics` must be a plain object"),
    ] {
        project.write(
            "bad.js",
            format!("import {{ entity, flow }} from 'loom'; export const it = {definition};"),
        );
        project.loom(&["deploy", "bad.js"]).exits(2).says(why);
    }
}

#[test]
fn the_types_follow_from_handlers_and_schemas() {
    let project = with_packages();
    let files = ["guest-sdk/js/loom.d.ts", "tests/guests/apps-js/app.ts", "tests/guests/apps-js/types.ts"];
    let files = files.map(|file| repository().join(file));
    let extends = repository().join("guest-sdk/js/templates/ts/tsconfig.json");
    project.write("tsconfig.json", json!({"extends": extends, "files": files, "include": []}).to_string());
    project.shell("node_modules/.bin/tsc").exits(0);
}
