//! The commands for applications: `call`, `publish`, `schedule`, `task`, `client` and `test-server`, the
//! filters by attribute, and scenario files that make requests.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    thread,
};

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    project::{Process, Project},
    server::Client,
    until,
};

const FLOWS: &str = r#"
import { Failure, entity, flow, tool } from "loom";

export const counter = entity("counter", {
  initial: { n: 0 },
  handlers: {
    add: { inputSchema: { type: "number" }, run: (_, state, by) => (state.n += by) },
    refuse(_, __, text) { throw Failure.permanent("no", text); },
  },
  queries: { get: (state) => state.n },
});

export const desk = flow({ id: "desk", requests: { add: {}, total: {} } }, async (ctx) => {
  let total = 0;
  let isClosed = false;
  ctx.handle("add", (by) => { ctx.setAttributes({ total: (total += by) }); return total; });
  ctx.handle("total", async () => { await ctx.until(() => isClosed); return total; });
  await ctx.receive("close");
  isClosed = true;
  await ctx.sleep(1);
  return total;
});
export const office = flow("office", (ctx) => ctx.child(desk, null, { id: "front" }));

export const tally = flow("tally", async (ctx, key) => {
  const total = await ctx.entity(counter, key).add(2);
  await ctx.publish("tallied", total);
  return [total, await ctx.entity(counter, key).get()];
});

export const double = tool("double", (_, n) => 2 * n);
export const notify = flow("notify", async (ctx, n) => {
  if (n < 0) throw Failure.permanent("negative", "it is negative");
  return ctx.step(double, n);
});

export const film = flow("film", (ctx, input) => ctx.step("render", input));
export const stock = flow("stock", (ctx) => ctx.step("loom.sql", { connection: "shop", statements: [{ name: "count" }] }));
export const daily = flow("daily", async (ctx, days) => {
  const sent = [];
  for (let day = 0; day < days; day++) {
    await ctx.sleep("1d");
    sent.push(await ctx.step("mail", day));
  }
  return sent;
});
"#;

const MANIFEST: &str = r#"
[flows.counter]
module = "flows.js"
[flows.desk]
module = "flows.js"
[flows.office]
module = "flows.js"
[flows.tally]
module = "flows.js"
tools = ["loom.call", "loom.publish"]
[flows.notify]
module = "flows.js"
tools = ["double"]
on = ["tallied"]
[flows.film]
module = "flows.js"
tools = ["render"]
[flows.daily]
module = "flows.js"
tools = ["mail"]

[flows.stock]
module = "flows.js"
sql = ["shop"]

[tools."loom.sql".connections.shop]
secret = "SHOP_DATABASE"
statements = { count = "SELECT 1" }
[tools.double]
module = "flows.js"
[tools.render]
worker = "media"
retry = { backoff = "1ms" }
[tools.mail]
url = "MOCK"
"#;

const HOUR: u64 = 3_600_000;
const DAY: u64 = 24 * HOUR;

fn project() -> Project {
    let project = Project::bare();
    project.write("flows.js", FLOWS);
    project.write("loom.toml", MANIFEST.replace("MOCK", &project.mock.url));
    project
}

fn deployed() -> Project {
    let project = project();
    project.line("deploy").exits(0);
    project
}

/// Makes the request `t` of a desk that has had one request, and returns once its handler waits for the close.
fn call_total(project: &Project, id: &str) -> Process {
    let process = project.spawn(&["call", id, "total", "--request-id", "t", "--wait", "5m"]);
    until("the handler has begun", || project.events_of(id, "HANDLER_STARTED").len() == 2);
    process
}

#[test]
fn call_reaches_executions_children_and_entities() {
    let project = deployed();
    project
        .line("run office --id o")
        .exits(3)
        .says("it handles `add`, `total`")
        .says("loom call o/front NAME");
    assert_eq!(project.line("call o/front add --payload 2 --request-id r").output(), 2);
    assert_eq!(project.line("call o/front add --payload 2 --request-id r").output(), 2);
    let waiting = call_total(&project, "o/front");
    project.line("call o/front total --wait 100ms --request-id t").exits(3).says("--request-id t");
    project.line("call o/front subtract").exits(2).says("subtract");
    let shown = project.line("show o/front").exits(0).out;
    for part in ["attribute  total=2", "handler", "reply", r#""name":"add""#] {
        assert_has(&shown, part);
    }
    project.line("send o/front close").exits(0);
    assert_eq!(waiting.wait().output(), 2);
    assert_eq!(project.line("call o/front total --request-id t").output(), 2);
    project.line("call o/front add --payload 1").exits(2);

    assert_eq!(project.line("call counter/a/b add --payload 5").output(), 5);
    assert_eq!(project.line("call counter/a/b get --json").output()["output"], 5);
    assert_eq!(project.line("call counter/a get").output(), 0);
    assert_eq!(project.line("call counter/c add --payload 1").output(), 1);
    // `loom show` suggests this form.
    assert_eq!(project.line("call counter:c add --payload 1").output(), 2);
    project.line("call counter/a add --payload true").exits(2);
    project.line("call counter/a get --execution").exits(2).says("there is no execution");
    project.line("call countr/a get").exits(2).says("does not begin with a deployed entity");
    let failed = project.line(r#"call counter/a refuse --payload "\u001b[2J""#).exits(1);
    assert!(!failed.says(r"no: \u001b[2J").err.contains('\u{1b}'));

    let server = project.serve(&[]);
    let token = server.loom(&["token", "create", "app", "--allow", "call"]).exits(0).out;
    let caller = server.with_token(token.trim());
    assert_eq!(server.loom_as(&caller, &["call", "counter/a/b", "add", "--payload", "1"]).output(), 6);
    assert_eq!(
        server.loom(&["start", "desk", "--id", "d", "--request", "add", "--payload", "3"]).output(),
        3
    );
    assert_eq!(server.loom_as(&caller, &["call", "d", "add", "--payload", "1"]).output(), 4);
}

#[test]
fn a_start_carries_attributes_and_first_mail_and_filters_find_it() {
    let project = project();
    assert_eq!(project.line("run desk --id a-1 --message close --attribute team=x").output(), 0);
    project.line("run desk --id a-2 --request add --payload 4 --attribute team=x").exits(3).says("reply: 4");
    let third = "start desk --id b-1 --request add --payload 4 --attribute team=y=z";
    assert_eq!(project.line(third).says("started: b-1").output(), 4);
    project.line("start desk --payload 4").exits(2);
    project.line("start desk --attribute team").exits(2).says("NAME=VALUE");

    assert_eq!(project.ids("--attribute team=x"), "a-1 a-2");
    assert_eq!(project.ids("--attribute team=y=z --attribute total=4"), "b-1");
    assert_eq!(project.ids("--id-prefix a-"), "a-1 a-2");
    let second_start = project.show("a-2")["startedAt"].clone();
    assert_eq!(project.ids(&format!("--since {second_start}")), "a-2 b-1");
    assert_eq!(project.ids(&format!("--until {second_start}")), "a-1");

    project.line("cancel --attribute team=x --attribute team=w").exits(2).says("twice");
    project.loom(&["cancel", "--id-prefix", ""]).exits(2);
    assert_eq!(project.line("cancel --attribute team=x").exits(0).out, "a-2\n");
    assert_eq!(project.ids("--status suspended"), "b-1");
}

#[test]
fn publish_and_schedule_run_what_they_start() {
    let project = deployed();
    let published = project.line("publish tallied --payload 4 --id e").exits(0).says("completed");
    assert_eq!(project.show(published.out.trim())["output"], 8);
    assert_eq!(
        project.line("publish tallied --payload 4 --id e").exits(0).says("duplicate").out,
        published.out
    );
    project.line("publish tallied --payload -1").exits(1).says("it is negative");
    project.line("publish talied").exits(0).says("no deployed flow has `talied`");

    let set =
        |cron| project.loom(&["schedule", "set", "s", "--flow", "notify", "--input", "1", "--cron", cron]);
    set("often").exits(2);
    assert_has(set("0 9 * * *").exits(0).says("loom serve").out, "T09:00:00Z");
    assert_has(project.line("schedule pause s").exits(0).out, "paused");
    let run = project.line("schedule run s --id once").exits(0).out;
    assert_eq!(project.show(run.trim())["output"], 2);
    assert_eq!(project.line("schedule run s --id once").exits(0).out, run);
    let filled = project.line("schedule backfill s --from 2020-01-01T00:00Z --to 2020-01-04T00:00Z").exits(0);
    assert_eq!(filled.out.lines().count(), 3);
    assert_eq!(filled.err.matches("completed").count(), 3);
    project.line("schedule resume s").exits(0);
    assert_eq!(project.line("schedule ls --json").output()["paused"], false);
    project.line("schedule rm s").exits(0);
    project.line("schedule ls").exits(0).says("no schedules");
    project.line("schedule rm s").exits(2).says("there is no schedule");
}

#[test]
fn a_shell_can_be_a_worker() {
    let project = project();
    assert_has(project.line("check").exits(0).out, "the queue `media` run outside the sandbox");
    project.line("run film --id f --input 7").exits(3).says("loom queues");
    project.line("task claim medja").exits(2).says("did you mean `media`");

    let first = project.line("task claim media --keep-for 7d").output();
    let handle = first["attempt"].as_str().unwrap();
    assert_eq!(first["input"], 7);
    project.line("task claim media --wait 1ms").exits(3);
    assert_has(project.line(&format!("task heartbeat {handle} --progress 50")).exits(0).out, "kept until");
    project.line(&format!("task complete {handle}")).exits(2);
    project.line(&format!("task complete {handle} --output 1 --kind transient")).exits(2);
    project.line(&format!("task complete {handle} --fail busy --kind transient")).exits(0);

    let server = project.serve(&[]);
    let token = server.loom(&["token", "create", "w", "--allow", "work", "--queue", "media"]).exits(0).out;
    assert_has(server.loom(&["token", "ls"]).out, "work (media)");
    let worker = server.with_token(token.trim());
    let second = server.loom_as(&worker, &["task", "claim", "media"]).output();
    assert_eq!(second["progress"], 50);
    server.loom_as(&worker, &["task", "heartbeat", handle]).exits(2).says("that attempt is over");
    let handle = second["attempt"].as_str().unwrap();
    server.loom_as(&worker, &["task", "complete", handle, "--output", "8"]).exits(0);
    assert_eq!(server.result("f")["output"], 8);
    server.post("/v1/test/clock", json!({})).refused(404, "no such route");
}

#[test]
fn client_describes_a_manifest_or_a_deployment() {
    let project = project();
    let typescript = project.line("client --lang ts").exits(0).out;
    assert_has(&typescript, "counter");
    project.line("client --lang python --out app/client.py").exits(0);
    assert_has(project.read("app/client.py"), "loom_client");
    project.line("client --lang ts --deployed").exits(2).says("nothing is deployed");
    assert!(!project.path(".loom/loom.db").exists());

    project.line("deploy").exits(0);
    assert_eq!(project.line("client --lang ts --deployed").exits(0).out, typescript);
}

/// Plays each scenario in one run of `loom test`, and returns the problems of each.
fn play(project: &Project, scenarios: &[Value]) -> Vec<String> {
    let files = Vec::from_iter((0..scenarios.len()).map(|index| format!("{index}.json")));
    for (file, scenario) in files.iter().zip(scenarios) {
        project.write(file, scenario.to_string());
    }
    let ran = project.line(&format!("test --json {}", files.join(" ")));
    assert_eq!(ran.lines().len(), scenarios.len(), "{}", ran.err);
    let problems = |line: &Value| serde_json::from_value::<Vec<String>>(line["problems"].clone()).unwrap();
    ran.lines().iter().map(|line| problems(line).join("\n")).collect()
}

#[test]
fn scenarios_make_requests_publish_events_and_mock_workers_and_calls() {
    let project = project();
    let desk = |total: u32, attribute: u32| {
        let then = json!([
            {"call": "total", "reply": {"output": total}},
            {"call": "add", "payload": 2, "id": "r", "reply": {"output": 2}},
            {"call": "add", "payload": 2, "id": "r", "reply": {"output": 2}},
            {"skip": "3d"},
            {"send": "close"},
        ]);
        json!({"flow": "desk", "then": then, "expect": {"output": 2, "attributes": {"total": attribute}}})
    };
    let add = |payload: Value, reply: Value| json!({"call": "add", "entity": "counter", "key": "k", "payload": payload, "reply": reply});
    let get = |n: u32| json!({"call": "get", "entity": "counter", "key": "k", "reply": {"output": n}});
    let refuse =
        json!({"call": "refuse", "entity": "counter", "key": "k", "payload": "", "reply": {"error": "no"}});
    let publish = |starts: Value| json!({"then": [{"publish": "tallied", "payload": 3, "starts": starts}]});
    let passing = [
        desk(2, 2),
        json!({"then": [add(json!(1), json!({"output": 1})), add(json!("x"), json!({"refused": true})), refuse, get(1)]}),
        publish(json!({"notify": {"output": 6}})),
        json!({"flow": "film", "mocks": {"render": [{"output": 1, "takes": "2s"}]}, "expect": {"output": 1}}),
        json!({"flow": "tally", "input": "k", "then": [get(2)], "expect": {"output": [2, 2]}}),
        json!({"flow": "tally", "input": "k", "then": [get(0)], "expect": {"output": [7, 9]},
               "mocks": {"loom.call": [{"output": 7}, {"output": 9}]}}),
    ];
    let failing = [
        (desk(3, 2), "item 1 of `then`: reply\nexpected: 3\nactual:   2"),
        (desk(2, 3), "attributes"),
        (json!({"then": [add(json!(1), json!({"refused": true}))]}), "expected: a refusal"),
        (json!({"then": [add(json!("x"), Value::Null)]}), "item 1 of `then`"),
        (publish(json!({"notify": {"output": 7}})), "in `notify`, output"),
        (publish(json!({})), "actual:   notify"),
        (json!({"flow": "film", "expect": {}}), "needs a mock for `render`"),
        (
            json!({"flow": "desk", "then": [{"call": "total", "reply": {"output": 0}}], "expect": {"status": "suspended"}}),
            "actual:   no reply",
        ),
    ];
    let all = Vec::from_iter(passing.iter().chain(failing.iter().map(|(scenario, _)| scenario)).cloned());
    let mut problems = play(&project, &all);
    for (found, (_, expected)) in problems.split_off(passing.len()).iter().zip(failing) {
        assert_has(found, expected);
    }
    assert_eq!(problems, vec![""; passing.len()]);

    for (scenario, complaint) in [
        (json!({"then": [{"skip": "1s"}]}), "needs a `flow`"),
        (json!({"then": [{"call": "add"}]}), "there is none"),
        (json!({"then": [{"call": "add", "entity": "counter"}]}), "both `entity` and `key`"),
        (json!({"then": [add(json!(1), json!({}))]}), "exactly one of `output`"),
    ] {
        project.write("bad.json", scenario.to_string());
        project.line("test bad.json").exits(2).says(complaint);
    }
}

#[test]
fn requests_calls_and_tasks_are_recorded_and_play_again() {
    let project = deployed();
    project.line("start desk --id d --attribute team=x --request add --payload 2").exits(0);
    let waiting = call_total(&project, "d");
    project.line("send d close").exits(0);
    waiting.wait().exits(0);
    project.line("call counter/k add --payload 5").exits(0);
    project.line(r#"call counter/k refuse --payload "why""#).exits(1);
    assert_eq!(project.line(r#"run tally --id t --input "k""#).output(), json!([7, 7]));
    project.line("run film --id f").exits(3);
    let task = project.line("task claim media").output();
    project.loom(&["task", "complete", task["attempt"].as_str().unwrap(), "--output", "3"]).exits(0);

    let record = |id| serde_json::from_str::<Value>(&project.loom(&["record", id]).exits(0).out).unwrap();
    let recordings = ["d", "counter:k", "t", "f"].map(record);
    let [desk, counter, _, film] = &recordings;
    assert_eq!(desk["then"][1]["reply"], json!({"output": 2}));
    assert_eq!(desk["expect"]["attributes"], json!({"team": "x", "total": "2"}));
    assert_eq!(counter["then"][1]["reply"], json!({"error": "no"}));
    assert_eq!(film["expect"]["output"], 3);
    assert_eq!(play(&project, &recordings), [""; 4]);
}

/// A running `loom test-server`. Dropping this value closes its standard input.
struct TestServer {
    child: Child,
    client: Client,
}

impl TestServer {
    fn start(project: &Project, options: &[&str]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_loom"));
        command.arg("test-server").args(options).current_dir(project.path(""));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let address: Value = serde_json::from_str(&line).unwrap();
        let text = |field: &str| address[field].as_str().unwrap().to_owned();
        Self { child, client: Client { url: text("url"), token: text("token") } }
    }

    fn start_flow(&self, flow: &str, id: &str, input: u32) {
        self.client.post("/v1/executions", json!({"flow": flow, "id": id, "input": input})).ok();
    }

    fn clock(&self, request: Value) -> Value {
        self.client.post("/v1/test/clock", request).ok()
    }

    fn claim(&self, queue: &str) -> Value {
        self.client.post("/v1/tasks/claim", json!({"queue": queue, "wait": "1m"})).ok()
    }

    fn complete(&self, task: &Value) {
        self.client
            .post("/v1/tasks/complete", json!({"attempt": task["attempt"], "output": task["input"]}))
            .ok();
    }
}

#[test]
fn the_test_server_mocks_effects_and_skips_time() {
    const START: u64 = 1_893_456_000_000;
    let project = project();
    project.line("test-server --mock duble").exits(2).says("did you mean `double`");
    project.line("test-server --mock loom.call").exits(2).says("cannot be mocked");
    project.append("[schedules.noon]\nflow = 'desk'\ncron = '0 12 * * *'\noverlap = 'allow'\n");
    let model = format!("{{ provider = 'openai', name = 'small', url = '{}/v1' }}", project.mock.url);
    project.append(&format!("[tools.small]\nmodel = {model}\n[flows.helper]\nagent.models = ['small']\n"));
    let mut server =
        TestServer::start(&project, &["--mock", "double", "--start-time", "2030-01-01T00:00:00Z"]);
    let client = &server.client;
    let hours = |clock: Value| (clock["now"].as_u64().unwrap() - START) / HOUR;
    assert_eq!(hours(server.clock(json!({}))), 0);
    client.with_token("").post("/v1/test/clock", json!({})).refused(401, "token");
    client.post("/v1/test/clock", json!({"advance": "1d", "next": true})).refused(400, "not both");
    client.post("/v1/deployment/rollback", json!({})).refused(409, "only the code that it started with");

    // A skip waits for the mocks that fall due on its way, and starts every occurrence of a schedule.
    server.start_flow("daily", "a", 3);
    thread::scope(|scope| {
        scope.spawn(|| (0..3).for_each(|_| server.complete(&server.claim("mocks"))));
        assert_eq!(hours(server.clock(json!({"advance": "3d"}))), 72);
    });
    assert_eq!(client.result("a")["output"], json!([0, 1, 2]));
    let runs = client.get("/v1/executions?flow=desk").ok()["executions"].take();
    let days = runs.as_array().unwrap().iter().map(|run| (run["startedAt"].as_u64().unwrap() - START) / DAY);
    assert_eq!(Vec::from_iter(days), [2, 1, 0]);
    client.post("/v1/schedules/noon/pause", json!({})).ok();

    // `next` goes to one timer, and stays while a task is offered or claimed.
    let next = || server.clock(json!({"next": true}));
    assert_eq!(next()["moved"], false);
    server.start_flow("daily", "b", 1);
    assert_eq!(hours(next()), 96);
    server.start_flow("daily", "c", 1);
    assert_eq!(next()["moved"], false);
    let task = server.claim("mocks");
    assert_eq!(next()["moved"], false);
    server.complete(&task);
    assert_eq!(hours(next()), 120);
    server.complete(&server.claim("mocks"));

    // A real worker keeps its queue, and keeps its claim through a skip.
    server.start_flow("film", "f", 5);
    let task = server.claim("media");
    server.clock(json!({"advance": "30d"}));
    server.start_flow("notify", "n", 4);
    server.complete(&server.claim("mocks"));
    assert_eq!(client.result("n")["output"], 4);
    server.complete(&task);
    assert_eq!(client.result("f")["output"], 5);

    server.start_flow("stock", "s", 0);
    assert_eq!(server.claim("mocks")["tool"], "loom.sql");

    // An agent's model is mocked too, and a subject needs no keys from the environment.
    client
        .post("/v1/executions", json!({"flow": "helper", "input": {"prompt": "hello"}, "subject": "ada"}))
        .ok();
    assert_eq!(server.claim("mocks")["tool"], "small");

    drop(server.child.stdin.take());
    until("the server exits", || server.child.try_wait().unwrap().is_some());
    assert!(server.child.wait().unwrap().success());
    assert!(project.mock.accepts() == 0 && !project.path(".loom/loom.db").exists());
}
