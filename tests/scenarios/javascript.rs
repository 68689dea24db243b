//! What is particular to JavaScript and TypeScript.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    mock::{Answer, Mock},
    project::{CommandOutput, Project},
    repository,
};

/// Runs `source` as `flow.ts`, under the id `e`.
fn run(project: &Project, source: &str) -> CommandOutput {
    project.write("flow.ts", source);
    project.loom(&["run", "flow.ts", "--id", "e"])
}

/// Runs a flow with this body. It may call the tool `echo`.
fn run_body(project: &Project, body: &str) -> CommandOutput {
    let head = r#"import { Failure, parseJson, tool } from "loom"; export const echo = tool("echo", (_, it) => it);"#;
    run(project, &format!("{head}\nexport default async function (ctx) {{\n{body}\n}}"))
}

fn guest(name: &str) -> String {
    repository().join("tests/guests/sdk-js").join(name).to_str().unwrap().into()
}

#[test]
fn mistakes_are_reported_with_file_line_and_fix() {
    let types = "interface Unseen {\n  a: 1;\n}\n";
    for (code, exit, place, fix) in [
        ("const é = (1 + ;", 2, "flow.ts:4:16: syntax error", "correct the syntax"),
        ("let a; let a;", 2, "flow.ts:4:12: syntax error", "`a` has already been declared"),
        ("import a from './gone'; a;", 2, "flow.ts:4:15: cannot import `./gone`", "correct the path"),
        ("import '@scope/gone/part';", 2, "flow.ts:4:8: cannot import", "npm install @scope/gone`"),
        ("import 'node:sea';", 2, "flow.ts:4:8: cannot import", "ctx.readFile"),
        (
            "import { flo } from 'loom'; flo;",
            2,
            "flow.ts:4:10: `loom` does not export `flo`",
            "flow, parseJson",
        ),
        ("export const a = flow('a');", 2, "at flow.ts:4:18", "flow is not defined; import or define it"),
        ("export default () => fetch('http://127.0.0.1/');", 1, "(flow.ts:4:", "fetch inside a tool"),
        ("export const a = 1;", 2, "flow.ts holds no flow", "export one"),
    ] {
        let ran = run(&Project::bare(), &format!("{types}{code}")).exits(exit).says(place).says(fix);
        assert!(!ran.err.contains("JS_") && !ran.err.contains("loom:main"), "{}", ran.err);
    }
}

#[test]
fn a_trace_names_the_lines_as_they_were_written() {
    let project = Project::bare();
    fs::create_dir(project.path("lib")).unwrap();
    let helper = "\u{feff}type A = 1;\r\nenum B { C }\r\n\r\nexport function check(n: number): void {\r\n  throw new RangeError(`${n} \\ud83d`);\r\n}";
    project.write("lib/check.ts", helper);
    let source = "import { check } from './lib/check.js';\n// …\n\nexport default async (ctx) => {\n  await ctx.sleep(1);\n  check(7);\n};";
    run(&project, source).exits(1);
    let message = project.show("e")["error"]["message"].take();
    let lines: Vec<_> =
        message.as_str().unwrap().lines().map(|line| line.rsplit_once(':').unwrap().0).collect();
    assert_eq!(lines, ["RangeError", "    at check (lib/check.ts:5", "    at default (flow.ts:6"]);
}

#[test]
fn npm_packages_json_and_aliases_are_built_into_one_file() {
    let project = Project::bare();
    let packages = repository().join("node_modules");
    assert!(packages.join("zod").exists(), "run `npm ci`, as scripts/test does");
    std::os::unix::fs::symlink(packages, project.path("node_modules")).unwrap();
    project.write("tsconfig.json", r#"{"compilerOptions": {"paths": {"@app/*": ["./*"]}}} // a comment"#);
    project.write("data.json", "\u{feff}{\"id\": 616581622363398142}");
    project.write("old.cjs", "#!/usr/bin/env node\nexports.two = require('./new.mjs').one + 1;");
    project.write("new.mjs", "export const one = 1;");
    project.write(
        "flow.ts",
        r#"import { flow } from "loom"; import { z } from "zod"; import { chunk } from "lodash"; import { v5 } from "uuid";
        import data from "@app/data.json"; import { two } from "./old.cjs";
        const Input = z.object({ size: z.number() });
        export const all = flow({ id: "all", inputSchema: z.toJSONSchema(Input) }, async (_, { size }) =>
            [chunk([1, 2, 3], size), v5("a", v5.DNS), data.id, two, (await import("./new.mjs")).one]);"#,
    );
    assert_eq!(project.loom(&["build", "flow.ts"]).exits(0).out, "build/flow.wasm\n");

    let elsewhere = Project::bare();
    let component = fs::read(project.path("build/flow.wasm")).unwrap();
    elsewhere.write("copy.wasm", &component);
    assert_eq!(
        elsewhere.loom(&["run", "copy.wasm", "--input", r#"{"size": 2}"#]).output(),
        json!([[[1, 2], [3]], "4f3f2898-69e3-5a0d-820a-c4e87987dbce", 616581622363398142u64, 2, 1])
    );
    elsewhere.loom(&["run", "copy.wasm", "--input", "{}"]).exits(2).says("\"size\" is a required property");
}

#[test]
fn a_script_builds_to_the_same_valid_component_anywhere_and_stays_pinned() {
    let version = |number: u8| format!("export default async (ctx) => [{number}, await ctx.gate('go')];");
    let project = Project::bare();
    let other = Project::bare();
    for project in [&project, &other] {
        run(project, &version(1)).exits(3);
        project.loom(&["build", "flow.ts", "--output", "out.wasm"]).exits(0);
    }
    let component = fs::read(project.path("out.wasm")).unwrap();
    assert!(component == fs::read(other.path("out.wasm")).unwrap());
    wasmparser::validate(&component).map(drop).unwrap();
    assert_eq!(project.show("e")["codeFingerprint"], *loom_journal::Fingerprint::of(&component).0);

    run(&project, &version(2)).exits(3);
    assert_eq!(project.loom(&["resume", "e", "go"]).output(), json!([1, null]));
}

#[test]
fn no_integer_is_rounded_and_nothing_else_changes_in_silence() {
    let body =
        "const n = await ctx.step(echo, [2n ** 64n - 1n, -9007199254740992n, 9007199254740991, 0.5, 1e21]);
        return [n.map((it) => typeof it).join(), JSON.stringify(n), parseJson('616581622363398142') + 1n];";
    assert_eq!(
        run_body(&Project::bare(), body).output(),
        json!([
            "bigint,bigint,number,number,number",
            "[18446744073709551615,-9007199254740992,9007199254740991,0.5,1e+21]",
            616581622363398143u64
        ])
    );
    for (value, why) in [
        ("{ id: JSON.parse('616581622363398142') }", "at `id`, 616581622363398100 is beyond 2^53 - 1"),
        ("0 / 0", "NaN is not a JSON number"),
        ("[new Map([[1, 2]])]", "cannot hold this Map"),
        ("new Uint8Array(1)", "toBase64"),
        ("[new Date(NaN)]", "the Date is not valid"),
        ("new Response()", "read its body"),
        ("{ a: ctx.sleep(1) }", "await it"),
    ] {
        let project = Project::bare();
        run_body(&project, &format!("await ctx.step(echo, {value});")).exits(1).says(why).says("flow.ts:3:");
        assert!(project.events_of("e", "STEP_STARTED").is_empty());
    }
}

#[test]
fn the_webs_globals_behave_as_their_standards_say() {
    let ran = Project::bare().loom(&["run", &guest("globals.ts")]);
    let ran = ran.says(r#"some of { a: [1, "b"], m: Map[[1, 2]] } undefined"#);
    assert_eq!(ran.output(), json!({"checked": 18, "wrong": []}));
}

#[test]
fn timeouts_and_intervals_are_durable_timers() {
    let project = Project::bare();
    let source = "export default async () => {
        const [seen, start] = [[], Date.now()];
        clearTimeout(setTimeout(() => seen.push('cleared'), 5));
        const every = setInterval(() => seen.push((Date.now() - start) / 36e5), 36e5);
        await new Promise((resolve) => setTimeout(resolve, 2.5 * 36e5));
        clearInterval(every);
        return seen.map(Math.round);
    }";
    project.write("flow.ts", source);
    project.write(
        "s.json",
        json!({"flow": "flow", "then": [{"skip": "3h"}], "expect": {"output": [1, 2]}}).to_string(),
    );
    project.loom(&["test", "s.json", "--project", "flow.ts"]).exits(0);
    run(&project, source).exits(3).says("sleeps until");
}

#[test]
fn a_cancellation_leaves_a_timeout_its_deadline() {
    let project = Project::bare();
    let body = "setTimeout(() => ctx.emit('early'), 1e9);
        await ctx.gate('go').catch(() => {});
        ctx.emit('cleaned', await ctx.step(echo, 'up'));";
    run_body(&project, body).exits(3);
    project.loom(&["cancel", "e"]).exits(1);
    assert_eq!(project.domain_events("e"), ["cleaned \"up\""]);
}

#[test]
fn select_abandons_whole_branches_and_reopens_what_is_awaited_again() {
    let project = Project::bare();
    let body = "const [deadline, seen] = [ctx.sleep('1h'), []];
        const lost = await ctx.select({ slow: async (ctx) => seen.push(await ctx.receive('note')), quick: ctx.step(echo, 1) });
        for (let turn = 0; turn < 2; turn++) seen.push((await ctx.select({ deadline, note: ctx.receive('note') })).value);
        const step = ctx.step(echo, 2);
        step.abandon();
        const plain = ctx.select({ plain: Promise.resolve() });
        return [lost, seen, ...(await Promise.allSettled([step, plain])).map((it) => it.reason.message.slice(0, 30))];";
    run_body(&project, body).exits(3);
    project.loom(&["send", "e", "note", "--payload", "\"a\""]).exits(3);
    assert_eq!(
        project.loom(&["send", "e", "note", "--payload", "\"b\""]).output(),
        json!([{"name": "quick", "value": 1}, ["a", "b"], "the step `echo` was abandoned,", "give an operation, or a functi"])
    );
    let hour_after_start = project.show("e")["startedAt"].as_u64().unwrap() + 3_600_000;
    assert_eq!(project.events_of("e", "TIMER_SET")[1]["payload"]["deadline"], hour_after_start);
}

#[test]
fn slips_that_types_would_not_catch_are_refused_at_their_line() {
    for (body, why) in [
        ("await ctx.step(echo, 1, { retry: { max_attempts: 1 } });", "not `max_attempts`"),
        ("await ctx.step(echo, 1, { retry: 1 });", "`retry` takes { maxAttempts,"),
        ("await ctx.gate('g', '100ms');", "a gate takes { timeout,"),
        ("await ctx.receive('m', { timeout: 1 });", "use ctx.timeout"),
        ("await ctx.step(echo, 1, { undo: echo });", "needs the context that a saga gives"),
        ("await ctx.timeout(1, () => ctx.receive('m'));", "on its own context"),
        ("setTimeout(() => {}, '2s');", "a function and milliseconds"),
        ("await ctx.continueAsNew(1);", "write `return ctx.continueAsNew"),
        ("throw Failure.permanent('a', 'b', { data: NaN });", "not a JSON number"),
    ] {
        run_body(&Project::bare(), body).exits(1).says(why).says("flow.ts:3:");
    }
    run_body(&Project::bare(), "ctx.step(echo, 1);")
        .exits(0)
        .says("returned without awaiting the step `echo`");
}

#[test]
fn a_loser_takes_no_message_through_then_and_no_further_step_of_a_saga() {
    let project = Project::bare();
    let body = "const note = ctx.receive('note').then((it) => [it]).finally(() => {});
        await Promise.race([note, ctx.sleep(1)]);
        await ctx.gate('go');
        const seen = [await ctx.receive('note'), await note];
        await ctx.saga(async (ctx) => {
            const book = async (ctx) => ctx.step(echo, await ctx.step(echo, 'held', { undo: echo }), { id: 'booked' });
            await ctx.select({ book, late: async (_) => {} });
            await ctx.sleep(50);
            throw new Error();
        }).catch(() => {});
        return seen;";
    run_body(&project, body).exits(3);
    ["1", "2"].iter().for_each(|note| drop(project.loom(&["send", "e", "note", "--payload", note]).exits(3)));
    assert_eq!(project.loom(&["resume", "e", "go"]).output(), json!([1, [2]]));
    let steps = project.events_of("e", "STEP_STARTED");
    let steps: Vec<_> =
        steps.iter().map(|it| json!([it["metadata"]["id"], it["payload"]["input"]])).collect();
    assert_eq!(steps, [json!(["echo", "held"]), json!(["echo#1", "held"])]);
}

#[test]
fn a_failure_that_nothing_awaits_is_shown() {
    let ran = run_body(&Project::bare(), "(async () => null.field)();\nawait ctx.sleep(1);");
    ran.exits(0).says("nothing awaited this failure: TypeError").says("flow.ts:3:");
}

#[test]
fn a_top_level_leaves_nothing_behind_and_takes_no_time_or_chance_from_an_image() {
    let source = |made: &str| {
        format!(
            r#"import {{ tool }} from "loom";
            let calls = 0;
            const made = {made};
            export const count = tool("count", () => [++calls, made]);
            export default async (ctx) => {{
                const seen = [++calls, ctx.decide("made", made) === made, await ctx.step(count), await ctx.step(count)];
                await ctx.gate("g");
                return [...seen, ctx.decide("again", await ctx.step("count", made))[0]];
            }};"#
        )
    };
    for made in ["'same'", "Math.random()", "Date.now()", "performance.timeOrigin", "crypto.randomUUID()"] {
        let project = Project::bare();
        run(&project, &source(made)).exits(3);
        // A second process builds its own image of the module, and its replay must not diverge.
        let seen = project.line("resume e g").exits(0).output();
        assert_eq!(
            json!([seen[0], seen[1], seen[2][0], seen[3][0], seen[4]]),
            json!([1, true, 1, 1, 1]),
            "{made}"
        );
        if made.contains("andom") {
            assert_ne!(seen[2][1], seen[3][1], "{made}");
        }
    }
}

fn with_tools() -> Project {
    let project = Project::bare();
    let module = guest("http.ts");
    let url = &project.mock.url;
    let mut manifest = format!(
        r#"flows.call = {{ module = {module:?}, tools = ["notify", "several", "stream", "impatient", "careless", "files"] }}
        tools.files = {{ module = {module:?}, dirs = [{{ host = "out", guest = "/out", writable = true }}] }}
        "#
    );
    for name in ["notify", "several", "stream", "impatient", "careless"] {
        manifest += &format!(
            "tools.{name} = {{ module = {module:?}, egress = [{url:?}], secrets = [\"CHAT_TOKEN\"] }}\n"
        );
    }
    project.write("loom.toml", manifest);
    project.set_secret("CHAT_TOKEN", "dummy-token");
    fs::create_dir(project.path("out")).unwrap();
    project
}

fn call(project: &Project, tool: &str, input: Value) -> CommandOutput {
    project.loom(&["run", "call", "--input", &json!([tool, input]).to_string()])
}

#[test]
fn a_tool_fetches_through_the_broker() {
    let project = with_tools();
    let mock = &project.mock;
    let notify = |text: Value| {
        call(&project, "notify", json!({"url": format!("{}/say?a=b c", mock.url), "text": text}))
    };
    let name = "/say";
    let ok = || Answer::Http(200, "", u64::MAX.to_string());
    mock.answer(
        name,
        [
            Answer::Http(429, "retry-after: 0\r\n", String::new()),
            ok(),
            ok(),
            Answer::Http(404, "", "".into()),
            Answer::HangUp,
            Answer::Http(200, "", "not JSON".into()),
        ],
    );
    assert_eq!(notify(json!(u64::MAX)).output(), u64::MAX);
    assert_has(&mock.requests()[1].text, "POST /say?a=b%20c ");
    assert_has(&mock.requests()[1].text, "Bearer dummy-token");
    assert_has(&mock.requests()[1].text, r#"{"text":18446744073709551615}"#);
    project.write(
        "big.json",
        json!(["notify", {"url": format!("{}{name}", mock.url), "text": "é".repeat(200_000)}]).to_string(),
    );
    project.loom(&["run", "call", "--input", "@big.json"]).exits(0);
    assert_eq!(mock.requests()[2].text.matches('é').count(), 200_000);
    notify(json!(1)).exits(1).says("http.404");
    notify(json!(1)).exits(3).says("in doubt");
    notify(json!(1)).exits(3).says("in doubt").says("SyntaxError");
    let unlisted = Mock::start();
    call(&project, "notify", json!({"url": unlisted.url})).exits(1).says("may not reach");
    assert_eq!(unlisted.accepts(), 0);
    assert_eq!(project.loom(&["check"]).exits(0).err, "");
}

#[test]
fn fetches_run_side_by_side_follow_redirects_stream_and_abort() {
    let project = with_tools();
    let mock = &project.mock;
    let url = |path: &str| format!("{}{path}", project.mock.url);
    mock.hold("/slow");
    mock.answer("/slow", [Answer::Http(200, "", "slow".into())]);
    mock.answer("/quick", [Answer::Http(200, "", "quick".into())]);
    let running = project.spawn(&[
        "run",
        "call",
        "--input",
        &json!(["several", [url("/slow"), url("/quick")]]).to_string(),
    ]);
    mock.await_request("/quick", 1);
    mock.release("/slow");
    assert_eq!(running.wait().output(), json!(["slow", "quick"]));

    mock.answer("/old", [Answer::Http(302, "location: /new\r\n", String::new())]);
    mock.answer("/new", [Answer::Http(200, "x-kind: euros\r\n", "€".repeat(100_000))]);
    assert_eq!(call(&project, "stream", url("/old").into()).output(), json!([true, "euros", 100_000]));
    let unlisted = Mock::start();
    mock.answer(
        "/away",
        [Answer::Http(302, format!("location: {}\r\n", unlisted.url).leak(), String::new())],
    );
    call(&project, "stream", url("/away").into()).exits(1).says("may not reach");
    assert_eq!(unlisted.accepts(), 0);

    call(&project, "careless", url("/told").into()).exits(0);
    assert_eq!(mock.count("/told"), 1);

    mock.hold("/never");
    assert_eq!(call(&project, "impatient", url("/never").into()).output(), "TimeoutError");
}

#[test]
fn a_tool_reads_and_writes_its_folders() {
    let project = with_tools();
    assert_eq!(call(&project, "files", "é".into()).output(), json!([["note.txt"], "é"]));
    assert_eq!(project.read("out/note.txt"), "é");
}
