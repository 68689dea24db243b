//! Values that cross between Python, Rust or C and the host arrive as they were meant, or are refused.
//! A refusal can be caught, and cleanup runs to its end.

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    languages::{
        Language::{self, C, Python, Rust},
        probe,
    },
    project::{CommandOutput, Project},
};

fn run(project: &Project, language: Language, flow: &str, id: &str, input: Value) -> CommandOutput {
    project.loom(&["run", probe(language), "--flow", flow, "--id", id, "--input", &input.to_string()])
}

/// The numbers of the `undo` steps that ran, in order.
fn undone(project: &Project, id: &str) -> Vec<u64> {
    let events = project.domain_events(id);
    events.iter().filter_map(|event| event.strip_prefix("probe.undone ")?.parse().ok()).collect()
}

/// Checks that each string of the array `results` holds the part in the same place of `parts`.
fn assert_each_has(results: &Value, parts: &[&str]) {
    let results = results.as_array().unwrap();
    assert_eq!(results.len(), parts.len(), "{results:#?}");
    for (result, part) in results.iter().zip(parts) {
        assert_has(result.as_str().unwrap(), part);
    }
}

/// Each case is a type's name in the Python probe, a value, and a part of its `repr` or of its refusal.
fn assert_python_reads(project: &Project, cases: &[(&str, Value, &str)]) {
    let input = cases.iter().map(|(kind, value, _)| json!([kind, value])).collect();
    let parts: Vec<_> = cases.iter().map(|(_, _, part)| *part).collect();
    assert_each_has(&run(project, Python, "read_as", "read", input).output(), &parts);
}

/// Runs a flow until it waits, cancels it, and gives what it undid, sorted.
fn undone_by_cancelling(project: &Project, language: Language, flow: &str, input: &str) -> Vec<u64> {
    let id = format!("{flow}-{input}").replace(' ', "-");
    run(project, language, flow, &id, json!(input)).exits(3);
    project.loom(&["cancel", &id]).exits(1).says("loom.cancelled");
    let mut numbers = undone(project, &id);
    numbers.sort_unstable();
    numbers
}

#[test]
fn case_python_chooses_no_member_of_a_union_by_dropping_a_key() {
    let project = Project::bare();
    let partial = "Partial(order='o1', cents=500)";
    assert_eq!(run(&project, Python, "refund_part", "e", json!(null)).output(), partial);

    let whole = json!({"order": "o1"});
    let part = json!({"order": "o1", "cents": 500});
    let deep = |leaf| (0..60).fold(leaf, |next: Value, _| json!({"next": next, "value": "a"}));
    let cases = [
        ("refund", whole.clone(), "Full(order='o1')"),
        ("refund", json!({"order": "o1", "cents": "500"}), "as Full, the key `cents` would be lost"),
        ("refund", json!({"order": "o1", "cnets": 500}), "as Full, the key `cnets` would be lost"),
        ("refund", json!({"order": "o1", "cents": 500, "note": ""}), partial),
        ("optional", part.clone(), "Full(order='o1')"),
        ("nested", part.clone(), partial),
        ("list", json!([part]), partial),
        ("dict", json!({"a": part}), partial),
        ("typed dict", part.clone(), "'cents': 500"),
        ("named tuple", json!(["o1", 500]), "PartialRow(order='o1', cents=500)"),
        ("defaulted", whole.clone(), "Full(order='o1')"),
        ("twins", whole.clone(), "fits both Full and Void"),
        ("tagged", json!({"kind": "card", "iban": "x"}), "Card(kind='card')"),
        ("fallback", whole, "Defaulted(order='o1', cents=0)"),
        ("fallback", json!({"order": "o1", "note": 1}), "'note': 1"),
        ("recursive", deep(json!(null)), "Or(next=Or(next="),
        ("recursive", deep(json!(7)), "invalid_output"),
        ("number", json!(true), "True"),
        ("literal", json!(true), "True"),
        ("enum", json!(true), "expected one of [1], not True"),
        ("day", json!("2030-01-31"), "datetime.date(2030, 1, 31)"),
        ("decimal", json!("free"), "'free'"),
        ("decimal", json!("NaN"), "'NaN'"),
        ("amount", json!(-5), "-5 breaks the rule `minimum: 1`"),
    ];
    assert_python_reads(&project, &cases);
    let numbers = run(&project, Python, "read_as", "numbers", json!([["number", 5], ["number", 5.5]]));
    assert_eq!(numbers.output(), json!(["5", "5.5"]));
}

#[test]
fn case_python_refuses_a_field_in_another_spelling() {
    let project = Project::bare();
    let both = "the key `dryRun` is the field `dry_run` in another spelling";
    run(&project, Python, "purge", "input", json!({"dryRun": true})).exits(1).says(both);

    run(&project, Python, "purge", "waits", json!({})).exits(3);
    project.loom(&["resume", "waits", "purge", "--payload", r#"{"dryRun": true}"#]).exits(3);
    let refusals = project.loom(&["send", "waits", "purge", "--payload", r#"{"dryRun": true}"#]).output();
    assert_each_has(&refusals, &[both, both]);

    let cases = [
        ("purge", json!({"dry-run": true}), "`dry-run` is the field `dry_run`"),
        ("purge", json!({"DryRun": true}), "`DryRun` is the field `dry_run`"),
        ("purge", json!({"DRY_RUN": true}), "`DRY_RUN` is the field `dry_run`"),
        ("purge", json!({"dry_run": false, "dryRun": true}), both),
        ("purge", json!({"inside": [{"dryRun": true}]}), both),
        ("purge", json!({"dry_run": true, "note": 1}), "Purge(dry_run=True"),
        ("purge dict", json!({"dry_run": true}), "`dry_run` is the field `dryRun`"),
        ("refund", json!({"order": "o1", "Cents": 500}), "`Cents` is the field `cents`"),
    ];
    assert_python_reads(&project, &cases);
}

#[test]
fn case_rust_refuses_a_field_in_another_spelling() {
    let project = Project::bare();
    let both = "the key `dryRun` is the field `dry_run` in another spelling";
    run(&project, Rust, "purge", "input", json!({"dryRun": true})).exits(1).says(both);

    let values = json!([
        {"DRY-RUN": true},
        {"inside": [{"dryRun": true}]},
        {"by_name": {"a": {"Wipe": {"dryRun": true}}}},
        {"keepLogs": true, "note": {"dryRun": true}, "by_name": {"dryRun": {"Wipe": {}}}},
    ]);
    let results = run(&project, Rust, "read_purges", "outputs", values).output();
    assert_each_has(&results, &["`DRY-RUN` is the field `dry_run`", both, both, "true"]);
}

#[test]
fn case_a_wrong_argument_in_python_raises_an_error() {
    let project = Project::bare();
    let seen = run(&project, Python, "wrong_arguments", "e", json!(null)).output();
    assert_eq!(seen, json!({"made": 30, "missed": []}));
    assert_eq!(project.events_of("e", "STEP_STARTED").len(), 1);
}

#[test]
fn case_a_wrong_argument_in_rust_is_a_failure_that_a_saga_undoes() {
    let project = Project::bare();
    let not_a_number = "cannot be written as JSON: NaN is not a JSON number";
    let expected = [
        not_a_number,
        "key must be a string",
        "inf is not a JSON number",
        not_a_number,
        "error: this `core::option::Option<f64>` cannot be written",
        "loom.invalid: `parallel` needs a limit",
        not_a_number,
        "loom.invalid: the surface's patch is not right: only an object can be merged",
        "loom.invalid: the event type is empty",
        "declined: no; also, this `f64` cannot be written",
    ];
    assert_each_has(&run(&project, Rust, "wrong_arguments", "e", json!(null)).output(), &expected);
    assert_eq!(undone(&project, "e"), Vec::from_iter(0..10));
}

#[test]
fn case_a_wrong_argument_in_c_is_a_failure_that_a_saga_undoes() {
    let project = Project::bare();
    let expected = [
        "loom.invalid: the input is not JSON",
        "loom.invalid: the input is not JSON in UTF-8",
        "is negative",
        "if these are seconds",
        "a child has no `timeout_ms`",
        "only a gate has `answer_schema`",
        "needs a limit",
        "an event, a decision or a surface's patch is not JSON",
        "only an object can be merged",
        "the saga's value is not JSON",
    ];
    assert_each_has(&run(&project, C, "wrong_arguments", "e", json!(null)).output(), &expected);
    assert_eq!(undone(&project, "e"), Vec::from_iter(0..10));
}

#[test]
fn case_python_keeps_every_cause_of_a_failure() {
    let project = Project::bare();
    let failure = run(&project, Python, "call", "group", json!(["chained", true])).output();
    assert_eq!(failure["code"], "declined");
    for part in
        ["outermost", "after OSError: middle", "after KeyError: 'innermost'", "also ValueError: sibling"]
    {
        assert_has(&failure["message"], part);
    }
    let late = run(&project, Python, "late_saga", "late", json!(null)).exits(1);
    late.says("loom.timeout").says("compensation `decline` failed");
}

#[test]
fn case_every_branch_of_a_cancelled_python_flow_finishes_its_cleanup() {
    let project = Project::bare();
    let cancel = |how| undone_by_cancelling(&project, Python, "branches", how);
    assert_eq!(cancel("gather"), [1, 2, 3, 4]);
    assert_eq!(cancel("group"), [1, 2, 3]);
    assert_eq!(cancel("generator"), [5]);
    assert_eq!(cancel("kept generator"), [5]);
    project.loom(&["replay", "branches-gather"]).exits(0);
}

#[test]
fn case_a_python_saga_that_continues_as_new_from_a_task_group_undoes_nothing() {
    let project = Project::bare();
    run(&project, Python, "continuing_saga", "e", json!(true)).exits(0);
    assert_eq!(project.events_of("e", "STEP_STARTED").len(), 0);
}

#[test]
fn case_a_rust_saga_compensates_when_it_is_dropped_or_stuck() {
    let project = Project::bare();
    let report = run(&project, Rust, "timed_out_saga", "late", json!(null)).output();
    assert_eq!(report, json!(["loom.timeout", null, ["declined"], false]));
    assert_eq!(undone(&project, "late"), [100, 1]);
    project.loom(&["replay", "late"]).exits(0);

    let cancel = |flow| undone_by_cancelling(&project, Rust, flow, "");
    assert_eq!(cancel("joined_sagas"), [1, 2, 3, 4]);
    assert_eq!(cancel("cancel_channel"), [1]);
    assert_eq!(cancel("cancel_stuck"), [1]);
}

#[test]
fn case_a_step_whose_output_cannot_be_read_is_undone_or_reported() {
    let project = Project::bare();
    run(&project, Python, "unreadable_step", "tool", json!(true)).exits(1).says("invalid_output");
    assert_eq!(undone(&project, "tool"), [7]);
    let report = "took effect and was not undone";
    run(&project, Python, "unreadable_step", "function", json!(false)).exits(1).says(report);
    run(&project, Rust, "unreadable_step", "rust", json!(null)).exits(1).says(report);
}

#[test]
fn case_no_number_of_receives_that_rust_sets_aside_swallows_a_message() {
    let project = Project::bare();
    run(&project, Rust, "many_set_aside", "e", json!(null)).exits(3);
    project.loom(&["send", "e", "note", "--payload", "\"a\""]).exits(3);
    assert_eq!(project.loom(&["resume", "e", "go"]).output(), "a");
}
