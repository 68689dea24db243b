//! Approval links: what one can answer, what its page offers, and how tools and agents get one.

mod agents;
mod lifetime;
mod pages;
mod tools;

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};

use crate::support::{
    ops::{gate, with},
    project::Project,
    server::{Client, Reply},
};

const PUBLIC_URL: &str = "https://loom.example.com/behind/a-proxy";

/// Somebody who has a link, and no token.
struct Holder {
    client: Client,
    path: String,
}

impl Holder {
    /// Holds `url`, as if a proxy passed its requests to `server`.
    fn of(server: &Client, url: &Value) -> Self {
        let url = url.as_str().unwrap();
        Self { client: server.with_token(""), path: url[url.find("/links/").unwrap()..].into() }
    }

    /// Holds a new link to the gate `g` of the execution `id`.
    #[track_caller]
    fn new(server: &Client, id: &str) -> Self {
        Self::of(server, &make_link(server, id, json!({"gate": "g"})).ok()["url"])
    }

    fn token(&self) -> &str {
        self.path.trim_start_matches("/links/")
    }

    /// The data in the link's page.
    fn page(&self) -> Value {
        let html = self.client.get(&self.path).text;
        let (_, rest) = html.split_once(r#"<script id="data""#).unwrap();
        let (_, rest) = rest.split_once('>').unwrap();
        serde_json::from_str(rest.split_once("</script").unwrap().0).unwrap()
    }

    /// What the page would send for the button or the form with this label.
    #[track_caller]
    fn action(&self, label: &str, values: Value) -> Value {
        let frame = &self.page()["frame"];
        let all = components(&frame["root"]);
        let control =
            all.iter().find(|it| (it["type"] == "button" && it["label"] == label) || it["submit"] == label);
        let id = &control.unwrap_or_else(|| panic!("no {label} in {frame}"))["id"];
        json!({"component": id, "sequence": frame["sequence"], "digest": frame["digest"], "values": values, "actionId": "a"})
    }

    fn send(&self, action: &Value) -> Reply {
        let headers = [("content-type", "application/json")];
        self.client.send("POST", &self.path, &headers, action.to_string().as_bytes())
    }

    #[track_caller]
    fn press(&self, label: &str) {
        assert_eq!(self.send(&self.action(label, json!({}))).ok(), json!({"status": "accepted"}));
    }

    /// Asserts that the page has this state and none of the gate's data, and that `action` is refused.
    #[track_caller]
    fn assert_dead(&self, state: &str, action: &Value) {
        let page = self.page();
        assert_eq!(page, json!({"state": state, "message": page["message"]}));
        let is_invalid = state == "invalid";
        assert_eq!(self.client.get(&self.path).status, if is_invalid { 404 } else { 410 });
        self.send(action).refused(if is_invalid { 404 } else { 409 }, page["message"].as_str().unwrap());
    }
}

/// A `loom test-server`, whose clock a test can move.
struct TestServer {
    client: Client,
    child: Child,
}

impl TestServer {
    fn start(project: &Project) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_loom"));
        command.arg("test-server").current_dir(project.path(""));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let address: Value = serde_json::from_str(&line).unwrap();
        let text = |field: &str| address[field].as_str().unwrap().to_owned();
        Self { client: Client { url: text("url"), token: text("token") }, child }
    }

    fn skip(&self, time: &str) {
        self.client.post("/v1/test/clock", json!({"advance": time})).ok();
    }

    fn stop(mut self) {
        // Waiting closes the server's standard input, which ends it.
        assert!(self.child.wait().unwrap().success());
    }
}

fn claim(server: &Client, queue: &str) -> Value {
    server.post("/v1/tasks/claim", json!({"queue": queue, "wait": "3m"})).ok()
}

/// `root` and every component in it, in order.
fn components(root: &Value) -> Vec<&Value> {
    let children = root["children"].as_array().into_iter().flatten();
    [root].into_iter().chain(children.flat_map(components)).collect()
}

fn make_link(server: &Client, id: &str, request: Value) -> Reply {
    server.post(&format!("/v1/executions/{id}/links"), request)
}

/// The gate `g`, which asks for `{approved}`.
fn approval() -> Value {
    let schema =
        json!({"type": "object", "properties": {"approved": {"type": "boolean"}}, "required": ["approved"]});
    with(with(gate("g"), "schema", schema), "view", json!({"cents": 1200}))
}

/// The `by` of each answer in the log of `id`.
fn answerers(project: &Project, id: &str) -> Vec<Value> {
    project.events_of(id, "EXECUTION_RESUMED").iter().map(|event| event["metadata"]["by"].clone()).collect()
}

/// The field `link` of the latest request named `name` that the mock has got, once it has got `count` of them.
fn mailed_link(project: &Project, name: &str, count: usize) -> Value {
    project.mock.await_request(name, count);
    project.mock.requests().iter().rfind(|request| request.name == name).unwrap().body()["link"].take()
}
