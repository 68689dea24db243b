//! Values and loads that would exhaust the host, and what guests print of sensitive fields.

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    ops::*,
    project::{Process, Project},
};

const WARNING: &str = "short of resources";

/// Runs the flow `script` with `ops`, after the shell command `limit`.
fn spawn_under(project: &Project, limit: &str, ops: &Value) -> Process {
    project.write("input.json", ops.to_string());
    let command = format!("{limit}; exec loom run script --id e --input @input.json");
    project.spawn_program("bash", &["-c", &command])
}

/// Runs 400 flows at once. Each asks the mock, which answers only once the host has run short.
fn finishes_400_flows_under(limit: &str) {
    const FLOWS: usize = 400;
    let project = Project::new();
    // Allow one attempt, so a step fails if a shortage counts as an attempt.
    project.edit("[tools.once]\n", "[tools.once]\nretry = { max-attempts = 1 }\n");
    project.edit("[tools.writer]\n", "[tools.writer]\nretry = { max-attempts = 1 }\n");
    let work = json!([
        call(ask("once", "held")),
        call(step("file", "writer", json!({"append": "/out/steps"}))),
        echo("done")
    ]);
    let children = (0..FLOWS).map(|no| open(child(&no.to_string(), work.clone())));
    let ops = Value::from_iter(children.chain([json!(DRAIN)]));

    project.mock.hold("held");
    let mut run = spawn_under(&project, limit, &ops);
    crate::support::until("the host runs short", || !run.is_running() || run.stderr().contains(WARNING));
    project.mock.release("held");
    let ran = run.wait().exits(0);
    assert_has(&ran.err, WARNING);
    assert!(!ran.out.contains("loom."), "{:.2000}", ran.out);
    assert_eq!(project.line("ls --status completed --limit 1000 --json").lines().len(), FLOWS + 1);
    assert_eq!(project.mock.count("held"), FLOWS);
    assert_eq!(project.read("out/steps").lines().count(), FLOWS);
}

#[test]
fn case_flows_wait_for_file_descriptors_and_finish() {
    finishes_400_flows_under("ulimit -n 128");
}

#[test]
fn case_flows_wait_for_address_space_and_finish() {
    finishes_400_flows_under("ulimit -v 2097152");
}

#[test]
fn case_tools_that_hold_a_folder_and_a_secret_wait_for_file_descriptors() {
    const STEPS: usize = 150;
    let project = Project::new();
    project.edit("[tools.writer]\n", "[tools.writer]\nplain-secrets = ['KEY']\n");
    project.write("key", "s3cret-value");
    project.set_variable("LOOM_SECRET_KEY_FILE", "key");
    let write = json!({"each": [{"sleep": 200}, {"append": "/out/steps"}]});
    let steps = (0..STEPS).map(|no| open(step(&no.to_string(), "writer", write.clone())));

    let ran =
        spawn_under(&project, "ulimit -n 64", &Value::from_iter(steps.chain([json!(DRAIN)]))).wait().exits(0);
    assert!(!ran.out.contains("code"), "{:.2000}", ran.out);
    assert!(project.events_of("e", "STEP_RETRYING").is_empty());
    assert_eq!(project.read("out/steps").lines().count(), STEPS);
}

const SOURCE: &str = r#"import { flow, tool } from "loom";
    const marked = { properties: { card: { "x-sensitive": true } } };
    const operator = (op) => ({
        type: "object",
        properties: { op: { const: op }, args: { type: "array", items: { $ref: '#' } } },
    });
    const filter = { oneOf: [operator("and"), operator("or"), operator("not"), { type: "string" }] };

    export const search = tool({ id: "search", inputSchema: filter }, () => "found");
    export const strict = flow({ id: "strict", inputSchema: filter }, () => "fits");
    export const lax = flow({ id: "lax" }, async (ctx, input) => {
        try {
            return await ctx.step(search, input);
        } catch (failure) {
            return failure.message;
        }
    });

    export const vault = tool({ id: "vault", inputSchema: marked, outputSchema: marked }, (ctx, input) => {
        ctx.progress(`charging ${input.card.number.slice(0, 6)}`);
        ctx.progress(`${input.card.number.slice(6)} now\n`);
        const output = { card: "token-5151" };
        console.log("tool", input, output);
        return output;
    });
    export const pay = flow({ id: "pay", inputSchema: marked }, async (ctx, input) => {
        console.log("flow", input);
        console.error("output", JSON.stringify(await ctx.step(vault, input)));
        console.log("answer", await ctx.gate("g", { answerSchema: marked }), input.card);
    });"#;

fn project_with_schemas() -> Project {
    let project = Project::bare();
    project.write("app.ts", SOURCE);
    project.line("deploy app.ts").exits(0);
    project
}

#[test]
fn case_a_recursive_schema_refuses_a_wrong_leaf_and_names_it() {
    let project = project_with_schemas();
    let server = project.serve(&[]);
    let filter = |depth, leaf| (0..depth).fold(leaf, |inner, _| json!({"op": "not", "args": [inner]}));
    let start = |flow, input| server.post("/v1/executions?wait=3m", json!({"flow": flow, "input": input}));
    let place = "/args/0".repeat(12);

    start("strict", filter(12, json!(7))).refused(400, &format!("look at {place}, which is 7"));
    assert_has(&start("lax", filter(12, json!(7))).ok()["output"], &format!("look at {place}"));
    assert_eq!(start("strict", filter(60, json!("x"))).ok()["output"], "fits");
    assert_eq!(start("lax", filter(60, json!("x"))).ok()["output"], "found");
}

#[test]
fn case_what_guests_print_of_sensitive_fields_is_masked_in_the_log() {
    let project = project_with_schemas();
    let server = project.serve(&[]);
    let input = json!({"card": {"number": "4242-4242-4242", "pin": 90817263, "holder": "Ada \"L\""}, "brand": "visa"});
    server
        .post("/v1/executions?wait=3m&until=parked", json!({"flow": "pay", "id": "e", "input": input}))
        .ok();
    server
        .post("/v1/executions/e/resume?wait=3m", json!({"gate": "g", "payload": {"card": "yes-7373"}}))
        .ok();
    assert_eq!(server.result("e")["status"], "completed");

    let log = server.process.log();
    let printed = log.iter().filter(|line| line.get("source").is_some());
    let printed = Vec::from_iter(printed.map(|line| line["message"].as_str().unwrap())).join("\n");
    for hidden in ["4242", "90817263", "Ada", "5151", "7373"] {
        assert!(!printed.contains(hidden), "{printed}");
    }
    for shown in ["visa", "charging [masked] now", "tool", r#"output {"card":"[masked]"}"#, "answer"] {
        assert_has(&printed, shown);
    }
}

#[test]
fn case_a_panic_that_quotes_a_sensitive_input_is_masked() {
    let project = Project::new();
    project.edit("[tools.act]\n", "[tools.act]\ninput-schema = { x-sensitive = true }\n");
    // The tool panics on an action that it does not know, and names it.
    let ran = project.run("e", &json!([call(step("s", "act", "4242-4242"))])).exits(0);
    for text in [ran.out, ran.err] {
        assert_has(&text, "unknown variant `[masked]`");
        assert!(!text.contains("4242"), "{text}");
    }
}
