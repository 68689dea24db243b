//! A link answers one opening of one gate, once.

use serde_json::json;

use super::{Holder, PUBLIC_URL, answerers, approval, make_link};
use crate::support::{assert_has, ops::*, project::Project, server::Client, until};

#[track_caller]
fn assert_waits_on(server: &Client, id: &str, gate: &str) {
    let result = server.get(&format!("/v1/executions/{id}/result?wait=3m&until=parked")).ok();
    assert_eq!(result["waiting"][0]["on"], gate, "{result}");
}

#[test]
fn a_link_that_is_scanned_altered_expired_or_used_again_approves_nothing() {
    let project = Project::new();
    let server = project.serve(&[]);
    server.run("e", json!([call(approval()), call(approval())]));
    let made = server.loom(&["link", "e", "g", "--for", "ann@example.com"]).exits(0);
    assert!(made.out.starts_with(&format!("{}/links/", server.url)), "{}", made.out);
    let ann = Holder::of(&server, &made.out.trim().into());
    let bob = Holder::new(&server, "e");
    let approve = ann.action("Approve", json!({}));

    // A scanner fetches the link, with any method and query, and posts what a form can post.
    let scanner = &ann.client;
    assert_eq!(scanner.send("HEAD", &ann.path, &[], b"").status, 200);
    assert_eq!(scanner.get(&format!("{}?approved=true&component=root-121-0", ann.path)).status, 200);
    for media_type in ["application/x-www-form-urlencoded", "text/plain"] {
        let reply =
            scanner.send("POST", &ann.path, &[("content-type", media_type)], approve.to_string().as_bytes());
        reply.refused(400, "application/json");
    }
    ann.send(&json!({})).refused(400, "missing field");
    // The digest of one link's page is of no use with another link.
    bob.send(&approve).refused(409, "The page has changed");

    let token = ann.token();
    let flipped = |at: usize| {
        let other = if &token[at..=at] == "A" { "B" } else { "A" };
        format!("{}{other}{}", &token[..at], &token[at + 1..])
    };
    let mut altered = Vec::from([0, 7, token.len() / 2, token.len() - 2, token.len() - 1].map(flipped));
    altered.extend([token[..token.len() - 9].into(), token.replace("loomcl_", "loomtl_"), "%ff".into()]);
    for token in altered {
        Holder { client: scanner.clone(), path: format!("/links/{token}") }.assert_dead("invalid", &approve);
    }
    server.with_token(token).get("/v1/executions/e").refused(401, "not valid");

    let brief =
        Holder::of(&server, &make_link(&server, "e", json!({"gate": "g", "expires": "1ms"})).ok()["url"]);
    until("the link expires", || brief.page()["state"] != "open");
    brief.assert_dead("expired", &approve);
    assert_waits_on(&server, "e", "g");

    let bobs_approval = bob.action("Approve", json!({}));
    let mut reject = ann.action("Reject", json!({}));
    assert_eq!(ann.send(&reject).ok(), json!({"status": "accepted"}));
    ann.assert_dead("closed", &approve);
    // The gate has opened again, with the same name, view and schema.
    assert_waits_on(&server, "e", "g#1");
    ann.assert_dead("closed", &approve);
    bob.assert_dead("closed", &bobs_approval);
    // Only an exact repeat, whose first response may have been lost, is told that it worked.
    assert_eq!(ann.send(&reject).ok(), json!({"status": "accepted"}));
    reject["actionId"] = "another".into();
    ann.assert_dead("closed", &reject);
    assert_waits_on(&server, "e", "g#1");

    // Of several answers at once, one counts.
    let second = Holder::new(&server, "e");
    let action = second.action("Approve", json!({}));
    let mut statuses = std::thread::scope(|scope| {
        let press = |id: &str| {
            let mut action = action.clone();
            action["actionId"] = id.into();
            let second = &second;
            scope.spawn(move || second.send(&action).status)
        };
        ["1", "2", "3", "4"].map(press).map(|thread| thread.join().unwrap())
    });
    statuses.sort();
    assert_eq!(statuses, [200, 409, 409, 409]);
    assert_eq!(server.result("e")["output"], json!([{"approved": false}, {"approved": true}]));
    assert_eq!(answerers(&project, "e"), ["link:ann@example.com", "link"]);
    project.assert_nowhere(token, &[&server.process.stderr(), &server.get("/metrics").text]);
}

#[test]
fn a_link_reaches_no_fork_successor_or_later_execution_with_its_id() {
    let project = Project::new();
    let server = project.serve(&[]);
    let script = json!([call(approval())]);
    let remove = |id: &str| {
        server.post(&format!("/v1/executions/{id}/cancel"), json!({})).ok();
        server.result(id);
        server.loom(&["delete", id]).exits(0);
    };
    server.run("e", script.clone());
    let holder = Holder::new(&server, "e");
    let approve = holder.action("Approve", json!({}));

    // The second fork has the original's id, and a copy of its gate with the same time and view digest.
    server.loom(&["fork", "e", "--id", "copy"]).exits(0);
    assert_waits_on(&server, "copy", "g");
    remove("e");
    holder.assert_dead("closed", &approve);
    server.loom(&["fork", "copy", "--id", "e"]).exits(0);
    assert_waits_on(&server, "e", "g");
    holder.assert_dead("closed", &approve);
    remove("e");
    server.run("e", script.clone());
    holder.assert_dead("closed", &approve);

    // A link to an original answers only the original.
    server.loom(&["fork", "e", "--id", "other"]).exits(0);
    Holder::new(&server, "e").press("Approve");
    assert_eq!(server.result("e")["output"], json!([{"approved": true}]));
    assert_waits_on(&server, "other", "g");
    assert_waits_on(&server, "copy", "g");

    server.run("chain", json!([call(approval()), continue_as(script)]));
    let first = Holder::new(&server, "chain");
    let approve = first.action("Approve", json!({}));
    first.press("Reject");
    until("the successor's gate opens", || make_link(&server, "chain~1", json!({"gate": "g"})).status == 200);
    first.assert_dead("closed", &approve);
    Holder::new(&server, "chain").press("Reject");
    assert_eq!(server.result("chain")["output"], json!([{"approved": false}]));
}

#[test]
fn a_link_stays_closed_when_a_retry_reopens_its_gate() {
    let project = Project::new();
    let server = project.serve(&[]);
    // The flow fails with `g` still open.
    let flaky = call(step("s", "act", json!({"fail": ["down", "permanent", 1]})));
    server.run("e", json!([open(approval()), call(gate("go")), flaky, on_failure(json!([])), DRAIN]));
    let holder = Holder::new(&server, "e");
    let approve = holder.action("Approve", json!({}));
    server.post("/v1/executions/e/resume", json!({"gate": "go"})).ok();
    assert_eq!(server.result("e")["status"], "failed");

    server.loom(&["retry", "e"]).exits(3);
    holder.assert_dead("closed", &approve);
    let fresh = Holder::new(&server, "e");
    server.loom(&["compact", "e"]).exits(0);
    project.line("audit verify e").exits(0);
    holder.assert_dead("closed", &approve);
    fresh.press("Reject");
    assert_eq!(server.result("e")["output"][2], json!({"approved": false}));
}

#[test]
fn a_link_is_no_wider_than_its_maker_and_dies_with_it_or_with_its_subject() {
    let project = Project::new();
    project
        .run(
            "e",
            &json!([
                open(approval()),
                open(approval()),
                open(with(gate("t"), "timeoutMs", 60_000_000)),
                DRAIN
            ]),
        )
        .exits(3);
    project.run_for("ann", "sealed", &json!([call(approval())])).exits(3);
    project.line("link sealed g").exits(2).says("--public-url");
    project.line("link sealed g --public-url loom.example.com").exits(2).says("write it like https://");
    // A link that is made with no server works on one that starts later.
    let local =
        project.loom(&["link", "sealed", "g", "--json", "--public-url", &format!("{PUBLIC_URL}/")]).output();
    assert_has(&local["url"], &format!("{PUBLIC_URL}/links/"));

    let server = project.serve(&[]);
    let refused = |request, status, part| make_link(&server, "e", request).refused(status, part);
    refused(json!({"gate": "g"}), 409, "several open gates named `g`");
    refused(json!({"gate": "tt"}), 404, "has no open gate `tt`");
    refused(json!({"gate": "t", "for": "a\nb"}), 400, "no control character");
    refused(json!({"gate": "t", "expires": "0s"}), 400, "longer than zero");
    let deadline = project.events_of("e", "GATE_OPENED")[2]["payload"]["deadline"].take();
    for request in [json!({"gate": "t"}), json!({"gate": "t", "expires": "30d"})] {
        assert_eq!(make_link(&server, "e", request).ok()["expiresAt"], deadline);
    }

    let second = json!({"gate": "g#1"});
    let blind = server.token("blind", json!({"actions": ["answer"]}));
    make_link(&blind, "e", second.clone()).refused(403, "`read`");
    let reader = server.token("reader", json!({"actions": ["read"]}));
    make_link(&reader, "e", second.clone()).refused(403, "`answer`");
    let grant = json!({"actions": ["read", "answer"]});
    let maker = server.token("maker", grant.clone());
    let holder = Holder::of(&server, &make_link(&maker, "e", second).ok()["url"]);
    let approve = holder.action("Approve", json!({}));
    server.loom(&["token", "revoke", "maker"]).exits(0);
    server.token("maker", grant);
    holder.assert_dead("invalid", &approve);
    assert_eq!(answerers(&project, "e"), [""; 0]);

    let holder = Holder::of(&server, &local["url"]);
    assert_has(holder.page(), "1200");
    let approve = holder.action("Approve", json!({}));
    server.loom(&["subject", "erase", "ann", "--cancel"]).exits(0);
    holder.assert_dead("closed", &approve);
}
