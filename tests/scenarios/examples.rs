//! The examples, run from their own manifests.

use serde_json::json;

use crate::support::{
    assert_has, built,
    mock::{Answer, Mock},
    project::{CommandOutput, Project},
};

fn run(project: &Project, example: &str, id: &str, input: Option<&str>) -> CommandOutput {
    let folder = built(&format!("examples-guests/{example}"));
    let file = format!("@{}", folder.join("input.json").display());
    project.loom(&["run", folder.to_str().unwrap(), "--id", id, "--input", input.unwrap_or(&file)])
}

#[test]
fn hello_and_fanout() {
    let project = Project::bare();
    assert_eq!(run(&project, "hello", "h", None).output(), "Hello, Ada!");
    run(&project, "hello", "nameless", Some("{}")).exits(2).says("\"name\" is a required property");
    assert_eq!(run(&project, "fanout", "f", None).output(), 338_350);
}

#[test]
fn an_order_ships_or_is_undone() {
    let project = Project::bare();
    let receipt = |id| json!({"reservation": format!("res-{id}"), "payment": format!("pay-{id}"), "tracking": format!("trk-{id}")});
    assert_eq!(run(&project, "order", "small", None).output(), receipt("1001"));
    assert_eq!(project.events_of("small", "STEP_RETRYING").len(), 2);

    let large = |id, more| {
        run(
            &project,
            "order",
            id,
            Some(&format!(r#"{{"id":"7","item":"piano","amountCents":500000{more}}}"#)),
        )
    };
    for id in ["approved", "rejected", "cancelled"] {
        large(id, "").exits(3).says("piano");
    }
    assert_eq!(
        project.loom(&["resume", "approved", "approval", "--payload", r#"{"approved":true}"#]).output(),
        receipt("7")
    );
    project
        .loom(&["resume", "rejected", "approval", "--payload", r#"{"approved":false}"#])
        .exits(1)
        .says("was rejected");
    project.loom(&["cancel", "cancelled"]).exits(1);
    large("ignored", r#","approvalTimeoutMs":20"#).exits(1).says("loom.timeout");
    for id in ["rejected", "cancelled", "ignored"] {
        assert_eq!(project.domain_events(id), [r#"payment.refunded "pay-7""#, r#"stock.released "res-7""#]);
    }
}

#[test]
fn the_inbox_keeps_its_total_across_a_rollover() {
    let project = Project::bare();
    run(&project, "inbox", "e", None).exits(3);
    for message in [r#"{"add":1}"#, r#"{"add":2}"#, "7", r#"{"add":4}"#] {
        project.loom(&["send", "e", "tally", "--payload", message]).exits(3);
    }
    assert_eq!(project.loom(&["send", "e", "tally", "--payload", "\"stop\""]).output(), json!({"total": 7}));
    assert_eq!(project.show("e")["executionId"], "e~1");
}

#[test]
fn each_weather_tool_reaches_only_its_own_host() {
    let project = Project::bare();
    let forecasts = Mock::start();
    let chat = Mock::start();
    let folder = built("examples-guests/weather");
    project.write("loom.toml", std::fs::read(folder.join("loom.toml")).unwrap());
    project.edit("build/", &format!("{}/build/", folder.display()));
    project.edit("weather.example.com", &forecasts.url);
    project.edit("chat.example.com", &chat.url);
    project.set_secret("CHAT_TOKEN", "dummy-token");
    let run = |chat: &str| {
        forecasts.answer("/", [Answer::Http(200, "", r#"{"celsius": 21.5}"#.into())]);
        project.loom(&[
            "run",
            "weather",
            "--input",
            &json!({"forecast": forecasts.url, "chat": chat}).to_string(),
        ])
    };
    assert_eq!(run(&chat.url).output(), "It will be 21.5 °C.");
    assert_has(&chat.requests()[0].text, "Bearer dummy-token");
    run(&forecasts.url).exits(1).says("`notify` may not reach");
    assert_eq!(forecasts.names(), ["/", "/"]);
}
