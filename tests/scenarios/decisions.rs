//! An answer, a verdict or a fork that is repeated or late acts on nothing else.

use serde_json::{Value, json};

use crate::support::{assert_has, mock::Answer, ops::*, project::Project};

fn approval(amount: u64) -> Value {
    call(with(gate("approval"), "view", json!({"amount": amount})))
}

fn digest(project: &Project, id: &str) -> String {
    project.show(id)["waiting"][0]["viewDigest"].as_str().unwrap().into()
}

/// Returns the command that `loom` suggests for a parked execution, on the line that ends with `ending`.
fn hint<'a>(stderr: &'a str, ending: &str) -> &'a str {
    let line = stderr.lines().find(|line| line.ends_with(ending)).unwrap();
    &line[line.find("loom ").unwrap()..]
}

#[test]
fn case_a_verdict_on_an_earlier_attempt_is_stale() {
    let project = Project::new();
    project.mock.answer("charge", [Answer::HangUp, Answer::HangUp, Answer::HangUp]);
    project.run("e", &json!([call(ask("once", "charge"))])).exits(3);
    project.line("resolve --step charge --retry --as-of 1").exits(1).says("stale");
    let seen_by_both = digest(&project, "e");
    let confirm = format!("resolve e charge --retry --view-digest {seen_by_both}");
    let again = project.line(&confirm).exits(3).err;

    project.line(&confirm).exits(2).says("stale");
    for bare in ["resolve e charge --retry", "resolve e charge --fail no", "resolve e charge --output 1"] {
        project.line(bare).exits(2).says("stale");
    }
    let refusal = project.line("resolve --step charge --retry").exits(1).says("stale").err;
    assert_eq!(project.mock.count("charge"), 2);

    // The printed command works once.
    let as_of = refusal.split("--as-of ").nth(1).unwrap().split_whitespace().next().unwrap();
    project.shell(hint(&again, "--retry")).exits(3);
    project.shell(hint(&again, "--retry")).exits(2).says("stale");
    project.line(&format!("resolve --step charge --retry --as-of {as_of}")).exits(1).says("stale");
    assert_eq!(project.mock.count("charge"), 3);
    let changed_at = &project.show("e")["updatedAt"];
    project.line(&format!("resolve --step charge --retry --as-of {changed_at}")).exits(0);
    assert_eq!(project.show("e")["output"], json!(["charge"]));
}

#[test]
fn a_repeated_verdict_does_not_reach_a_successors_step() {
    let project = Project::new();
    project.mock.answer("charge", [Answer::HangUp, Answer::HangUp]);
    let charge = call(ask("once", "charge"));
    project.run("e", &json!([charge, continue_as(json!([charge]))])).exits(3);
    let parked = project.line("resolve e charge --output 1").exits(3).err;
    project.line("resolve e charge --output 1").exits(2).says("stale");
    assert_eq!(project.shell(&hint(&parked, "--output JSON").replace("JSON", "2")).output(), json!([2]));
}

#[test]
fn case_a_repeated_answer_does_not_approve_the_next_gate() {
    let project = Project::new();
    project.run("e", &json!([approval(5), approval(900_000), approval(7)])).exits(3);
    project.line("resume e approval --payload 1").exits(3);
    for gate in ["approval", "approval#0"] {
        let refusal = project.line(&format!("resume e {gate} --payload 1")).exits(2);
        refusal.says("`approval#1`").says(r#"{"amount":900000}"#);
    }
    project.line("resume e approval#1 --payload 2").exits(3);
    let shown = format!("resume e approval --payload 3 --view-digest {}", digest(&project, "e"));
    assert_eq!(project.line(&shown).output(), json!([1, 2, 3]));
}

#[test]
fn a_refused_answer_shows_the_view_only_to_a_token_that_may_read() {
    let project = Project::new();
    let server = project.serve(&[]);
    server.run("e", json!([approval(5), approval(900_000)]));
    let answerer = server.token("answerer", json!({"actions": ["answer"]}));
    let answer = || answerer.post("/v1/executions/e/resume?wait=3m", json!({"gate": "approval"}));
    answer().ok();
    let refusal = answer();
    assert!(!refusal.text.contains("900000"), "{}", refusal.text);
    refusal.refused(409, "approval#1");
}

#[test]
fn a_repeated_answer_does_not_reach_a_successors_gate() {
    let project = Project::new();
    let last = json!([call(gate("other")), approval(7)]);
    let second = json!([approval(900_000), continue_as(last)]);
    project.run("e", &json!([approval(5), continue_as(second)])).exits(3);
    let parked = project.line("resume e approval#0").exits(3).err;
    for repeat in ["resume e approval#0", "resume e approval", "resume e~0 approval"] {
        project.line(repeat).exits(2).says("900000");
    }
    let answer = hint(&parked, "--payload JSON").replace("JSON", "1");
    project.shell(&answer).exits(3);
    // No earlier gate had this name, so it cannot be a repeat.
    project.line("resume e other").exits(3);
    project.shell(&answer).exits(2).says("stale");
    assert_eq!(project.line("resume e~2 approval --payload 2").output(), json!([null, 2]));
}

#[test]
fn a_correlation_key_that_is_used_again_needs_a_message_id() {
    let project = Project::bare();
    project.write(
        "ask.js",
        r#"import { flow } from "loom";
        export const ask = flow("ask", async (ctx, times) => {
          const answers = [];
          while (times--) answers.push(await ctx.gate("approval", { correlationKey: "k" }));
          return answers;
        });"#,
    );
    project.line("run ask.js --id twice --input 2").exits(3);
    project.line("answer k --payload 1").exits(3);
    project.line("answer k --payload 1").exits(2).says("message id");
    assert_eq!(project.line("answer k --payload 2 --message-id m").output(), json!([1, 2]));
    project.line("run ask.js --id later --input 1").exits(3);
    project.line("answer k --payload 1").exits(2).says("message id");
}

#[test]
fn case_a_repeated_fork_is_the_same_fork() {
    let project = Project::new();
    project.run("e", &json!([call(gate("g")), call(ask("once", "charge")), call(gate("h"))])).exits(3);
    let fork = project.line("fork e --json").output();
    assert_eq!(fork.get("existed"), None);
    // The original and the fork have both moved on by the time that the request is repeated.
    let id = fork["executionId"].as_str().unwrap();
    project.loom(&["resume", id, "g"]).exits(3);
    project.line("resume e g").exits(3);
    assert_eq!(project.line("fork e --json").output(), json!({"executionId": id, "existed": true}));
    project.line("fork e").exits(0).says("--id");
    project.line("recover").exits(0);
    assert_eq!((project.ids("--forked-from e"), project.mock.count("charge")), (id.into(), 2));
    assert_ne!(project.line("fork e --at 1 --json").output()["executionId"], id);
}

#[test]
fn case_any_text_is_an_id() {
    let project = Project::new();
    let long = "é".repeat(3000);
    let ids = ["scans/a.pdf", "a~1", "a#1", "a", "a", "a%231", "", "\0\n", "__loom_x", &long];
    let steps = ids.map(|id| call(step(id, "act", "attempt")));
    let seen = project.run("steps", &json!(steps)).output();
    let distinct = |field: usize| {
        std::collections::BTreeSet::from_iter(seen.as_array().unwrap().iter().map(|it| it[field].as_str()))
            .len()
    };
    assert_eq!((distinct(0), distinct(2)), (ids.len(), ids.len()), "{seen}");
    assert_eq!(seen[0][0], "scans/a.pdf");
    project.line("replay steps").exits(0);

    let children = ids.iter().flat_map(|id| [open(child(id, json!([echo(1)]))), NEXT.into()]);
    assert_eq!(project.run("children", &children.collect()).output(), json!(ids.map(|_| [1])));
    assert_eq!(project.show("children/scans%2Fa.pdf")["parent"], "children");
    let decisions = ids.map(|id| json!([{"decide": [id, 1]}, {"patched": [id, [], []]}]));
    project
        .run("decisions", &Value::from_iter(decisions.iter().flat_map(|it| it.as_array().unwrap().clone())))
        .exits(0);
}

#[test]
fn case_a_call_that_breaks_the_contract_can_be_caught() {
    let project = Project::new();
    let long = "x".repeat(5000);
    for (no, name) in ["", "a\0b", "__loom_x", &long].into_iter().enumerate() {
        let spawn = with(child("c", json!([])), "flow", name);
        for (kind, request) in [step("s", name, 1), gate(name), receive(name), spawn].into_iter().enumerate()
        {
            let id = format!("e{no}-{kind}");
            let ops = json!([open(request), NEXT, on_failure(json!([call(ask("once", &id))]))]);
            project.run(&id, &ops).exits(1).says("loom.invalid");
            assert_eq!(project.mock.count(&id), 1, "the refund did not run");
        }
    }
}

#[test]
fn case_a_message_reaches_a_child_that_was_only_just_started() {
    let project = Project::new();
    let send = step("tell", "loom.send", json!({"to": "e/c", "topic": "t", "payload": 7}));
    let ops = json!([open(child("c", json!([call(receive("t"))]))), call(send), NEXT]);
    assert_eq!(project.run("e", &ops).output(), json!([null, [7]]));
}

#[test]
fn case_the_grant_of_a_server_can_be_narrowed_to_one_of_its_tools() {
    let project = Project::new();
    project.add_tool("srv", &format!("url = '{}'\nmcp = ['search', 'erase']", project.mock.url));
    // An input that is no object is refused after the grant is checked, and before any request.
    let tries = json!([call(step("a", "srv.search", 1)), call(step("b", "srv.erase", 1))]);
    let through = |outer: &str, inner: &str| {
        let grandchild = with(child("g", tries.clone()), "grants", json!([inner]));
        let ops =
            json!([open(with(child("c", json!([open(grandchild), NEXT])), "grants", json!([outer]))), NEXT]);
        codes(&project.run(&format!("{outer}-{inner}"), &ops).output()[0][0])
    };
    assert_eq!(through("srv", "srv.search"), json!(["loom.invalid", "loom.denied"]));
    assert_eq!(through("srv.search", "srv"), json!(["loom.invalid", "loom.denied"]));
    assert_eq!(through("srv.search", "srv.erase"), json!(["loom.denied", "loom.denied"]));
}

#[test]
fn case_flows_that_only_wait_their_turn_are_not_quarantined() {
    let project = Project::new();
    project.add_tool("scarce", "module = 'script.wasm'\nexport = 'echo'\nrate = '1/1h'");
    project.call("scarce", 1);
    let ids = ["a", "b", "c"];
    ids.iter().for_each(|id| project.start(id, &json!([call(step("s", "scarce", 1))])));
    for _life in 0..7 {
        let server = project.serve(&[]);
        for id in ids {
            crate::support::until("the step is queued", || project.show(id)["status"] == "suspended");
        }
        server.process.kill();
    }
    project.edit("1/1h", "100/s");
    project.line("deploy").exits(0);
    assert_has(project.line("recover").exits(0).out, "completed");
    assert_eq!(ids.map(|id| project.show(id)["output"].take()), ids.map(|_| json!([1])));
}

#[test]
fn an_event_that_the_host_refuses_can_be_caught() {
    let project = Project::bare();
    project.write(
        "emit.js",
        r#"export default async (ctx) => {
          const calls = [() => ctx.emit("STEP_COMPLETED"), () => ctx.emit("x".repeat(2000)), () => ctx.surface().merge("a", 1)];
          const errors = calls.map((call) => { try { call(); } catch (error) { return error.message; } });
          await ctx.gate("g");
          return errors;
        };"#,
    );
    project.line("run emit.js --id e").exits(3);
    let errors = project.line("resume e g").output();
    for (no, part) in ["is reserved", "over the limit", "only an object"].into_iter().enumerate() {
        assert_has(&errors[no], part);
    }
}
