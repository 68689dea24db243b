//! Fields that schemas mark as sensitive.

use serde_json::json;

use crate::support::{
    assert_has,
    ops::{ask, call},
    project::Project,
};

const SOURCE: &str = r#"import { flow, tool } from "loom";
    const marked = { properties: { cards: { items: { properties: { number: { "x-sensitive": true } } } } } };
    const both = { inputSchema: marked, outputSchema: marked };
    export const vault = tool({ id: "vault", ...both }, (_, input) => input);
    export const inner = flow({ id: "inner", ...both }, (_, input) => input);
    export const pay = flow({ id: "pay", ...both }, async (ctx, input) => {
        await ctx.step(vault, input); // CHANGE
        await ctx.child(inner, input);
        const answer = await ctx.gate("g", { answerSchema: marked });
        return input.again ? ctx.continueAsNew(answer) : answer;
    });"#;

#[test]
fn a_marked_field_is_seen_only_with_the_scope_and_the_flow_gets_it_whole() {
    let project = Project::bare();
    project.write("pay.ts", SOURCE);
    project.write("other.ts", SOURCE.replace("input); // CHANGE", "{ cards: input.cards, extra: 1 });"));
    project.line("deploy pay.ts").exits(0);
    let server = project.serve(&[]);
    let reader = server.token("reader", json!({"actions": ["read", "start", "resolve"]}));
    let auditor = server.token("auditor", json!({"actions": ["read", "start", "reveal"]}));
    let value = |again| json!({"cards": [{"number": "4242-4242", "brand": "visa"}], "again": again});
    let start = json!({"flow": "pay", "id": "e", "input": value(true)});
    reader.post("/v1/executions?wait=3m&until=parked", start.clone()).ok();
    for _ in 0..2 {
        let digest = &server.get("/v1/executions/e").ok()["waiting"][0]["viewDigest"];
        let answer = json!({"gate": "g", "viewDigest": digest, "payload": value(false)});
        server.post("/v1/executions/e/resume?wait=3m", answer).ok();
    }

    for round in 0..2 {
        let paths = [
            "e~0",
            "e",
            "e%2Finner",
            "e~0?at=1",
            "e/result",
            "e~0/events?archived=true",
            "e~0/changes/1",
            "e~0/changes/2",
            "e~0/diff/e%2Finner",
            "e~0/stream",
        ];
        for path in paths.map(|path| format!("/v1/executions/{path}")) {
            for client in [&reader, &server.client] {
                let text = client.get(&path).text;
                assert!(
                    text.contains("[masked]") && text.contains("visa") && !text.contains("4242"),
                    "{round} {path}: {text}"
                );
            }
            assert_has(auditor.get(&path).text, "4242-4242");
        }
        ["e~0", "e", "e/inner"].iter().for_each(|id| drop(project.loom(&["compact", id]).exits(0)));
    }
    assert_eq!(
        reader.post("/v1/executions", start).ok()["output"]["cards"],
        json!([{"number": "[masked]", "brand": "visa"}])
    );
    assert_eq!(
        reader.get("/v1/executions/e/events?archived=true").ok()["events"][1]["metadata"]["hash"],
        "0".repeat(32)
    );

    for (command, exit) in [("show e", 0), ("logs e --archived --json", 0), ("replay e --module other.ts", 1)]
    {
        assert!(!project.line(command).exits(exit).out.contains("4242"), "{command}");
        assert_has(project.line(&format!("{command} --reveal")).exits(exit).out, "4242");
    }
    project.line("record e").exits(2).says("--reveal");
    project.shell("loom record e --reveal > s.json && loom test s.json --project pay.ts").exits(0);
    project.line("replay e").exits(0);
}

#[test]
fn a_manifests_schema_marks_too_and_a_refused_call_quotes_nothing() {
    let project = Project::new();
    let schema = "input-schema = { properties = { pin = { x-sensitive = true } } }";
    project.add_tool(
        "secret",
        &format!(
            "module = 'script.wasm'\nexport = 'echo'\n{schema}\noutput-schema = {{ x-sensitive = true }}"
        ),
    );
    project.edit(
        "[flows.relay]",
        &format!("[tools.unlisted]\nmodule = 'script.wasm'\nexport = 'echo'\n{schema}\n[flows.relay]"),
    );
    let step = |tool| json!({"call": {"step": {"id": "s", "tool": tool, "input": {"text": " {\"p\\u0069n\": 8675309}\n"}}}});
    project.run("e", &json!([step("secret"), step("unlisted"), {"return": {"json": 1}}])).exits(0);
    // Skip the first event. The flow's own input holds the value, and its schema marks nothing as sensitive.
    let shown = json!([project.events("e")[1..], project.show("e")["frames"]]).to_string();
    assert!(!shown.contains("8675309") && shown.contains("loom.denied"), "{shown}");
}

#[test]
fn a_mark_holds_in_a_subject_a_refusal_a_successor_and_under_a_manifests_schema() {
    let source = r#"import { flow, tool } from "loom";
        const marked = { properties: { card: { "x-sensitive": true, maxLength: 9 } } };
        export const vault = tool({ id: "vault", inputSchema: marked }, () => 1);
        export const inner = flow({ id: "inner", inputSchema: marked }, () => 1);
        export const later = flow({ id: "later", /* MARK */ }, async (ctx, input) => { await ctx.gate("g"); return ctx.continueAsNew(input); });
        export const pay = flow({ id: "pay", inputSchema: marked }, async (ctx, input) => {
            await ctx.step(vault, input); // CHANGE
            await ctx.gate("g");
            await ctx.child(inner, { card: input.card + " and more" });
        });"#;
    let project = Project::bare();
    project.write("pay.ts", source);
    project.write("other.ts", source.replace("input); // CHANGE", "{ ...input, extra: 1 });"));
    let manifest = "flows.pay = { module = 'pay.ts', tools = ['vault'], subject = 'card' }
        flows.later = { module = 'pay.ts', upgrade = 'on-continue' }
        tools.vault = { module = 'pay.ts', input-schema = { type = 'object' } }";
    project.write("loom.toml", manifest);
    let input = r#"--input {"card":"X4242X"}"#;
    project.line(&format!("run pay --id e {input}")).exits(3);
    project.line(&format!("run later --id l {input}")).exits(3);
    project.write("pay.ts", source.replace("/* MARK */", "inputSchema: marked"));
    project.line("deploy").exits(0);
    project.line("resume l g").exits(3);
    for (command, exit) in [
        ("fork e --module other.ts", 2),
        ("migrate e --module other.ts", 2),
        ("resume e g", 1),
        ("logs e --json", 0),
        ("show e", 0),
        ("logs l --json", 0),
    ] {
        let ran = project.line(command).exits(exit);
        assert!(!(ran.out + &ran.err).contains("X4242X"), "{command}");
    }
}

#[test]
fn a_verdict_is_accepted_with_the_view_digest_that_a_masked_reader_is_shown() {
    let project = Project::new();
    project.edit(
        "[tools.once]",
        "[tools.once]\ninput-schema = { properties = { name = { x-sensitive = true } } }",
    );
    project.mock.hold("charge");
    let running = project.spawn_run("e", &json!([call(ask("once", "charge"))]));
    project.mock.await_request("charge", 1);
    running.kill();
    project.line("recover");
    let digest = project.show("e")["waiting"][0]["viewDigest"].take();
    let verdict = format!("resolve e charge --output 7 --view-digest {}", digest.as_str().unwrap());
    assert_eq!(project.line(&verdict).output(), json!([7]));
}
