//! A write that a server may have accepted is never sent again unasked.

use serde_json::{Value, json};

use crate::support::{assert_has, mock::Answer, ops::*, project::Project};

/// `pay` POSTs to each of `paths` in turn, and then ends as `then` says.
const TOOL: &str = r#"
import { Failure, tool } from "loom";

export const pay = tool("pay", async (ctx, { paths, then, method = "POST" }) => {
  let response;
  for (const path of paths) response = await fetch("MOCK" + path, { method });
  if (then === "helper" && !response.ok) throw Failure.fromResponse(response);
  if (then === "library" && !response.ok) throw new Error("the library says no");
  if (then === "hopeful" && !response.ok) throw Failure.transient("busy", "try again");
  if (then === "secret") throw new Error("card " + "42".repeat(8));
  if (then === "declared secret") throw Failure.permanent("declined", "card " + "42".repeat(8));
  if (then === "huge") throw new Error("x".repeat(300_000));
  if (then === "secret output") return "card " + "42".repeat(8);
  if (then === "huge output") return "x".repeat(300_000);
  if (then === "declined") throw Failure.permanent("declined", "the card was declined");
  return response.status;
});
"#;

fn project() -> Project {
    let project = Project::new();
    project.write("pay.js", TOOL.replace("MOCK", &project.mock.url));
    let entry = format!(
        "module = 'pay.js'\nexport = 'pay'\negress = ['{}']\ndeny-output = ['\\d{{16}}']\nretry = {{ backoff = '1ms' }}",
        project.mock.url
    );
    project.add_tool("pay", &entry);
    project.add_tool("repay", &format!("{entry}\nidempotent = true"));
    project.set_limits("payload = '256KiB'");
    project.line("deploy").exits(0);
    project
}

/// A flow that fails if its one step does.
fn paying(tool: &str, input: Value) -> Value {
    json!([call(step("s", tool, input)), on_failure(json!([]))])
}

fn status(code: u16, headers: &'static str) -> Answer {
    Answer::Http(code, headers, String::new())
}

#[track_caller]
fn assert_in_doubt_after_one_request(project: &Project, id: &str, ops: &Value, request: &str) {
    project.run(id, ops).exits(3).says("is in doubt");
    project.loom(&["retry", id]).exits(2);
    assert_eq!(project.mock.count(request), 1, "{id}");
}

#[test]
fn case_a_guard_or_a_limit_rewrites_the_failure_after_an_accepted_write() {
    let project = project();
    for (no, then) in ["secret", "declared secret", "huge", "secret output", "huge output"].iter().enumerate()
    {
        let path = format!("/{no}");
        let ops = paying("pay", json!({"paths": [path], "then": then}));
        assert_in_doubt_after_one_request(&project, &format!("e{no}"), &ops, &path);
    }
    project.assert_nowhere("4242424242424242", &[]);
}

#[test]
fn case_a_redirect_follows_an_accepted_write() {
    let project = project();
    project.mock.answer("url", [status(303, "location: /done\r\n")]);
    assert_in_doubt_after_one_request(&project, "url", &json!([call(ask("once", "url"))]), "url");

    let unlisted = crate::support::mock::Mock::start();
    let elsewhere = format!("location: {}/\r\n", unlisted.url).leak();
    project.mock.answer("/missing", [status(404, "")]);
    for (id, location) in [("lost", "location: /missing\r\n"), ("unlisted", elsewhere)] {
        let path = format!("/{id}");
        project.mock.answer(&path, [status(303, location)]);
        let ops = paying("pay", json!({"paths": [path], "then": "helper"}));
        assert_in_doubt_after_one_request(&project, id, &ops, &path);
    }
    assert_eq!(unlisted.accepts(), 0);
}

#[test]
fn a_write_that_broke_its_server_is_in_doubt_whatever_the_tool_makes_of_it() {
    let project = project();
    for then in ["library", "hopeful"] {
        let path = format!("/{then}");
        project.mock.answer(&path, [status(502, "")]);
        let ops = paying("pay", json!({"paths": [path], "then": then}));
        assert_in_doubt_after_one_request(&project, then, &ops, &path);
    }
}

#[test]
fn a_later_refusal_does_not_undo_an_accepted_write() {
    let project = Project::new();
    project.mock.answer("charge", [status(303, "location: /done\r\n"), status(409, "")]);
    project.run("e", &json!([call(ask("safe", "charge"))])).exits(3).says("http.409");
}

#[test]
fn case_a_librarys_own_error_on_a_503_is_tried_again() {
    let project = project();
    for (tool, method, refusal) in [("repay", "POST", 503), ("pay", "POST", 429), ("pay", "GET", 500)] {
        let path = format!("/{refusal}");
        project.mock.answer(&path, [status(refusal, "")]);
        assert_eq!(project.call(tool, json!({"paths": [path], "then": "library", "method": method})), 200);
        assert_eq!(project.mock.count(&path), 2);
    }
    // Nothing was accepted, and another attempt would be refused too.
    project.mock.answer("/400", [status(400, "")]);
    assert_eq!(project.call("pay", json!({"paths": ["/400"], "then": "library"}))["code"], "error");
    assert_eq!(project.mock.count("/400"), 1);
}

#[test]
fn case_a_declared_failure_stands_and_a_retry_does_not_send_its_write_again() {
    let project = project();
    let ops = paying("pay", json!({"paths": ["/charge"], "then": "declined"}));
    project.run("e", &json!([open(child("c", ops)), NEXT, on_failure(json!([]))])).exits(1).says("declined");
    let doctor = project.line("doctor").exits(1).out;
    assert_has(&doctor, "loom show e/c");
    assert!(!doctor.contains("loom retry"), "{doctor}");

    project.line("compact e/c").exits(0);
    project.line("retry e").exits(3).says("e/c is in doubt");
    // A verdict that the step failed does not permit another request.
    project.line("resolve e/c s --fail declined").exits(1);
    project.line("retry e").exits(3).says("e/c is in doubt");
    assert_eq!(project.mock.count("/charge"), 1);
    project.line("resolve e/c s --retry").exits(1);
    // That verdict was on the first attempt, and the second has failed in the same way.
    project.line("retry e").exits(3);
    project.line("resolve e/c s --retry").exits(2).says("stale");
    assert_eq!(project.mock.count("/charge"), 2);
}

#[test]
fn a_failure_before_any_write_is_still_retried_at_a_word() {
    let project = project();
    project.mock.answer("/charge", [status(401, "")]);
    project.run("e", &paying("pay", json!({"paths": ["/charge"], "then": "helper"}))).exits(1);
    assert_has(project.line("doctor").exits(1).out, "loom retry");
    assert_eq!(project.line("retry e").output(), json!([200]));
}

#[test]
fn a_retry_does_not_write_to_a_folder_again() {
    let project = Project::new();
    let actions = json!({"each": [{"append": "/out/ledger"}, {"fail": ["full", "permanent", 9]}]});
    project.run("e", &paying("writer", actions)).exits(1);
    project.line("retry e").exits(3).says("is in doubt");
    assert_eq!(project.read("out/ledger"), "s\n");
}
