//! Values that are stored as chunks.

use serde_json::json;

use crate::support::{ops::*, project::Project};

fn count(project: &Project, sql: &str) -> u64 {
    project.sql(sql).parse().unwrap()
}

#[test]
fn case_quadratic_history() {
    const NEW: u64 = 800_000 + 100 * 5000;
    // Random bytes in base64, which compress by a quarter at most.
    let source = r#"import { flow, tool } from "loom";
        const noise = (x, length) => {
            const next = () => ((x ^= x << 13), (x ^= x >>> 17), (x ^= x << 5));
            return new Uint8Array(Int32Array.from({ length: Math.ceil(length * 3 / 16) }, next).buffer).toBase64().slice(0, length);
        };
        export const model = tool("model", (_, { turn }) => noise(turn + 100, 5000));
        export const chat = flow("chat", async (ctx, turns) => {
            const messages = Array.from({ length: turns ? 20 : 0 }, (_, at) => noise(at + 1, 40000));
            for (let turn = 0; turn < turns; turn++) messages.push(await ctx.step(model, { turn, messages }));
            return messages.join("").length;
        });"#;
    for subject in ["", " --subject s"] {
        let project = Project::bare();
        project.write("chat.ts", source);
        project.line(&format!("run chat.ts --input 0{subject}")).exits(0);
        let size = || project.path(".loom/loom.db").metadata().unwrap().len();
        let before = size();
        assert_eq!(project.line(&format!("run chat.ts --id e --input 100{subject}")).output(), NEW);
        println!("{} bytes for {NEW} new ones{subject}", size() - before);
        assert!((NEW * 3 / 4..3 * NEW).contains(&(size() - before)), "{}", size() - before);
        project.line("replay e").exits(0);
    }
}

#[test]
fn a_large_value_is_stored_once_checked_when_read_and_goes_with_its_last_log() {
    let project = Project::new();
    let text: String = (0..30_000).map(|n| format!("{n}é ")).collect();
    project.write("ops.json", json!([echo(&*text), call(gate("g")), {"return": "last"}]).to_string());
    project.line("run script --id a --input @ops.json").exits(3);
    let chunks = count(&project, "SELECT count(*) FROM chunks");
    project.line("fork a --id b").exits(0);
    assert_eq!(count(&project, "SELECT count(*) FROM chunks"), chunks);
    assert!(count(&project, "SELECT max(length(payload)) FROM events") < 1000);
    for command in ["compact a", "resume a g", "delete a"] {
        project.line(command).exits(0);
    }
    assert_eq!(project.show("b")["frames"][0]["output"], text);

    let db = project.database();
    let one = "WHERE key = (SELECT max(key) FROM chunks)";
    let good: Vec<u8> =
        db.query_row(&format!("SELECT bytes FROM chunks {one}"), [], |row| row.get(0)).unwrap();
    db.execute(&format!("UPDATE chunks SET bytes = (SELECT bytes FROM chunks LIMIT 1) {one}"), []).unwrap();
    for command in ["show b", "replay b"] {
        project.line(command).exits(2).says("of its large value is corrupt");
    }
    project.line("recover").exits(0);
    assert_eq!(project.ids("--parked blocked"), "b");
    db.execute(&format!("UPDATE chunks SET bytes = ?1 {one}"), [good]).unwrap();
    project.line("retry b").exits(3);
    project.line("resume b g").exits(0);
    project.line("delete b").exits(0);
    assert_eq!(
        count(&project, "SELECT (SELECT count(*) FROM chunks) + (SELECT count(*) FROM chunk_uses)"),
        0
    );
}

#[test]
fn deletions_never_take_a_chunk_from_a_writer_of_the_same_value() {
    let project = Project::new();
    let server = project.serve(&[]);
    let client = &server.client;
    let text = String::from_iter((0..9000).map(|n| n.to_string()));
    let work = |worker| {
        for round in 0..25 {
            let id = format!("{worker}-{round}");
            client.post("/v1/executions?wait=3m", json!({"flow": "echo", "id": id, "input": text})).ok();
            assert!(client.get(&format!("/v1/executions/{id}")).ok()["output"] == text);
            client.post(&format!("/v1/executions/{id}/delete"), json!({})).ok();
        }
    };
    std::thread::scope(|scope| (0..3).for_each(|worker| drop(scope.spawn(move || work(worker)))));
    assert_eq!(count(&project, "SELECT count(*) FROM chunks"), 0);
}

#[test]
fn a_damaged_chunk_is_mended_by_the_next_writer_of_it() {
    let project = Project::new();
    let ops = json!([crate::support::ops::echo("x".repeat(70_000))]);
    project.run("old", &ops).exits(0);
    project.sql("UPDATE chunks SET bytes = address");
    project.line("show old").exits(2);
    project.run("new", &ops).exits(0);
    project.line("audit verify new").exits(0);
}
