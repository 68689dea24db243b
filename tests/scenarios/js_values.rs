//! Values that cross between JavaScript and the host arrive as they were meant, or are refused.

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    project::{CommandOutput, Project},
    repository,
};

/// A project that can import the repository's npm packages.
fn with_packages() -> Project {
    let project = Project::bare();
    let packages = repository().join("node_modules");
    assert!(packages.join("valibot").exists(), "run `npm ci`, as scripts/test does");
    std::os::unix::fs::symlink(packages, project.path("node_modules")).unwrap();
    project
}

fn guest(name: &str) -> String {
    repository().join("tests/guests/sdk-js").join(name).to_str().unwrap().into()
}

/// A project whose manifest has these flows and tools of the guest `name`, which is built once.
fn project_of(name: &str, flows: &[&str], tools: &[&str]) -> Project {
    let project = with_packages();
    project.loom(&["build", &guest(name), "--output", "guest.wasm"]).exits(0);
    let mut manifest = String::new();
    for flow in flows {
        manifest += &format!("flows.{flow} = {{ module = \"guest.wasm\", tools = {tools:?} }}\n");
    }
    for tool in tools {
        manifest += &format!("tools.{tool}.module = \"guest.wasm\"\n");
    }
    project.write("loom.toml", manifest);
    project
}

fn run(project: &Project, flow: &str, id: &str, input: Value) -> CommandOutput {
    project.loom(&["run", flow, "--id", id, "--input", &input.to_string()])
}

fn wrappers() -> Project {
    project_of("wrappers.ts", &["wrapped", "waiting", "ordinary", "abandoned"], &["echo", "decline", "undo"])
}

fn values() -> Project {
    project_of("values.ts", &["refusals", "kept", "patient"], &["echo", "due", "counted"])
}

#[test]
fn case_a_cancellation_reaches_a_flow_that_awaits_a_handmade_promise() {
    let project = wrappers();
    let cancel = |name: &str| {
        run(&project, "wrapped", name, name.into()).exits(3);
        project.loom(&["cancel", name]).exits(1);
        project.domain_events(name)
    };
    let operations = ["receive", "gate", "sleep", "child", "listening", "resolvers", "limited"];
    for name in operations.into_iter().chain(["timeout", "callback", "stuck", "ticking"]) {
        assert_eq!(cancel(name), [format!("cleaned {name:?}")]);
    }
    assert_eq!(cancel("nested"), [r#"cleaned "inner""#, r#"cleaned "nested""#]);
}

#[test]
fn case_a_failure_reaches_a_flow_that_awaits_a_handmade_promise() {
    let project = wrappers();
    for (name, why) in [
        ("step", "the card was declined"),
        ("stepBeside", "the card was declined"),
        ("laterStep", "the card was declined"),
        ("deadlock", "the flow is deadlocked"),
    ] {
        run(&project, "wrapped", name, name.into()).exits(1);
        assert_has(&project.show(name)["error"]["message"], why);
        assert_eq!(project.domain_events(name), [format!("cleaned {name:?}")]);
    }
    assert_eq!(project.line("run ordinary").output(), json!([true, true, 2, "SyntaxError", "plan B"]));
}

#[test]
fn case_a_scripts_saga_is_undone_when_it_is_abandoned() {
    let project = wrappers();
    assert_eq!(
        project.line("run abandoned --id e").output(),
        json!([["loom.timeout", 0], {"name": "quick", "value": 1}, ["error", 1], ["declined", 0]])
    );
    let undone = ["timeout", "select", "inner", "outer", "last"].map(|name| format!("undone {name:?}"));
    assert_eq!(project.domain_events("e"), undone);
}

#[test]
fn case_what_is_no_time_or_duration_is_a_type_error() {
    assert_eq!(run(&values(), "refusals", "e", "times".into()).output(), json!([]));
}

#[test]
fn case_a_capital_m_in_a_scripts_duration_is_ambiguous() {
    assert_eq!(run(&values(), "refusals", "e", "months".into()).output(), json!([]));
}

#[test]
fn case_a_value_that_json_would_change_is_refused() {
    let project = values();
    assert_eq!(run(&project, "refusals", "e", "values".into()).output(), json!([]));
    assert_eq!(project.line("run kept").output(), json!([[{"cents": 1}, "loom:a", {}, 7], 5, []]));
}

#[test]
fn case_a_flow_sleeps_until_a_date_that_a_tool_returned() {
    let project = values();
    project.line("run patient --id e").exits(3);
    let timers = project.events_of("e", "TIMER_SET");
    let deadlines: Vec<_> = timers.iter().map(|timer| timer["payload"]["deadline"].clone()).collect();
    let midnight = 4_102_444_800_000_u64;
    let nine = midnight + 9 * 3_600_000;
    assert_eq!(deadlines, [midnight, nine, nine]);
}

#[test]
fn case_the_types_say_what_arrives() {
    let project = with_packages();
    let files =
        [repository().join("guest-sdk/js/loom.d.ts"), guest("types.ts").into(), guest("schemas.ts").into()];
    let extends = repository().join("guest-sdk/js/templates/ts/tsconfig.json");
    project.write("tsconfig.json", json!({"extends": extends, "files": files, "include": []}).to_string());
    project.shell("node_modules/.bin/tsc").exits(0);
}

#[test]
fn a_successors_input_is_not_transformed_twice() {
    let project = project_of("schemas.ts", &["renew"], &[]);
    let plan = |is_raw| json!({"amount": 5, "name": " gold ", "turns": 2, "isRaw": is_raw});
    run(&project, "renew", "parsed", plan(false)).exits(1).says("the parsed value at /amount");
    assert_eq!(run(&project, "renew", "raw", plan(true)).output(), 500);
}

#[test]
fn case_a_standard_schema_checks_and_parses() {
    let flows = ["invoice", "even", "steps", "unconvertible"];
    let project = project_of("schemas.ts", &flows, &["valibot", "arktype", "receipt", "card", "cents"]);

    // The host refuses what the JSON Schema can tell, and the SDK refuses the rest.
    let invoice =
        |id: &str, cents: Value| run(&project, "invoice", id, json!({"cents": cents, "due": "2100-01-01"}));
    invoice("text", "5".into()).exits(2).says("at /cents");
    invoice("odd", 7.into()).exits(1).says("invalid_input").says("at /cents, round it to 5 cents");
    invoice("e", 10.into()).exits(3);
    project.line(r#"resume e approval --payload {"approved":"no"}"#).exits(2).says("at /approved");
    assert_eq!(
        project.line(r#"resume e approval --payload {"approved":true}"#).output(),
        json!({"approved": true, "cents": 10, "currency": "EUR", "year": 2100})
    );

    project.line("run even --id even").exits(3);
    project.line("resume even number --payload 1").exits(3).says("it is odd; the gate is open again");
    assert_has(&project.domain_events("even")[0], "answer.refused");
    assert_eq!(project.line("resume even number#1 --payload 2").output(), 2);

    let calls = json!([
        ["valibot", {}], ["arktype", {}], ["receipt", {"cents": 1, "internal": true}], ["cents", 2],
        ["valibot", {"count": "1"}], ["arktype", {"count": "1"}], ["receipt", {"cents": 0}], ["card", {"pin": "8264"}],
    ]);
    let outcomes = run(&project, "steps", "steps", calls).output();
    let (outputs, failures) = outcomes.as_array().unwrap().split_at(4);
    assert_eq!(json!(outputs), json!([1, 1, {"cents": 1, "note": ""}, 200]));
    failures.iter().for_each(|failure| assert_has(failure, "does not fit its schema"));
    assert_has(&failures[2], "it is free");
    assert!(!failures[3].to_string().contains("8264"));

    let refusals = project.line("run unconvertible").output();
    let fixes = [
        "Date cannot be",
        "toStandardJsonSchema()",
        "has no converter",
        "z.object({",
        "neither a JSON Schema",
    ];
    for (index, fix) in fixes.into_iter().enumerate() {
        assert_has(&refusals[index], fix);
    }
    project.write(
        "dated.ts",
        r#"import { flow } from "loom"; import { z } from "zod";
        export const dated = flow({ id: "dated", inputSchema: z.date() }, () => {});"#,
    );
    let refused =
        project.line("run dated.ts").exits(2).says("the inputSchema of flow `dated` cannot be converted");
    assert!(!refused.err.contains("abort"), "{}", refused.err);
}

#[test]
fn case_tsconfig_options_mean_what_they_mean_to_tsc() {
    let project = Project::bare();
    project.write("effect.ts", "globalThis.hasRun = true; export const unused = 1;");
    project.write(
        "flow.ts",
        r#"import { unused } from "./effect.ts";
        class Base { constructor(fields: object) { Object.assign(this, fields); } }
        class Person extends Base { name!: string; }
        export default () => [new Person({ name: "Ada" }).name ?? "erased", "hasRun" in globalThis];"#,
    );
    project.write("base.json", r#"{"compilerOptions": {"useDefineForClassFields": false}}"#);
    let with = |tsconfig: Value| {
        project.write("tsconfig.json", tsconfig.to_string());
        project.line("run flow.ts")
    };
    for (options, expected) in [
        (json!({"useDefineForClassFields": false}), json!(["Ada", false])),
        (json!({"target": "ES2020"}), json!(["Ada", false])),
        (json!({"target": "ES2020", "useDefineForClassFields": true}), json!(["erased", false])),
        (json!({"verbatimModuleSyntax": true}), json!(["erased", true])),
    ] {
        assert_eq!(with(json!({"compilerOptions": options})).output(), expected, "{options}");
    }
    assert_eq!(with(json!({"extends": "./base.json"})).output(), json!(["Ada", false]));
    with(json!({"extends": "./gone.json"})).exits(2).says("gone.json");
}

#[test]
fn case_a_type_that_is_exported_as_a_value_is_named() {
    let project = Project::bare();
    let types = "export interface T {}\ntype U = 1;\nexport { U };\nexport default interface D {}\n";
    project.write("t.ts", format!("{types}export const n = 1;\nexport interface n {{}}"));
    project.write("star.ts", "export * from './t'; export * from './star';");
    project.write("old.cjs", "exports.n = 1;");
    let with = |code: &str| {
        project.write("flow.ts", format!("{code}\nexport default () => 1;"));
        project.line("run flow.ts")
    };
    for (code, fix) in [
        ("export { T, n } from './t';", "write `export type { T }`"),
        ("export { U } from './t';", "write `export type { U }`"),
        ("export { default as D } from './t';", "is only a type"),
        ("export { T } from './star';", "write `export type { T }`"),
        ("import { T } from './t'; export { T };", "`import type { T }`"),
        ("export { Context } from 'loom';", "write `export type { Context }`"),
        ("export { gone } from './star';", "does not export `gone`"),
        ("@sealed class A {}", "decorators are not supported"),
    ] {
        with(code).exits(2).says("flow.ts:1:").says(fix);
    }
    let refused = with("export { T } from './old.cjs';").exits(2).says("does not export `T`");
    assert!(!refused.err.contains("abort"), "{}", refused.err);
    with("export { type T, n } from './star';").exits(0);
}
