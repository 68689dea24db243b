//! `loom.memory`.

use serde_json::{Value, json};

use crate::support::{ops::*, project::Project};

fn project() -> Project {
    let project = Project::new();
    project.edit(r#""loom.budget"]"#, r#""loom.budget", "loom.memory"]"#);
    project.edit("[flows.echo]", "[tenants.t]\n[flows.echo]");
    project
}

fn op(op: &str, scope: &str, more: Value) -> Value {
    let mut input = json!({"op": op, "scope": scope});
    more.as_object().into_iter().flatten().for_each(|(key, value)| input[key] = value.clone());
    call(step("m", "loom.memory", input))
}

fn append(scope: &str, content: impl Into<Value>) -> Value {
    op("append", scope, json!({"content": content.into()}))
}

fn search(scope: &str, query: &str) -> Value {
    op("search", scope, json!({"query": query}))
}

/// The contents of the notes that the last operation gave.
fn found(project: &Project, options: &str, ops: Value) -> Value {
    let input = ops.to_string();
    let args =
        Vec::from_iter(["run", "script", "--input", &input].into_iter().chain(options.split_whitespace()));
    let last = project.loom(&args).output().as_array_mut().unwrap().pop().unwrap();
    last.as_array()
        .map_or(last["code"].clone(), |notes| notes.iter().map(|note| note["content"].clone()).collect())
}

#[test]
fn notes_are_recalled_in_order_and_found_by_their_rarest_words() {
    let project = project();
    let cafe = "The CAFÉ opens at nine";
    let order = json!({"item": "the blue\nlamp", "n": 18446744073709551615u64});
    let notes =
        [json!(cafe), order.clone(), json!("the lamp is broken"), json!("東京に行く"), json!("the end")];
    let appends = notes.iter().map(|note| append("s", note.clone()));
    project.run("e", &appends.chain([append("other", "the lamp")]).collect()).exits(0);
    for (asked, expected) in [
        (op("recall", "s", Value::Null), json!(notes)),
        (op("recall", "s", json!({"limit": 2})), json!(notes[3..])),
        (search("s", "cafe\u{301}?"), json!([cafe])),
        (search("s", "The blue lamp"), json!([order, notes[2], notes[4], cafe])),
        (op("search", "s", json!({"query": "lamp", "limit": 1})), json!([notes[2]])),
        (search("s", "東京"), json!([notes[3]])),
        (search("s", "\" OR * -- %_"), json!([])),
        (search("none", "lamp"), json!([])),
        (op("search", "s", Value::Null), json!("loom.invalid")),
        (op("recall", "s", json!({"limit": 101})), json!("loom.limit")),
        (append("s", "x".repeat(70_000)), json!("loom.limit")),
    ] {
        assert_eq!(found(&project, "", json!([asked])), expected, "{asked:.200}");
    }
    assert_eq!(found(&project, "--tenant t", json!([search("s", "lamp")])), json!([]));
    let cleared = json!([op("clear", "s", Value::Null), append("s", "new"), search("s", "lamp new")]);
    assert_eq!(found(&project, "", cleared), json!(["new"]));
    assert_eq!(found(&project, "", json!([search("other", "lamp")])), json!(["the lamp"]));
}

#[test]
fn processes_that_append_at_once_lose_and_double_nothing() {
    let project = project();
    project.line("deploy").exits(0);
    let writer = |no: u32| {
        project.spawn_run(&format!("e{no}"), &(0..20).map(|at| append("s", no * 20 + at)).collect())
    };
    Vec::from_iter((0..3).map(writer)).into_iter().for_each(|process| drop(process.wait().exits(0)));
    let mut all: Vec<u32> =
        serde_json::from_value(found(&project, "", json!([op("recall", "s", json!({"limit": 100}))])))
            .unwrap();
    all.sort();
    assert_eq!(all, Vec::from_iter(0..60));
}

#[test]
fn a_subjects_notes_are_sealed_handed_over_and_erased() {
    let project = project();
    let secret = "allergictopenicillin";
    for subject in ["ada", "bob"] {
        found(
            &project,
            &format!("--subject {subject}"),
            json!([append("privatescope", format!("{subject} is {secret}"))]),
        );
    }
    let seen_by = |options: &str| found(&project, options, json!([search("privatescope", secret)]));
    assert_eq!([seen_by("--subject ada"), seen_by("")], [json!([format!("ada is {secret}")]), json!([])]);
    assert_eq!(
        project.sql("SELECT count(DISTINCT term) FROM note_terms"),
        "6",
        "no two subjects share a word's hash"
    );
    let exported = project
        .line("subject export ada")
        .lines()
        .into_iter()
        .find(|line| !line["memory"].is_null())
        .unwrap();
    assert_eq!(exported["memory"][0]["scope"], "privatescope");
    let stored = project.sql("SELECT min(scope || text) || max(scope || text) FROM notes");
    assert!(!stored.contains(secret) && !stored.contains("privatescope"));

    project.line("subject erase ada").exits(0);
    assert_eq!(
        project.sql("SELECT (SELECT count(*) FROM notes) * 10 + (SELECT count(*) FROM note_terms)"),
        "13"
    );
    assert_eq!(
        [seen_by("--subject ada"), seen_by("--subject bob")],
        [json!([]), json!([format!("bob is {secret}")])]
    );
}
