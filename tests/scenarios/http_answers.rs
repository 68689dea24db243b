//! What a tool sends, and how the answers that it gets are decoded and classified.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    languages::{Language, probe},
    mock::{Answer, Mock},
    model::{PATH, events, says},
    ops::*,
    project::Project,
    repository,
};

/// Each of these POSTs to the mock's `/` and returns the JSON in a 2xx answer.
const READERS: [&str; 4] = ["hook", "rust", "js", "python"];
const SECRET: &str = "dummy/Sécret+4f9a&=\"x";
const PLACEHOLDER: &str = "loom-secret.KEY.placeholder";
const ONCE: &str = "retry = { max-attempts = 1 }";

const CAFE: &[u8] = "\"café\"".as_bytes();
const CAFE_IN_ZLIB: &[u8] = b"\x78\x9c\x53\x4a\x4e\x4c\x3b\xbc\x52\x09\x00\x0a\x81\x02\xdb";
const CAFE_IN_BROTLI: &[u8] = b"\x0b\x03\x80\x22\x63\x61\x66\xc3\xa9\x22\x03";

fn add_script_tool(project: &Project, name: &str, language: Language, export: &str, more: &str) {
    let module = match language {
        Language::JavaScript => repository().join("tests/guests/sdk-js/http.ts"),
        _ => probe(language).into(),
    };
    let egress = format!("egress = [{:?}]", project.mock.url);
    project.add_tool(name, &format!("module = {module:?}\nexport = {export:?}\n{egress}\n{more}"));
}

/// A project with the `READERS`, each of which has the settings in `more`.
fn with_readers(more: &str) -> Project {
    let project = Project::new();
    let url = &project.mock.url;
    project.set_secret("KEY", SECRET);
    project.add_tool("hook", &format!("url = {url:?}\n{more}"));
    project.add_prowler("rust", &format!("export = 'read'\negress = [{url:?}]\n{more}"));
    add_script_tool(&project, "js", Language::JavaScript, "read", more);
    add_script_tool(&project, "python", Language::Python, "read", more);
    project
}

/// Gives every reader each of the answers, in the execution `e`. Returns what each reader made of them.
fn read_all(project: &Project, answers: impl Fn() -> Vec<Answer>) -> Vec<(&'static str, Vec<Value>)> {
    let count = answers().len();
    let mut steps = Vec::new();
    for reader in READERS {
        project.mock.answer("/", answers());
        steps.extend(vec![call(step(reader, reader, project.mock.url.clone())); count]);
    }
    let seen = project.run("e", &steps.into()).output();
    READERS.into_iter().zip(seen.as_array().unwrap().chunks(count).map(Vec::from)).collect()
}

fn gzip(project: &Project, bytes: &[u8]) -> Vec<u8> {
    project.write("body", bytes);
    project.shell("gzip -nf body").exits(0);
    fs::read(project.path("body.gz")).unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|c| u8::try_from(c).unwrap()).collect()
}

/// Returns the answers that an MCP server without discovery gives before the first call of a tool.
fn mcp_greeting() -> [Answer; 3] {
    let server = json!({"name": "old", "version": "1"});
    let info = json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server});
    [Answer::Http(400, "", "no session".into()), Answer::JsonRpc(info), Answer::Http(202, "", String::new())]
}

#[test]
fn case_a_request_has_a_user_agent() {
    let project = Project::new();
    let url = &project.mock.url;
    project.add_prowler("fetch", &format!("egress = [{url:?}]"));
    let own = json!({"url": url, "headers": {"User-Agent": "mine/1"}});
    let steps = [ask("once", "a"), step("b", "fetch", json!({"url": url})), step("c", "fetch", own)];
    project.run("e", &steps.map(call).into()).exits(0);
    let sent = project.mock.requests();
    assert_has(&sent[0].text, "user-agent: loom/");
    assert_has(&sent[1].text, "user-agent: loom/");
    assert_has(&sent[2].text, "user-agent: mine/1");
    assert_eq!(sent[2].text.matches("user-agent").count(), 1);
}

#[test]
fn case_compressed_answers_and_other_charsets_are_decoded_by_every_tool() {
    let project = with_readers("");
    let gzipped = gzip(&project, CAFE);
    let two_members = [gzip(&project, &CAFE[..3]), gzip(&project, &CAFE[3..])].concat();
    let bodies = [
        ("content-encoding: gzip\r\n", gzipped.clone()),
        ("content-encoding: X-GZIP\r\n", two_members),
        ("content-encoding: deflate\r\n", CAFE_IN_ZLIB.into()),
        // Without gzip's header and trailer, which leaves bare deflate.
        ("content-encoding: deflate\r\n", gzipped[10..gzipped.len() - 8].into()),
        ("content-encoding: br\r\n", CAFE_IN_BROTLI.into()),
        ("content-encoding: zstd\r\n", zstd(CAFE)),
        ("content-encoding: gzip, identity\r\ncontent-encoding: zstd\r\n", zstd(&gzipped)),
        // Some servers put a charset here.
        ("content-encoding: UTF-8\r\n", CAFE.into()),
        ("content-type: application/json; charset=ISO-8859-1\r\n", latin1("\"café\"")),
        ("content-type: application/json; charset=ISO-8859-1\r\n", CAFE.into()),
        ("", "\u{feff}\"café\"".into()),
        ("", utf16("\u{feff}\"café\"", u16::to_be_bytes)),
        (
            "content-encoding: zstd\r\ncontent-type: text/plain; charset=utf-16le\r\n",
            zstd(&utf16("\"café\"", u16::to_le_bytes)),
        ),
    ];
    let answers = || bodies.iter().map(|(headers, body)| Answer::Bytes(200, headers, body.clone())).collect();
    for (reader, seen) in read_all(&project, answers) {
        assert_eq!(seen, vec![json!("café"); bodies.len()], "{reader}");
    }
}

#[test]
fn case_models_and_mcp_servers_may_compress_their_answers() {
    let project = Project::with_models("");
    project.edit("\"loom.budget\"", "\"loom.budget\", \"small\"");
    project.add_tool("shop", &format!("url = '{}/mcp'\nmcp = ['pay']", project.mock.url));
    let stream = events(&[json!({"choices": [{"delta": {"content": "café"}, "finish_reason": "stop"}]})]);
    let headers = "content-type: text/event-stream\r\ncontent-encoding: zstd\r\n";
    project.mock.answer(PATH, [Answer::Bytes(200, headers, zstd(format!("\u{feff}{stream}").as_bytes()))]);
    let asked = json!({"messages": [{"role": "user", "text": "Where?"}]});
    assert_eq!(project.call("small", asked)["message"]["text"], "café");

    // The first call shows which id the client gives its request.
    project.mock.answer("/mcp", mcp_greeting().into_iter().chain([Answer::JsonRpc(json!({"content": []}))]));
    project.call("shop.pay", json!({}));
    let id = project.mock.requests().pop().unwrap().body()["id"].take();
    let result =
        json!({"jsonrpc": "2.0", "id": id, "result": {"content": [{"type": "text", "text": "café"}]}});
    let headers = "content-type: application/json; charset=iso-8859-1\r\ncontent-encoding: zstd\r\n";
    let answer = Answer::Bytes(200, headers, zstd(&latin1(&result.to_string())));
    project.mock.answer("/mcp", mcp_greeting().into_iter().chain([answer]));
    assert_eq!(project.call("shop.pay", json!({})), "café");
}

#[test]
fn case_a_compressed_answer_is_held_to_max_body_and_must_be_whole() {
    let project = Project::new();
    let url = &project.mock.url;
    project.add_prowler("download", &format!("egress = [{url:?}]\nmax-body = '1KiB'\n{ONCE}"));
    let download = |id: &str, method: &str, answer| {
        project.mock.answer("/", [answer]);
        project.run(id, &json!([call(step("s", "download", json!([method, url])))]))
    };
    let in_zstd = |body| Answer::Bytes(200, "content-encoding: zstd\r\n", body);
    assert_eq!(download("fits", "GET", in_zstd(zstd(&[7; 1024]))).output(), json!([[200, vec![7; 1024]]]));
    download("bomb", "GET", in_zstd(zstd(&vec![7; 8 << 20]))).says("over the tool's `max-body`");
    // The inner layer is large, and decodes to nothing.
    let hollow = zstd(&zstd(b"").repeat(10_000));
    download("hollow", "GET", Answer::Bytes(200, "content-encoding: zstd, zstd\r\n", hollow))
        .says("over the tool's `max-body`");
    let mut cut = gzip(&project, CAFE);
    cut.truncate(cut.len() - 4);
    download("cut", "GET", Answer::Bytes(200, "content-encoding: gzip\r\n", cut))
        .says("it is not valid gzip");

    assert_eq!(download("empty", "GET", in_zstd(Vec::new())).output(), json!([[200, []]]));
    let head = "HTTP/1.1 200 X\r\ncontent-encoding: gzip\r\ncontent-length: 99999\r\n\r\n";
    assert_eq!(download("head", "HEAD", Answer::Raw(vec![head.into()])).output(), json!([[200, []]]));
}

#[test]
fn case_a_secret_is_scrubbed_after_decompression_and_in_any_charset() {
    let project = Project::new();
    let url = &project.mock.url;
    project.set_secret("KEY", SECRET);
    project.add_prowler("download", &format!("egress = [{url:?}]\nsecrets = ['KEY']"));
    type Encode = fn(&str) -> Vec<u8>;
    let charsets: [(&str, Encode); 6] = [
        ("", |text| text.into()),
        ("content-type: text/plain; charset=ISO-8859-1\r\n", latin1),
        ("content-type: text/plain; charset=UTF-16LE\r\n", |text| {
            utf16(&format!("€{text}"), u16::to_le_bytes)
        }),
        ("", |text| utf16(&format!("\u{feff}{text}"), u16::to_le_bytes)),
        ("", |text| utf16(text, u16::to_be_bytes)),
        ("", |text| text.chars().flat_map(|c| u32::from(c).to_be_bytes()).collect()),
    ];
    let in_html = SECRET.replace('&', "&amp;").replace('"', "&#34;");
    let echo = format!("<{SECRET}> {} {in_html}", json!(SECRET));
    let scrubbed = format!("<{PLACEHOLDER}> \"{PLACEHOLDER}\" {PLACEHOLDER}");
    for (headers, encode) in charsets {
        let headers = format!("{headers}content-encoding: gzip\r\n").leak();
        project.mock.answer("/", [Answer::Bytes(200, headers, gzip(&project, &encode(&echo)))]);
    }
    let steps = vec![call(step("s", "download", json!(["GET", url]))); charsets.len()];
    let expected = charsets.map(|(_, encode)| json!([200, encode(&scrubbed)]));
    assert_eq!(project.run("e", &steps.into()).output(), json!(expected));
}

#[test]
fn case_every_tool_honours_retry_after_and_keeps_a_refusals_explanation() {
    let project = with_readers(&format!("secrets = ['KEY']\n{ONCE}"));
    let reason = json!({"error": format!("{SECRET} is over its quota")});
    let dated = "date: Sun, 06 Nov 1994 08:49:00 GMT\r\nretry-after: Sun, 06 Nov 1994 08:49:37 GMT\r\n";
    let in_latin1 = "content-type: text/plain; charset=latin1\r\ncontent-encoding: zstd\r\n";
    let answers = || {
        vec![
            Answer::Http(429, dated, reason.to_string()),
            Answer::Http(503, "retry-after: Fri, 31 Dec 9999 23:59:59 GMT\r\n", "x".repeat(100_000)),
            Answer::Bytes(422, in_latin1, zstd(&latin1("no such café"))),
            Answer::Bytes(429, "retry-after: 2\r\ncontent-encoding: gzip\r\n", b"not gzip at all".into()),
        ]
    };
    for (reader, seen) in read_all(&project, answers) {
        assert_eq!(codes(&json!(seen)), json!(["http.429", "http.503", "http.422", "http.429"]), "{reader}");
        assert_eq!(seen[0]["data"], json!({"error": format!("{PLACEHOLDER} is over its quota")}), "{reader}");
        assert_has(&seen[0]["message"], "is over its quota");
        assert_has(&seen[1]["message"], "xxx…");
        assert_has(&seen[2]["message"], ": no such café");
    }
    let failures = project.events_of("e", "STEP_FAILED");
    let waits = Vec::from_iter(failures.iter().map(|it| it["payload"]["error"]["retryAfterMs"].as_u64()));
    assert_eq!(waits.len(), 4 * READERS.len());
    for waits in waits.chunks(4) {
        assert_eq!([waits[0], waits[2], waits[3]], [Some(37_000), None, Some(2000)]);
        assert!(waits[1] > Some(1 << 40), "the year 9999 is far off");
    }
}

#[test]
fn case_models_and_mcp_tools_honour_retry_after_as_a_date() {
    let project = Project::new();
    let url = &project.mock.url;
    project.add_tool(
        "model",
        &format!("model = {{ provider = 'openai', name = 'm', url = '{url}/v1' }}\n{ONCE}"),
    );
    project.add_tool("shop", &format!("url = '{url}/mcp'\nmcp = ['pay']\n{ONCE}"));
    let dated = "date: Sun, 06 Nov 1994 08:49:00 GMT\r\nretry-after: Sun, 06 Nov 1994 08:49:37 GMT\r\n";
    project.mock.answer(PATH, [Answer::Http(429, dated, String::new())]);
    project.mock.answer("/mcp", mcp_greeting().into_iter().chain([Answer::Http(429, dated, String::new())]));
    let steps = [step("a", "model", json!({"messages": []})), step("b", "shop.pay", json!({}))];
    project.run("e", &steps.map(call).into()).exits(0);
    let failures = project.events_of("e", "STEP_FAILED");
    let waits = Vec::from_iter(failures.iter().map(|it| it["payload"]["error"]["retryAfterMs"].as_u64()));
    assert_eq!(waits, [Some(37_000); 2]);
}

#[test]
fn case_an_mcp_call_that_is_too_large_to_send_is_not_in_doubt() {
    let project = Project::new();
    project.add_tool("shop", &format!("url = '{}/mcp'\nmcp = ['pay']\nmax-body = '1KiB'", project.mock.url));
    project.mock.answer("/mcp", mcp_greeting());
    assert_eq!(project.call("shop.pay", json!({"note": "x".repeat(1024)}))["code"], "loom.limit");
    assert_eq!(project.mock.count("/mcp"), mcp_greeting().len());
}

#[test]
fn a_refusal_is_not_held_up_by_its_body_and_can_still_be_read() {
    let project = Project::new();
    let mock = &project.mock;
    let url = &mock.url;
    project.add_prowler("read", &format!("egress = [{url:?}]\n{ONCE}"));
    add_script_tool(&project, "js", Language::JavaScript, "reread", "");
    add_script_tool(&project, "python", Language::Python, "reread", "");
    let pieces = |length| {
        let head = format!("HTTP/1.1 404 X\r\ncontent-length: {length}\r\n\r\n");
        Answer::Raw(vec![head, "no such ".into(), "order".into()])
    };
    mock.answer("/", [pieces(99), pieces(13), pieces(13)]);
    let steps = ["read", "js", "python"].map(|tool| call(step("s", tool, url.clone())));
    let seen = project.run("e", &steps.into()).output();
    let message = "the server answered 404 Not Found: no such order";
    assert_eq!(seen[0]["message"], message);
    assert_eq!(seen[1], json!([message, "no such order", message]));
    assert_eq!(seen[2], json!([message, "no such order"]));
}

#[test]
fn case_python_responses_survive_the_garbage_collector() {
    let project = Project::new();
    add_script_tool(&project, "litter", Language::Python, "litter", "");
    assert_eq!(project.call("litter", project.mock.url.clone()), 1000);
}

#[test]
fn case_python_leaves_out_a_parameter_that_is_none() {
    let project = Project::new();
    add_script_tool(&project, "optional", Language::Python, "optional", "");
    assert_eq!(project.call("optional", project.mock.url.clone()), 200);
    let sent = &project.mock.requests()[0].text;
    assert_has(sent, "GET /?a=0&c=true&d=1&d=false&e= HTTP");
    assert_has(sent, "x-count: 2");
    assert!(!sent.contains("x-absent"), "{sent}");
}

#[test]
fn case_a_javascript_errors_whole_chain_of_causes_is_kept() {
    let project = Project::new();
    add_script_tool(&project, "tangled", Language::JavaScript, "tangled", "");
    let failure = project.call("tangled", Value::Null);
    let lines = failure["message"].as_str().unwrap().lines().filter(|line| !line.starts_with("    at "));
    let expected = [
        "Error: the top",
        "caused by TypeError: the middle",
        "caused by AggregateError: several",
        "caused by RangeError: the root",
        "caused by a bare text",
        "caused by {\"errno\":7}",
    ];
    assert_eq!(Vec::from_iter(lines), expected);
}

/// The output or failure of `fetch`, for a body that may be too long for a command line.
fn post(project: &Project, content_type: &str, body: &str) -> Value {
    let fetch = json!({"url": project.mock.url, "headers": {"content-type": content_type}, "body": body});
    project.write("input.json", json!([call(step("s", "fetch", fetch))]).to_string());
    project.loom(&["run", "script", "--input", "@input.json"]).output()[0].take()
}

#[test]
fn case_a_placeholder_in_a_body_is_refused_until_the_manifest_allows_the_swap() {
    let project = Project::new();
    let mock = &project.mock;
    let form = "application/x-www-form-urlencoded;charset=UTF-8";
    project.set_secret("KEY", SECRET);
    project.add_prowler("fetch", &format!("egress = [{:?}]\nsecrets = ['KEY']", mock.url));
    let refused = post(&project, form, "client_secret=$KEY");
    assert_eq!((&refused["code"], mock.accepts()), (&json!("http.denied"), 0));
    // This body is too large to be checked ahead, and its placeholder spans two writes of 4 KiB.
    let large = format!("{}$KEY", "x".repeat((1 << 20) + 4090));
    assert_eq!(post(&project, form, &large), refused);
    assert_eq!(mock.requests().len(), 0);

    let fix = refused["message"].as_str().unwrap().split_once("under [tools.fetch]: ").unwrap().1;
    project.edit("secrets = ['KEY']", fix);
    assert_has(project.loom(&["check"]).exits(0).out, "in bodies too");
    let in_form = "dummy%2FS%C3%A9cret%2B4f9a%26%3D%22x";
    let bodies = [
        (form, "a=$KEY&b=$KEY", format!("a={in_form}&b={in_form}")),
        ("application/vnd.api+json", r#"{"k":"$KEY"}"#, json!({"k": SECRET}).to_string()),
        ("text/xml", "<k>$KEY</k>", "<k>dummy/Sécret+4f9a&amp;=&quot;x</k>".into()),
        ("text/plain", &large, large.replace("$KEY", SECRET)),
    ];
    for (content_type, body, expected) in bodies {
        assert_eq!(post(&project, content_type, body)["status"], 200);
        // The mock reads as many bytes as `Content-Length` says.
        assert!(mock.requests().pop().unwrap().text.ends_with(&format!(" | {expected}")), "{content_type}");
    }
    project.assert_nowhere("4f9a", &[]);
}

#[test]
fn case_a_placeholder_in_a_path_or_for_another_host_is_refused() {
    let project = Project::new();
    let other = Mock::start();
    let url = &project.mock.url;
    project.set_secret("KEY", "dummy-key");
    let bound = format!("secrets = [{{ name = 'KEY', hosts = [{url:?}] }}]");
    project.add_prowler("fetch", &format!("egress = [{url:?}, {:?}]\n{bound}", other.url));
    assert_has(&project.call("fetch", json!({"url": format!("{url}/bot$KEY/send")}))["message"], "in a path");
    let elsewhere = json!({"url": other.url, "headers": {"authorization": "Bearer $KEY"}});
    let refused = project.call("fetch", elsewhere.clone());
    assert_has(&refused["message"], "the secret KEY is not bound to that host");
    assert_eq!((project.mock.accepts(), other.accepts()), (0, 0));

    project.edit(&bound, refused["message"].as_str().unwrap().split_once("[tools.fetch]: ").unwrap().1);
    assert_eq!(project.call("fetch", elsewhere)["status"], 200);
    assert_has(&other.requests()[0].text, "Bearer dummy-key");
}

#[test]
fn case_no_secret_is_swapped_into_a_flows_data() {
    let project = Project::new();
    let url = &project.mock.url;
    project.set_secret("KEY", "dummy-key");
    let keyed = "secrets = ['KEY']\nheaders = { x-key = '${KEY}' }";
    project.add_tool("hook", &format!("url = {url:?}\n{keyed}"));
    project.add_tool("shop", &format!("url = {url:?}\nmcp = ['pay']\n{keyed}"));
    project.add_prowler("fetch", &format!("egress = [{url:?}]\nsecrets = [{{ name = 'KEY', body = true }}]"));
    let steps = [
        step("a", "hook", json!({"text": PLACEHOLDER})),
        step("b", "shop.pay", json!({"text": PLACEHOLDER})),
        step("c", "fetch", json!({"url": url, "body": PLACEHOLDER})),
        step("d", "fetch", json!({"url": url, "body": "$KEY loom-secret.KEY.%70laceholder"})),
        step("e", "fetch", json!({"url": format!("{url}/?text={PLACEHOLDER}")})),
    ];
    for failure in project.run("e", &steps.map(call).into()).output().as_array().unwrap() {
        assert_has(&failure["message"], "no secret is swapped into a flow's data");
    }
    assert_eq!(project.mock.accepts(), 0);

    // A conversation may quote an error that was scrubbed.
    let model = format!("model = {{ provider = 'openai', name = 'm', url = '{url}/v1' }}");
    project.add_tool("model", &format!("{model}\nsecrets = ['KEY']\n{ONCE}"));
    project.mock.answer(PATH, [says("I see.")]);
    project.call("model", json!({"messages": [{"role": "user", "text": PLACEHOLDER}]}));
    assert_eq!(project.mock.requests()[0].body()["messages"][0]["content"], PLACEHOLDER);

    project.edit(keyed, "secrets = [{ name = 'KEY', body = true }]");
    project.loom(&["check"]).exits(2).says("cannot have `body = true`");
}
