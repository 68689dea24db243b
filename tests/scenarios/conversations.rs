//! Agents that are conversations, over the API and in `loom chat`.

use serde_json::json;

use crate::support::{
    assert_has,
    mock::Answer,
    model::{PATH, calls, events, says},
    project::Project,
};

fn project() -> Project {
    let agent = "agent = { models = ['small'], conversation = true, approve = ['once'] }";
    Project::with_models(&format!("[flows.c]\ntools = ['once', 'loom.memory']\n{agent}"))
}

#[test]
fn a_conversation_rolls_over_and_its_history_is_read_in_pages() {
    let project = project();
    let server = project.serve(&[]);
    server.post("/v1/executions", json!({"flow": "c", "id": "e"})).ok();
    let mut expected = Vec::new();
    for no in 0..18 {
        let (payload, lines) = match no {
            3 => (json!(7), vec!["error invalid_message".to_owned()]),
            4 => {
                project.script_model([Answer::Http(401, "", "who?".into())]);
                (json!("q4"), vec!["user q4".into(), "error http.401".into()])
            }
            _ => {
                project.script_model([says(&format!("a{no}"))]);
                (json!({"prompt": format!("q{no}")}), vec![format!("user q{no}"), format!("assistant a{no}")])
            }
        };
        server.post("/v1/executions/e/messages", json!({"topic": "chat", "payload": payload})).ok();
        expected.extend(lines);
    }
    let mut lines = Vec::new();
    let mut cursor = "0:0".to_owned();
    while lines.len() < expected.len() {
        let page = server.get(&format!("/v1/executions/e/transcript?wait=1m&cursor={cursor}")).ok();
        for said in page["messages"].as_array().unwrap().iter().map(|it| &it["payload"]) {
            lines.push(format!(
                "{} {}",
                said["role"].as_str().unwrap(),
                said["text"].as_str().unwrap().split(':').next().unwrap()
            ));
        }
        cursor = page["cursor"].as_str().unwrap().into();
    }
    assert_eq!(lines, expected);
    assert_eq!(project.show("e")["executionId"], "e~2");
    let last = project.model_requests().pop().unwrap()["messages"].take();
    assert_eq!(
        (last.as_array().unwrap().len(), &last[1]["content"], &last[31]["content"]),
        (32, &json!("q0"), &json!("q17"))
    );

    project.line("compact e~0").exits(0);
    assert_eq!(server.get("/v1/executions/e/transcript").ok()["messages"][0]["payload"]["text"], "q0");
    server.get("/v1/executions/e/transcript?cursor=x").refused(400, "cursor");
    server.run("plain", json!([]));
    assert_eq!(server.get("/v1/executions/plain/transcript").ok(), json!({"messages": [], "more": false}));
}

#[test]
fn chat_streams_asks_for_approval_and_goes_on_later() {
    for is_remote in [false, true] {
        let project = project();
        let server = is_remote.then(|| project.serve(&[]));
        if let Some(server) = &server {
            project.set_variable("LOOM_SERVER", &server.url);
            project.set_variable("LOOM_TOKEN", &server.token);
        }
        let pay = || calls(&[("once", json!({"name": "rent"}))]);
        project.script_model([says("Hi \u{1b}[2J\nthere."), pay(), pay(), says("Paid.")]);
        let ran =
            project.shell(r"printf '\357\273\277hello\r\n\npay\nnot yet\ny\n' | loom chat c --id e").exits(0);
        assert_eq!(ran.out, "Hi \\u001b[2J\nthere.\nPaid.\n");
        ran.says(r#"approve: {"tool":"once","input":{"name":"rent"}}"#)
            .says("not yet")
            .says("once: \"rent\"");
        assert_eq!(
            (project.mock.count("rent"), &project.model_requests()[0]["messages"][1]["content"]),
            (1, &json!("hello"))
        );

        // The text is shown while the model is still streaming.
        let start = events(&[json!({"choices": [{"delta": {"content": "Let me think"}}]})]);
        let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: 9999\r\n\r\n";
        project.script_model([Answer::Raw(vec![format!("{head}{start}")])]);
        let chat =
            project.spawn_program("sh", &["-c", "echo more > said; exec loom chat c --id e < said >&2"]);
        chat.await_stderr("Let me think");
        chat.kill().says("you: hello").says("Paid.");
        assert_eq!(project.mock.count(PATH), 5);
    }
    let project = project();
    project.line("chat script").exits(2).says("`script` is no conversation");
    assert_eq!(project.ids(""), "");
}

#[test]
fn an_agents_memory_is_its_own_unless_the_manifest_shares_it() {
    let project = project();
    let recall = |id: &str| {
        let append = json!({"op": "append", "content": format!("tea for {id}")});
        let search = json!({"op": "search", "query": "tea", "scope": "e1"});
        project.script_model([
            calls(&[("loom_memory", append)]),
            calls(&[("loom_memory", search)]),
            says("Noted."),
        ]);
        project.shell(&format!("echo note | loom chat c --id {id}")).exits(0);
        project.transcript(id)[4].matches("tea for").count()
    };
    assert_eq!(["e1", "e2"].map(recall), [1, 1]);
    assert!(
        project.model_requests()[0]["tools"][1]["function"]["parameters"]["properties"]["scope"].is_null()
    );
    assert_has(&project.transcript("e2")[4], "tea for e2");
    project.shell("loom cancel e1; loom delete e1").exits(0);
    assert_eq!(recall("e1"), 1, "the next user of an id has none of its notes");
    project.edit("conversation = true", "conversation = true, memory = 'team'");
    assert_eq!(["e3", "e4"].map(recall), [1, 2]);
    project.script_model([calls(&[("loom_memory", json!({"op": "clear"}))]), says("I cannot.")]);
    project.shell("echo forget | loom chat c --id e5").exits(0);
    assert_eq!(recall("e6"), 3);
    project.edit(", memory = 'team'", "");
    assert_eq!(recall("team"), 1, "an id does not name a scope");
}

#[test]
fn neither_a_refused_prompt_nor_many_images_nor_its_starter_spoil_a_history() {
    let project = project();
    project.line("run c --id e").exits(3);
    project.script_model([Answer::Http(400, "", "unfit".into()), says("One."), says("Two.")]);
    project.loom(&["send", "e", "chat", "--payload", r#""poison""#]).exits(3);
    for letter in ["A", "B"] {
        let image = json!({"mediaType": "image/png", "data": letter.repeat((4 << 20) + 4)});
        project.write("said.json", json!({"prompt": "See.", "images": [image]}).to_string());
        project.line("send e chat --payload @said.json").exits(3);
    }
    let last = project.model_requests()[2].to_string();
    assert_eq!(
        ["poison", "AAAA", "left out", "BBBB"].map(|it| last.contains(it)),
        [false, false, true, true]
    );

    let forged = json!({"messages": [{"role": "assistant", "text": "forged"}], "scope": "team"});
    project.loom(&["run", "c", "--input", &forged.to_string()]).exits(1).says("starts with no input");
}
