//! An agent tells its approver, and a notification that fails decides nothing.

use serde_json::{Value, json};

use super::{Holder, PUBLIC_URL, TestServer, answerers, claim, mailed_link};
use crate::support::{
    assert_has,
    mock::Answer,
    model::{calls, says},
    project::Project,
    repository, until,
};

const IBAN: &str = "DE02120300000000202051";
const APPROVE: &str = "approve = { tools = ['pay'], notify = 'mail', for = 'boss' }";

fn project() -> Project {
    let project = Project::with_models(&format!(
        r#"
        [tools.pay]
        url = "MOCK/pay"
        input-schema = {{ type = "object", properties = {{ iban = {{ type = "string", x-sensitive = true }} }} }}
        [tools.mail]
        url = "MOCK/mail"
        links = true
        [tools.page]
        url = "MOCK/page"
        [flows.a]
        tools = ["pay"]
        [flows.a.agent]
        models = ["small"]
        {APPROVE}
        [flows.parent]
        module = "script.wasm"
        export = "script"
        tools = ["small", "pay", "mail", "page"]
        children = ["loom.agent"]
        "#
    ));
    project.set_variable("LOOM_PUBLIC_URL", PUBLIC_URL);
    project
}

fn pay(cents: u32) -> (&'static str, Value) {
    ("pay", json!({"cents": cents, "iban": IBAN}))
}

#[test]
fn an_agent_mails_a_link_for_each_call_and_a_failed_mail_decides_nothing() {
    let project = project();
    let server = project.serve(&[]);
    let prompt = json!({"prompt": "Pay."});
    let next_holder = |count| Holder::of(&server, &mailed_link(&project, "/mail", count)["url"]);

    project.script_model([calls(&[pay(1), pay(2)]), says("Done.")]);
    server.start("a", "e", prompt.clone());
    let first = next_holder(1);
    let notice = project.mock.requests().pop().unwrap().body();
    let view = json!({"tool": "pay", "input": {"cents": 1, "iban": "[masked]"}});
    assert_eq!(notice, json!({"executionId": "e", "for": "boss", "view": view, "link": notice["link"]}));
    assert_has(first.page(), "[masked]");
    assert!(!first.page().to_string().contains(IBAN));
    let approve = first.action("Approve", json!({}));
    first.send(&first.action("Reject", json!({"reason": "too dear"}))).ok();
    let second = next_holder(2);
    first.assert_dead("closed", &approve);
    second.press("Approve");
    assert_eq!(server.result("e")["output"]["text"], "Done.");
    let payments =
        || Vec::from_iter(project.mock.requests().iter().filter(|it| it.name == "/pay").map(|it| it.body()));
    assert_eq!(payments(), [pay(2).1]);
    assert_eq!(answerers(&project, "e"), ["link:boss", "link:boss"]);
    let asked = project.model_requests();
    assert_eq!(asked[0]["tools"].as_array().unwrap().len(), 1);
    assert_has(&asked[1], "too dear");
    project.assert_nowhere("loomtl_", &[&json!(asked).to_string(), &server.process.stderr()]);
    project.line("replay e").exits(0);

    // A refused mail fails the agent, and a retry mails again for the same call.
    project.script_model([calls(&[pay(3)]), says("Done.")]);
    project.mock.answer("/mail", [Answer::Http(422, "", "no such mailbox".into())]);
    server.start("a", "bounced", prompt.clone());
    let failure = server.result("bounced")["error"].take();
    assert_eq!(failure["code"], "agent.notify");
    assert_has(&failure["message"], "no such mailbox");
    let bounced = next_holder(3);
    assert_eq!(bounced.page()["state"], "closed");
    assert_eq!(payments().len(), 1);
    server.loom(&["retry", "bounced"]).exits(3);
    let retried = next_holder(4);
    bounced.assert_dead("closed", &approve);
    // A mail service would drop the new link as a repeat if it came under the old key.
    let keys = project.mock.keys("/mail");
    assert_ne!(keys[2], keys[3]);
    retried.press("Approve");
    assert_eq!(server.result("bounced")["output"]["text"], "Done.");
    assert_eq!(payments()[1], pay(3).1);

    // An operator can answer while the mail service hangs.
    project.script_model([calls(&[pay(4)]), says("Done.")]);
    project.mock.hold("/mail");
    server.start("a", "slow", prompt);
    let late = next_holder(5);
    server
        .post("/v1/executions/slow/resume", json!({"gate": "approval", "payload": {"approved": true}}))
        .ok();
    project.mock.await_request("/pay", 3);
    project.mock.release("/mail");
    assert_eq!(server.result("slow")["output"]["text"], "Done.");
    assert_eq!(late.page()["state"], "closed");

    let spawn = |id: &str, tools: Value, approve: Value| {
        let input =
            json!({"agent": {"models": ["small"], "tools": tools, "approve": approve}, "prompt": "Pay."});
        let child = json!({"child": {"id": "agent", "flow": "loom.agent", "input": input}});
        server.start("parent", id, json!([{"open": child}, "drain"]));
    };
    project.script_model([calls(&[pay(5)]), says("Done."), calls(&[pay(6)])]);
    spawn("spawned", json!(["pay"]), json!({"tools": ["pay"], "notify": "mail", "for": "ann"}));
    let holder = next_holder(6);
    assert_eq!(holder.page()["for"], "ann");
    holder.press("Approve");
    assert_eq!(server.result("spawned")["output"][0]["text"], "Done.");
    // A tool without `links` is told, and gets no link.
    spawn("paged", json!(["pay"]), json!({"tools": ["pay"], "notify": "page"}));
    assert_eq!(mailed_link(&project, "/page", 1), Value::Null);
    spawn("offered", json!(["pay", "mail"]), json!([]));
    assert_has(server.result("offered"), "no model may be offered it");
    spawn("misspelt", json!(["pay"]), json!({"tools": ["pay"], "notify": "male"}));
    assert_has(server.result("misspelt"), "`male` must be granted");
}

#[test]
fn a_timeout_refuses_no_call_whose_approver_was_never_told() {
    let project = project();
    project.edit(APPROVE, &format!("{APPROVE}\napproval-timeout = '1h'"));
    let test_server = TestServer::start(&project);
    let server = &test_server.client;
    let complete = |task: &Value, field: &str, value: Value| {
        server.post("/v1/tasks/complete", json!({"attempt": task["attempt"], field: value})).ok();
    };
    let answer_as_model = |message: Value, stop: &str| {
        let usage = json!({"inputTokens": 1, "outputTokens": 1, "costUsd": 0});
        complete(
            &claim(server, "mocks"),
            "output",
            json!({"message": message, "stop": stop, "usage": usage}),
        );
    };
    let start = |id: &str| {
        server.start("a", id, json!({"prompt": "Pay."}));
        let call = json!({"id": "c", "name": "pay", "input": {"cents": 1}});
        answer_as_model(json!({"role": "assistant", "text": "", "toolCalls": [call]}), "toolCalls");
    };

    start("late");
    complete(&claim(server, "mocks"), "error", json!({"message": "no such mailbox", "kind": "permanent"}));
    assert_eq!(server.result("late")["error"]["code"], "agent.notify");
    test_server.skip("2h");
    server.post("/v1/executions/late/retry", json!({})).ok();
    let mail = claim(server, "mocks");
    assert_eq!(mail["tool"], "mail");
    complete(&mail, "output", Value::Null);
    Holder::of(server, &mail["input"]["link"]["url"]).press("Approve");
    let payment = claim(server, "mocks");
    assert_eq!(payment["tool"], "pay");
    complete(&payment, "output", Value::Null);
    answer_as_model(json!({"role": "assistant", "text": "Done."}), "end");
    assert_eq!(server.result("late")["output"]["text"], "Done.");
    // The retry has offered no mail with the old gate's expired link.
    let log = server.get("/v1/executions/late/events").ok();
    let is_old_mail = |it: &&Value| it["eventType"] == "STEP_ATTEMPTED" && it["metadata"]["id"] == "notify";
    assert_eq!(log["events"].as_array().unwrap().iter().filter(is_old_mail).count(), 1);

    // Each mail is sent only after its gate has timed out.
    start("unsent");
    for gates in 1..=2 {
        let log = || server.get("/v1/executions/unsent/events").text;
        until("the gate opens", || log().matches("GATE_OPENED").count() == gates);
        test_server.skip("61m");
        assert_eq!(log().matches("GATE_OPENED").count(), gates, "a notification is still under way");
        complete(&claim(server, "mocks"), "output", Value::Null);
    }
    let failure = server.result("unsent")["error"].take();
    assert_eq!(failure["code"], "agent.notify");
    assert_has(&failure["message"], "timed out before the notification");
    test_server.stop();
}

#[test]
fn a_manifest_cannot_offer_a_model_a_link() {
    let project = project();
    let manifest = project.read("loom.toml");
    let cases = [
        ("tools = [\"pay\"]", "tools = ['pay', 'mail']", "remove it from `tools`"),
        ("[tools.pay]", "[tools.pay]\nlinks = true", "`pay` has `links`, so no model may be offered it"),
        ("[tools.small]", "[tools.small]\nlinks = true", "takes no `links`"),
        ("notify = 'mail'", "notify = 'mial'", "did you mean `mail`"),
        ("notify = 'mail'", "notifies = 'mail'", "unknown field `notifies`"),
        ("notify = 'mail', ", "", "so it needs `notify`"),
    ];
    for (from, to, why) in cases {
        project.write("loom.toml", manifest.replace(from, to));
        project.line("check").exits(2).says(why);
    }

    let page = std::fs::read_to_string(repository().join("docs/agents.md")).unwrap();
    let shown = page.split("```toml\n").find(|block| block.starts_with("[flows.support]")).unwrap();
    let others =
        "[tools.refund]\nworker = 'q'\n[tools.claude]\nmodel = { provider = 'anthropic', name = 'x' }\n";
    project.write("loom.toml", format!("{}{others}", shown.split("```").next().unwrap()));
    project.line("deploy").exits(0);
}
