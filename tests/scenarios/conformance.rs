//! Every SDK makes the same calls: the same scenarios give the same journals in each language.

use std::sync::OnceLock;

use loom_engine::Config;
use loom_journal::Sequence;
use serde_json::{Value, json};

use crate::support::{
    languages::{
        Language::{self, *},
        probe,
    },
    project::Project,
    sim::*,
};

const ALL: [Language; 4] = [Rust, JavaScript, Python, C];
/// C has no futures, so it runs only the scenarios that need none.
const ASYNC: [Language; 3] = [Rust, JavaScript, Python];

enum Outside {
    Resume(&'static str, Value),
    Send(&'static str),
    Cancel,
}

struct Scenario {
    flow: &'static str,
    input: Value,
    /// These actions happen after the start, one every second.
    then: Vec<Outside>,
    languages: &'static [Language],
}

fn scenarios() -> Vec<Scenario> {
    use Outside::*;
    let scenario = |flow, input, then, languages| Scenario { flow, input, then, languages };
    let notes = || vec![Send("a"), Send("b"), Resume("go", Value::Null)];
    let mut all = vec![
        scenario("big", json!(u64::MAX), vec![], &ALL[..]),
        scenario("ask", json!(5000), vec![Resume("number", json!(4))], &ALL),
        scenario("ask", json!(500), vec![], &ALL),
        scenario("countdown", json!(2), vec![], &ALL),
        scenario("other-name", json!(true), vec![], &ALL),
        scenario("race", json!(500), vec![], &ALL),
        scenario("race", json!(5000), vec![Resume("go", json!("on"))], &ALL),
        scenario("wide", json!(3), vec![], &ALL),
        scenario("waiting", Value::Null, vec![Cancel], &ALL),
        scenario("stale_receive", Value::Null, notes(), &ALL),
        scenario("cancel_body", Value::Null, vec![Cancel], &ASYNC),
        scenario("cancel_compensator", json!(1500), vec![Cancel], &ALL),
        scenario("set_aside", Value::Null, notes(), &ASYNC),
    ];
    let plain = |flow, languages| scenario(flow, Value::Null, vec![], languages);
    let everywhere = [
        "records",
        "clock",
        "joined",
        "bounded",
        "retries",
        "declining",
        "typed",
        "unwind",
        "family",
        "forget",
        "publish",
    ];
    all.extend(everywhere.map(|flow| plain(flow, &ALL)));
    all.extend(["unordered", "bounded_failure", "dropped_step", "impatient"].map(|flow| plain(flow, &ASYNC)));
    all
}

/// Removes what may differ between languages: the fingerprints of the code, and the details of how a
/// language's types and its native sleep reach the host.
fn neutral(value: &mut Value) {
    const OWN: [&str; 7] =
        ["codeFingerprint", "toolFingerprint", "answerSchema", "native", "awaiting", "ms", "bytes"];
    match value {
        Value::Object(fields) => {
            fields.retain(|key, _| !OWN.contains(&&**key));
            fields.sort_keys();
            if fields.get("id").and_then(Value::as_str).is_some_and(|id| id.contains("sleep")) {
                fields.shift_remove("hash");
            }
            fields.values_mut().for_each(neutral);
        }
        Value::Array(items) => items.iter_mut().for_each(neutral),
        // Each language words these texts differently.
        Value::String(text) if text.starts_with("timed out after") => *text = "timed out".into(),
        Value::String(text) if text.contains("sleep") => *text = "sleep".into(),
        _ => {}
    }
}

/// Every event of every execution, and how many commits they took.
fn journal(
    language: Language,
    scenario: &Scenario,
    config: Config,
    plan: Option<FaultPlan>,
) -> (Vec<String>, usize) {
    static PROBES: [OnceLock<Compiled>; 4] = [const { OnceLock::new() }; 4];
    let code = PROBES[language as usize].get_or_init(|| compile(std::fs::read(probe(language)).unwrap()));
    simulate(async {
        let mut sim = Sim::with_probe(config.clone(), plan, code).await;
        sim.start_flow(scenario.flow, "e", &scenario.input).await.unwrap();
        for (second, outside) in (1..).zip(&scenario.then) {
            sim.run_until(second * 1000).await;
            assert!(match outside {
                Outside::Resume(gate, answer) => sim.resume("e", gate, answer.clone()).await,
                Outside::Send(note) => sim.send("e", "note", *note).await,
                Outside::Cancel => sim.cancel("e").await,
            });
        }
        sim.run_until(60_000).await;
        assert!(
            sim.engine.history().head("e").await.unwrap().listing.status.is_terminal(),
            "{language:?} {}",
            scenario.flow
        );
        let mut rows = sim.rows().await;
        let mut events = Vec::new();
        rows.sort_by_key(|row| row.id.clone());
        for row in rows {
            for record in sim.engine.store().events(&row.id, Sequence(0), 1000).await.unwrap() {
                let mut event = json!(record.envelope(&row.id, &row.flow).unwrap());
                neutral(&mut event);
                events.push(event.to_string());
            }
        }
        (events, sim.commits())
    })
}

/// Returns how many commits it took.
fn compare(scenario: &Scenario, config: Config, plan: Option<FaultPlan>) -> usize {
    let (expected, commits) = journal(Rust, scenario, config.clone(), plan);
    for &language in &scenario.languages[1..] {
        let (actual, _) = journal(language, scenario, config.clone(), plan);
        let differs = expected.iter().zip(&actual).find(|(rust, other)| rust != other);
        assert!(actual == expected, "{language:?} `{}` with {plan:?}: {differs:#?}", scenario.flow);
    }
    commits
}

#[test]
fn journals_are_the_same_in_every_language() {
    for scenario in scenarios() {
        compare(&scenario, config(), None);
        compare(&scenario, Config { evict_always: true, ..config() }, None);
    }
}

#[test]
fn journals_are_the_same_after_a_crash_at_any_event() {
    // None of these flows has a child, because a child's commits would race with its parent's.
    let flows = ["records", "race", "stale_receive", "cancel_body", "unwind", "countdown"];
    for scenario in scenarios().iter().filter(|scenario| flows.contains(&scenario.flow)) {
        for commit in 0..compare(scenario, event_by_event(), None) {
            compare(scenario, event_by_event(), Some(FaultPlan::CrashAfter(commit)));
        }
    }
}

#[test]
fn every_language_goes_on_after_kill_9() {
    for language in ALL {
        let project = Project::bare();
        let run =
            || project.spawn(&["run", probe(language), "--flow", "race", "--id", "e", "--input", "50000"]);
        let first = run();
        project.await_event("e", "EXECUTION_SUSPENDED");
        assert_eq!(first.kill().code, None);
        assert_eq!(project.loom(&["resume", "e", "go", "--payload", "\"on\""]).output(), json!(["on", 42]));
        assert_eq!(run().wait().output(), json!(["on", 42]));
        assert_eq!(project.events_of("e", "GATE_OPENED").len(), 1, "{language:?}");
    }
}

#[test]
fn case_guest_seed_and_clock() {
    for language in ALL {
        let project = Project::bare();
        let run = |id| project.loom(&["run", probe(language), "--flow", "entropy", "--id", id]).output();
        let first = run("first");
        let second = run("second");
        for at in [0, 1, 3] {
            assert_ne!(first[at], second[at], "{language:?}");
        }
        assert!(first[0] != first[3] && first[1].as_str().unwrap().len() == 36, "{language:?}: {first}");
        // The flow passes what it read to a step, so the replay would diverge if it read anything else.
        project.loom(&["replay", "first"]).exits(0);
        let time = |event: &str| project.events_of("first", event)[0]["timestamp"].as_u64().unwrap();
        let slept = time("TIMER_FIRED") - time("EXECUTION_STARTED");
        assert!(slept >= 50 && first[2].as_f64().unwrap().round() == slept as f64, "{language:?}: {first}");
    }
}

#[test]
fn a_python_flow_calls_a_rust_tool_and_spawns_a_typescript_child() {
    let project = Project::bare();
    let child = r#"import { flow } from "loom";
        export const doubling = flow("doubling", async (ctx, n: number) => [ctx.executionId, await ctx.step("double", n)]);"#;
    project.write("child.ts", child);
    let manifest = format!(
        r#"flows.polyglot = {{ module = {:?}, tools = ["double"], children = ["doubling"] }}
        flows.doubling = {{ module = "child.ts", tools = ["double"] }}
        tools.double = {{ module = {:?} }}"#,
        probe(Python),
        probe(Rust)
    );
    project.write("loom.toml", manifest);
    assert_eq!(
        project.loom(&["run", "polyglot", "--id", "p", "--input", "5"]).output(),
        json!(["p/doubling", 20])
    );
    assert_eq!(project.loom(&["check"]).exits(0).err, "");
}
