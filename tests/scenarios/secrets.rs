//! A secret goes to its host, and nowhere else.

use serde_json::json;

use crate::support::{assert_has, mock::Answer, ops::*, project::Project};

const SECRET: &str = "dummy/Secret+4f9a&=\"x";
/// The part of the secret that only base64 changes. Every other encoding leaves it as it is.
const CORE: &str = "4f9a";
const PLACEHOLDER: &str = "loom-secret.KEY.placeholder";

#[test]
fn case_secret_leak() {
    let project = Project::new();
    let mock = &project.mock;
    let url = &project.mock.url;
    project.set_secret("KEY", SECRET);
    let once = "secrets = [\"KEY\"]\nidempotent = true\nretry = { max-attempts = 2, backoff = \"1ms\" }";
    project.add_prowler("fetch", &format!("egress = [{url:?}]\n{once}"));
    project.add_tool(
        "hook",
        &format!("url = \"{url}?k=${{KEY}}\"\nheaders = {{ x-key = \"${{KEY}}\" }}\n{once}"),
    );
    // `Basic` and the base64 of `user:` and the placeholder.
    let headers =
        json!({"x-key": "$KEY", "authorization": "Basic dXNlcjpsb29tLXNlY3JldC5LRVkucGxhY2Vob2xkZXI="});
    let fetch =
        step("s", "fetch", json!({"url": format!("{url}/api?k=$KEY"), "headers": headers, "body": "plain"}));
    mock.answer("/api", [Answer::HangUp, Answer::Echo(200)]);
    mock.answer("/", [Answer::HangUp, Answer::Echo(200), Answer::Echo(401)]);
    let ran = project
        .run("e", &json!([call(fetch), call(step("a", "hook", 1)), call(step("b", "hook", 1))]))
        .exits(0);

    let basic = "dXNlcjpkdW1teS9TZWNyZXQrNGY5YSY9Ing=";
    let sent = &mock.requests()[1].text;
    for part in ["/api?k=dummy%2FSecret%2B4f9a%26%3D%22x ", &format!("x-key: {SECRET}"), basic] {
        assert_has(sent, part);
    }
    assert_has(&mock.requests()[3].text, &format!("x-key: {SECRET}"));
    let seen = ran.lines().remove(0);
    let as_the_tool_saw_it: String = seen[0]["backwards"].as_str().unwrap().chars().rev().collect();
    assert_has(&as_the_tool_saw_it, &format!("x-key: {PLACEHOLDER}"));
    assert_has(&seen[2]["data"], PLACEHOLDER);
    for spelling in [&format!("B{CORE}"), &format!("+{CORE}"), &basic[8..30]] {
        project.assert_nowhere(spelling, &[&ran.out, &ran.err, &as_the_tool_saw_it]);
    }
}

#[test]
fn an_answer_that_cannot_be_scrubbed_is_not_handed_over() {
    let project = Project::new();
    project.set_secret("KEY", SECRET);
    project.add_prowler("fetch", &format!("egress = [{:?}]\nsecrets = [\"KEY\"]", project.mock.url));
    project.mock.answer("/", [Answer::Http(200, "content-encoding: compress\r\n", "squeezed".into())]);
    let fetch =
        json!({"url": project.mock.url, "headers": {"accept-encoding": "gzip", "range": "bytes=0-3"}});
    project
        .run("e", &json!([call(step("s", "fetch", fetch))]))
        .exits(3)
        .says("secrets cannot be scrubbed from it");
    let sent = &project.mock.requests()[0].text;
    assert!(sent.contains("accept-encoding: identity") && !sent.contains("range"), "{sent}");
}

#[test]
fn a_plain_secret_is_scrubbed_from_all_that_leaves_the_tool() {
    let project = Project::new();
    project.set_secret("KEY", SECRET);
    project.add_prowler("spill", "plain-secrets = [\"KEY\"]");
    let ran = project
        .run("e", &json!(["return", "fail", "panic"].map(|ending| call(step("s", "spill", ending)))))
        .exits(0);
    let seen = ran.lines().remove(0);
    assert_eq!(seen[0], json!({"all": {"KEY": PLACEHOLDER}, "lengths": [SECRET.len()]}));
    assert_eq!([&seen[1]["code"], &seen[1]["message"], &seen[1]["data"]["KEY"]], [PLACEHOLDER; 3]);
    assert_has(&seen[2]["message"], PLACEHOLDER);
    assert_eq!(project.domain_events("e")[1], format!("escaped \"{PLACEHOLDER}\""));
    assert_eq!(
        ran.err.matches(&format!("[e s]: {PLACEHOLDER}\n")).count(),
        2,
        "stderr and progress:\n{}",
        ran.err
    );
    project.assert_nowhere(&format!("+{CORE}"), &[&ran.out, &ran.err]);
}

#[test]
fn another_tools_secret_is_out_of_reach() {
    let project = Project::new();
    let url = &project.mock.url;
    project.set_secret("KEY", SECRET);
    project.set_secret("OTHER", "dummy-other");
    project.add_prowler("follow", &format!("egress = [{url:?}]\nsecrets = [\"KEY\"]"));
    project.add_prowler("fetch", &format!("egress = [{url:?}]\nsecrets = [\"OTHER\"]"));
    project.add_prowler("spill", &format!("egress = [{url:?}]\nsecrets = [\"OTHER\"]"));
    project.call("fetch", json!({"url": url, "headers": {"guess": PLACEHOLDER}}));
    assert_has(&project.mock.requests()[0].text, &format!("guess: {PLACEHOLDER}"));
    assert_eq!(
        project.call("spill", "return"),
        json!({"all": {"OTHER": "loom-secret.OTHER.placeholder"}, "lengths": [29]})
    );
}

#[test]
fn a_missing_secret_blocks_the_flow_and_a_file_supplies_it() {
    let project = Project::new();
    project.edit("[tools.once]", "[tools.once]\nsecrets = [\"KEY\"]\nheaders = { x-key = \"${KEY}\" }");
    project
        .run("e", &json!([call(ask("once", "a"))]))
        .exits(3)
        .says("set LOOM_SECRET_KEY or LOOM_SECRET_KEY_FILE");
    assert_eq!(project.mock.accepts(), 0);
    project.write("key.txt", "\u{feff}dummy-from-file\r\n");
    project.set_secret("KEY_FILE", "key.txt");
    assert_eq!(project.loom(&["retry", "e"]).output(), json!(["a"]));
    assert_has(&project.mock.requests()[0].text, "x-key: dummy-from-file |");
}

#[test]
fn a_running_server_uses_a_rotated_file_at_once() {
    let project = Project::new();
    project.edit("[tools.once]", "[tools.once]\nsecrets = [\"KEY\"]\nheaders = { x-key = \"${KEY}\" }");
    project.set_secret("KEY_FILE", "key.txt");
    project.write("key.txt", "dummy-old");
    let server = project.serve(&[]);
    for (index, value) in ["dummy-old", "dummy-new"].into_iter().enumerate() {
        project.write("key.txt", value);
        server.run(value, json!([call(ask("once", "a"))]));
        assert_has(&project.mock.requests()[index].text, &format!("x-key: {value} |"));
    }
}

#[test]
fn a_host_that_is_not_sent_a_secret_cannot_guess_its_way_to_it() {
    let project = Project::new();
    let bound = crate::support::mock::Mock::start();
    project.set_secret("KEY", SECRET);
    let url = &project.mock.url;
    project.add_prowler(
        "peek",
        &format!("egress = [{url:?}, {0:?}]\nsecrets = [{{ name = \"KEY\", hosts = [{0:?}] }}]", bound.url),
    );
    project
        .mock
        .answer("/", [Answer::Raw(vec!["HTTP/1.1 200 X\r\ncontent-length: 99\r\n\r\n~dummy".into()])]);
    assert_eq!(project.call("peek", url.clone()), "~dummy", "a right guess was held back");
}

#[test]
fn a_folder_that_holds_a_secrets_file_is_not_opened() {
    let project = Project::new();
    project.write("out/key.txt", SECRET);
    project.set_secret("KEY_FILE", "out/key.txt");
    project.loom(&["check"]).says("holds the secret file");
    project.run("e", &json!([call(step("s", "writer", "attempt"))])).exits(3).says("holds the secret file");
}
