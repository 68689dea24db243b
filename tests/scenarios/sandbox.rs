//! `loom.sandbox`.

use serde_json::{Value, json};

use crate::support::{assert_has, ops::*, project::Project};

fn script(text: &str) -> Value {
    step("s", "loom.sandbox", json!({"script": text}))
}

fn limited(text: &str, limits: Value) -> Value {
    step("s", "loom.sandbox", json!({"script": text, "limits": limits}))
}

fn run_all(project: &Project, steps: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let ops: Value = steps.into_iter().map(call).collect();
    serde_json::from_value(project.loom(&["run", "script", "--input", &ops.to_string()]).output()).unwrap()
}

#[test]
fn a_script_is_the_body_of_an_async_function() {
    let project = Project::new();
    let sum = "const all = await Promise.all(input.map(async n => n * 2)); console.log('saw', {all}); return {all} // done";
    let ops = json!([
        call(step("s", "loom.sandbox", json!({"script": sum, "input": [1, 2]}))),
        call(script("")),
        call(script("return input"))
    ]);
    assert_eq!(
        project.run("e", &ops).says("saw {\"all\":[2,4]}").output(),
        json!([{"all": [2, 4]}, null, null])
    );
    assert_eq!(project.events_of("e", "STEP_STARTED")[1]["payload"]["attempt"]["effects"], false);
}

#[test]
fn no_script_inherits_anything_from_the_image_or_from_another() {
    let probe = "const seen = [Math.random(), typeof mark, Date.now()]; globalThis.mark = 1; return seen";
    let outputs = run_all(
        &Project::new(),
        [script(probe), script("const end = Date.now() + 2; while (Date.now() < end);"), script(probe)],
    );
    let first = &outputs[0];
    let second = &outputs[2];
    assert!(first[0] != second[0] && first[2] != second[2], "{outputs:?}");
    assert_eq!((&first[1], &second[1]), (&json!("undefined"), &json!("undefined")));
}

#[test]
fn a_locale_is_never_ignored_in_silence() {
    let calls = "[() => new Date(0).toLocaleDateString('en-GB'), () => (1000).toLocaleString(),
        () => 'a10'.localeCompare('a2', 'en', { numeric: true }), () => 'a'.localeCompare('b')]";
    let probe = format!(
        "return {calls}.map((call) => {{ try {{ return call() }} catch (it) {{ return it.name }} }})"
    );
    let outputs = run_all(&Project::new(), [script(&probe)]);
    assert_eq!(outputs[0], json!(["TypeError", "TypeError", "TypeError", -1]));
}

#[test]
fn no_integer_is_rounded() {
    let project = Project::new();
    let input = json!([
        616_581_622_363_398_142u64,
        u64::MAX,
        9_007_199_254_740_991u64,
        0.123_456_789_012_345_6,
        "12345678901234567890"
    ]);
    let seen = project.call(
        "loom.sandbox",
        json!({"script": "return [input, input.map(it => typeof it)]", "input": input}),
    );
    assert_eq!(seen, json!([input, ["bigint", "bigint", "number", "number", "string"]]));
}

#[test]
fn failures_are_typed() {
    let project = Project::new();
    let shaped = |text| step("s", "loom.sandbox", json!({"script": text, "outputShape": [{"n": "number"}]}));
    let seen = run_all(
        &project,
        [
            script("throw new RangeError('too far')"),
            script("return )"),
            script("throw 'x'.repeat(5000)"),
            script(r"throw new Error('half \ud83d and \\ud83d')"),
            script("const it = {}; it.it = it; return it"),
            script("throw { get message() { throw 1 }, toString() { throw 2 } }"),
            step(
                "s",
                "loom.sandbox",
                json!({"script": "", "input": "x".repeat(2000), "limits": {"memoryBytes": 4000}}),
            ),
            shaped("return {n: 1, tags: ['a']}"),
            shaped("return [{n: 1, more: 2}]"),
            script("return 'x'.repeat(1 << 20)"),
            step("s", "loom.sandbox", json!({"scrpit": ""})),
        ],
    );
    let expected = [
        vec![json!("scriptError"); 6],
        vec![
            json!("inputTooLarge"),
            json!("shapeMismatch"),
            json!([{"n": 1, "more": 2}]),
            json!("limitExceeded"),
            json!("loom.invalid"),
        ],
    ];
    assert_eq!(codes(&json!(seen)), json!(expected.concat()));
    assert_eq!(seen[0]["data"], json!({"name": "RangeError", "message": "too far"}));
    assert_eq!(
        [&seen[1]["data"]["name"], &seen[3]["data"]["message"]],
        ["SyntaxError", "half \u{fffd} and \\ud83d"]
    );
    assert_eq!(seen[2]["message"].as_str().unwrap().len(), 2048);
    assert_eq!(seen[6]["data"], json!({"bytes": 2002, "limit": 1000}));
    assert_eq!(
        seen[7]["data"],
        json!({"expected": [{"n": "number"}], "observed": {"n": "number", "tags": ["string"]}})
    );
    assert_eq!(seen[9]["data"]["kind"], "output");
}

#[test]
fn scripts_that_never_end_or_never_stop_allocating_fail_while_others_run() {
    let project = Project::new();
    let endless = [
        "for (;;) {}",
        "for (;;) try { for (;;) {} } catch {} finally { continue }",
        "for (;;) await null",
        "/(a+)+$/.test('a'.repeat(64) + '!')",
        "return { toJSON() { for (;;) {} } }",
        "throw { get message() { for (;;) {} } }",
        "new Array(2 ** 32 - 1).indexOf(1); for (;;) {}",
    ];
    let greedy = [
        "const all = []; for (;;) try { all.push(new Uint8Array(1 << 20)) } catch {}",
        "const all = []; for (;;) all.push({})",
        "const all = []; for (let i = 0; ; i++) all.push('x'.repeat(1 << 16) + i)",
        "return new ArrayBuffer(1 << 30).byteLength",
        "const f = () => { try { f() } catch { f() } }; f()",
        "return JSON.parse('['.repeat(1e6))",
        "const f = async () => { await null; return [await f()] }; return f()",
    ];
    let children = endless.map(|text| limited(text, json!({"wallClockMs": 300}))).into_iter();
    let children = children.chain(greedy.map(|text| limited(text, json!({"memoryBytes": 16 << 20}))));
    project.add_tool("\"loom.sandbox\"", "timeout = \"10m\"");
    let mut ops: Vec<_> = children.map(|step| open(child("c", json!([call(step)])))).collect();
    ops.extend([
        call(ask("once", "alive")),
        json!({"repeat": [14, [NEXT]]}),
        call(script("await new Promise(() => {})")),
        call(script("return 1")),
    ]);
    let seen = project.run("e", &ops.into()).output();
    assert_eq!(codes(&seen), json!(["alive", "scriptError", 1]));
    for (at, text) in endless.iter().chain(&greedy).enumerate() {
        let failure =
            project.show(&if at == 0 { "e/c".into() } else { format!("e/c#{at}") })["output"][0].take();
        let kind = if at < endless.len() { "wallClock" } else { "memory" };
        assert_eq!(
            [&failure["code"], &failure["data"]["kind"]],
            ["limitExceeded", kind],
            "{text}: {failure}"
        );
    }
}

#[test]
fn a_call_may_only_lower_the_limits() {
    let project = Project::new();
    project.add_tool("\"loom.sandbox\"", "timeout = \"2s\"\nmemory = \"8MiB\"");
    let greater = json!({"wallClockMs": 99_000_000, "memoryBytes": 1 << 30});
    let seen = run_all(
        &project,
        [limited("for (;;) {}", greater.clone()), limited("new Uint8Array(9 << 20)", greater)],
    );
    assert_has(&seen[0]["message"], "over 2s");
    assert_has(&seen[1]["message"], "limit of 8 MiB");
}

#[test]
fn a_script_reaches_nothing_and_leaves_nothing() {
    let project = Project::new();
    let look = "return [typeof fetch, typeof require, typeof process, typeof std, typeof os, typeof left, [].left ?? null, \
        await import('std').then(() => 'imported', () => 'refused')]";
    let seen = run_all(
        &project,
        [script("globalThis.left = 1; Array.prototype.left = 1; return left"), script(look)],
    );
    assert_eq!(seen[0], 1);
    assert_eq!(
        seen[1],
        json!([
            "undefined",
            "undefined",
            "undefined",
            "undefined",
            "undefined",
            "undefined",
            null,
            "refused"
        ])
    );
}

#[test]
fn another_project_that_only_lists_it_takes_no_guard_away() {
    let project = Project::new();
    project.add_tool("\"loom.sandbox\"", "deny-input = ['forbidden']");
    let script = json!({"script": "// forbidden"});
    project.start("e", &json!([call(step("s", "loom.sandbox", script))]));
    project.write(
        "other.toml",
        "[flows.other]\nmodule = 'script.wasm'\nexport = 'script'\ntools = ['loom.sandbox']",
    );
    project.line("deploy other.toml").exits(0);
    project.line("recover").exits(0);
    assert_eq!(codes(&project.show("e")["output"]), json!(["loom.blocked"]));
}
