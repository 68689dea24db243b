//! Clients that send too much, too slowly or too often, and a server that is killed under load.

use std::{
    io::{Read, Write},
    sync::Mutex,
    thread,
};

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    ops::*,
    project::Project,
    server::{Client, rest_of},
    until,
};

/// A flow that, once its gate is answered, emits `count` events of `bytes` each.
fn chatter(count: u64, bytes: usize) -> Value {
    json!([call(gate("go")), {"repeat": [count, [{"emit": ["noted", {"bytes": bytes}]}]]}])
}

fn assert_serves(client: &Client) {
    assert_eq!(client.post("/v1/executions?wait=3m", json!({"flow": "echo", "input": 7})).ok()["output"], 7);
}

#[test]
fn oversized_bodies_and_slow_clients_are_cut_off_while_others_are_served() {
    let project = Project::new();
    project.set_limits("payload = '1MiB'");
    let server = project.serve(&["--client-timeout", "3s"]);
    let post =
        |framing: &str| server.send_raw(&format!("POST /v1/executions HTTP/1.1\r\nTOKEN\r\n{framing}"));
    let slow: Vec<_> =
        (0..20).flat_map(|_| [server.send_raw(""), server.send_raw("GET /healthz HTT")]).collect();
    let unfinished = post("content-length: 99\r\n\r\n{");
    assert_serves(&server);

    assert_has(rest_of(post("content-length: 99999999999\r\n\r\n")), "413 Payload Too Large");
    let mut endless = post("transfer-encoding: chunked\r\n\r\n");
    (0..40).for_each(|_| drop(write!(endless, "10000\r\n{}\r\n", " ".repeat(1 << 16))));
    assert_has(rest_of(endless), "over the limit of 1114112");
    assert_has(
        rest_of(server.send_raw(&format!("GET /healthz HTTP/1.1\r\nx: {}\r\n\r\n", "x".repeat(1 << 17)))),
        " 431 ",
    );
    let text = |bytes: usize| json!({"flow": "script", "input": [{"print": "x".repeat(bytes)}]});
    server.post("/v1/executions", text(1 << 20)).refused(400, "over the limit of 1048576");
    server.post("/v1/executions", text(8 << 20)).refused(413, "over the limit");

    assert_has(rest_of(unfinished), "408 Request Timeout");
    slow.into_iter().for_each(|stream| assert!(!rest_of(stream).contains("200 OK")));
    assert_serves(&server);
}

#[test]
fn a_tenant_over_its_share_gets_429_and_a_full_server_503() {
    let project = Project::new();
    project.edit("[flows.echo]", "[tenants.a]\n[tenants.b]\n[flows.echo]");
    let server = project.serve(&["--max-requests", "8"]);
    let token_for = |tenant| server.token(tenant, json!({"actions": ["start", "read"], "tenant": tenant}));
    let a = token_for("a");
    let b = token_for("b");
    let hog = |client: &Client| {
        client.run("e", json!([call(gate("g"))]));
        Vec::from_iter((0..4).map(|_| client.stream("/v1/executions/e/stream", &[])))
    };
    let held = hog(&a);
    a.get("/v1/executions").refused(429, "too many requests");
    assert_serves(&b);
    let more = hog(&b);
    server.get("/v1/executions").refused(503, "try again");
    assert_eq!(server.with_token("").get("/healthz").status, 200);
    drop((held, more));
    until("their places are given back", || a.get("/v1/executions").status == 200);
}

#[test]
fn unfinished_uploads_hold_only_so_much_memory() {
    let project = Project::new();
    let server = project.serve(&["--client-timeout", "5m"]);
    assert_serves(&server);
    let before = server.process.peak_memory();
    let piece = vec![b' '; 30 << 20];
    let upload = |_| {
        let mut stream =
            server.send_raw("POST /v1/executions HTTP/1.1\r\nTOKEN\r\ncontent-length: 32000000\r\n\r\n");
        // The write may fail, because the server closes the connection of an upload that it refuses.
        let _ = stream.write_all(&piece);
        stream
    };
    let uploads: Vec<_> = (0..32).map(upload).collect();
    assert_serves(&server);
    assert!(server.process.peak_memory() - before < 480 << 20, "960 MiB were sent, and 256 may be held");
    assert_has(rest_of(uploads.into_iter().next_back().unwrap()), "503 Service Unavailable");
}

#[test]
fn a_tenants_uploads_and_batches_leave_memory_for_another() {
    let project = Project::new();
    project.edit("[flows.echo]", "[tenants.a]\n[tenants.b]\n[flows.echo]");
    let server = project.serve(&["--client-timeout", "5m"]);
    let token_for = |tenant| server.token(tenant, json!({"actions": ["start", "read"], "tenant": tenant}));
    let a = token_for("a");
    let b = token_for("b");
    let upload = |_| {
        let mut stream =
            a.send_raw("POST /v1/executions HTTP/1.1\r\nTOKEN\r\ncontent-length: 33555000\r\n\r\n");
        let _ = stream.write_all(&vec![b' '; 32 << 20]);
        stream
    };
    let uploads: Vec<_> = (0..9).map(upload).collect();
    b.post("/v1/executions?wait=3m", json!({"flow": "echo", "id": "e", "input": "x".repeat(1 << 20)})).ok();
    drop(uploads);
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "execution.getState", "params": {"id": "e"}});
    let replies = b.post("/rpc", vec![call; 100].into()).ok();
    assert!(replies[1]["result"].is_object() && replies[2]["error"]["data"] == "too-large");
}

#[test]
fn a_stalled_stream_is_cut_off_and_resumes_with_nothing_missed() {
    let project = Project::new();
    let server = project.serve(&["--client-timeout", "1s", "--max-requests", "1000"]);
    let reader = server.token("reader", json!({"actions": ["read"]}));
    server.run("e", chatter(400, 100_000));
    let mut stalled = reader.send_raw("GET /v1/executions/e/stream HTTP/1.1\r\nTOKEN\r\n\r\n");
    stalled.read_exact(&mut [0]).unwrap();
    server.post("/v1/executions/e/resume?wait=3m", json!({"gate": "go"})).ok();
    assert_serves(&server);
    // Reading would end the stall, so write instead to find out when the server closes the connection.
    until("it is cut off", || stalled.write(b"\r\n").is_err());
    assert!(!rest_of(stalled).contains("event: end"));
    let rest = reader.stream("/v1/executions/e/stream", &[("last-event-id", "0:299")]);
    assert!(rest.filter_map(|it| it.data["sequence"].as_u64()).eq(300..=404));
}

#[test]
fn case_wal_growth() {
    const BOUND: u64 = 32 << 20;
    let project = Project::new();
    let server = project.serve(&["--client-timeout", "10m"]);
    server.run("e", chatter(100_000, 600));
    let mut stalled = server.send_raw("GET /v1/executions/e/stream HTTP/1.1\r\nTOKEN\r\n\r\n");
    stalled.read_exact(&mut [0]).unwrap();
    server.post("/v1/executions/e/resume", json!({"gate": "go"})).ok();
    let size = |file: &str| project.path(file).metadata().unwrap().len();
    until("it ends", || {
        assert!(size(".loom/loom.db-wal") < BOUND);
        server.get("/v1/executions?status=completed").ok()["executions"] != json!([])
    });
    until("the WAL shrinks", || size(".loom/loom.db-wal") == 0);
    assert!(size(".loom/loom.db") > 2 * BOUND);
    drop(stalled);
}

#[test]
fn nothing_acknowledged_is_lost_or_doubled_across_sigkill_under_load() {
    let project = Project::new();
    // Each execution that was acknowledged, and whether its message and its answer were.
    let acknowledged = Mutex::new(std::collections::BTreeMap::<String, [bool; 2]>::new());
    let ops = |id: &str| json!([open(gate("g")), call(receive("t")), call(ask("safe", id)), NEXT]);
    for life in 1..=3 {
        let server = project.serve(&[]);
        let client = server.client.clone();
        let work = |worker: usize| {
            for id in (0..).map(|n| format!("{life}-{worker}-{n}")) {
                let post = |path: &str, body| {
                    (client.post(&format!("/v1/executions{path}"), body).status == 200).then_some(())
                };
                post("", json!({"flow": "script", "id": id, "input": ops(&id)}))?;
                acknowledged.lock().unwrap().insert(id.clone(), [false; 2]);
                post(&format!("/{id}/resume"), json!({"gate": "g", "payload": "first"}))?;
                acknowledged.lock().unwrap().insert(id.clone(), [true, false]);
                post(&format!("/{id}/messages"), json!({"topic": "t", "payload": "first"}))?;
                acknowledged.lock().unwrap().insert(id, [true; 2]);
            }
            Some(())
        };
        thread::scope(|scope| {
            (0..8).for_each(|worker| drop(scope.spawn(move || work(worker))));
            until("enough is under way", || acknowledged.lock().unwrap().len() >= life * 50);
            server.process.kill();
        });
    }
    let server = project.serve(&[]);
    for (id, [was_answered, was_sent]) in acknowledged.into_inner().unwrap() {
        // Repeat only the requests that were not acknowledged. The original may still have taken effect.
        if !was_answered {
            server.post(&format!("/v1/executions/{id}/resume"), json!({"gate": "g", "payload": "first"}));
        }
        if !was_sent {
            server.post(&format!("/v1/executions/{id}/messages"), json!({"topic": "t", "payload": "first"}));
        }
        assert_eq!(server.result(&id)["output"], json!(["first", id, "first"]));
        let mut keys = project.mock.keys(&id);
        keys.dedup();
        assert_eq!(keys.len(), 1, "{id}");
    }
}
