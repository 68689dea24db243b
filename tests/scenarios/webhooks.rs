//! Webhooks.

use serde_json::{Value, json};

use crate::support::{assert_has, ops::*, project::Project, repository, server::rest_of, until};

#[test]
fn a_signed_request_is_on_disk_when_it_is_answered_and_counts_once() {
    const BODY: &str = "{\"id\": \"evt-1\",\r\n \"checkout\": \"c-1\"}";
    // This was computed with `openssl dgst -sha256 -hmac dummy-secret`.
    const SIGNATURE: &str = "f6fd230007f641dd0cda69c52f745d926733d39d1841e284537b6550a40e305b";
    let project = Project::bare();
    project.set_secret("PAY_SECRET", "dummy-secret");
    project.loom(&["deploy", repository().join("examples-guests/checkout").to_str().unwrap()]).exits(0);
    let server = project.serve(&[]);
    let hook = |signature: &str, body: &str| {
        server.with_token("").send(
            "POST",
            "/webhooks/payments",
            &[("X-Signature", signature)],
            body.as_bytes(),
        )
    };
    server.loom(&["run", "checkout", "--id", "c-1", "--input", r#"{"patience": "1h"}"#]).exits(3);
    for (signature, body) in [("", BODY), ("not hex", BODY), (SIGNATURE, &BODY.replace("\r", ""))] {
        let reply = hook(signature, body);
        assert!(!reply.text.contains("signature"), "{}", reply.text);
        reply.refused(401, "not accepted");
    }
    hook(SIGNATURE, &"x".repeat((1 << 20) + 1)).refused(413, "over the limit of 1048576");
    project.loom(&["pause", "--flow", "checkout"]).exits(0);
    [(); 2].iter().for_each(|()| drop(hook(SIGNATURE, BODY).ok()));
    let log = server.process.kill().err;
    project.assert_nowhere("dummy-secret", &[&log]);

    let messages: u32 = project.sql("SELECT count(*) FROM message_ids").parse().unwrap();
    project.loom(&["unpause"]).exits(0);
    project.loom(&["recover"]).exits(0);
    assert_eq!((messages, project.loom(&["surface", "c-1"]).output()), (1, json!({"phase": "paid"})));
}

#[test]
fn case_a_signed_body_is_parsed_in_any_charset() {
    const TEXT: &str = r#"{"id": "é", "checkout": "c-1"}"#;
    let project = Project::bare();
    project.set_secret("PAY_SECRET", "dummy-secret");
    project.loom(&["deploy", repository().join("examples-guests/checkout").to_str().unwrap()]).exits(0);
    let server = project.serve(&[]);
    server.loom(&["run", "checkout", "--id", "c-1", "--input", r#"{"patience": "1h"}"#]).exits(3);
    project.loom(&["pause", "--flow", "checkout"]).exits(0);
    let marked = format!("\u{feff}{TEXT}");
    // Each signature is the HMAC-SHA256 of those bytes.
    for (content_type, body, signature) in [
        (
            "application/json",
            marked.as_bytes().to_vec(),
            "4740adfe051aa60155f98c09d6fa34934832b737b55e557c7ec2f72b2105a920",
        ),
        (
            "application/json",
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            "ee1a2ff98958603625254124afc81201838dd45d04f70217d30e472e9f92aacd",
        ),
        (
            "application/json; charset=\"ISO-8859-1\"",
            TEXT.chars().map(|c| c as u8).collect(),
            "bc8cfabef66f3ca968ff2a29d6108c5b659420e1b2dabd69093a7ad3db033fc1",
        ),
    ] {
        let headers = [("Content-Type", content_type), ("X-Signature", signature)];
        server.with_token("").send("POST", "/webhooks/payments", &headers, &body).ok();
    }
    assert_eq!(project.sql("SELECT count(*) FROM message_ids"), "1", "each gave the same id");
}

/// Returns a project with a webhook whose tool outputs the body of the request.
fn trusting(settings: &str) -> Project {
    let project = Project::new();
    let tool = r#"import { Failure, flow, tool } from "loom";
        export const asks = flow("asks", async (ctx) => {
            const ask = () => ctx.gate("g", { correlationKey: "k" });
            return [await ask(), await ask()];
        });
        export const trust = tool("trust", (_, request) => {
            if (request.query === "busy") throw Failure.transient("busy", "");
            return request.query === "mirror" ? { reply: request } : JSON.parse(request.body);
        });"#;
    project.write("hook.ts", tool);
    let entries = "[flows.asks]\nmodule = 'hook.ts'\n[tools.trust]\nmodule = 'hook.ts'\n[tenants.a]";
    project.edit("[flows.echo]", &format!("{entries}\n[webhooks.h]\n{settings}\n[flows.echo]"));
    project
}

#[test]
fn a_webhook_starts_and_answers_within_its_flows_and_tenant() {
    let project = trusting("tool = 'trust'\nflows = ['asks', 'echo']\nkeep-early = '0s'");
    let server = project.serve(&[]);
    let anybody = server.with_token("");
    let hook = |meaning: Value| anybody.post("/webhooks/h", meaning);
    assert_eq!(
        hook(json!({"start": {"flow": "asks", "id": "e"}, "reply": {"ok": true}})).ok(),
        json!({"ok": true})
    );
    for id in ["1", "1", "2", "2", "1"] {
        server.get("/v1/executions/e/result?wait=3m&until=parked").ok();
        hook(json!({"answer": {"correlationKey": "k", "payload": id, "messageId": id}})).ok();
    }
    assert_eq!(server.result("e")["output"], json!(["1", "2"]));
    assert_eq!([&project.show("e")["owner"], &project.show("e")["frames"][0]["by"]], ["webhook:h"; 2]);
    assert_eq!(hook(Value::Null).ok(), json!({}));

    server.run("other", json!([call(receive("t"))]));
    server.loom(&["run", "asks", "--id", "e", "--tenant", "a"]).exits(3);
    hook(json!({"start": {"flow": "script", "id": "x"}})).refused(403, "only for the flows");
    hook(json!({"send": {"to": "other", "topic": "t", "messageId": "1"}}))
        .refused(404, "there is no execution");
    hook(json!({"send": {"to": "a~~e", "topic": "t", "messageId": "1"}})).refused(403, "acts for no tenant");
    hook(json!({"answer": {"correlationKey": "k", "messageId": "3"}})).refused(404, "no open gate");
    hook(json!({"start": {"flow": "echo"}})).refused(503, "not accepted");
    hook(json!({"strat": {}})).refused(503, "not accepted");
    anybody.post("/webhooks/h?busy", json!({})).refused(503, "not accepted");
    let seen = anybody.send("POST", "/webhooks/h?mirror", &[("X-A", "1"), ("X-A", "2")], b"\xff\0").ok();
    assert_eq!([&seen["headers"]["x-a"], &seen["bodyBase64"]], ["1, 2", "/wA="]);
}

#[test]
fn case_a_webhooks_tool_chooses_the_response_and_sees_the_method() {
    let project = trusting("tool = 'trust'\nflows = ['echo']");
    let schema = "{ type = 'object', additionalProperties = false, properties = { query = {}, body = {} } }";
    project.add_tool("strict", &format!("module = 'hook.ts'\nexport = 'trust'\ninput-schema = {schema}"));
    project.edit("[flows.relay]", "[webhooks.strict]\ntool = 'strict'\nflows = ['echo']\n[flows.relay]");
    let server = project.serve(&[]);
    let anybody = server.with_token("");
    let exchange = |method: &str, meaning: Value| {
        let body = meaning.to_string();
        let head = format!("host: loom\r\nconnection: close\r\ncontent-length: {}", body.len());
        rest_of(anybody.send_raw(&format!("{method} /webhooks/h HTTP/1.1\r\n{head}\r\n\r\n{body}")))
    };
    for (method, chosen, status, header, body) in [
        ("POST", json!({"body": "a \"token\""}), 200, "content-type: text/plain", "a \"token\""),
        ("POST", json!({}), 200, "content-length: 0", ""),
        ("POST", json!({"status": 202, "body": [1]}), 202, "content-type: application/json", "[1]"),
        ("GET", json!({"status": 403}), 403, "content-length: 0", ""),
        ("GET", json!({"contentType": "text/html", "body": "<b>"}), 200, "content-type: text/html", "<b>"),
    ] {
        let whole = exchange(method, json!({"response": chosen}));
        assert_has(&whole, &format!("HTTP/1.1 {status} "));
        assert_eq!(whole.split_once("\r\n\r\n").unwrap().1, body);
        for line in
            [header, "content-disposition: attachment", "content-security-policy: sandbox;", "nosniff"]
        {
            assert_has(&whole, line);
        }
    }
    assert_eq!(anybody.get("/webhooks/h?mirror").ok()["method"], "GET");
    assert_eq!(anybody.get("/webhooks/strict?mirror").ok(), json!({"query": "mirror", "body": ""}));

    let start = json!({"flow": "echo", "id": "e"});
    assert_has(exchange("GET", json!({"start": start})), "HTTP/1.1 403 ");
    for wrong in [json!({"status": 302}), json!({"contentType": "a\r\nb"}), json!({"headers": {}})] {
        anybody.post("/webhooks/h", json!({"start": start, "response": wrong})).refused(503, "not accepted");
    }
    assert_eq!(project.ids(""), "");
}

#[test]
fn case_graph_meta_and_slack_get_the_responses_that_they_expect() {
    let project = Project::new();
    project.write("hook.ts", include_str!("../guests/sdk-js/webhooks.ts"));
    project.set_secret("VERIFY_TOKEN", "dummy-token");
    project.add_tool("respond", "module = 'hook.ts'\nplain-secrets = ['VERIFY_TOKEN']");
    project.edit("[flows.relay]", "[webhooks.h]\ntool = 'respond'\nflows = ['echo']\n[flows.relay]");
    let server = project.serve(&[]);
    for (method, query, status, body) in [
        ("POST", "validationToken=Validation%3a+Testing", 200, "Validation: Testing"),
        ("GET", "hub.mode=subscribe&hub.challenge=115&hub.verify_token=dummy-token", 200, "115"),
        ("GET", "hub.mode=subscribe&hub.challenge=115", 403, ""),
        ("POST", "", 200, ""),
    ] {
        let reply = server.with_token("").send(method, &format!("/webhooks/h?{query}"), &[], b"");
        assert_eq!((reply.status, reply.text.as_str()), (status, body), "{method} {query}");
    }
}

#[test]
fn a_webhook_with_effects_or_no_flows_is_refused() {
    for (settings, why) in [
        ("tool = 'writer'\nflows = ['echo']", "no egress or writable folder"),
        ("tool = 'trust'\nflows = []", "`flows` is empty"),
        ("tool = 'trusty'\nflows = ['echo']", "did you mean `trust`"),
    ] {
        trusting(settings).loom(&["deploy"]).exits(2).says(why);
    }
}

#[test]
fn case_a_webhook_that_comes_early_is_kept_for_a_time() {
    let brief = "[webhooks.brief]\ntool = 'trust'\nflows = ['script']\nkeep-early = '1ms'";
    let project = trusting(&format!("tool = 'trust'\nflows = ['asks', 'script']\n{brief}"));
    project.set_variable("LOOM_MASTER_KEY", crate::support::project::MASTER_KEY);
    let answer = |id: &str| json!({"answer": {"correlationKey": "k", "payload": id, "messageId": id}});
    let send = |id: &str| json!({"send": {"to": "late", "topic": "t", "payload": id, "messageId": id}});
    let server = project.serve(&[]);
    for meaning in [answer("paid-by-card"), answer("paid-by-card"), send("kept"), send("kept")] {
        server.with_token("").post("/webhooks/h", meaning).ok();
    }
    server.with_token("").post("/webhooks/brief", send("expired")).ok();
    server.process.await_stderr("found no recipient in time");
    // This one is for the first gate too, and must not answer the second.
    server.with_token("").post("/webhooks/h", answer("clicked-twice")).ok();
    // Another tenant's gate has the same key, and must get nothing.
    server.loom(&["run", "asks", "--id", "e", "--tenant", "a"]).exits(3);
    server.process.kill();
    project.assert_nowhere("paid-by-card", &[]);

    let server = project.serve(&[]);
    server.loom(&["start", "asks", "--id", "e"]).exits(0);
    server
        .loom(&["start", "script", "--id", "late", "--input", &json!([call(receive("t"))]).to_string()])
        .exits(0);
    assert_eq!(server.result("late")["output"], json!(["kept"]));
    until("all is delivered", || project.sql("SELECT count(*) FROM early_mail") == "0");
    server.get("/v1/executions/e/result?wait=3m&until=parked").ok();
    server.with_token("").post("/webhooks/h", answer("second")).ok();
    assert_eq!(server.result("e")["output"], json!(["paid-by-card", "second"]));
    server.with_token("").post("/webhooks/h", answer("late")).refused(409, "too late");
    assert_eq!(project.events_of("a~~e", "EXECUTION_RESUMED").len(), 0);
}
