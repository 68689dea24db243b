//! What a link's page shows and offers.

use serde_json::{Value, json};

use super::{Holder, approval, components, make_link};
use crate::support::{assert_has, ops::*, project::Project, server::rest_of};

const VIEWS: &str = r#"
[views.payment]
flows = ["script"]
gate = "pay"
[views.payment.layout]
type = "column"
children = [
  { type = "text", text = { path = "payee" } },
  { type = "button", label = "Pay", gate = "pay", payload = { lines = { path = "lines" } } },
  { type = "button", label = "Other", gate = "g" },
]

[views.mute]
flows = ["script"]
gate = "mute"
layout = { type = "text", text = "Wait" }
"#;

fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn texts(page: &Value) -> Vec<&str> {
    components(&page["frame"]["root"]).iter().filter_map(|it| it["text"].as_str()).collect()
}

#[test]
fn a_page_shows_the_gates_view_and_builds_its_answer() {
    let project = Project::new();
    project.append(VIEWS);
    let server = project.serve(&[]);
    let boolean = json!({"type": "boolean"});
    let with_reason =
        object(json!({"approved": boolean, "reason": {"type": ["string", "null"]}}), &["approved"]);
    let cents = json!({"type": "integer", "minimum": 1, "default": 5});
    let with_cents =
        object(json!({"approved": boolean, "cents": cents, "tags": {"type": "array"}}), &["approved"]);
    let nullable = json!({"anyOf": [{"type": "string"}, {"type": "null"}]});
    let properties =
        json!({"rejected": boolean, "note": nullable, "v": {"const": 2}, "plan": {"$ref": "#/$defs/plan"}});
    let mut other = object(properties, &["rejected", "note", "v", "plan"]);
    other["$defs"] = json!({"plan": {"oneOf": [{"const": "free"}, {"const": "pro"}]}});

    // Each case has the schema, the label to press, the values to enter, and the answer.
    let cases = json!([
        [null, "Confirm", {}, null],
        [{"title": "AnyValue"}, "Confirm", {}, null],
        [{"type": "object"}, "Confirm", {}, {}],
        [boolean, "No", {}, false],
        [{"enum": ["ship", 7]}, "7", {}, 7],
        [{"type": "integer"}, "Send", {"answer": "9007199254740993"}, 9_007_199_254_740_993_u64],
        [with_reason, "Approve", {}, {"approved": true}],
        [with_reason, "Reject", {"reason": "too dear"}, {"approved": false, "reason": "too dear"}],
        [with_cents, "Send", {"approved": "Approve"}, {"approved": true, "cents": 5}],
        [with_cents, "Send", {"approved": "Reject", "cents": ""}, {"approved": false}],
        [other, "Send", {"rejected": "No", "note": "", "plan": "pro"}, {"rejected": false, "note": null, "v": 2, "plan": "pro"}],
    ]);
    for (index, case) in cases.as_array().unwrap().iter().enumerate() {
        let id = format!("case-{index}");
        server.run(&id, json!([call(with(gate("g"), "schema", case[0].clone()))]));
        let holder = Holder::new(&server, &id);
        holder.send(&holder.action(case[1].as_str().unwrap(), case[2].clone())).ok();
        assert_eq!(server.result(&id)["output"], json!([case[3]]), "{case}");
    }

    // A bad field leaves the gate open.
    server.run("bad", json!([call(with(gate("g"), "schema", with_cents))]));
    let holder = Holder::new(&server, "bad");
    let send = |values| holder.send(&holder.action("Send", values));
    send(json!({})).refused(400, "`approved` is required");
    send(json!({"approved": "Approve", "cents": "x"})).refused(400, "`cents` must be a number");
    send(json!({"approved": "Approve", "cents": "0"})).refused(400, "does not fit its schema");
    send(json!({"approved": "Approve", "tags": "[]"})).refused(400, "no field `tags`");
    assert_eq!(holder.page()["state"], "open");

    let needs_list = object(json!({"lines": {"type": "array"}}), &["lines"]);
    let unanswerable = [
        (with(gate("g"), "schema", needs_list.clone()), "needs `lines`"),
        (with(gate("g"), "schema", json!({"type": "array"})), "declare a view"),
        (with(gate("g"), "view", "x".repeat(300_000)), "is larger than"),
        (gate("mute"), "has no button or form"),
    ];
    for (index, (gate, why)) in unanswerable.into_iter().enumerate() {
        let id = format!("refused-{index}");
        server.run(&id, json!([call(gate.clone())]));
        make_link(&server, &id, json!({"gate": gate["gate"]["on"]})).refused(400, why);
    }

    // Markup and the template's own placeholders stay data.
    let markup = "</script><!--<script>{{nonce}}{{data}}";
    let view =
        json!({"payeeIBAN": markup, "order": {"total_cents": 9_007_199_254_740_993_u64, "items": ["a"]}});
    server.run("markup", json!([call(with(approval(), "view", view))]));
    let holder =
        Holder::of(&server, &make_link(&server, "markup", json!({"gate": "g", "for": markup})).ok()["url"]);
    let page = holder.page();
    let shown =
        ["G", "Payee IBAN", markup, "Order › Total cents", "9007199254740993", "Order › Items › 1", "a"];
    assert_eq!(texts(&page), shown);
    assert_eq!(page["for"], markup);
    let response = rest_of(server.send_raw(&format!("GET {} HTTP/1.0\r\n\r\n", holder.path)));
    let nonce = response.split("script-src 'nonce-").nth(1).unwrap().split('\'').next().unwrap();
    assert_has(&response, &format!(r#"<script type="module" nonce="{nonce}">"#));
    for header in [
        "default-src 'none'",
        "frame-ancestors 'none'",
        "referrer-policy: no-referrer",
        "noindex",
        "no-store",
    ] {
        assert_has(response.split("\r\n\r\n").next().unwrap(), header);
    }

    // Keys that are data, or that would share a label, are shown as they are. No value is shown as nothing.
    let long = "/".repeat(200);
    let view = json!({"a": {"ann_lee@x.com": null, &long: ""}, "b": {"payTo": "null", "pay_to": 2}});
    server.run("keys", json!([call(with(approval(), "view", view))]));
    let page = Holder::new(&server, "keys").page();
    let shown = texts(&page);
    let entries = [
        [r#"A › "ann_lee@x.com""#, "null"],
        [&format!(r#"A › "{long}""#), r#""""#],
        [r#"B › "payTo""#, r#""null""#],
        [r#"B › "pay_to""#, "2"],
    ];
    for entry in entries {
        assert!(shown.windows(2).any(|pair| pair == entry), "{entry:?} in {shown:?}");
    }

    // A view with too many values to label is shown as JSON, and none is left out.
    let many = Vec::from_iter(0..100);
    server.run("many", json!([call(with(approval(), "view", json!({"ids": many})))]));
    assert_eq!(texts(&Holder::new(&server, "many").page()), ["G", "Ids", &json!(many).to_string()]);

    // A declared view shows only what it binds, and its link answers no other gate.
    let view = json!({"payee": "ACME", "lines": [1, 2], "margin": "confidential"});
    server.run(
        "declared",
        json!([open(gate("g")), call(with(with(gate("pay"), "view", view), "schema", needs_list))]),
    );
    let holder = Holder::of(&server, &make_link(&server, "declared", json!({"gate": "pay"})).ok()["url"]);
    assert_eq!(texts(&holder.page()), ["ACME"]);
    assert!(!holder.client.get(&holder.path).text.contains("confidential"));
    holder.send(&holder.action("Other", json!({}))).refused(400, "only answer its own gate");
    let stale = holder.action("Pay", json!({}));
    project.edit("payload = { lines = { path = \"lines\" } }", "payload = { lines = [9] }");
    project.line("deploy").exits(0);
    holder.send(&stale).refused(409, "The page has changed");
    holder.press("Pay");
    assert_eq!(server.result("declared")["output"], json!([{"lines": [9]}]));
}
