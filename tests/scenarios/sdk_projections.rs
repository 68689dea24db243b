//! Projections in Rust, TypeScript and Python give the same rows. Each language's probe has the same two.

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    languages::{Language, probe},
    ops::echo,
    project::Project,
    server::Server,
    until,
};

const LANGUAGES: [(&str, Language); 3] =
    [("rust", Language::Rust), ("ts", Language::JavaScript), ("python", Language::Python)];

/// Deploys each probe's projections over the flow `script`, as `revenue-LANGUAGE` and `trail-LANGUAGE`.
fn project_with_projections() -> Project {
    let project = Project::new();
    let mut manifest = project.read("loom.toml");
    for (name, language) in LANGUAGES {
        for (export, index) in [("revenue", "['cents', 'plan']"), ("trail", "['leaks']")] {
            let module = probe(language);
            manifest += &format!("\n[projections.{export}-{name}]\nmodule = {module:?}\n");
            manifest += &format!("export = '{export}'\nflows = ['script']\nindex = {index}\n");
        }
    }
    project.write("loom.toml", manifest);
    project
}

fn emit(event_type: &str, payload: Value) -> Value {
    json!({"emit": [event_type, {"json": payload}]})
}

fn paid(cents: u64, plan: &str) -> Value {
    emit("PAID", json!({"cents": cents, "plan": plan, "unread": true}))
}

/// Returns an object that maps each execution's id to its state.
fn states(server: &Server, projection: &str) -> Value {
    let page = server.post(&format!("/v1/projections/{projection}/query"), json!({})).ok();
    let rows = page["rows"].as_array().unwrap().iter();
    rows.map(|row| (row["executionId"].as_str().unwrap(), row["state"].clone())).collect()
}

/// The state that `trail` must have, according to the log.
fn expected_trail(server: &Server, id: &str) -> Value {
    let log = server.get(&format!("/v1/executions/{id}/events")).ok();
    let mut entries = Vec::new();
    for event in log["events"].as_array().unwrap() {
        if event["eventType"] == "NOTED" || event["eventType"] == "STEP_COMPLETED" {
            let fields = ["eventType", "payload", "sequence", "timestamp", "executionId", "workflowId"];
            let mut entry = Vec::from(fields.map(|field| &event[field]));
            entry.push(&event["metadata"]["id"]);
            entries.push(entry);
        }
    }
    json!({"events": entries, "leaks": 0})
}

#[test]
fn three_languages_give_the_same_rows() {
    let project = project_with_projections();
    let server = project.serve(&[]);
    let awkward =
        json!({"big": u64::MAX, "low": i64::MIN, "half": 0.5, "text": "é😀\u{0}\"", "__proto__": [{}]});

    server.run("a", json!([paid(700, "free"), emit("NOTED", awkward), echo(7), paid(50, "pro")]));
    server.run("b", json!([paid(9, "pro"), emit("CHARGED_BACK", json!(null)), emit("NOTED", json!(null))]));

    let revenue = json!({
        "a": {"payments": 2, "cents": 750, "plan": "pro"},
        "b": {"payments": 1, "cents": 0, "plan": "pro"},
    });
    let trails = json!({"a": expected_trail(&server, "a"), "b": expected_trail(&server, "b")});
    assert_eq!(trails["a"]["events"].as_array().unwrap().len(), 2);
    for (name, _) in LANGUAGES {
        assert_eq!(states(&server, &format!("revenue-{name}")), revenue, "{name}");
        let trail = format!("trail-{name}");
        assert_eq!(states(&server, &trail), trails, "{name}");
        // A rebuild folds both executions, and all the events of each, in one call.
        server.post(&format!("/v1/projections/{trail}/rebuild"), json!({})).ok();
        await_status(&server, &trail, "live");
        assert_eq!(states(&server, &trail), trails, "{name}");
    }

    assert_eq!(server.run("c", json!([emit("PAID", json!(null))]))["status"], "completed");
    let causes =
        ["the payload of `PAID` is not valid", "projections.ts:", "the payload of `PAID` is not valid"];
    for ((name, _), cause) in LANGUAGES.into_iter().zip(causes) {
        assert_has(&await_status(&server, &format!("revenue-{name}"), "set-aside")["error"], cause);
        let trail = await_status(&server, &format!("trail-{name}"), "live");
        assert_eq!(trail["version"], "1");
    }
}

/// Returns the projection's entry in the list, once it has `status`.
fn await_status(server: &Server, name: &str, status: &str) -> Value {
    let mut entry = Value::Null;
    until(&format!("{name} is {status}"), || {
        let list = server.get("/v1/projections").ok();
        entry = list["projections"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().clone();
        entry["status"] == status
    });
    entry
}

#[test]
fn a_mistake_in_a_typescript_projection_is_named() {
    let project = Project::bare();
    let on = "on: { A: (state) => state }";
    let mistakes = [
        (format!("projection('p', {{ {on} }})"), "takes an id and a definition"),
        ("projection('p', { initial: {}, on: {} })".into(), "has no handler"),
        (format!("projection('p', {{ version: 2, initial: {{}}, {on} }})"), "must be text"),
        (
            format!("projection('main', {{ initial: {{}}, {on} }})"),
            "a projection and a flow have the id `main`",
        ),
        (fold("(state) => { count: state.count + 1 }"), "returned nothing"),
        (fold("(state) => state.count++"), "returned a value that is not an object"),
        (fold("async (state) => state"), "cannot be async"),
        (fold("() => ({ count: new Set() })"), "JSON cannot hold this Set"),
    ];
    for (definition, why) in mistakes {
        let imports = "import { flow, projection } from 'loom';";
        let main = "export const main = flow('main', () => 1);";
        project.write("bad.js", format!("{imports} export const it = {definition}; {main}"));
        project.loom(&["deploy", "bad.js"]).exits(2).says(why);
    }
}

/// An expression that runs `handler` on one event.
fn fold(handler: &str) -> String {
    format!("projection('p', {{ initial: {{ count: 0 }}, on: {{ A: {handler} }} }}).fold([{{ type: 'A' }}])")
}
