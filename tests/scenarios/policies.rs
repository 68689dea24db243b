//! Rates, budgets, guards, pauses and the other settings that govern a tool's attempts.

use loom_engine::commands::{self, PauseScope};
use loom_journal::{Phase, Status};
use serde_json::{Value, json};

use crate::support::{assert_has, mock::Answer, ops::*, project::Project, sim::*};

/// Sends twelve requests from four executions, and returns the time at which each request began.
fn starts(settings: &str, ms: u64) -> Vec<u64> {
    simulate(async {
        let mut sim = Sim::with_tool(config(), None, settings).await;
        for id in ["a", "b", "c", "d"] {
            sim.start(id, &json!([{"repeat": [3, [open(timed("tool", "s", ms))]]}, DRAIN])).await;
        }
        sim.run_until(60_000).await;
        assert_eq!(sim.output("d").await, json!(["s", "s", "s"]), "time in the queue was held against it");
        sim.request_times()
    })
}

#[test]
fn rate_and_concurrency_hold_across_executions() {
    assert_eq!(
        starts("rate = '5/s', timeout = '20ms'", 10),
        [[0; 5].as_slice(), &[1000; 5], &[2000; 2]].concat()
    );
    assert_eq!(starts("concurrency = 4, timeout = '150ms'", 100), [[0; 4], [100; 4], [200; 4]].concat());
}

#[test]
fn rate_and_concurrency_hold_across_processes_and_a_dead_one_gives_up_its_turn() {
    let project = Project::new();
    project.edit("[tools.safe]", "[tools.safe]\nconcurrency = 1\nrate = \"2/h\"");
    let queue = |id: &str| {
        let process = project
            .spawn_run(id, &json!([open(ask("safe", id)), call(ask("once", &format!("{id}-is-up"))), NEXT]));
        project.mock.await_request(&format!("{id}-is-up"), 1);
        process
    };
    project.mock.hold("first");
    let first = queue("first");
    project.mock.await_request("first", 1);
    let second = queue("second");
    project.await_event("second", "STEP_COMPLETED");
    assert_eq!(project.mock.count("second"), 0);
    first.kill();
    second.wait().exits(0);

    let _third = queue("third");
    project.await_event("third", "STEP_COMPLETED");
    assert_eq!(project.events_of("third", "STEP_ATTEMPTED").len(), 0);
}

#[test]
fn a_flow_queued_at_one_tool_keeps_no_other_waiting_and_can_be_cancelled() {
    simulate(async {
        let mut sim =
            Sim::with_tool(loom_engine::Config { flow_slots: 1, ..config() }, None, "rate = '1/h'").await;
        sim.start(
            "queued",
            &json!([call(ask("tool", "first")), call(ask("tool", "second")), call(gate("g"))]),
        )
        .await;
        sim.run_until(10).await;
        sim.start("other", &json!([call(ask("once", "other"))])).await;
        sim.run_until(20).await;
        sim.cancel("queued").await;
        sim.run_until(30).await;
        assert_eq!(sim.requests(), ["first", "other"]);
        assert_eq!(sim.state("queued").await.status, Status::Suspended);
    });
}

#[test]
fn retry_after_is_honoured_even_by_an_evicted_flow() {
    simulate(async {
        let mut sim = Sim::new(loom_engine::Config { evict_always: true, ..config() }, None).await;
        sim.start("e", &json!([call(step("s", "once", json!({"name": "s", "busyFor": 90_000})))])).await;
        sim.run_until(200_000).await;
        assert_eq!((sim.output("e").await, sim.request_times()), (json!(["s"]), vec![0, 90_000]));
    });
}

#[test]
fn a_step_out_of_attempts_can_park_instead_of_failing() {
    let project = Project::new();
    project.edit("[tools.once]", "[tools.once]\non-exhausted = \"park\"");
    let ops = json!([call(with(ask("once", "busy"), "attempts", 2))]);
    for id in ["retried", "resolved", "cancelled"] {
        project.mock.answer("busy", [503, 503].map(|status| Answer::Http(status, "", String::new())));
        project.run(id, &ops).exits(3).says("has run out of attempts");
    }
    assert_eq!(project.loom(&["ls", "--waiting-on", "__loom_exhausted__", "--json"]).lines().len(), 3);
    assert_eq!(project.loom(&["retry", "retried"]).output(), json!(["busy"]));
    assert_eq!(project.loom(&["resolve", "resolved", "busy", "--output", "7"]).output(), json!([7]));
    project.loom(&["cancel", "cancelled"]).exits(1);
    assert_eq!(project.mock.count("busy"), 7);
}

#[test]
fn a_cancellation_cuts_off_only_an_interruptible_attempt() {
    for (settings, ends_at) in [("interruptible = true", 100), ("interruptible = false", 9000)] {
        simulate(async {
            let mut sim = Sim::with_tool(config(), None, settings).await;
            sim.start("e", &json!([call(timed("tool", "slow", 9000))])).await;
            sim.run_until(100).await;
            sim.cancel("e").await;
            sim.run_until(20_000).await;
            let state = sim.state("e").await;
            assert_eq!(
                (state.status, state.updated_at - EPOCH, state.usage.ms),
                (Status::Cancelled, ends_at, ends_at)
            );
        });
    }
}

#[test]
fn a_tool_is_idempotent_only_for_as_long_as_it_says() {
    for (downtime, requests) in [(3_500_000, 2), (3_600_000, 1)] {
        simulate(async {
            let mut sim = Sim::with_tool(config(), None, "idempotent-for = '1h'").await;
            sim.start("e", &json!([call(timed("tool", "s", 500))])).await;
            sim.run_until(100).await;
            sim.crash(downtime).await;
            sim.run_until(9_000_000).await;
            let is_in_doubt =
                matches!(sim.state("e").await.frames[0].step().unwrap().phase, Phase::InDoubt(_));
            assert_eq!((sim.requests().len(), is_in_doubt), (requests, requests == 1));
        });
    }
}

fn spend(tokens: u64) -> Value {
    call(step("spend", "spend", tokens))
}

#[test]
fn an_executions_budget_covers_its_children_and_successors() {
    let project = Project::new();
    project.add_prowler("spend", "");
    project.edit("#FLOW", "budget = { tokens = 100, cost-usd = 5 }");
    project.edit("[tools.once]", "[tools.once]\nunmetered = true");
    let left = || call(step("left", "loom.budget", json!(null)));
    let later = json!([left(), spend(50), left(), spend(1), call(ask("once", "refund"))]);
    let ops = json!([
        spend(10),
        open(child("c", json!([spend(20), open(child("c", json!([spend(30)]))), NEXT]))),
        NEXT,
        continue_as(later)
    ]);
    let seen = project.run("e", &ops).output();
    let has = |tokens, cost| json!({"ms": null, "bytes": null, "tokens": tokens, "costUsd": cost});
    assert_eq!(codes(&seen), json!([has(40, 4.4), 50, has(0, 3.9), "loom.quota", "refund"]));
    assert_has(&seen[3]["message"], "`budget` of [flows.script], for e, is spent: 110 tokens of 100 tokens");
    assert_eq!(project.events_of("e", "QUOTA_EXCEEDED").len(), 1);
    let usage = project.show("e/c")["usage"].take();
    assert_eq!([&usage["tokens"], &usage["costUsd"], &usage["bytes"]], [&json!(20), &json!(0.2), &json!(4)]);
    assert_eq!(project.run("fresh", &json!([spend(1)])).output(), json!([1]));
}

#[test]
fn flows_and_tenants_have_budgets_across_executions() {
    let project = Project::new();
    project.add_prowler("spend", "");
    project.edit(
        "[flows.echo]",
        "total-budget = { cost-usd = 1 }\n[tenants.a]\nbudget = { tokens = 30 }\n[tenants.b]\n[flows.echo]",
    );
    let ops = json!([spend(30), on_failure(json!([]))]).to_string();
    let run = |id, tenant| project.loom(&["run", "script", "--id", id, "--tenant", tenant, "--input", &ops]);
    run("a1", "a").exits(0);
    run("a2", "a").exits(1).says("[tenants.a] is spent");
    run("c1", "c").exits(2).says("there is no [tenants.c]");
    for id in ["b1", "b2", "b3"] {
        run(id, "b").exits(0);
    }
    run("b4", "b").exits(1).says("`total-budget` of [flows.script] is spent: $1.2 of $1");
    project.edit("cost-usd = 1", "cost-usd = 2");
    project.loom(&["deploy"]).exits(0);
    project.loom(&["retry", "b~~b4"]).exits(0);
}

async fn spend_over_two_hours(sim: &mut Sim, ceiling: &str) {
    sim.deploy("", &format!("total-budget = {{ {ceiling}, per = '1h' }}")).await;
    let work = call(step("s", "safe", json!({"name": "s", "ms": 100, "tokens": 100})));
    sim.start("e", &json!([work, work, work, call(sleep(3_600_000)), work])).await;
    sim.run_until(9_000_000).await;
    assert_eq!(codes(&sim.output("e").await), json!(["s", "s", "loom.quota", null, "s"]));
}

#[test]
fn a_window_starts_afresh_and_a_charge_is_made_once_whatever_write_the_host_dies_at() {
    simulate(async { spend_over_two_hours(&mut Sim::new(config(), None).await, "time = '200ms'").await });
    at_every_write(async |sim| spend_over_two_hours(sim, "tokens = 101").await);
}

#[test]
fn bytes_through_the_broker_are_metered() {
    let project = Project::new();
    project.edit("#FLOW", "budget = { bytes = \"1000B\" }");
    project.mock.answer("big", [Answer::Http(200, "", json!("x".repeat(984)).to_string())]);
    let seen = project.run("e", &json!([call(ask("once", "big")), call(ask("once", "more"))])).output();
    assert_has(&seen[1]["message"], "1000 bytes of 1000 bytes");
}

#[test]
fn schemas_and_deny_patterns_block_a_step_and_keep_its_output_out_of_the_log() {
    let project = Project::new();
    project.add_prowler("spend", "");
    project.edit("[tools.once]", "[tools.once]\ndeny-input = ['(?i)drop table']\ndeny-output = ['^\\d{3}-\\d\\d-\\d{4}$']\noutput-schema = { type = \"string\" }");
    project.edit("[tools.act]", "[tools.act]\ndeny-output = ['forbidden']");
    let answer =
        |name, status, body: &str| project.mock.answer(name, [Answer::Http(status, "", body.into())]);
    answer("ssn", 200, r#""\u003078-05-1120""#);
    answer("error", 400, r#"{"ssn": "078-05-1120"}"#);
    answer("shape", 200, r#"{"078-05": 1120}"#);
    let escaped = with(step("s", "once", 0), "input", json!({"text": r#"{"name": "\u0044ROP TABLE"}"#}));
    let steps = [
        escaped,
        step("s", "spend", "many"),
        ask("once", "ssn"),
        ask("once", "error"),
        ask("once", "shape"),
        step("s", "act", json!({"emit": "forbidden"})),
    ];
    // The server has accepted two of the requests, so those steps are in doubt.
    let ops = json!([steps.map(call).to_vec(), vec![call(ask("once", "fine"))]].concat());
    let first = project.run("e", &ops).exits(3).says("loom.blocked");
    let second = project.line("resolve e ssn --output 1").exits(3).says("loom.blocked");
    let ran = project.line("resolve e shape --output 2").exits(0);
    let blocked = "loom.blocked";
    assert_eq!(codes(&ran.lines()[0]), json!([blocked, blocked, 1, blocked, 2, blocked, "fine"]));
    assert_eq!((project.events_of("e", "SAFETY_BLOCKED").len(), project.domain_events("e").len()), (4, 0));
    assert_eq!(project.mock.names(), ["ssn", "error", "shape", "fine"]);
    project.assert_nowhere("78-05", &[&first.err, &second.err, &ran.out, &ran.err]);
}

#[test]
fn a_step_that_failed_after_taking_effect_is_not_run_again_unasked() {
    let project = Project::new();
    project.edit("[tools.once]", "[tools.once]\ndeny-output = ['charge']");
    project.run("e", &json!([call(ask("once", "charge")), on_failure(json!([]))])).exits(3);
    project.line("resolve e charge --fail unusable").exits(1);
    project.loom(&["retry", "e"]).exits(3).says("in doubt");
    assert_eq!(project.loom(&["resolve", "e", "charge", "--output", "1"]).output(), json!([1]));
    assert_eq!(project.mock.count("charge"), 1);
}

#[test]
fn a_pause_holds_a_tool_a_flow_or_everything() {
    let project = Project::new();
    project.loom(&["deploy"]).exits(0);
    project.loom(&["pause", "--tool", "onec"]).exits(2).says("did you mean `once`?");
    let scopes: [(&str, &[&str], usize, i32); 3] =
        [("tool", &["--tool", "once"], 1, 0), ("flow", &["--flow", "script"], 0, 0), ("all", &[], 0, 3)];
    for (id, scope, sent, other) in scopes {
        project.loom(&[&["pause"], scope].concat()).exits(0);
        project
            .run(id, &json!([call(ask("safe", id)), call(with(ask("once", id), "timeoutMs", 99_000))]))
            .exits(3)
            .says("loom unpause");
        assert_eq!(
            (project.mock.count(id), project.show(id)["suspendedOn"]["on"].take()),
            (sent, json!("__loom_paused__"))
        );
        project.loom(&["run", "echo"]).exits(other);

        // A new deployment does not lift a pause, and adds no event to the held execution.
        let before = project.events(id);
        project.set_limits(&format!("depth = {}", 20 + sent + other as usize));
        project.loom(&["deploy"]).exits(0);
        project.loom(&["recover"]).exits(0);
        assert_eq!(project.events(id), before);

        assert_eq!(project.loom(&[&["unpause"], scope].concat()).exits(0).out, "nothing is paused\n");
        project.loom(&["recover"]).exits(0);
        assert_eq!(project.show(id)["output"], json!([id, id]));
    }
}

#[test]
fn a_pause_lets_running_attempts_end_and_uses_up_no_grace() {
    for scope in [PauseScope::All, PauseScope::Tool("safe".into())] {
        at_every_write(async |sim| {
            sim.start(
                "e",
                &json!([
                    call(timed("safe", "running", 500)),
                    call(ask("safe", "cancelled")),
                    call(ask("safe", "cleanup")),
                    call(sleep(1000))
                ]),
            )
            .await;
            sim.run_until(100).await;
            commands::set_paused(&sim.engine, &scope, true).await.unwrap();
            sim.run_until(200).await;
            sim.cancel("e").await;
            sim.run_until(50_000_000).await;
            assert!(sim.requests().iter().all(|name| name == "running"));
            commands::set_paused(&sim.engine, &scope, false).await.unwrap();
            sim.run_until(60_000_000).await;
            let ending = serde_json::to_value(sim.state("e").await.ending).unwrap();
            assert_eq!(codes(&ending["completed"]), json!(["running", "loom.cancelled", "cleanup", null]));
        });
    }
}

#[test]
fn a_blocked_input_takes_no_turn() {
    simulate(async {
        let mut sim = Sim::with_tool(config(), None, "rate = '1/h', deny-input = ['no']").await;
        sim.start("e", &json!([call(ask("tool", "no")), call(ask("tool", "yes")), call(ask("tool", "no"))]))
            .await;
        sim.run_until(1).await;
        assert_eq!(codes(&sim.output("e").await), json!(["loom.blocked", "yes", "loom.blocked"]));
    });
}

#[test]
fn children_that_share_a_budget_see_each_others_pure_steps() {
    let project = Project::new();
    project.add_prowler("spend", "");
    project.edit("#FLOW", "budget = { tokens = 20 }");
    let worker = open(child("c", json!([{"repeat": [50, [spend(1)]]}])));
    project.run("e", &json!([worker, worker, worker, DRAIN])).exits(0);
    let spent: u64 =
        ["e/c", "e/c#1", "e/c#2"].iter().filter_map(|id| project.show(id)["usage"]["tokens"].as_u64()).sum();
    assert!((20..=22).contains(&spent), "{spent}");
}

#[test]
fn a_tool_cannot_be_idempotent_for_a_time_and_also_not_at_all() {
    let project = crate::support::project::Project::new();
    project
        .add_tool("pay", &format!("url = '{}'\nidempotent = false\nidempotent-for = '1d'", project.mock.url));
    project.line("deploy").exits(2).says("[tools.pay]: `idempotent-for` makes a tool idempotent");
}
