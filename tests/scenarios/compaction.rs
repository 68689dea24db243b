//! Compaction, and reading what it has archived.

use serde_json::{Value, json};

use crate::support::{assert_has, ops::*, project::Project, sim::*, until};

fn two_gates() -> Value {
    json!([
        call(ask("once", "a")),
        emit("FOUND"),
        call(gate("go1")),
        OBSERVE,
        call(ask("once", "b")),
        call(gate("go2")),
        call(ask("once", "c"))
    ])
}

fn sequences(project: &Project, id: &str) -> Vec<u64> {
    project.events(id).iter().map(|event| event["sequence"].as_u64().unwrap()).collect()
}

#[test]
fn two_gates_compacted_at_each_give_the_same_log_state_and_calls_as_none() {
    let run = |keep: Option<&[String]>| {
        simulate(async {
            let mut sim = Sim::new(config(), None).await;
            sim.start("e", &two_gates()).await;
            for (at, gate) in [(10, "go1"), (20, "go2")] {
                sim.run_until(at).await;
                if let Some(keep) = keep {
                    assert!(loom_admin::compact(&sim.engine, "e", keep).await.unwrap().archived > 3);
                }
                sim.crash(0).await;
                assert!(sim.resume("e", gate, gate).await);
            }
            sim.run_until(30).await;
            let row = sim.engine.history().locate("e").await.unwrap();
            let mut log = Vec::new();
            while log.len() as u64 <= row.tip.0 {
                log.extend(
                    sim.engine
                        .history()
                        .events(
                            &row,
                            loom_journal::Sequence(log.len() as u64),
                            99,
                            loom_engine::history::Redaction::Exact,
                        )
                        .await
                        .unwrap(),
                );
            }
            (log, sim.state("e").await, sim.output("e").await, sim.requests())
        })
    };
    let never = run(None);
    assert_eq!(never.3, ["a", "b", "c"]);
    assert_eq!(run(Some(&[])), never);
    assert_eq!(run(Some(&["FOUND".into()])), never);
}

#[test]
fn case_compaction() {
    let project = Project::new();
    project.run("e", &two_gates()).exits(3);
    let before = project.events("e");
    let states = [0, 2, 5].map(|at| project.line(&format!("show e --json --at {at}")).output());
    assert_eq!(project.line("compact e").exits(0).out, "e is compacted through event 5: 5 archived\n");
    assert_has(project.line("compact e").exits(0).out, "nothing more");
    assert_eq!(project.line("logs e --json").says("--archived prints them").lines(), before[..1]);
    assert_eq!(project.line("logs e --json --archived").lines(), before);
    for mut state in states {
        state["compactedThrough"] = 5.into();
        assert_eq!(project.line(&format!("show e --json --at {}", state["sequence"])).output(), state);
    }

    project.line("resume e go1").exits(3);
    assert_eq!(sequences(&project, "e"), [0, 6, 7, 8, 9, 10]);
    project.line("compact e").exits(0);
    let output = project.line("resume e go2").output();
    project.line("compact e").exits(0);
    project.line("replay e").exits(0);
    assert_eq!(project.run("e", &two_gates()).output(), output);
    assert_eq!(["a", "b", "c"].map(|name| project.mock.count(name)), [1; 3]);
    assert_eq!(project.line("stats --json").output()["flows"][0]["steps"].as_array().unwrap().len(), 3);
    assert_has(project.line("record e").exits(0).out, "go2");
}

#[test]
fn kept_events_and_the_tip_stay_in_place() {
    let project = Project::new();
    project.edit("#FLOW", "keep = ['LATE']");
    let ops = json!([
        emit("EARLY"),
        echo(1),
        call(gate("g")),
        emit("LATE"),
        emit("LATE"),
        call(receive("t")),
        emit("LATE")
    ]);
    project.run("e", &ops).exits(3);
    project.line("compact e --keep STEP_COMPLETED").exits(2).says("is a kernel event");
    assert_has(project.line("compact e --keep EARLY").exits(0).out, "through event 4: 4 archived, 1 of them");
    assert_eq!(sequences(&project, "e"), [0, 1, 5]);
    project.line("resume e g").exits(3);
    project.line("send e t").exits(0);
    // The checkpoint is at 11, the last event before the tip that is not kept.
    assert_eq!(project.line("compact e --json").output()["through"], 11);
    assert_eq!(sequences(&project, "e"), [0, 1, 7, 8, 12, 13]);
    assert_has(project.line("compact e").exits(0).out, "nothing more");
    assert_eq!(project.line("logs e --json --archived").lines().len(), 14);
    project.line("replay e").exits(0);
    project.edit("'LATE'", "'GATE_OPENED'");
    project.line("deploy").exits(2).says("is a kernel event");
}

#[test]
fn a_bad_checkpoint_is_named_touches_nothing_and_can_be_rebuilt() {
    for (damage, why) in [
        ("DELETE FROM checkpoints WHERE execution = 1", "is missing"),
        ("UPDATE checkpoints SET bytes = substr(bytes, 1, length(bytes) - 1)", "is corrupt"),
        (
            "UPDATE checkpoints SET bytes = (SELECT bytes FROM checkpoints WHERE execution = 2)",
            "names another execution, other",
        ),
    ] {
        let project = Project::new();
        for id in ["e", "other"] {
            project.run(id, &two_gates()).exits(3);
            project.loom(&["compact", id]).exits(0);
        }
        project.line("resume e go1").exits(3);
        project.database().execute(damage, []).unwrap();
        let before = project.events("e");
        let why = format!("the checkpoint of e, at event 5, {why}");
        for command in ["compact e", "show e", "replay e", "fork e", "resume e go2"] {
            project.line(command).exits(2).says(&why);
        }
        assert_has(project.line("doctor").exits(1).out, &why);
        assert_eq!((project.events("e"), project.mock.count("c")), (before, 0));
        project.line("compact e --rebuild").exits(0);
        project.line("retry e").exits(0);
        assert_eq!([project.mock.count("b"), project.mock.count("c")], [1, 1]);
    }
}

#[test]
fn a_bad_archive_refuses_the_past_by_name_and_does_not_stop_the_flow() {
    for (damage, why) in
        [("DELETE FROM archive", "is missing"), ("UPDATE archive SET bytes = zeroblob(99)", "is corrupt")]
    {
        let project = Project::new();
        project.run("e", &two_gates()).exits(3);
        project.line("compact e").exits(0);
        project.database().execute(damage, []).unwrap();
        for command in ["show e --at 3", "logs e --archived", "compact e --rebuild", "export e"] {
            project.line(command).exits(2).says(&format!("the archive of e, at event 1, {why}"));
        }
        assert_has(&project.show("e")["warning"], why);
        project.line("stats").exits(0).says("left out");
        project.line("resume e go1").exits(3);
        assert_eq!(project.line("resume e go2").output().as_array().unwrap().len(), 6);
    }
}

#[test]
fn a_running_log_is_compacted_under_its_owner_and_its_readers_miss_nothing() {
    let project = Project::new();
    let server = project.serve(&[]);
    let step = call(step("s", "writer", json!({"bytes": 9})));
    server.run("e", json!([call(gate("go")), {"repeat": [30, [call(receive("t")), {"repeat": [20, [step, emit("x")]]}]]}]));
    let stream = server.stream("/v1/executions/e/stream", &[]);
    let follower = project.spawn(&["logs", "e", "--follow", "--json", "--archived"]);
    server.post("/v1/executions/e/resume", json!({"gate": "go"})).ok();
    for round in 0..30 {
        server.post("/v1/executions/e/messages", json!({"topic": "t"})).ok();
        std::thread::scope(|scope| {
            let client = &server.client;
            let keep = if round == 20 { vec!["x"] } else { vec![] };
            scope.spawn(|| client.post("/v1/executions/e/compact", json!({})).ok());
            client.post("/v1/executions/e/compact", json!({"keep": keep})).ok();
        });
    }
    assert_eq!(server.result("e")["status"], "completed");
    let whole = project.line("logs e --json --archived").lines();
    assert!(whole.iter().zip(0..).all(|(event, at)| event["sequence"] == at) && whole.len() > 1800);
    assert_eq!(stream.filter(|it| it.kind.is_empty()).map(|it| it.data).collect::<Vec<_>>(), whole);
    assert_eq!(follower.wait().exits(0).lines(), whole);
    project.line("replay e").exits(0);
}

#[test]
fn a_compaction_that_is_killed_is_all_or_nothing() {
    let project = Project::new();
    project.run("e", &json!([{"repeat": [20_000, [emit("x")]]}, call(gate("g"))])).exits(3);
    let wal = project.path(".loom/loom.db-wal");
    let count = || project.events("e").len();
    let mut compactor = project.spawn(&["compact", "e"]);
    until("it writes", || wal.metadata().is_ok_and(|it| it.len() > 0) || !compactor.is_running());
    compactor.kill();
    assert!([1, 20_003].contains(&count()));
    project.line("compact e").exits(0);
    assert_eq!((count(), project.line("logs e --archived").out.lines().count()), (1, 20_003));
    project.line("resume e g").exits(0);
}
