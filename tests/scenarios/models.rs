//! The tools for models, against mocks of each provider.

use serde_json::{Value, json};

use crate::support::{assert_has, mock::Answer, model::events, ops::*, project::Project};

const KEY: &str = "sk-0123456789-never-stored";
const PROVIDERS: [(&str, &str); 3] = [
    ("anthropic", "/v1/messages"),
    ("openai", "/v1/chat/completions"),
    ("gemini", "/v1/models/m:streamGenerateContent"),
];
const BIG: &str = r#"{"n":123456789012345678901234567890,"city":"Łódź"}"#;

fn project() -> Project {
    let project = Project::new();
    for (provider, _) in PROVIDERS {
        let model = format!(
            "provider = '{provider}', name = 'm', url = '{}/v1/', price = {{ input = 3, output = 15 }}",
            project.mock.url
        );
        let more = "secrets = ['KEY']\nretry = { max-attempts = 6, backoff = '1ms' }";
        project.add_tool(
            provider,
            &format!("model = {{ {model}, max-tokens = 50, options = {{ seed = 7 }} }}\n{more}"),
        );
    }
    project.set_secret("KEY", KEY);
    project
}

/// Returns a stream with some text, a call whose arguments come in pieces, and a call without arguments.
/// The stream reports 20 input tokens and 7 output tokens.
fn stream(provider: &str) -> Vec<Value> {
    let (start, rest) = BIG.split_at(11);
    let block = |index: u8, block: Value| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta =
        |index: u8, delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let call =
        |call: Value| json!({"choices": [{"index": 0, "delta": {"content": null, "tool_calls": [call]}}]});
    let parts = |parts: Value| json!({"candidates": [{"content": {"role": "model", "parts": parts}}]});
    match provider {
        "anthropic" => vec![
            json!({"type": "message_start", "message": {"usage": {"input_tokens": 5, "cache_read_input_tokens": 15, "output_tokens": 1}}}),
            block(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
            delta(0, json!({"type": "thinking_delta", "thinking": "hm"})),
            delta(0, json!({"type": "signature_delta", "signature": "sig"})),
            block(1, json!({"type": "text", "text": ""})),
            json!({"type": "ping"}),
            delta(1, json!({"type": "text_delta", "text": "Héllo "})),
            delta(1, json!({"type": "text_delta", "text": "😀"})),
            block(2, json!({"type": "tool_use", "id": "a", "name": "find", "input": {}})),
            delta(2, json!({"type": "input_json_delta", "partial_json": start})),
            delta(2, json!({"type": "input_json_delta", "partial_json": rest})),
            block(3, json!({"type": "tool_use", "id": "b", "name": "now", "input": {}})),
            json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 7}}),
            json!({"type": "message_stop"}),
        ],
        "openai" => vec![
            json!({"choices": [{"index": 0, "delta": {"role": "assistant", "content": "Héllo "}, "finish_reason": null}], "usage": null}),
            json!({"choices": [{"index": 0, "delta": {"content": "😀"}}]}),
            call(
                json!({"index": 0, "id": "a", "type": "function", "function": {"name": "find", "arguments": start}}),
            ),
            call(
                json!({"index": 1, "id": "b", "type": "function", "function": {"name": "now", "arguments": ""}}),
            ),
            call(json!({"index": 0, "function": {"arguments": rest}})),
            json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]}),
            json!({"choices": [], "usage": {"prompt_tokens": 20, "completion_tokens": 7}}),
        ],
        _ => vec![
            parts(json!([{"text": "hm", "thought": true}, {"text": "Héllo "}])),
            parts(json!([{"text": "😀"}])),
            parts(
                json!([{"functionCall": {"id": "a", "name": "find", "args": "BIG"}, "thoughtSignature": "sig"}, {"functionCall": {"id": "b", "name": "now"}}]),
            ),
            json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": 20, "candidatesTokenCount": 4, "thoughtsTokenCount": 3}}),
        ],
    }
}

/// Returns an answer that sends the events a byte at a time, with CRLF line endings and a comment.
fn dripped(all: &[Value], is_whole: bool) -> Answer {
    Answer::Drip(
        format!(": hello\n\n{}", events(all)).replace("\"BIG\"", BIG).replace('\n', "\r\n"),
        is_whole,
    )
}

fn hello() -> Value {
    json!({"messages": [{"role": "user", "text": "hi"}]})
}

#[test]
fn every_provider_gives_one_shape_however_its_stream_is_split() {
    let project = project();
    let server = project.serve(&[]);
    for (provider, path) in PROVIDERS {
        project.mock.hold(path);
        project.mock.answer(path, [dripped(&stream(provider), true)]);
        server
            .post(
                "/v1/executions",
                json!({"flow": "script", "id": provider, "input": [call(step("s", provider, hello()))]}),
            )
            .ok();
        let heard = server.stream(&format!("/v1/executions/{provider}/stream"), &[]);
        project.mock.release(path);
        let deltas =
            heard.filter(|it| it.kind == "progress").map(|it| it.data["delta"].as_str().unwrap().to_owned());
        assert_eq!(Vec::from_iter(deltas), ["Héllo ", "😀"]);

        let output = &server.result(provider)["output"][0];
        let calls =
            output["message"]["toolCalls"].as_array().unwrap().iter().map(|it| json!([it["id"], it["name"]]));
        assert_eq!(
            json!([output["message"]["text"], Value::from_iter(calls), output["stop"]]),
            json!(["Héllo 😀", [["a", "find"], ["b", "now"]], "toolCalls"])
        );
        assert_eq!(output["message"]["toolCalls"][1]["input"], json!({}));
        assert_has(server.get(&format!("/v1/executions/{provider}/events")).text, BIG);
        assert_eq!(output["usage"], json!({"inputTokens": 20, "outputTokens": 7, "costUsd": 0.000165}));
        let usage = &project.show(provider)["usage"];
        assert_eq!((&usage["tokens"], &usage["costUsd"]), (&json!(27), &json!(0.000165)));
        assert_eq!(output["message"].to_string().contains("\"sig\""), provider != "openai");
    }
    project.assert_nowhere(KEY, &[]);
}

#[test]
fn each_request_is_in_its_providers_format() {
    let project = project();
    let schema = json!({"type": "object"});
    let thought = json!({"type": "thinking", "thinking": "hm", "signature": "s"});
    let request = json!({
        "system": "Be brief.",
        "maxTokens": 40,
        "tools": [{"name": "find", "description": "Finds.", "inputSchema": schema}],
        "messages": [
            {"role": "user", "text": "What is this?", "images": [{"mediaType": "image/png", "data": "AAAA"}]},
            {"role": "assistant", "thinking": [thought], "toolCalls": [{"id": "a.1", "name": "find", "input": {"q": 1}}, {"id": "b", "name": "find", "input": "{oops"}]},
            {"role": "tool", "toolCallId": "a.1", "text": "a cat"},
            {"role": "tool", "toolCallId": "b", "text": "no", "isError": true},
        ],
    });
    let anthropic = json!({
        "model": "m", "max_tokens": 40, "stream": true, "seed": 7, "system": "Be brief.",
        "tools": [{"name": "find", "description": "Finds.", "input_schema": schema}],
        "messages": [
            {"role": "user", "content": [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}, {"type": "text", "text": "What is this?"}]},
            {"role": "assistant", "content": [thought, {"type": "tool_use", "id": "a_1", "name": "find", "input": {"q": 1}}, {"type": "tool_use", "id": "b", "name": "find", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a_1", "content": "a cat", "is_error": false}, {"type": "tool_result", "tool_use_id": "b", "content": "no", "is_error": true}]},
        ],
    });
    let function = |id: &str, arguments: &str| json!({"id": id, "type": "function", "function": {"name": "find", "arguments": arguments}});
    let openai = json!({
        "model": "m", "max_tokens": 40, "stream": true, "stream_options": {"include_usage": true}, "seed": 7,
        "tools": [{"type": "function", "function": {"name": "find", "description": "Finds.", "parameters": schema}}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}, {"type": "text", "text": "What is this?"}]},
            {"role": "assistant", "content": "", "tool_calls": [function("a.1", r#"{"q":1}"#), function("b", "{}")]},
            {"role": "tool", "tool_call_id": "a.1", "content": "a cat"},
            {"role": "tool", "tool_call_id": "b", "content": "no"},
        ],
    });
    let gemini = json!({
        "systemInstruction": {"parts": [{"text": "Be brief."}]}, "generationConfig": {"maxOutputTokens": 40}, "seed": 7,
        "tools": [{"functionDeclarations": [{"name": "find", "description": "Finds.", "parametersJsonSchema": schema}]}],
        "contents": [
            {"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": "AAAA"}}, {"text": "What is this?"}]},
            {"role": "model", "parts": [
                {"functionCall": {"id": "a.1", "name": "find", "args": {"q": 1}}, "thoughtSignature": "skip_thought_signature_validator"},
                {"functionCall": {"id": "b", "name": "find", "args": {}}},
            ]},
            {"role": "user", "parts": [
                {"functionResponse": {"id": "a.1", "name": "find", "response": {"output": "a cat"}}},
                {"functionResponse": {"id": "b", "name": "find", "response": {"error": "no"}}},
            ]},
        ],
    });
    let headers = [
        format!("anthropic-version: 2026-10-21 | authorization: Bearer {KEY}"),
        format!("authorization: Bearer {KEY}"),
        format!("x-goog-api-key: {KEY}"),
    ];
    for (((provider, path), body), header) in
        PROVIDERS.into_iter().zip([anthropic, openai, gemini]).zip(headers)
    {
        project.mock.answer(path, [dripped(&stream(provider), true)]);
        assert_eq!(project.call(provider, request.clone())["stop"], "toolCalls");
        let sent = project.mock.requests().pop().unwrap();
        assert_eq!(sent.body(), body);
        assert_has(sent.text, &header);
    }
}

#[test]
fn overload_and_a_broken_stream_are_tried_again_and_paid_for_and_a_refusal_is_not() {
    let project = project();
    for (provider, path) in PROVIDERS {
        let whole = stream(provider);
        let error = json!({"type": "error", "error": {"message": "Overloaded"}});
        project.mock.answer(
            path,
            [
                Answer::Http(429, "retry-after: 0.002\r\n", error.to_string()),
                Answer::Http(529, "", "<html>".into()),
                dripped(&whole[..2], false),
                dripped(&whole[..2], true),
                dripped(&[whole[0].clone(), error], true),
                dripped(&whole, true),
                Answer::Http(
                    400,
                    "",
                    json!({"error": {"message": format!("{KEY} is not a key")}}).to_string(),
                ),
                Answer::Http(200, "content-type: text/html\r\n", "<html>".into()),
            ],
        );
        let output =
            project.run(provider, &Value::from_iter(vec![call(step("s", provider, hello())); 3])).output();
        let retried = project.events_of(provider, "STEP_RETRYING");
        let codes =
            Vec::from_iter(retried.iter().map(|it| it["payload"]["failure"]["code"].as_str().unwrap()));
        assert_eq!(codes, ["http.429", "http.529", "http.network", "model.truncated", "model.error"]);
        assert_has(&retried[0]["payload"], "the provider answered 429: Overloaded");
        assert!(retried[2..].iter().all(|it| it["metadata"]["usage"]["tokens"].as_u64() > Some(0)));
        assert_eq!(output[0]["message"]["text"], "Héllo 😀");
        assert_eq!(
            output[1]["message"],
            "the provider answered 400: loom-secret.KEY.placeholder is not a key"
        );
        assert_eq!(output[2]["code"], "model.malformed");
    }
    project.assert_nowhere(KEY, &[]);
}

#[test]
fn a_model_reaches_only_its_provider_and_a_limit_on_cost_needs_its_price() {
    let project = Project::bare();
    let check = |manifest: &str| {
        project.write("loom.toml", manifest);
        project.loom(&["check"])
    };
    let agent = "[flows.a]\nagent = { models = ['m'] }\n";
    for (provider, host, key) in [
        ("anthropic", "api.anthropic.com", "ANTHROPIC"),
        ("openai", "api.openai.com", "OPENAI"),
        ("gemini", "generativelanguage.googleapis.com", "GEMINI"),
    ] {
        let shown = check(&format!("{agent}[tools.m]\nmodel = {{ provider = '{provider}', name = 'n' }}"))
            .exits(0)
            .out;
        assert_has(&shown, &format!("egress https://{host}\n"));
        assert_has(&shown, &format!("secret {key}_API_KEY, sent there unseen"));
    }
    let model = "[tools.m]\nmodel = { provider = 'openai', name = 'n', url = 'https://llm.example/v1' }\n";
    assert!(!check(&format!("{agent}{model}")).exits(0).out.contains("secret"));
    for (manifest, why) in [
        (format!("{agent}{model}egress = ['other.example']"), "a model reaches only its `model.url`"),
        (format!("{agent}{model}plain-secrets = ['KEY']"), "a model reaches only its `model.url`"),
        (format!("{agent}budget = {{ cost-usd = 1 }}\n{model}"), "no limit on cost could stop `m`"),
        (format!("{}{model}", agent.replace("'m'", "'mm'")), "`mm`, which is no tool with a `model`"),
        (
            format!("{}{model}", agent.replace("] }", "], approve = ['pay'] }")),
            "`pay`, which is not in its `tools`",
        ),
        (format!("{agent}module = 'x.wasm'\n{model}"), "an agent takes no `module`"),
    ] {
        check(&manifest).exits(2).says(why);
    }
}
