//! Forks, branches, comparisons, exports and imports.

use serde_json::{Value, json};

use crate::support::{assert_has, mock::Answer, ops::*, project::Project};

fn sequence_of(project: &Project, event_type: &str) -> u64 {
    project.events_of("e", event_type)[0]["sequence"].as_u64().unwrap()
}

#[test]
fn case_fork_identity() {
    let project = Project::new();
    let round = [json!(OBSERVE_ALOUD), open(child("c", json!([call(ask("once", "in-child"))]))), json!(NEXT)];
    let ops = json!([&round[..], &[call(gate("g"))], &round, &[call(ask("once", "after"))]].concat());
    project.run("e", &ops).exits(3);
    project.line("send e t").exits(3);
    assert_eq!(project.line("fork e --id f").exits(0).out, "f\n");
    // Fork the fork, at an event that it inherited from the original.
    project.line(&format!("fork f --id g --at {}", sequence_of(&project, "GATE_OPENED"))).exits(0);
    let outputs = ["e", "f", "g"].map(|id| project.loom(&["resume", id, "g"]).output());
    let observed = ["e", "f", "g"].map(|id| project.domain_events(id));
    for (fork, id) in [(1, "f"), (2, "g")] {
        assert_eq!((&outputs[fork][0], &observed[fork][0]), (&outputs[0][0], &observed[0][0]));
        assert_ne!(outputs[fork][3][1], outputs[fork - 1][3][1], "its own random bytes");
        assert_has(&observed[fork][1], &format!("[\"{id}\","));
        assert_eq!(project.show(id)["lineage"][0]["executionId"], "e");
        project.loom(&["replay", id]).exits(0);
    }
    assert_eq!(project.ids(""), "e e/c f g e/c#1 f/c#1 g/c#1");
    assert_eq!((project.ids("--forked-from e"), project.ids("--forked-from f")), ("f".into(), "g".into()));
    for (name, count) in [("after", 3), ("in-child", 4)] {
        assert_eq!(std::collections::BTreeSet::from_iter(project.mock.keys(name)).len(), count);
        assert_eq!(project.mock.count(name), count);
    }
    let unread: u32 = project.sql("SELECT count(*) FROM mail").parse().unwrap();
    assert_eq!(unread, 1, "the message is in no fork's inbox");
}

#[test]
fn case_fork_with_children() {
    let project = Project::new();
    project
        .run("e", &json!([echo(1), open(child("c", json!([]))), NEXT, call(ask("once", "pay")), echo(2)]))
        .exits(0);
    let done = sequence_of(&project, "CHILD_DONE");
    let paid = project.events_of("e", "STEP_COMPLETED")[1]["sequence"].take();
    let refused = |at: u64, why: &str| drop(project.line(&format!("fork e --at {at}")).exits(2).says(why));
    refused(3, &format!("the attached child `c` is unsettled; the nearest fork points are 2 and {done}"));
    refused(
        done + 1,
        &format!(
            "the step `pay`, which has effects, is unsettled; the nearest fork points are {done} and {paid}"
        ),
    );
    let tip = project.events("e").len() as u64 - 1;
    refused(tip, &format!("the flow has ended; the nearest fork point is {}", tip - 1));
    refused(tip + 1, "has only events 0 to");
    project.line("fork e --at 2 --id e").exits(2).says("is not that fork");
    for _ in 0..2 {
        project.line("fork e --at 1 --id f").exits(0);
    }
    project.line("fork e --at 1 --id f --module v2.wasm").exits(2).says("is not that fork");
    project.line("compact e").exits(0);
    refused(2, &format!("compacted through event {tip}, and cannot be forked before that"));
    assert_eq!(project.ids(""), "e e/c f");
    project.line("recover").exits(0);
    assert_eq!(project.show("f")["output"], project.show("e")["output"]);
}

#[test]
fn a_fork_has_none_of_the_earlier_children_and_no_correlation_key() {
    let project = Project::new();
    let failing = json!([call(ask("once", "bad")), on_failure(json!([]))]);
    project.mock.answer("bad", [Answer::Http(400, "", String::new())]);
    let ops = json!([
        open(with(child("d", json!([call(gate("g"))])), "detached", true)),
        open(child("c", failing)),
        emit("x"),
        NEXT,
        on_failure(json!([]))
    ]);
    project.run("e", &ops).exits(1);
    project.line(&format!("fork e --id f --at {}", sequence_of(&project, "CHILD_FAILED"))).exits(0);
    project.line("recover").exits(0);
    assert_has(&project.show("f")["frames"][0]["error"]["message"], "this is a fork of");
    project.line("retry f").exits(1);
    assert_eq!((&project.show("e/c")["status"], project.mock.count("bad")), (&json!("failed"), 1));

    project
        .run(
            "p",
            &json!([
                open(child("c", json!([call(ask("once", "paid")), "bareNext"]))),
                NEXT,
                on_failure(json!([]))
            ]),
        )
        .exits(1);
    project.line(&format!("fork p --id q --at {}", project.events("p").len() - 2)).exits(0);
    project.line("recover").exits(0);
    project.line("retry q").exits(1);
    assert_eq!(project.mock.count("paid"), 1);

    project.write("ask.ts", r#"export default (ctx) => ctx.gate("g", { correlationKey: "k" });"#);
    project.line("run ask.ts --id a").exits(3);
    project.line("compact a").exits(0);
    project.line("fork a --id b").exits(0);
    project.line("run ask.ts --id x").exits(3);
    project.line("fork x --at 0 --id y").exits(0);
    project.line("cancel a").exits(1);
    project.line("recover").exits(0);
    assert_eq!(project.line("answer k --payload 1 --json").output()["executionId"], "x");
    assert_eq!(project.line("answer k --payload 1 --message-id m --json").output()["executionId"], "y");
    project.line("fork x --at 0 --id z").exits(0);
    ["b", "z"].iter().for_each(|id| drop(project.loom(&["resume", id, "g"]).exits(0)));
}

#[test]
fn a_fork_onto_other_code_is_compared_and_promoted() {
    let project = Project::new();
    project
        .run("e", &json!([echo(1), version(json!([echo("old")]), json!([echo("new"), emit("x")]))]))
        .exits(0);
    project.line("branch main e").exits(0);
    project
        .line("fork main~ --at 4 --module v2.wasm")
        .exits(2)
        .says("the log has:   step `echo#1`")
        .says("the code does:");
    for name in ["x", "y"] {
        project.line(&format!("fork main~ --at 2 --module v2.wasm --id {name} --branch try-{name}")).exits(0);
    }
    project.line("fork e --at 2 --branch main").exits(2).says("names e; choose another");
    project.line("recover").exits(0);
    assert_eq!(project.line("diff x y").exits(0).out, "x and y do not differ\n");
    let diff = project.line("diff main~ try-x~ --json").exits(1).lines().remove(0);
    let what = diff["differences"].as_array().unwrap().iter().map(|it| &it["what"]);
    assert_eq!(
        Vec::from_iter(what),
        ["module", "output", "step echo#1: request", "step echo#1: output", "emit x"]
    );
    assert_eq!(diff["sharedThrough"], 2);

    project.line("promote try-x main").exits(0);
    project.line("promote try-y main").exits(2).says("`main` names x, and has not moved");
    project.line("promote try-y main --expect e").exits(2).says("`main` names x");
    assert_eq!(project.show("main~")["executionId"], "x");
    project.line("promote try-y main --expect x").exits(0);
    project.line("delete x").exits(2).says("the branch `try-x` names x");
    project.line("branch try-x --delete").exits(0);
    project.line("delete x").exits(0);
    project.line("show try-x~").exits(2).says("there is no branch");
    project.line("branch a/b e").exits(2).says("holds `/`");
    let branches = project.line("branch --json").lines();
    let lines = branches.iter().map(|it| {
        json!([it["name"], it["execution"]["executionId"], it["execution"]["forkedFrom"]["sequence"]])
    });
    assert_eq!(lines.collect::<Value>(), json!([["main", "y", 2], ["try-y", "y", 2]]));
}

#[test]
fn an_execution_that_takes_a_deleted_id_is_no_forks_origin() {
    let project = Project::new();
    let ops = |next| {
        json!([echo(1), version(json!([continue_as(json!([echo(next)]))]), json!([continue_as(json!([]))]))])
    };
    project.run("e", &ops(1)).exits(0);
    project.line("replay e~0 --module v2.wasm").exits(1);
    for command in ["fork e~0 --at 2 --id f", "recover", "delete e"] {
        project.line(command).exits(0);
    }
    project.run("e", &ops(2)).exits(0);
    let diff = project.line("diff e~0 f~0 --json").exits(1).lines().remove(0);
    assert_eq!(
        (&diff["sharedThrough"], &diff["differences"][1]["what"]),
        (&Value::Null, &json!("the successor's input"))
    );
    project.line("branch main e").exits(0);
    project.line("branch main f").exits(2).says("has not moved");
    project.line("branch main f --expect main~").exits(0);
    assert_eq!(project.ids("--forked-from e"), "");
}

#[test]
fn of_promotions_that_race_one_wins() {
    let project = Project::new();
    let server = project.serve(&[]);
    server.run("e", json!([call(gate("g"))]));
    server.post("/v1/branches/main", json!({"id": "e"})).ok();
    let forks: Vec<_> = (0..8)
        .map(|no| {
            server.post("/v1/executions/e/fork", json!({"forkId": format!("f{no}")})).ok()["executionId"]
                .take()
        })
        .collect();
    let client = &server.client;
    let statuses: Vec<_> = std::thread::scope(|scope| {
        let promote = |id| {
            scope.spawn(move || client.post("/v1/branches/main", json!({"id": id, "expect": "e"})).status)
        };
        Vec::from_iter(forks.iter().map(promote)).into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(statuses.iter().filter(|status| **status == 409).count(), 7);
    let winner = statuses.iter().position(|status| *status == 200).unwrap();
    assert_eq!(server.get("/v1/executions/main~").ok()["executionId"], forks[winner]);
}

#[test]
fn an_export_replays_elsewhere_and_never_runs_there() {
    let project = Project::new();
    let laptop = Project::new();
    let ops = json!([OBSERVE_ALOUD, {"emit": ["x", {"text": " 1.10\n"}]}, call(ask("once", "a")), call(gate("g")), call(ask("once", "b"))]);
    project.run("e", &json!([open(child("c", ops)), NEXT])).exits(3);
    project.line("compact e/c").exits(0);
    project.line("pause --tool once").exits(0);
    project.line("resume e/c g").exits(3);
    let server = project.serve(&[]);
    let file = laptop.path("c.json");
    server.loom(&["export", "e/c", "--output", file.to_str().unwrap()]).exits(0);
    laptop.write("windows.json", format!("\u{feff}{}", laptop.read("c.json").replace('\n', "\r\n")));
    assert_eq!(laptop.line("import windows.json").exits(0).out, "e-c\n");
    laptop.line("import c.json").exits(2).says("exists; import it under another id");
    laptop.line("replay e-c").exits(0);
    assert_eq!(laptop.show("e-c")["frames"], project.show("e/c")["frames"]);

    laptop.line("deploy").exits(0);
    laptop.line("recover").exits(0).says("nothing was due");
    for command in [
        "resume e-c g",
        "send e-c t",
        "cancel e-c",
        "retry e-c",
        "migrate e-c --module v2.wasm",
        "run script --id e-c",
    ] {
        laptop.line(command).exits(2).says("was imported, and never runs");
    }
    assert_eq!(laptop.call("loom.send", json!({"to": "e-c", "topic": "t"}))["code"], "loom.undeliverable");
    assert_eq!(
        (laptop.line("doctor").exits(0).out, laptop.mock.requests().len()),
        ("nothing is stuck\n".into(), 0)
    );
    laptop.line("logs e-c --follow").exits(0);

    laptop.line("fork e-c --id mine").exits(0);
    laptop.line("recover").exits(0);
    assert_eq!(
        (&laptop.show("mine")["status"], laptop.mock.count("a"), laptop.mock.count("b")),
        (&json!("completed"), 0, 1)
    );
    let done =
        laptop.shell("loom export mine | loom import - --id again && loom replay again && loom delete e-c");
    done.exits(0);

    for (from, to, why) in [
        (r#""format":2"#, r#""format":3"#, "format version 3"),
        (r#""sequence":2,"#, r#""sequence":3,"#, "is not a log"),
        (r#""module":"AGFzbQ0AAQ"#, r#""module":"AGFzbQ0AAg"#, "pins another module"),
        (r#""events""#, r#""evens""#, "is not what `loom export` writes"),
    ] {
        laptop.write("bad.json", laptop.read("c.json").replace(from, to));
        laptop.line("import bad.json --data fresh").exits(2).says(why);
        assert!(!laptop.path("fresh").exists());
    }
}
