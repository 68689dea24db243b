//! Tokens for one execution or entity, and the action `watch`.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    mock::Answer,
    model::{self, calls, says},
    ops::*,
    project::Project,
    server::{Client, Message, rest_of},
    until,
};

impl Client {
    /// Mints a scoped token, and returns a client that uses it.
    #[track_caller]
    pub fn mint(&self, request: Value) -> Client {
        self.with_token(self.post("/v1/scoped-tokens", request).ok()["token"].as_str().unwrap())
    }
}

fn status_of(client: &Client, id: &str) -> u16 {
    client.get(&format!("/v1/executions/{}/result", id.replace('/', "%2F"))).status
}

#[test]
fn a_token_is_never_wider_than_its_maker_and_dies_with_it() {
    let project = Project::new();
    let server = project.serve(&[]);
    let waits = json!([call(gate("mine"))]);
    server
        .run("e", json!([open(child("c", waits.clone())), open(gate("theirs")), call(gate("mine")), DRAIN]));
    server.run("e2", waits);
    let shop = server.token("shop", json!({"actions": ["read", "answer", "send"]}));
    let shop_id = server.get("/v1/tokens").ok()[1]["id"].take();
    let line = "token mint --execution e --allow watch,answer,send --only mine --only note --for user-7";
    let user = server.with_token(server.loom_as(&shop, &Vec::from_iter(line.split(' '))).exits(0).out.trim());
    assert_eq!(["e", "e~0", "e/c", "e2"].map(|id| status_of(&user, id)), [200, 200, 200, 404]);

    for (maker, request, status, error) in [
        (&shop, json!({"execution": "e", "allow": ["cancel"]}), 403, "lacks the action `cancel`"),
        (&shop, json!({"execution": "e", "allow": ["read"]}), 400, "cannot have the action `read`"),
        (&shop, json!({"execution": "e", "allow": []}), 400, "at least one action"),
        (&shop, json!({"execution": "e", "allow": ["watch"], "only": []}), 400, "`only` must have"),
        (&shop, json!({"execution": "e", "allow": ["watch"], "expires": "8d"}), 400, "at most 7d"),
        (&shop, json!({"allow": ["watch"]}), 400, "either `execution` or `entity`"),
        (&shop, json!({"entity": {"flow": "echo", "key": "k"}, "allow": ["watch"]}), 400, "not an entity"),
        (&user, json!({"allow": ["call"]}), 403, "lacks the action `call`"),
        (&user, json!({"allow": ["answer"], "only": ["theirs"]}), 403, "not for"),
        (&user, json!({"allow": ["answer"], "for": "user-8"}), 403, "cannot change `for`"),
    ] {
        maker.post("/v1/scoped-tokens", request).refused(status, error);
    }
    let narrower = user.mint(json!({"execution": "e/c", "allow": ["watch", "answer"], "expires": "7d"}));
    assert_eq!(["e", "e/c"].map(|id| status_of(&narrower, id)), [404, 200]);
    let limits_of = |client: &Client| {
        let caller = client.get("/v1/whoami").ok();
        json!([caller["expiresAt"], caller["only"], caller["identity"]])
    };
    assert_eq!(limits_of(&narrower), limits_of(&user));

    user.post("/v1/executions/e/resume", json!({"gate": "theirs"})).refused(403, "not for");
    user.post("/v1/executions/e/messages", json!({"topic": "paid"})).refused(403, "not for");
    let note = json!({"topic": "note", "messageId": "m"});
    let deliveries = [&user, &user, &shop]
        .map(|it| it.post("/v1/executions/e/messages", note.clone()).ok()["delivery"].take());
    assert_eq!(deliveries, ["accepted", "duplicate", "accepted"], "a user cannot use up a back end's id");
    narrower.post("/v1/executions/e%2Fc/resume", json!({"gate": "mine"})).ok();
    server.result("e%2Fc");
    let answer = project.events_of("e/c", "EXECUTION_RESUMED").remove(0);
    assert_eq!(answer["metadata"]["by"], "shop");
    assert_eq!(
        answer["metadata"]["identity"],
        json!({"token": shop_id, "via": "scoped-token", "for": "user-7"})
    );
    assert_eq!(project.show("e/c")["ownerIdentity"]["token"], server.get("/v1/tokens").ok()[0]["id"]);
    let canceller = server.mint(json!({"execution": "e", "allow": ["cancel"]}));
    canceller.post("/v1/executions/e/cancel", json!({"force": true})).refused(403, "`force`");

    // The frames are the child, the gate `theirs` and the gate `mine`.
    let delivery =
        |client: &Client, frame: u32| client.get(&format!("/v1/executions/e/result?frame={frame}")).status;
    assert_eq!([0, 1, 2, 9].map(|frame| delivery(&user, frame)), [403, 403, 200, 403]);
    assert_eq!(delivery(&user.mint(json!({"allow": ["watch"]})), 2), 403);

    let poll =
        user.send_raw("GET /v1/executions/e/result?wait=3s HTTP/1.1\r\nTOKEN\r\nconnection: close\r\n\r\n");
    let stream = user.stream("/v1/executions/e/stream", &[]);
    server.post("/v1/tokens/shop/revoke", json!({})).ok();
    let successor = server.token("shop", json!({"actions": ["read", "answer", "send"]}));
    assert_ne!(successor.get("/v1/whoami").ok()["identity"]["token"], shop_id);
    assert_eq!([&user, &narrower].map(|client| status_of(client, "e/c")), [401, 401]);
    assert!(stream.into_iter().all(|message| message.kind == "status"), "it closes, with no `end`");
    assert_has(rest_of(poll), "401 Unauthorized");
}

#[test]
fn a_token_follows_its_run_and_reaches_no_other_with_the_same_id() {
    let project = Project::new();
    let server = project.serve(&[]);
    let watch = || server.mint(json!({"execution": "e", "allow": ["watch"]}));
    server.run("e", json!([call(gate("g")), continue_as(json!([]))]));
    let first = watch();
    server.post("/v1/executions/e/resume", json!({"gate": "g"})).ok();
    assert_eq!(first.result("e"), json!({"executionId": "e", "status": "completed", "withheld": true}));

    server
        .post("/v1/executions?wait=3m", json!({"flow": "script", "id": "e", "input": [], "ifEnded": "anew"}))
        .ok();
    let second = watch();
    let ids = ["e", "e~0", "e~1", "e~2"];
    assert_eq!(ids.map(|id| status_of(&first, id)), [404; 4]);
    assert_eq!(ids.map(|id| status_of(&second, id)), [200, 404, 404, 200]);
    let earlier = server.stream("/v1/executions/e~0/stream", &[]).next().unwrap().id;
    assert_eq!(
        second.send("GET", "/v1/executions/e/stream", &[("last-event-id", &earlier)], b"").status,
        404
    );

    server.loom(&["delete", "e"]).exits(0);
    server.run("e", json!([]));
    assert_eq!([&first, &second, &watch()].map(|client| status_of(client, "e")), [404, 404, 200]);
}

#[test]
fn a_token_for_an_entity_calls_only_its_own_handlers() {
    let project = Project::services();
    project.append(&format!(
        "[flows.till]\nmodule = 'till.ts'\ntools = ['bank']\n[tools.bank]\nurl = '{}'",
        project.mock.url
    ));
    project.write(
        "till.ts",
        "import { entity, Failure } from 'loom';
        export const till = entity('till', { initial: {}, handlers: {
            pay: (ctx) => ctx.step('bank', { name: 'pay' }),
            refuse: () => Promise.reject(Failure.permanent('closed', 'we are closed')),
        } });",
    );
    let server = project.serve(&[]);
    let line = "token mint --entity counter k --allow call,watch --only add --only get --only grow";
    let user = server.with_token(project.line(line).exits(0).out.trim());
    let add = json!({"payload": 2, "requestId": "r", "wait": "3m"});
    for _ in 0..2 {
        assert_eq!(
            user.entity("counter/k/add", add.clone()).ok(),
            json!({"requestId": "r", "status": "completed", "output": 2})
        );
    }
    assert_eq!(server.entity("counter/k/add", add.clone()).ok()["output"], 4, "its request ids are its own");
    assert_eq!(user.entity_output("counter/k/get", Value::Null), 4);
    assert_eq!(status_of(&user, "counter:k"), 200);
    user.entity("counter/k2/add", add.clone()).refused(404, "no execution");
    user.entity("vault/k/add", add).refused(404, "no execution");
    user.entity("counter/k/version", json!({})).refused(403, "not for");
    user.post("/v1/executions/counter:k/requests", json!({"name": "slow"})).refused(403, "not for");
    user.entity("counter/k/add", json!({"payload": "x"})).refused(400, "integer");
    let crash = user.entity("counter/k/grow", json!({"payload": -1, "wait": "3m"})).ok();
    assert_eq!(crash["error"]["message"], "the request has failed");

    let customer = server.mint(json!({"entity": {"flow": "till", "key": "k"}, "allow": ["call"]}));
    let error_of = |client: &Client, name: &str| {
        client.entity(&format!("till/k/{name}"), json!({"wait": "3m"})).ok()["error"].to_string()
    };
    assert_has(error_of(&customer, "refuse"), "we are closed");
    project.mock.answer("pay", [(); 2].map(|()| Answer::Http(400, "", "private".into())));
    assert_has(error_of(&server, "pay"), "private");
    let hidden = error_of(&customer, "pay");
    assert!(hidden.contains("the request has failed") && !hidden.contains("private"), "{hidden}");
}

#[test]
fn watch_sees_the_conversation_and_no_tool_or_prompt() {
    let project = Project::with_models(
        "[flows.helper]\nagent = { models = ['small'], instructions = 'private-prompt', summarize-over = '2KiB' }\ntools = ['safe']",
    );
    let server = project.serve(&[]);
    let look = || calls(&[("safe", json!({"name": "private-result".repeat(30)}))]);
    project.script_model([look(), look(), look(), says("private-summary"), says("Tomorrow.")]);
    project.mock.hold(model::PATH);
    server.start("helper", "e", json!({"prompt": "When?"}));
    let user = server.mint(json!({"execution": "e", "allow": ["watch"]}));
    let stream = user.stream("/v1/executions/e/stream", &[]);
    project.mock.release(model::PATH);
    let messages = Vec::from_iter(stream);
    let of_kind =
        |kind: &str| Vec::from_iter(messages.iter().filter(|it| it.kind == kind).map(|it| &it.data));

    let said = json!([{"role": "user", "text": "When?"}, {"role": "assistant", "text": "Tomorrow.", "step": "model#3"}]);
    assert_eq!(Value::from_iter(of_kind("").iter().map(|event| event["payload"].clone())), said);
    assert_eq!(of_kind("progress")[0]["delta"], "Tomorrow.");
    assert_eq!(of_kind("status").last().unwrap()["status"], "completed");
    assert_eq!(of_kind("end").len(), 1);
    let watcher = server.token("watcher", json!({"actions": ["watch"]}));
    for client in [&user, &watcher] {
        let page = client.get("/v1/executions/e/transcript").ok();
        assert_eq!(
            Value::from_iter(page["messages"].as_array().unwrap().iter().map(|it| it["payload"].clone())),
            said
        );
        let seen = format!("{messages:?} {page} {}", client.result("e"));
        assert!(["private", "safe", "small"].iter().all(|secret| !seen.contains(secret)), "{seen}");
    }
    let whole = server.get("/v1/executions/e/transcript").text;
    assert_has(&whole, "private-result");
    assert_has(&whole, "private-summary");
}

#[test]
fn a_stream_carries_the_progress_of_descendants_and_not_of_siblings() {
    let project = Project::with_models("");
    project.edit("\"once\", ", "\"small\", \"once\", ");
    project.script_model([says("right"), says("deep")]);
    let server = project.serve(&[]);
    let speaks = call(step("s", "small", json!({"messages": [{"role": "user", "text": "hi"}]})));
    let left = json!([call(gate("go")), open(child("deep", json!([speaks]))), NEXT, call(gate("end"))]);
    let right = json!([call(gate("go")), speaks]);
    server.run("e", json!([open(child("left", left)), open(child("right", right)), DRAIN]));
    server.await_reason("e%2Fleft", "gate");
    server.await_reason("e%2Fright", "gate");
    let whole = server.stream("/v1/executions/e/stream", &[]);
    let user = server.mint(json!({"execution": "e/left", "allow": ["watch"]}));
    let part = user.stream("/v1/executions/e%2Fleft/stream", &[]);
    let answer = |id: &str, gate: &str| {
        server.post(&format!("/v1/executions/{id}/resume"), json!({"gate": gate})).status
    };
    answer("e%2Fright", "go");
    server.result("e%2Fright");
    answer("e%2Fleft", "go");
    until("the last gate is answered", || answer("e%2Fleft", "end") == 200);

    let progress = |stream: &mut dyn Iterator<Item = Message>| {
        let deltas = stream.filter(|message| message.kind == "progress");
        Value::from_iter(deltas.map(|message| json!([message.data["executionId"], message.data["delta"]])))
    };
    assert_eq!(progress(&mut { whole }), json!([["e/right", "right"], ["e/left/deep", "deep"]]));
    assert_eq!(progress(&mut { part }), json!([["e/left/deep", "deep"]]));
}

#[test]
fn scoped_tokens_cannot_use_up_the_server() {
    let project = Project::new();
    let server = project.serve(&["--max-requests", "8"]);
    server.run("e", json!([call(gate("g"))]));
    let user = |name: &str| server.mint(json!({"execution": "e", "allow": ["watch"], "for": name}));
    let two_streams = |client: &Client| [(); 2].map(|()| client.stream("/v1/executions/e/stream", &[]));
    let ada = user("ada");
    let narrowed = ada.mint(json!({"allow": ["watch"], "expires": "1m"}));
    let adas = two_streams(&ada);
    narrowed.get("/v1/whoami").refused(429, "this scoped token has too many");
    let _bos = two_streams(&user("bo"));
    user("cy").get("/v1/whoami").refused(429, "scoped tokens have too many");
    server.get("/v1/executions/e").ok();
    drop(adas);
    until("the streams have closed", || ada.get("/v1/whoami").status == 200);
}

#[test]
fn a_stream_leaves_out_the_progress_of_a_flow_that_the_token_lacks() {
    let project = Project::with_models(
        "[flows.part]\nmodule = 'script.wasm'\nexport = 'script'\ntools = ['small']\nchildren = ['script']",
    );
    project.edit("\"once\", ", "\"small\", \"once\", ");
    project.edit("#FLOW", "children = ['part']");
    project.script_model([says("hidden"), says("own")]);
    let server = project.serve(&[]);
    let speaks = call(step("s", "small", json!({"messages": [{"role": "user", "text": "hi"}]})));
    let part = json!([call(gate("go")), open(child("deep", json!([speaks]))), NEXT, speaks]);
    server.run("e", json!([open(with(child("part", part), "flow", "part")), NEXT]));
    server.await_reason("e%2Fpart", "gate");
    let narrow = server.token("narrow", json!({"actions": ["read"], "flows": ["part"]}));
    let scoped = narrow.mint(json!({"execution": "e/part", "allow": ["watch"]}));
    let streams =
        [&server.client, &narrow, &scoped].map(|client| client.stream("/v1/executions/e%2Fpart/stream", &[]));
    server.post("/v1/executions/e%2Fpart/resume", json!({"gate": "go"})).ok();
    let heard = streams.map(|stream| {
        Value::from_iter(stream.filter(|it| it.kind == "progress").map(|mut it| it.data["delta"].take()))
    });
    assert_eq!(heard, [json!(["hidden", "own"]), json!(["own"]), json!(["own"])]);
}

#[test]
fn the_uploads_of_a_tenants_users_leave_room_for_its_back_end() {
    let project = Project::new();
    project.append("[tenants.acme]");
    project.set_limits("payload = '200MiB'");
    let server = project.serve(&[]);
    let back_end = server.token("acme", json!({"actions": ["start", "send"], "tenant": "acme"}));
    back_end.run("e", json!([call(gate("g"))]));
    let user = back_end.mint(json!({"execution": "e", "allow": ["send"]}));
    // A party's share of the memory for bodies is 128 MiB.
    let mut upload = user
        .send_raw("POST /v1/executions/e/messages HTTP/1.1\r\nTOKEN\r\ncontent-length: 200000000\r\n\r\n");
    upload.write_all(&vec![b' '; 160 << 20]).unwrap();
    let send = |client: &Client| {
        client.post("/v1/executions/e/messages", json!({"topic": "t", "payload": "x".repeat(70_000)}))
    };
    assert_ne!(send(&user).status, 200);
    send(&back_end).ok();
}
