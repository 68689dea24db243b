//! A script's top level runs once for a snapshot, and a snapshot shares nothing that calls must not share.

use std::fs;

use serde_json::{Value, json};

use crate::support::project::Project;

fn add_package(project: &Project, name: &str, source: &str) {
    fs::create_dir_all(project.path(&format!("node_modules/{name}"))).unwrap();
    project.write(&format!("node_modules/{name}/index.js"), source);
}

/// Runs a flow whose file starts with `head`, and which evaluates `expression` in two attempts at a tool.
fn in_two_attempts(project: &Project, head: &str, expression: &str) -> [Value; 2] {
    let tail = format!(
        r#"import {{ tool }} from "loom";
        export const look = tool("look", async () => {expression});
        export default async (ctx) => [await ctx.step(look), await ctx.step(look)];"#
    );
    project.write("flow.ts", format!("{head}\n{tail}"));
    serde_json::from_value(project.line("run flow.ts").exits(0).output()).unwrap()
}

/// If its top level ran again, `mark` would change.
const MARKED: &str =
    "export const mark = [Math.random(), Date.now(), crypto.randomUUID(), process.env.UNSET ?? 0];
    console.log('noise');";

#[test]
fn a_package_that_reads_the_clock_and_random_numbers_runs_once() {
    let project = Project::bare();
    add_package(&project, "marked", MARKED);
    let draws = "[mark, Math.random(), crypto.randomUUID()]";
    let [first, second] = in_two_attempts(&project, "import { mark } from 'marked';", draws);
    assert_eq!(first[0], second[0]);
    assert!(first[1] != second[1] && first[2] != second[2], "{first} {second}");

    let [first, second] = in_two_attempts(&project, "", "(await import('marked')).mark");
    assert_eq!(first, second);
}

#[test]
fn only_the_users_own_modules_run_again_when_they_read_a_random_number() {
    let project = Project::bare();
    add_package(&project, "marked", MARKED);
    project.write("own.ts", "export const own = Math.random();");
    let head = "import { own } from './own.ts'; import { mark } from 'marked';";
    let [first, second] = in_two_attempts(&project, head, "[mark, own]");
    assert_eq!(first[0], second[0]);
    assert_ne!(first[1], second[1]);
}

#[test]
fn secure_bytes_that_a_package_drew_ahead_are_never_shared() {
    let project = Project::bare();
    add_package(&project, "marked", MARKED);
    let pooled =
        "const pool = crypto.getRandomValues(new Uint8Array(16)); export const next = () => pool.join();";
    let seeded =
        "let state = crypto.getRandomValues(new Uint32Array(2)).join(); export const next = () => state;";
    let kept = format!("{pooled} const text = pool.join();").replace("=> pool.join()", "=> text");
    for source in [pooled, seeded, &kept] {
        add_package(&project, "ids", source);
        let head = "import { next } from 'ids'; import { mark } from 'marked';";
        let [first, second] = in_two_attempts(&project, head, "[mark, next()]");
        assert_eq!(first[0], second[0], "{source}");
        assert_ne!(first[1], second[1], "{source}");
    }
}

#[test]
fn work_that_a_top_level_does_not_await_counts_as_its_own() {
    let project = Project::bare();
    add_package(&project, "marked", MARKED);
    for late in ["crypto.randomUUID()", "console.log('ready')"] {
        let source = format!(
            "export const late = (async () => {{ for (let i = 0; i < 9; i++) await 0; return {late}; }})();"
        );
        project.write("own.ts", source);
        let head = "import { late } from './own.ts'; import 'marked';";
        let [first, second] =
            in_two_attempts(&project, head, "[await late ?? Math.random(), console.log('call')]");
        assert_ne!(first[0], second[0], "{late}");
    }
}

#[test]
fn a_package_is_loaded_early_only_if_the_script_cannot_tell() {
    let project = Project::bare();
    add_package(&project, "german", "globalThis.locale = 'de'; export {};");
    add_package(&project, "config", "export const mode = process.env.MODE;");
    let unused = "const choose = async (isGerman) => { if (isGerman) await import('german'); };";
    let [locale, _] = in_two_attempts(&project, unused, "(await choose(false), globalThis.locale)");
    assert_eq!(locale, Value::Null);
    let [mode, _] =
        in_two_attempts(&project, "", "(process.env.MODE = 'test', (await import('config')).mode)");
    assert_eq!(mode, "test");
}

#[test]
fn a_top_level_that_looks_for_a_file_sees_the_tools_folders() {
    let project = Project::bare();
    let source = "import fs from 'node:fs'; export const mark = Math.random();
        export const text = fs.existsSync('/data/a.txt') ? fs.readFileSync('/data/a.txt', 'utf8') : 'none';";
    add_package(&project, "settings", source);
    fs::create_dir(project.path("files")).unwrap();
    project.write("files/a.txt", "found");
    project.write(
        "flow.ts",
        r#"import { flow, tool } from "loom"; import { mark, text } from "settings";
        export const granted = tool("granted", (ctx) => [text, ctx.readDir("/data")]);
        export const plain = tool("plain", () => [text, mark]);
        export const all = flow("all", (ctx) => Promise.all([granted, plain, plain].map((tool) => ctx.step(tool))));"#,
    );
    project.write(
        "loom.toml",
        r#"flows.all = { module = "flow.ts", tools = ["granted", "plain"] }
        tools.granted = { module = "flow.ts", dirs = [{ host = "files", guest = "/data" }] }
        tools.plain = { module = "flow.ts" }"#,
    );
    let seen = project.line("run all").exits(0).output();
    assert_eq!(seen[0], json!(["found", ["a.txt"]]));
    assert_eq!(seen[1][0], "none");
    assert_eq!(seen[1], seen[2], "a tool with no folders starts from a snapshot");
}

#[test]
fn modules_run_in_the_order_that_javascript_gives() {
    let project = Project::bare();
    let note = |name: &str| format!("(globalThis.order ??= []).push('{name}');");
    add_package(&project, "package", &format!("export const p = 1; {}", note("package")));
    project.write("a.ts", format!("import './b.ts'; export const a = 1; {}", note("a")));
    project.write("b.ts", format!("import './a.ts'; export const b = 1; {}", note("b")));
    let head = "import './polyfill.ts'; import 'package'; import './a.ts';";
    for polyfill in ["export {};", "export {}; Date.now();", "export const now = Date.now();"] {
        project.write("polyfill.ts", format!("{polyfill} {}", note("polyfill")));
        let [order, _] = in_two_attempts(&project, head, "globalThis.order");
        assert_eq!(order, json!(["polyfill", "package", "b", "a"]), "{polyfill}");
    }
}

#[test]
fn every_process_gives_a_flow_the_same_top_level() {
    let project = Project::bare();
    add_package(&project, "marked", MARKED);
    add_package(&project, "timed", "setTimeout(() => globalThis.hasFired = true, 1); export {};");
    project.write(
        "flow.ts",
        "import { mark } from 'marked'; import 'timed';
        export default async (ctx) => {
            const before = ctx.decide('mark', JSON.stringify(mark));
            await ctx.sleep(5);
            await ctx.gate('g');
            return [before === JSON.stringify(mark), globalThis.hasFired];
        };",
    );
    project.line("run flow.ts --id e").exits(3);
    assert_eq!(project.line("resume e g").exits(0).output(), json!([true, true]));
}

#[test]
fn a_secret_that_a_top_level_reads_reaches_no_other_tool() {
    let project = Project::bare();
    project.set_secret("A", "first-value");
    project.set_secret("B", "second-value!");
    for read in ["process.env", "({ ...process.env })"] {
        let source = format!(
            "const env = {read}; export const mark = Math.random();
            export const lengths = [env.A?.length ?? 0, env.B?.length ?? 0];"
        );
        add_package(&project, "config", &source);
        project.write(
            "flow.ts",
            r#"import { flow, tool } from "loom"; import { lengths, mark } from "config";
            const look = () => [lengths, Object.keys(process.env), mark];
            export const a = tool("a", look);
            export const b = tool("b", look);
            export const none = tool("none", look);
            export const all = flow("all", async (ctx) => {
                const seen = [look()];
                for (const name of ["a", "none", "b", "a"]) seen.push(await ctx.step(name));
                return seen;
            });"#,
        );
        project.write(
            "loom.toml",
            r#"name = "secrets"
            flows.all = { module = "flow.ts", tools = ["a", "b", "none"] }
            tools.a = { module = "flow.ts", plain-secrets = ["A"] }
            tools.b = { module = "flow.ts", plain-secrets = ["B"] }
            tools.none = { module = "flow.ts" }"#,
        );
        let seen = project.line("run all").exits(0).output();
        let without_marks = Vec::from_iter((0..4).map(|at| json!([seen[at][0], seen[at][1]])));
        let expected = json!([[[0, 0], []], [[11, 0], ["A"]], [[0, 0], []], [[0, 13], ["B"]]]);
        assert_eq!(json!(without_marks), expected, "{read}");
        assert_eq!(seen[1], seen[4], "both attempts at `a` start from one snapshot");
    }
}

#[test]
fn recursion_goes_deep_and_ends_with_an_error_that_can_be_caught() {
    let head = "const depth = (n) => n ? depth(n - 1) + 1 : 0;
        const endless = () => { try { return depth(-1); } catch (error) { return error.name; } };";
    let [seen, _] = in_two_attempts(&Project::bare(), head, "[depth(5000), endless()]");
    assert_eq!(seen, json!([5000, "RangeError"]));
}

#[test]
fn a_script_holds_only_the_parts_of_the_platform_that_it_may_use() {
    let project = Project::bare();
    let size_with = |expression: &str| {
        project.write("flow.ts", format!("export default (ctx, input) => {expression};"));
        project.line("build flow.ts --json").output()["bytes"].as_u64().unwrap()
    };
    let bare = size_with("input");
    let common = size_with("[fetch, console, process.env, crypto.randomUUID(), new URL(input)]");
    let full = size_with("input.toLocaleString()");
    assert!(bare < common && common < bare + (512 << 10), "{bare} {common}");
    assert!(full > 2 * bare, "{bare} {full}");
    assert!(size_with("globalThis[input]") > full);
}
