//! Finding executions by attributes, id prefixes and dates.

use serde_json::{Value, json};

use crate::support::project::Project;

#[test]
fn attributes_come_from_the_input_the_start_and_the_flow_and_filters_combine() {
    let project = Project::services();
    let server = project.serve(&[]);
    let start = |id: &str, input: Value, more: Value| {
        server.post("/v1/executions", json!({"flow": "tagged", "id": id, "input": input, "attributes": more}))
    };
    let find = |attributes: Value| server.ids(&[("attributes", &attributes.to_string())]);
    start("a-1", json!({"customer": {"id": 7}, "plan": "pro", "again": true}), json!({"region": "eu"})).ok();
    start("a-2", json!({"customer": {"id": "7"}, "plan": "free"}), json!({})).ok();
    start("b-1", json!({"plan": "pro"}), json!({"region": "eu"})).ok();
    start("bad", json!({"plan": {}}), json!({})).refused(400, "at `plan` in the input");
    start("bad", json!({}), json!({"a b": 1})).refused(400, "cannot name an attribute");
    assert_eq!(find(json!({"customer": 7})), "a-2 a-1");
    assert_eq!(find(json!({"plan": "pro", "customer": "7"})), "a-1");
    assert_eq!(
        server.ids(&[("attributes", r#"{"region":"eu"}"#), ("idPrefix", "b-"), ("flow", "tagged")]),
        "b-1"
    );
    assert_eq!(server.ids(&[("idPrefix", "a-"), ("since", "2020-01-01T00:00:00Z")]), "a-2 a-1");
    assert_eq!(server.ids(&[("idPrefix", "a-"), ("until", "2020-01-01T00:00:00Z")]), "");
    for query in ["attributes=%7B%7D", "attributes=%7B%22plan%22:null%7D", "idPrefix="] {
        assert_eq!(server.get(&format!("/v1/executions?{query}")).status, 400, "{query}");
    }

    let changes = json!({"plan": null, "stage": "paid"});
    server.post("/v1/executions/a-1/messages", json!({"topic": "set", "payload": changes})).ok();
    server.await_reason("a-1~1", "message");
    assert_eq!(project.show("a-1")["attributes"], json!({"customer": "7", "region": "eu", "stage": "paid"}));
    assert_eq!(find(json!({"plan": "pro"})), "b-1");
    assert_eq!(find(json!({"stage": "paid"})), "a-1~1 a-1");
    project.line("fork b-1 --id copy");
    assert_eq!(find(json!({"plan": "pro"})), "copy b-1");
}

#[test]
fn a_subjects_attributes_are_keyed_hashes_that_its_erasure_deletes() {
    let project = Project::services();
    let server = project.serve(&[]);
    let input = json!({"customer": {"id": "needle"}});
    server
        .post("/v1/executions", json!({"flow": "tagged", "id": "sealed", "input": input, "subject": "ann"}))
        .ok();
    project.assert_nowhere("needle", &[]);
    server.start("tagged", "plain", input);
    assert_eq!(project.sql("SELECT count(DISTINCT term) FROM attributes"), "2");
    let filter = [("attributes", r#"{"customer":"needle"}"#)];
    assert_eq!(server.ids(&filter), "plain sealed");
    server.loom(&["subject", "erase", "ann", "--force"]).exits(0);
    assert_eq!(server.ids(&filter), "plain");
    assert_eq!(project.sql("SELECT count(*) FROM attributes"), "1");
}
