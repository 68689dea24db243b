//! What the commands print.

use serde_json::json;

use crate::support::{assert_has, ops::*, project::Project};

#[test]
fn lists_filter_and_show_goes_back_in_time() {
    let project = Project::new();
    project.run("done", &json!([echo(1)])).exits(0);
    project.run("parked", &json!([open(gate("a")), open(gate("b")), NEXT])).exits(3);
    assert_eq!(project.loom(&["start", "echo", "--id", "queued"]).exits(0).out, "queued\n");
    let ids = |filter: &[&str]| {
        let rows = project.loom(&[&["ls", "--json"], filter].concat()).exits(0).lines();
        rows.iter().map(|row| row["executionId"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(ids(&[]), "queued parked done");
    assert_eq!(ids(&["--status", "pending"]), "queued");
    assert_eq!(ids(&["--flow", "script", "--limit", "1"]), "parked");
    assert_eq!(ids(&["--waiting-on", "b"]), "parked");
    let table = project.loom(&["ls"]).out;
    assert!(
        table.starts_with("ID      FLOW    STATUS     STARTED")
            && table.contains("\nparked  script  suspended  "),
        "{table}"
    );

    let then = project.loom(&["show", "done", "--at", "1", "--json"]).output();
    assert_eq!([&then["status"], &then["frames"][0]["status"]], ["running", "running"]);
    project.loom(&["show", "done", "--at", "9"]).exits(2).says("only events 0 to 3");
    let first = project.events("done").remove(0);
    let keys: Vec<_> = first.as_object().unwrap().keys().collect();
    assert_eq!(
        keys,
        ["id", "workflowId", "executionId", "eventType", "sequence", "timestamp", "payload", "metadata"]
    );
}

#[test]
fn users_text_is_never_a_control_sequence() {
    let project = Project::new();
    let nasty = "\u{1b}[2J\u{9b}2J\u{202e}\r\u{7}";
    let fail = call(step("s", "act", json!({"fail": [nasty, "permanent", 9]})));
    let ran = project.run("e", &json!([{"print": nasty}, echo(nasty), fail, on_failure(json!([]))])).exits(1);
    // With colour forced, nothing strips escapes on the way out.
    let coloured =
        project.shell("export CLICOLOR_FORCE=1; loom show e; loom logs e; loom retry e --json >/dev/null");
    for text in [ran.err, coloured.out, coloured.err] {
        assert_has(&text, r"\u001b[2J\u009b2J\u202e");
        assert!(
            !text.contains(['\u{9b}', '\u{202e}', '\r', '\u{7}']) && !text.contains("\u{1b}[2J"),
            "{text:?}"
        );
    }
}

#[test]
fn a_suggested_command_can_be_pasted() {
    let project = Project::new();
    let id = "--id=-it's $(touch owned)";
    let ops = json!([call(gate("a b;`c`"))]);
    let parked = project
        .loom(&["run", "script", id, "--input", &ops.to_string(), "--data", ".loom/../.loom"])
        .exits(3);
    let command = parked.err.split_once("to answer: ").unwrap().1.replace("JSON", "1");
    assert_eq!(project.shell(&command).output(), json!([1]));
    assert!(!project.path("owned").exists());
}

#[test]
fn completions_know_the_commands_and_a_closed_pipe_is_no_error() {
    let project = Project::new();
    let complete = "source <(loom completions bash); COMP_WORDS=(loom res); COMP_CWORD=1; _loom loom res loom; echo ${COMPREPLY[*]}";
    assert_eq!(project.shell(complete).out, "resume resolve restore\n");
    project.run("e", &json!([{"repeat": [3000, [emit("e")]]}])).exits(0);
    assert_eq!(project.shell("set -o pipefail; loom logs e | head -n 1 >/dev/null").exits(0).err, "");
}
