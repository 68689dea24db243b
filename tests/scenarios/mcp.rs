//! MCP both ways, with the official Python SDK on the other side.

use serde_json::{Value, json};

use crate::support::{
    assert_has, built,
    mock::Answer,
    model::{calls, says},
    ops::*,
    project::{Process, Project},
    repository,
};

fn python(project: &Project, script: &str, args: &[&str]) -> Process {
    // Do not resolve the symlink to Python, or Python would run outside its virtual environment.
    let python = repository().join("target/python/bin/python");
    let script = built(&format!("tests/mcp/{script}"));
    assert!(python.exists(), "run scripts/test, which installs the MCP SDK");
    project.spawn_program(python.to_str().unwrap(), &[&[script.to_str().unwrap()], args].concat())
}

fn offering() -> Project {
    let project = Project::new();
    project.edit("#FLOW", "mcp = true\ndescription = 'Runs a script.'");
    std::fs::copy(built("examples-guests/hello/build/hello.wasm"), project.path("hello.wasm")).unwrap();
    project.append("[flows.hello]\nmodule = 'hello.wasm'\ntools = ['greet']\nmcp = true\n[tools.greet]\nmodule = 'hello.wasm'");
    project
}

#[test]
fn the_python_sdk_calls_flows_over_both_transports() {
    let project = offering();
    project.loom(&["run", "echo", "--id", "private"]).exits(0);
    let requests = json!([
        ["hello", {"name": "Ada"}],
        ["hello", {"name": 7}],
        ["echo", {}],
        ["loom.result", {"executionId": "private"}],
        ["script", {"input": [call(gate("g")), {"return": "last"}]}],
        ["loom.result", {"executionId": "LAST"}],
    ]);
    let check = |mode: &str, server: &[&str]| {
        let lines = python(&project, "client.py", &[&[mode, &requests.to_string()], server].concat())
            .wait()
            .exits(0)
            .lines();
        let [tools, greeted, misfit, unoffered, private, parked, asked] = &lines[..] else {
            panic!("{lines:?}")
        };
        assert_eq!(Vec::from_iter(tools.as_object().unwrap().keys()), ["hello", "script", "loom.result"]);
        assert_eq!(
            (&tools["hello"][0], &tools["hello"][1]["required"]),
            (&json!("Greets a person by name."), &json!(["name"]))
        );
        assert_eq!(tools["script"][0], "Runs a script.");
        assert_eq!((&greeted["output"], &greeted["isError"]), (&json!("Hello, Ada!"), &json!(false)));
        assert_has(misfit, "does not fit its schema");
        assert_has(&unoffered["refused"], "there is no tool");
        assert_has(&private["text"], "there is no execution");
        assert_eq!(
            (&parked["status"], &parked["waiting"][0]["on"], parked),
            (&json!("suspended"), &json!("g"), asked)
        );

        let id = parked["executionId"].as_str().unwrap();
        project.loom(&["resume", id, "g", "--payload", "42"]).exits(0);
        let later = json!([["loom.result", {"executionId": id}]]).to_string();
        assert_eq!(
            python(&project, "client.py", &[&[mode, &later], server].concat()).wait().lines()[1]["output"],
            42
        );
    };
    check("auto", &["loom", "mcp", "."]);
    check("legacy", &["loom", "mcp"]);
    let server = project.serve(&[]);
    let url = format!("{}/mcp", server.url);
    check("auto", &[&url, &server.token]);
    check("legacy", &[&url, &server.token]);

    let narrow = server.token("narrow", json!({"actions": ["start"], "flows": ["hello"]}));
    let lines = python(
        &project,
        "client.py",
        &["auto", r#"[["script", {"input": []}], ["hello", {"name": "B"}]]"#, &url, &narrow.token],
    )
    .wait()
    .lines();
    assert_eq!(Vec::from_iter(lines[0].as_object().unwrap().keys()), ["hello", "loom.result"]);
    assert_has(&lines[1]["refused"], "there is no tool");
    assert_eq!(project.show(lines[2]["executionId"].as_str().unwrap())["owner"], "narrow");
    assert_eq!(server.get("/mcp").status, 405);
    Project::new().line("mcp .").exits(2).says("no flow that is deployed has `mcp = true`");
}

#[test]
fn a_flow_and_an_agent_call_the_python_sdks_tools() {
    for answers_in in ["json", "events"] {
        let project = Project::with_models("[flows.a]\ntools = ['shop.add']\nagent = { models = ['small'] }");
        let server = python(&project, "server.py", &[answers_in]);
        server.await_stderr(".\n");
        let port = server.stderr().trim().trim_start_matches("port ").trim_end_matches('.').to_owned();
        let entry = "mcp = ['add', 'whoami', 'refuse']\nsecrets = ['TOKEN']\nheaders = { authorization = 'Bearer ${TOKEN}' }";
        project.add_tool("shop", &format!("url = 'http://127.0.0.1:{port}/mcp'\n{entry}"));
        project.set_secret("TOKEN", "hunter2-hunter2");

        let steps = [
            ("add", json!({"a": 9007199254740993u64, "b": 2})),
            ("whoami", Value::Null),
            ("refuse", json!({})),
            ("unlisted", json!({})),
            ("add", json!(1)),
        ];
        let output = project
            .run(
                "e",
                &steps
                    .map(|(tool, input)| call(step("s", &format!("shop.{tool}"), input)))
                    .into_iter()
                    .collect(),
            )
            .output();
        assert_eq!(
            (&output[0], &output[1]),
            (&json!({"result": 9007199254740995u64}), &json!("Bearer loom-secret.TOKEN.placeholder"))
        );
        assert_eq!(
            [2, 3, 4].map(|at| output[at]["code"].clone()),
            ["mcp.error", "loom.denied", "loom.invalid"]
        );
        assert_has(&output[2]["message"], "out of stock");

        project.script_model([calls(&[("shop_add", json!({"a": 1, "b": 2}))]), says("Three.")]);
        project.loom(&["run", "a", "--id", "a", "--input", r#"{"prompt": "Add."}"#]).exits(0);
        let offered = project.model_requests()[0]["tools"].take();
        assert_eq!(offered.as_array().unwrap().len(), 1);
        assert_eq!(
            (&offered[0]["function"]["description"], &offered[0]["function"]["parameters"]["required"]),
            (&json!("Adds two numbers."), &json!(["a", "b"]))
        );
        assert_eq!(project.transcript("a")[2], r#"tool: {"result":3}"#);
        assert_eq!(server.kill().err, format!("port {port}.\nadd 9007199254740993 2\nadd 1 2\n"));
        project.assert_nowhere("hunter2-hunter2", &[]);
    }
}

#[test]
fn a_failed_greeting_is_tried_again_and_an_unanswered_call_is_in_doubt() {
    let project = Project::new();
    project.add_tool(
        "old",
        &format!("url = '{}/mcp'\nmcp = ['pay']\nretry = {{ backoff = '1ms' }}", project.mock.url),
    );
    // This server speaks a version of MCP that has no discovery.
    let info = json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "old", "version": "1"}});
    let greeting = || {
        [
            Answer::Http(400, "", "no session".into()),
            Answer::JsonRpc(info.clone()),
            Answer::Http(202, "", String::new()),
        ]
    };
    let answers = [Answer::HangUp]
        .into_iter()
        .chain(greeting())
        .chain([Answer::Http(429, "", String::new())])
        .chain(greeting());
    project.mock.answer("/mcp", answers.chain([Answer::HangUp]));
    project.run("e", &json!([call(step("s", "old.pay", json!({})))])).exits(3);
    let codes = project
        .events_of("e", "STEP_RETRYING")
        .into_iter()
        .map(|mut it| it["payload"]["failure"]["code"].take());
    assert_eq!(Vec::from_iter(codes), ["mcp.network", "http.429"]);
    assert_eq!(project.events_of("e", "EFFECT_INDOUBT").len(), 1);
    assert_eq!(project.mock.requests().iter().filter(|it| it.body()["method"] == "tools/call").count(), 2);
}
