//! The Rust SDK, through the flows of its probe component.

use serde_json::{Value, json};

use crate::support::{
    built,
    project::{Process, Project},
};

fn spawn(project: &Project, flow: &str, input: Value, more: &[&str]) -> Process {
    let probe = built("tests/guests/sdk/build/sdk_probe.wasm");
    project.spawn(
        &[
            &["run", probe.to_str().unwrap(), "--flow", flow, "--id", flow, "--input", &input.to_string()],
            more,
        ]
        .concat(),
    )
}

#[test]
fn flows_that_need_nobody_give_the_same_output_when_evicted_at_every_syscall() {
    let declined = json!(["declined", u64::MAX]);
    let cases = [
        ("raw", json!({"a": [u64::MAX]}), json!({"a": [u64::MAX]})),
        ("big", json!(u64::MAX), json!(u64::MAX)),
        ("clock", json!(null), json!([true, true, true])),
        ("ask", json!(1), json!(null)),
        ("countdown", json!(2), json!("countdown~2")),
        ("other-name", json!(true), json!(false)),
        ("joined", json!(null), json!([2, 4, 10])),
        ("race", json!(1), json!(["timer", 42])),
        ("unbiased", json!(null), json!(72)),
        ("wide", json!(10), json!(110)),
        ("bounded", json!(null), json!([[60, 10, 40, 20, 50, 30], 3])),
        ("retries", json!(null), json!([3, "busy", "loom.timeout"])),
        ("typed", json!(null), json!([declined, declined])),
        ("mismatches", json!(null), json!(["loom.blocked", "invalid_output", "loom.denied", "error"])),
        ("unwind", json!(null), json!(["gave_up", 7, ["declined"], false])),
        ("dropped_step", json!(null), json!(["gave_up", 7, [], false])),
        ("family", json!(null), json!([["family/first", 42], "loom.denied", "family/countdown~2"])),
        ("impatient", json!(null), json!(["loom.timeout", "loom.timeout"])),
        ("forget", json!(null), json!(null)),
    ];
    for mode in [&[][..], &["--evict-always"]] {
        let project = Project::bare();
        for (flow, input, output) in &cases {
            assert_eq!(
                spawn(&project, flow, input.clone(), mode).wait().output(),
                *output,
                "{flow} {mode:?}"
            );
        }
        assert_eq!(project.domain_events("unwind"), ["probe.undone 4", "probe.undone 2"]);
        assert_eq!(project.domain_events("dropped_step"), ["probe.undone 100"]);
        assert_eq!(project.show("impatient/attached")["status"], "cancelled");
        for detached in ["impatient/detached", "forget/background"] {
            assert_eq!(project.loom(&["resume", detached, "go", "--payload", "\"on\""]).output(), "on");
        }
    }
}

#[test]
fn futures_finish_in_the_order_that_the_log_holds() {
    let project = Project::bare();
    let seen = spawn(&project, "unordered", json!(null), &[]).wait().output();
    let fired =
        project.events("unordered").into_iter().filter(|event| event["metadata"]["handedOver"] == true);
    assert_eq!((seen.as_array().unwrap().len(), fired.count()), (3, 3));
    project.loom(&["replay", "unordered"]).exits(0);
}

#[test]
fn decisions_patches_events_and_attempts_are_recorded() {
    let project = Project::bare();
    let seen = spawn(&project, "records", json!(null), &[]).wait().output();
    assert_eq!([&seen[0], &seen[1], &seen[2], &seen[3][1]["step"]], ["records", "post", "new", "whoami#1"]);
    assert_eq!(
        project.domain_events("records")[..2],
        [r#"probe.routed {"carrier":"post","route":"new"}"#, r#"probe.tool "whoami""#]
    );
}

#[test]
fn schemas_come_from_the_types() {
    let project = Project::bare();
    spawn(&project, "ask", json!("soon"), &[]).wait().exits(2).says("does not fit its schema");
    spawn(&project, "ask", json!(9_000_000), &[]).wait().exits(3);
    project.loom(&["resume", "ask", "number", "--payload", "-4"]).exits(2).says("minimum");
    assert_eq!(project.loom(&["resume", "ask", "number", "--payload", "4"]).output(), 4);
}

#[test]
fn a_dropped_or_unpolled_receive_swallows_no_message() {
    let project = Project::bare();
    for (flow, expected) in [("stale_receive", json!([true, "a", "b"])), ("set_aside", json!(["a", "b"]))] {
        spawn(&project, flow, json!(null), &[]).wait().exits(3);
        for note in ["\"a\"", "\"b\""] {
            project.loom(&["send", flow, "note", "--payload", note]).exits(3);
        }
        assert_eq!(project.loom(&["resume", flow, "go"]).output(), expected);
    }
}

#[test]
fn a_cancelled_saga_compensates_even_if_the_cancellation_hits_a_compensator() {
    let project = Project::bare();
    spawn(&project, "cancel_body", json!(null), &[]).wait().exits(3);
    project.loom(&["cancel", "cancel_body"]).exits(1);
    let report = r#"probe.report ["loom.cancelled",null,[],true]"#;
    assert_eq!(project.domain_events("cancel_body"), ["probe.undone 4", "probe.undone 2", report]);

    let owner = spawn(&project, "cancel_compensator", json!(6000), &[]);
    crate::support::until("the compensator runs", || {
        project.loom(&["logs", "cancel_compensator"]).out.contains("nap")
    });
    project.loom(&["cancel", "cancel_compensator"]).exits(1);
    owner.wait().exits(1);
    assert_eq!(
        project.domain_events("cancel_compensator"),
        ["probe.undone 1", r#"probe.report ["gave_up",7,[],true]"#]
    );
}

#[test]
fn failures_and_panics_say_why() {
    let project = Project::bare();
    for (flow, why) in [
        ("declining", "OverLimit"),
        ("deadlock", "the flow is deadlocked"),
        ("panics", "the probe panicked on purpose"),
    ] {
        spawn(&project, flow, json!(null), &[]).wait().exits(1).says(why);
    }
    let seen = spawn(&project, "bounded_failure", json!(null), &[]).wait().output();
    assert_eq!(
        (&seen[0], seen[1].as_array().unwrap().len()),
        (&json!("failed_10"), 4),
        "it starts no more, and lets the rest end"
    );
}
