//! Sizes at and past their limits, and JSON that is easy to damage.

use serde_json::json;

use crate::support::{assert_has, mock::Answer, ops::*, project::Project};

fn filler(bytes: usize) -> String {
    format!("\"{}\"", "x".repeat(bytes - 2))
}

#[test]
fn case_payload_limit() {
    const LIMIT: usize = 4096;
    let project = Project::new();
    project.set_limits("payload = \"4KiB\"");
    let complaint = "is 4097 bytes, over the limit of 4096";

    let fits = filler(LIMIT);
    let too_big = filler(LIMIT + 1);
    assert_eq!(project.loom(&["run", "echo", "--input", &fits]).exits(0).out.trim(), fits);
    project.loom(&["run", "echo", "--input", &too_big]).exits(2).says(complaint);

    project.mock.answer("url", [fits.clone(), too_big.clone()].map(|body| Answer::Http(200, "", body)));
    let sized = |bytes: usize| {
        [
            call(with(step("input", "echo", 0), "input", json!({"bytes": bytes}))),
            call(step("result", "act", json!({"bytes": bytes}))),
            call(ask("safe", "url")),
        ]
    };
    let ops = json!([{"repeat": [1, sized(LIMIT).map(|op| [op, on_failure(json!([]))]).concat()]}]);
    project.run("fits", &ops).exits(0);
    // The server has accepted the last step's request, so that step is in doubt.
    project.run("too-big", &json!(sized(LIMIT + 1))).exits(3).says("loom.limit").says(complaint);
    for failure in &project.line("resolve too-big url --output 0").output().as_array().unwrap()[..2] {
        assert_eq!(failure["code"], "loom.limit");
        assert_has(&failure["message"], complaint);
    }
    assert_eq!(project.events_of("too-big", "STEP_RETRYING").len(), 0);

    project.run("mail", &json!([call(receive("x")), call(gate("g")), {"return": "last"}])).exits(3);
    for verb in [["send", "mail", "x"], ["resume", "mail", "g"]] {
        project.loom(&[&verb[..], &["--payload", &too_big]].concat()).exits(2).says(complaint);
        assert_ne!(project.loom(&[&verb[..], &["--payload", &fits]].concat()).code, Some(2));
    }
    assert_eq!(project.show("mail")["output"].to_string(), fits);

    project.run("rolls", &json!([{"continue": {"bytes": LIMIT}}])).exits(1).says("not_a_script: 4096");
    project.run("sticks", &json!([{"continue": {"bytes": LIMIT + 1}}])).exits(1).says(complaint);
    project.run("output", &json!([{"return": {"bytes": LIMIT + 1}}])).exits(1).says(complaint);
}

#[test]
fn the_default_payload_limit_is_32_mib() {
    let project = Project::new();
    project.write("fits.json", filler(32 << 20) + "\r\n");
    assert_eq!(project.loom(&["run", "echo", "--input", "@fits.json"]).exits(0).out.len(), (32 << 20) + 1);
    project.write("over.json", filler((32 << 20) + 1));
    project
        .loom(&["run", "echo", "--input", "@over.json"])
        .exits(2)
        .says("33554433 bytes, over the limit of 33554432");
    project.shell("yes | loom run echo --input -").exits(2).says("over the limit of 33554432");
}

#[test]
fn nesting_and_names_have_limits() {
    let project = Project::new();
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    project.loom(&["run", "relay", "--input", &nested(128), "--id", &"é".repeat(256)]).exits(3);
    project.loom(&["run", "relay", "--input", &nested(129)]).exits(2).says("129 deep, over the limit of 128");
    project.loom(&["run", "relay", "--input", &nested(60_000)]).exits(2).says("60000 deep");
    project
        .loom(&["run", "echo", "--id", &"x".repeat(513)])
        .exits(2)
        .says("513 bytes, over the limit of 512");
}

#[test]
fn a_limit_that_an_operator_can_raise_parks_the_flow() {
    let project = Project::new();
    let cases = [
        ("handles = 3", json!([{"repeat": [4, [open(sleep(1))]]}]), "3 handles are open, and the limit is 3"),
        ("events = 5", json!([{"repeat": [9, [emit("e")]]}]), "the limit is 5 (`limits.events`)"),
        ("payload = \"1KiB\"", json!([{"emit": ["e", {"bytes": 1025}]}]), "1025 bytes"),
        ("memory = \"16MiB\"", json!([echo(1), {"mischief": {"hog": 20}}]), "over its limit of 16 MiB"),
    ];
    for (id, (limit, ops, complaint)) in ["a", "b", "c", "d"].into_iter().zip(cases) {
        project.set_limits(limit);
        project
            .run(id, &ops)
            .exits(3)
            .says("__loom_limit__")
            .says(complaint)
            .says(&format!("loom retry {id}"));
        project.set_limits("");
        project.loom(&["deploy"]).exits(0);
        project.loom(&["retry", id]).exits(0);
    }
}

#[test]
fn case_json_integers_and_nul() {
    let project = Project::new();
    let value = r#"{"z":616581622363398142,"a":[18446744073709551615,1.10,1e400],"k\u0000":"v\u0000"}"#;
    assert_eq!(project.loom(&["run", "echo", "--id", "e", "--input", value]).exits(0).out.trim(), value);
    project.run("mail", &json!([call(receive("x")), call(gate("g"))])).exits(3);
    project.loom(&["send", "mail", "x", "--payload", value]).exits(3);
    assert_has(
        project.loom(&["resume", "mail", "g", "--payload", value, "--json"]).out,
        &format!("[{value},{value}]"),
    );
    for id in ["e", "mail"] {
        assert!(
            ["show", "logs"].iter().all(|verb| project
                .loom(&[verb, id, "--json"])
                .out
                .matches(value)
                .count()
                >= 3)
        );
        project.loom(&["replay", id]).exits(0);
    }

    let fail =
        json!([call(step("s", "act", json!({"fail": ["a\0b", "permanent", 1]}))), on_failure(json!([]))]);
    project.run("nul", &fail).exits(1).says(r"a\u0000b");
    assert_eq!(project.show("nul")["error"]["message"], "a\0b on attempt 1");
    project
        .run("topic", &json!([call(receive("a\0b")), on_failure(json!([]))]))
        .exits(1)
        .says("holds a control character");
}

/// A process's arguments cannot hold NUL, so the engine is called directly.
#[test]
fn nul_in_an_id_or_a_topic_is_refused_up_front() {
    use crate::support::sim::*;
    simulate(async {
        let sim = Sim::new(config(), None).await;
        let start = sim.start_flow("script", "a\0b", &json!(null)).await;
        assert_has(start.unwrap_err(), "control character");
        assert_eq!(sim.rows().await, []);
        sim.start("e", &json!([call(receive("a"))])).await;
        assert!(!sim.send("e", "a\0b", 1).await);
    });
}

#[test]
fn case_lone_surrogate() {
    let project = Project::new();
    let value = r#"["\ud83d","\\ud83d \\u0041"]"#;
    assert_eq!(project.loom(&["run", "echo", "--id", "e", "--input", value]).exits(0).out.trim(), value);
    assert_has(project.loom(&["show", "e", "--json"]).exits(0).out, value);

    // Each padding puts the cuts (of an excerpt, of stderr's tail, of a line) inside some character.
    for (id, padding) in ["a", "b"].into_iter().zip(["", "x"]) {
        let message = format!("{padding}{}{padding} \\ud83d", "😀".repeat(3000));
        project.run(id, &json!([echo(&*message), {"mischief": {"panic": message}}])).exits(1);
        let failures = project.events_of(id, "EXECUTION_FAILED");
        assert_eq!(failures.len(), 1);
        assert_has(
            failures[0]["payload"]["error"]["message"].as_str().unwrap(),
            &format!("😀{padding} \\ud83d"),
        );
        project.loom(&["show", id]).exits(0);
    }
}

#[test]
fn a_receiver_gets_its_text_byte_for_byte_on_every_run() {
    let project = Project::new();
    let text = " { \"b\" : 1 ,\r\n\"a\" : 2 }\n";
    let again = call(with(step("again", "echo", 0), "input", "last"));
    let ops =
        json!([call(with(step("s", "echo", 0), "input", json!({"text": text}))), again, call(gate("g"))]);
    project.run("e", &ops).exits(3);
    assert_eq!(project.loom(&["resume", "e", "g"]).exits(0).out, format!("[{text},{text},null]\n"));
    assert_eq!(project.events("e").len(), 9, "one line for each event");
}
