//! How a node shares its room between attempts, and what a waiting execution keeps in memory.

use loom_engine::Config;
use loom_journal::Status;
use serde_json::{Value, json};

use crate::support::{assert_has, ops::*, project::Project, script, server::Server, sim::*, until};

#[test]
fn slow_calls_leave_room_for_another_tool_and_give_up_their_instances() {
    simulate(async {
        let mut sim = Sim::new(Config { flow_slots: 8, tool_descriptors: 400, ..config() }, None).await;
        for id in 0..320 {
            sim.start(&format!("e{id}"), &json!([call(timed("safe", "slow", 20_000))])).await;
        }
        sim.run_until(1000).await;
        assert_eq!(sim.requests().len(), 300, "three quarters of the descriptors, on eight instances");
        sim.start_flow("echo", "other", &json!(1)).await.unwrap();
        sim.run_until(1001).await;
        assert_eq!(sim.output("other").await, json!(1));
        sim.run_until(40_001).await;
        assert!(sim.rows().await.iter().all(|row| row.listing.status == Status::Completed));
    });
}

fn resource(server: &Server, name: &str) -> Value {
    let report = server.get("/v1/queues").ok();
    let resources = report["node"]["resources"].as_array().unwrap();
    resources.iter().find(|resource| resource["name"] == name).unwrap()["used"].clone()
}

#[test]
fn attempts_are_bounded_by_the_memory_that_they_use() {
    let project = Project::new();
    let tool = "import { tool } from 'loom';
        export const hog = tool('hog', async (_, url: string) => {
          const bytes = new Uint8Array(30 << 20);
          await fetch(url);
          return bytes.length;
        });";
    project.write("hog.ts", tool);
    let url = &project.mock.url;
    project.add_tool(
        "hog",
        &format!("module = 'hog.ts'\negress = ['{url}']\nprivate-networks = ['127.0.0.0/8']"),
    );
    let server = project.serve(&["--tool-memory", "200MiB"]);
    let hog = step("s", "hog", format!("{url}/held"));
    server.run("first", json!([call(hog.clone())]));
    project.mock.hold("/held");
    server
        .post(
            "/v1/executions",
            json!({"flow": "script", "id": "e", "input": [{"repeat": [9, [open(hog)]]}, DRAIN]}),
        )
        .ok();
    project.mock.await_request("/held", 1 + 5);
    until("a step waits", || server.get("/v1/queues").ok()["node"]["depth"] == 1);
    assert_has(server.loom(&["show", "e"]).out, "its node has had no room");
    assert_eq!(server.post("/v1/executions?wait=3m", json!({"flow": "echo", "input": 7})).ok()["output"], 7);
    assert_eq!(project.mock.count("/held"), 1 + 5);
    project.mock.release("/held");
    assert_eq!(server.result("e")["output"], json!(vec![30 << 20; 9]));
    assert_eq!(resource(&server, "memory"), 0);
}

#[test]
fn only_a_few_attempts_compute_at_once() {
    let project = Project::new();
    project.add_tool("act2", "module = 'script.wasm'\nexport = 'act'");
    let server = project.serve(&["--tool-cpus", "1"]);
    let spin = open(step("s", "act", json!({"mischief": "spin"})));
    server
        .post(
            "/v1/executions",
            json!({"flow": "script", "id": "e", "input": [{"repeat": [50, [spin]]}, DRAIN]}),
        )
        .ok();
    until("three compute", || resource(&server, "computing") == 3);
    let spin = call(step("s", "act2", json!({"mischief": "spin"})));
    server.post("/v1/executions", json!({"flow": "script", "input": [spin]})).ok();
    until("another tool computes", || resource(&server, "computing") == 4);
    assert_eq!(server.post("/v1/executions?wait=3m", json!({"flow": "echo", "input": 7})).ok()["output"], 7);
    assert_eq!(resource(&server, "attempts"), 4);
}

#[test]
fn a_flow_does_not_hold_its_past_outputs_and_still_replays() {
    let project = Project::new();
    project.write(
        "big.ts",
        "import { flow, tool } from 'loom';
         export const make = tool('make', (_, n: number) => String(n).padEnd(1 << 20, 'z'));
         export const big = flow('big', async (ctx, count: number) => {
           let sum = 0;
           for (let n = 0; n < count; n++) sum += parseInt(await ctx.step(make, n));
           await ctx.receive('go');
           return sum;
         });",
    );
    project.append("[flows.big]\nmodule = 'big.ts'\ntools = ['make']\n[tools.make]\nmodule = 'big.ts'");
    let server = project.serve(&[]);
    let park = |id: &str, count: u64| {
        server.post("/v1/executions", json!({"flow": "big", "id": id, "input": count})).ok();
        until("it parks", || server.get("/v1/executions?status=suspended").text.contains(id));
    };
    park("small", 10);
    let before = server.process.peak_memory();
    park("large", 150);
    assert!(server.process.peak_memory() - before < 75 << 20, "it has held 150 MiB of outputs");

    // A pause drops the instance, so the flow must replay.
    for paused in [true, false] {
        server.post("/v1/pauses", json!({"paused": paused})).ok();
    }
    server.post("/v1/executions/large/messages", json!({"topic": "go"})).ok();
    assert_eq!(
        server.result("large"),
        json!({"executionId": "large", "status": "completed", "output": 149 * 75})
    );
}

#[test]
fn dropped_outputs_come_back_when_an_evicted_flow_replays() {
    simulate(async {
        let mut sim = Sim::new(Config { evict_always: true, ..config() }, None).await;
        let large =
            |bytes: u64| call(json!({"step": {"id": "s", "tool": "echo", "input": {"bytes": bytes}}}));
        sim.start(
            "e",
            &json!([large(50_000), large(70_000), call(timed("safe", "wait", 500)), large(90_000)]),
        )
        .await;
        sim.run_until(1000).await;
        assert_eq!(sim.output("e").await, json!([50_000, 70_000, "wait", 90_000]));
    });
}

#[test]
fn modules_share_their_common_bytes_until_the_last_one_goes() {
    let project = Project::bare();
    let stored = || project.sql("SELECT sum(length(bytes)) FROM pieces").parse::<u64>().unwrap();
    let deploy = |number: u32| {
        project.write(
            "f.ts",
            format!("import {{ flow }} from 'loom'; export const f = flow('f', () => {number});"),
        );
        project.line("deploy f.ts").exits(0);
    };
    deploy(0);
    let first = stored();
    (1..=10).for_each(deploy);
    assert!(stored() < first + 10 * (50 << 10), "{first} bytes have become {}", stored());

    let all = stored();
    project.sql("UPDATE modules SET kept_at = 0");
    project.line("gc").exits(0);
    assert!(stored() < all);
    assert_eq!(project.line("run f").output(), 10);
    project.sql("DELETE FROM pieces WHERE address IN (SELECT address FROM pieces LIMIT 3)");
    deploy(10);
    assert_eq!(project.line("run f").output(), 10, "deploying mends a module");
}

#[test]
fn a_flow_that_only_waits_for_room_is_not_blamed_for_crashes() {
    simulate(async {
        let mut sim = Sim::new(Config { tool_slots: 0, ..config() }, None).await;
        sim.start("e", &json!([echo(1)])).await;
        for life in 1..=7 {
            sim.run_until(life * 1000).await;
            sim.crash(0).await;
        }
        sim.run_until(8000).await;
        let state = sim.state("e").await;
        assert_eq!((state.status, state.blocked), (Status::Running, None));
    });
}

#[test]
fn a_suspended_flow_keeps_no_instance_of_code_that_has_been_replaced() {
    simulate(async {
        let mut sim = Sim::new(config(), None).await;
        sim.start("e", &json!([call(receive("t"))])).await;
        sim.run_until(100).await;
        sim.deploy_code("", "", script(2).into()).await;
        sim.run_until(200).await;
        sim.send("e", "t", 7).await;
        sim.run_until(300).await;
        assert_eq!((sim.output("e").await, sim.instances()), (json!([7]), 2));
    });
}
