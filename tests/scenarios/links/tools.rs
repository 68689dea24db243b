//! Tools get links, and nothing that Loom stores or logs holds one.

use serde_json::{Value, json};

use super::{Holder, PUBLIC_URL, TestServer, answerers, approval, claim, mailed_link};
use crate::support::{
    assert_has,
    languages::{Language, probe},
    mock::Answer,
    ops::*,
    project::Project,
    repository, until,
};

/// A project with the `url` tool `mail` and the worker's tool `job`, which both have `links`.
fn project() -> Project {
    let project = Project::new();
    let retry = "idempotent = true\nretry = { backoff = '1ms' }";
    project.add_tool("mail", &format!("url = '{}/mail'\nlinks = true\n{retry}", project.mock.url));
    project.add_tool("job", &format!("worker = 'q'\nlinks = true\n{retry}"));
    project
}

fn guest(file: &str) -> String {
    repository().join("tests/guests/links").join(file).display().to_string()
}

/// Opens the gate `g`, gives `tool` a link to it, and waits for the answer.
fn mail_with(tool: &str, mut input: Value) -> Value {
    input["link"] = json!({"gate": "g", "for": "ann"});
    json!([open(approval()), call(step("mail", tool, input)), DRAIN])
}

#[test]
fn every_kind_of_tool_gets_a_link_that_is_stored_and_logged_nowhere() {
    let project = project();
    let origin = &project.mock.url;
    let network = format!("egress = ['{origin}']\nprivate-networks = ['127.0.0.1/32']");
    project.add_tool("careless", &format!("module = {:?}\nlinks = true\n{network}", guest("mailed.ts")));
    let server = project.serve(&["--public-url", PUBLIC_URL]);
    let masked = format!("{PUBLIC_URL}/links/[masked]");
    let mut tokens = Vec::new();
    let mut approve = |id: &str, link: &Value| {
        server.await_reason(id, "gate");
        let holder = Holder::of(&server, &link["url"]);
        assert_eq!(holder.page()["expiresAt"], link["expiresAt"]);
        holder.press("Approve");
        let mut output = server.result(id)["output"].take();
        assert_eq!(output[1], json!({"approved": true}));
        assert_eq!(answerers(&project, id), ["link:ann"]);
        tokens.push(holder.token().to_owned());
        output[0].take()
    };

    // This server quotes each request, first in an error and then in its answer.
    project.mock.answer("/mail", [Answer::Echo(503), Answer::Echo(200)]);
    server.start("script", "url", mail_with("mail", json!({"cents": 9_007_199_254_740_993_u64})));
    assert_has(approve("url", &mailed_link(&project, "/mail", 2)), &masked);
    let attempts = project.mock.requests();
    assert_eq!(attempts[0].body(), attempts[1].body());
    assert_eq!(attempts[0].body()["cents"], 9_007_199_254_740_993_u64);

    server.start("script", "component", mail_with("careless", json!({"to": origin, "fails": false})));
    assert_eq!(
        approve("component", &mailed_link(&project, "careless", 1))["text"],
        format!("Open {masked}.")
    );
    assert_eq!(project.domain_events("component"), [format!("mail.sent {}", json!({"url": masked}))]);
    server.process.await_stderr(&format!("sent {masked}"));
    server.start("script", "failing", mail_with("careless", json!({"to": origin, "fails": true})));
    assert_has(approve("failing", &mailed_link(&project, "careless", 2)), &format!("nobody got {masked}"));

    server.start("script", "worker", mail_with("job", json!({})));
    let first = claim(&server, "q");
    let link = &first["input"]["link"];
    server.post("/v1/tasks/heartbeat", json!({"attempt": first["attempt"], "progress": link["url"]})).ok();
    let error = json!({"message": link["url"], "data": link, "kind": "transient"});
    server.post("/v1/tasks/complete", json!({"attempt": first["attempt"], "error": error})).ok();
    let second = claim(&server, "q");
    assert_eq!(second["input"], first["input"]);
    assert_eq!(second["progress"], masked);
    server.post("/v1/tasks/complete", json!({"attempt": second["attempt"], "output": link})).ok();
    assert_eq!(approve("worker", link)["url"], masked);

    let logs =
        ["url", "component", "failing", "worker"].map(|id| json!(project.events(id)).to_string()).concat();
    let stderr = server.process.stderr();
    for token in &tokens {
        project.assert_nowhere(&token[20..60], &[&logs, &stderr]);
    }
    project.assert_nowhere("loomtl_", &[&logs, &stderr, &server.get("/metrics").text]);
}

#[test]
fn a_step_gets_no_link_that_could_be_the_wrong_one() {
    let project = project();
    project.run("blocked", &mail_with("mail", json!({}))).exits(3).says("--public-url");
    // A server's own address may be of no use to a recipient.
    let server = project.serve(&[]);
    assert_has(server.run("served", mail_with("job", json!({}))), "--public-url");
    server.process.kill();
    assert_eq!(project.mock.count("/mail"), 0);
    project.set_variable("LOOM_PUBLIC_URL", PUBLIC_URL);
    project.line("retry blocked").exits(3);
    assert_has(&mailed_link(&project, "/mail", 1)["url"], PUBLIC_URL);

    let mail = |link: Value| call(step("mail", "mail", json!({"link": link})));
    let script = json!([
        mail(json!({"gate": "g"})),
        open(approval()),
        mail(json!({"gate": "g", "expire": "1d"})),
        mail(json!("g")),
        mail(json!({"gate": "g#0", "for": ""})),
        open(gate("g")),
        mail(json!({"gate": "g"})),
        mail(json!({"gate": "g#0", "url": "https://forged.example"})),
        mail(Value::Null),
    ]);
    let seen = project.run("refused", &script).output();
    let reasons =
        ["has not opened the gate `g`", "no other field", "must be an object", "`for` must", "several gates"];
    for (index, why) in reasons.into_iter().enumerate() {
        assert_eq!(seen[index]["code"], "loom.invalid");
        assert_has(&seen[index]["message"], why);
    }
    let requests = project.mock.requests();
    assert_eq!(requests.len(), 3);
    assert_has(&requests[1].body()["link"]["url"], PUBLIC_URL);
    assert_eq!(requests[2].body(), json!({"link": null}));
}

#[test]
fn a_step_that_starts_before_its_gate_gets_no_working_link_to_an_earlier_one() {
    let project = project();
    let server = project.serve(&["--public-url", PUBLIC_URL]);
    let mail = |gate: &str, to: &str| step("mail", "mail", json!({"link": {"gate": gate, "for": to}}));

    // Ann's gate has had its mail, so only an id gets a second link to it.
    let script = [open(approval()), call(mail("g", "ann")), call(mail("g", "bob")), call(mail("g#0", "ann"))];
    let seen = server.run("second", json!(script))["output"].take();
    assert_eq!(seen[1]["code"], "loom.invalid");
    assert_has(&seen[1]["message"], "give the id `g#0`");
    assert_eq!(project.mock.count("/mail"), 2);

    // Bob's gate opens before the attempt at his mail.
    server.loom(&["pause", "--tool", "mail"]).exits(0);
    server.run("early", json!([open(approval()), open(mail("g", "bob")), open(approval()), NEXT]));
    server.loom(&["unpause"]).exits(0);
    assert_has(server.result("early"), "has opened after this step started");
    assert_eq!(project.mock.count("/mail"), 2);

    // Bob's gate opens after his mail has gone.
    server.run("late", json!([open(approval()), call(mail("g", "bob")), call(approval())]));
    assert_eq!(Holder::of(&server, &mailed_link(&project, "/mail", 3)["url"]).page()["state"], "closed");

    // Gates with different names cannot be confused.
    let script = [open(approval()), open(gate("h")), call(mail("g", "ann")), call(mail("h", "bob"))];
    server.run("both", json!(script));
    assert_eq!(project.mock.count("/mail"), 5);
}

#[test]
fn a_view_that_cannot_answer_blocks_a_links_step_until_it_is_repaired() {
    let project = project();
    let server = project.serve(&["--public-url", PUBLIC_URL]);
    server.run("mailed", mail_with("mail", json!({})));
    let holder = Holder::of(&server, &mailed_link(&project, "/mail", 1)["url"]);

    let manifest = project.read("loom.toml");
    project.append("[views.mute]\nflows = ['script']\ngate = 'g'\nlayout = { type = 'text', text = 'Wait' }");
    project.line("deploy").exits(0);
    let page = holder.client.get(&holder.path);
    assert_eq!(page.status, 503);
    assert_has(&page.text, "<h1>Try again later</h1>");
    assert_has(server.run("blocked", mail_with("mail", json!({}))), "has no button or form");
    server.await_reason("blocked", "blocked");

    project.write("loom.toml", manifest);
    project.line("deploy").exits(0);
    holder.press("Approve");
    server.loom(&["retry", "blocked"]).exits(3);
    Holder::of(&server, &mailed_link(&project, "/mail", 2)["url"]).press("Reject");
    assert_eq!(server.result("blocked")["output"][1], json!({"approved": false}));
}

#[test]
fn every_sdk_opens_a_gate_mails_its_link_and_gets_the_answer() {
    let project = Project::bare();
    let modules = [
        ("rust", probe(Language::Rust).to_owned()),
        ("python", probe(Language::Python).to_owned()),
        ("typescript", guest("mailed.ts")),
        ("c", guest("mailed.c")),
    ];
    project.write("loom.toml", format!("[tools.mail]\nurl = '{}/mail'\nlinks = true", project.mock.url));
    for (name, module) in &modules {
        project.append(&format!("[flows.{name}]\nmodule = {module:?}\nexport = 'mailed'\ntools = ['mail']"));
    }
    let server = project.serve(&["--public-url", PUBLIC_URL]);
    for (earlier, (name, _)) in modules.iter().enumerate() {
        server.start(name, name, json!(1200));
        let holder = Holder::of(&server, &mailed_link(&project, "/mail", earlier + 1)["url"]);
        assert_has(holder.page(), "1200");
        holder.press("Approve");
        assert_eq!(server.result(name)["output"], true, "{name}");
    }
}

#[test]
fn tests_need_no_public_url() {
    let project = project();
    project.add_tool("pure", "module = 'script.wasm'\nexport = 'echo'\nlinks = true");
    let scenario = json!({
        "flow": "script",
        "input": mail_with("pure", json!({})),
        "then": [{"resume": "g", "payload": {"approved": true}}],
        "expect": {"output": [
            {"link": {"gate": "g", "for": "ann", "url": "https://loom.invalid/links/[masked]", "expiresAt": 1_894_060_800_000_u64}},
            {"approved": true},
        ]},
    });
    project.write("scenario.json", scenario.to_string());
    project.line("test scenario.json").exits(0);

    let test_server = TestServer::start(&project);
    let server = &test_server.client;

    // No worker comes until the step's first link would have expired.
    server.start("script", "e", mail_with("mail", json!({})));
    until("the task is offered", || server.get("/v1/executions/e/events").text.contains("STEP_ATTEMPTED"));
    test_server.skip("8d");
    let task = claim(server, "mocks");
    let url = &task["input"]["link"]["url"];
    assert_has(url, &format!("{}/links/", server.url));
    server.post("/v1/tasks/complete", json!({"attempt": task["attempt"]})).ok();
    let holder = Holder::of(server, url);
    let approve = holder.action("Approve", json!({}));
    test_server.skip("8d");
    holder.assert_dead("expired", &approve);
    Holder::new(server, "e").press("Reject");
    assert_eq!(server.result("e")["output"], json!([null, {"approved": false}]));
    test_server.stop();
}
